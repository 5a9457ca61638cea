"""The same network, as people and their tools store it."""

import io
import json
import zipfile

import keras
import numpy as np
import pytest

from keras_prep import dl4j
from tests.dl4j.files import edited, entries_of, zipped
from tests.dl4j.recordings import FOLDER, Recording, quiet
from tests.support import assert_close

pytestmark = quiet

PATH = FOLDER / "normalizer_min_max.zip"
ENTRIES = entries_of(PATH)
TEXT = ENTRIES["configuration.json"].decode()


class Pipe(io.BytesIO):
    def seekable(self):
        return False

    def seek(self, *_):
        raise io.UnsupportedOperation


def with_configuration(content):
    return zipped({**ENTRIES, "configuration.json": content})


FORMS = {
    "string path": lambda: str(PATH),
    "pipe": lambda: Pipe(PATH.read_bytes()),
    "stored": lambda: zipped(ENTRIES, zipfile.ZIP_STORED),
    "reordered": lambda: zipped(dict(reversed(ENTRIES.items()))),
    "folder from a Mac": lambda: zipped(
        {"model/": b"", "model/.DS_Store": b"\0"}
        | {f"model/{name}": content for name, content in ENTRIES.items()}
        | {f"__MACOSX/model/._{name}": b"\0" for name in ENTRIES}
    ),
    "folder from Windows": lambda: zipped({f"model\\{k}": v for k, v in ENTRIES.items()}),
    "Java objects": lambda: zipped(
        {**ENTRIES, "updater.bin": b"\xac\xed", "objects/a": b"\xac\xed"}
    ),
    "Notepad": lambda: with_configuration(TEXT.replace("\n", "\r\n").encode("utf-8-sig")),
    "Windows encoding": lambda: with_configuration(TEXT.replace("layer0", "é").encode("cp1252")),
    "compact JSON": lambda: with_configuration(json.dumps(json.loads(TEXT), sort_keys=True)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_model(form):
    model, plain = dl4j.load_model(FORMS[form]()), dl4j.load_model(PATH)
    x = Recording(PATH.stem).inputs
    assert_close(model(x), plain(x), 0)


def test_a_java_preprocessor_is_left_out_with_a_warning():
    with pytest.warns(UserWarning, match="never opened"):
        dl4j.load_model(zipped({**ENTRIES, "preprocessor.bin": b"\xac\xed"}))


def test_the_callers_file_stays_open():
    file = zipped(ENTRIES)
    dl4j.load_model(file)
    assert not file.closed


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (["my layer", "my_layer"], ["my_layer_2", "my_layer"]),
        (["block/1.a", "[red]café[/]"], ["block_1_a", "red_cafe"]),
        (["слой", ""], ["layer1", "layer2"]),
        (["input", "input"], ["input_0", "input_1"]),
    ],
)
def test_any_name_gives_a_model_that_runs_and_saves(given, expected, tmp_path):
    def rename(root):
        for conf, name in zip(root["confs"], given, strict=True):
            conf["layer"]["layerName"] = name

    recording = Recording("updater_sgd")
    model = dl4j.load_model(edited(recording.path, rename), compile=False)
    assert [layer.name for layer in model.layers[1:]] == expected
    model.summary(print_fn=lambda text, **_: None)
    model.save(tmp_path / "model.keras")
    outputs = keras.saving.load_model(tmp_path / "model.keras").predict_on_batch(recording.inputs)
    np.testing.assert_allclose(outputs, recording.outputs[0], atol=1e-6)
