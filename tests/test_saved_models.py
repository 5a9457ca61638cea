"""Every file in `saved_models/` opens in a new process and gives its recorded output."""

import re
import subprocess
import sys
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest

from tests.support import assert_close

ROOT = Path(__file__).parent.parent
MODELS = sorted((ROOT / "saved_models").glob("*.keras"))

PREDICT = """
import sys
from pathlib import Path
import keras, keras_prep, numpy as np

for path in map(Path, sys.argv[2:]):
    model = keras.saving.load_model(path)
    recorded = np.load(path.with_suffix(".npz"))
    inputs = [recorded[f"input_{i}"] for i in range(sum("input_" in n for n in recorded))]
    outputs = model.predict_on_batch(inputs if len(inputs) > 1 else inputs[0])
    np.savez(Path(sys.argv[1]) / path.stem, *keras.tree.flatten(outputs))
"""


@pytest.fixture(scope="module")
def predictions(tmp_path_factory):
    folder = tmp_path_factory.mktemp("predictions")
    subprocess.run([sys.executable, "-c", PREDICT, folder, *MODELS], check=True, cwd=ROOT)
    return folder


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_the_file_gives_its_recorded_output(path, predictions):
    recorded = np.load(path.with_suffix(".npz"))
    expected = [recorded[name] for name in recorded if name.startswith("output_")]
    assert_close(list(np.load(predictions / f"{path.stem}.npz").values()), expected)


def test_every_registered_name_is_in_some_file():
    configs = "".join(zipfile.ZipFile(path).read("config.json").decode() for path in MODELS)
    registered = {name for name in keras.saving.get_custom_objects() if "keras_prep>" in name}
    assert registered == set(re.findall(r"keras_prep>\w+", configs))
