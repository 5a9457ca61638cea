"""A loaded DL4J network, which remembers its file: doubles, batch statistics and all."""

import json
from pathlib import Path

import numpy as np

from keras_prep import dl4j

NETWORKS = Path(__file__).parents[2] / "tests" / "oracle" / "recordings" / "networks"


def build(rng):
    path = NETWORKS / "dtype_double_image.zip"
    model = dl4j.load_model(path, compile=False)
    shape = np.shape(json.loads(path.with_suffix(".json").read_text())["inputs"][0])
    return model, rng.normal(size=shape).astype("float32")
