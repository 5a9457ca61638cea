"""Networks that real DL4J saved, with what it computed from them."""

import json
from pathlib import Path

import keras
import numpy as np
import pytest

from keras_prep import dl4j
from tests.support import to_numpy

FOLDER = Path(__file__).parents[1] / "oracle" / "recordings" / "networks"

quiet = pytest.mark.filterwarnings("ignore::keras_prep.dl4j.TrainingWarning")


def names(*prefixes, having="outputs"):
    """The recordings with a field. Those of DL4J's bugs have tests of their own."""
    return [
        path.stem
        for path in sorted(FOLDER.glob("*.json"))
        if path.stem.startswith(prefixes or "")
        and not path.stem.startswith("quirk_")
        and f'"{having}"' in path.read_text()
    ]


class Recording:
    def __init__(self, name, folder=FOLDER):
        self.path = folder / f"{name}.zip"
        self.fields = json.loads((folder / f"{name}.json").read_text())
        self.masks = [mask for mask in self.arrays("masks") if mask is not None]
        self.inputs = _unwrap(self.arrays("inputs") + self.masks)
        reverted = "reverted_outputs" in self.fields
        self.outputs = self.arrays("reverted_outputs" if reverted else "outputs")
        self.tolerance = 3e-3 if self.fields["dtype"] == "float16" else 3e-6

    def arrays(self, key):
        return [None if each is None else np.array(each, "float32") for each in self.fields[key]]

    def load(self, **options):
        """Load the network, giving its input shapes only if the loader needs them."""
        options = {"masks": bool(self.masks), **options}
        shapes = [x.shape[1:] for x in self.arrays("inputs")]
        try:
            model = dl4j.load_model(self.path, **options)
        except dl4j.MissingFactError:
            return dl4j.load_model(self.path, input_shape=shapes, **options)
        if len(model.inputs[0].shape) != len(shapes[0]) + 1:  # ids given as (batch, 1, time)
            return dl4j.load_model(self.path, input_shape=shapes, **options)
        return model


def run(model, inputs, **options):
    """Call a model the cheapest way: JAX would compile each eager operation on its own."""
    if keras.backend.backend() == "jax" and not options:
        return model.predict_on_batch(inputs)
    return to_numpy(model(inputs, **options))


def _unwrap(arrays):
    return arrays[0] if len(arrays) == 1 else arrays
