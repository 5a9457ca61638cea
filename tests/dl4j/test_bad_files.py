"""Files that are damaged, contradictory, too large, or not DL4J's."""

import io
import struct
import tracemalloc
import zipfile

import keras
import numpy as np
import pytest

from keras_prep import dl4j
from tests.dl4j.files import (
    edited,
    entries_of,
    graph,
    java,
    java_text,
    layer,
    model_file,
    nd4j_bytes,
    stack,
    zipped,
)
from tests.dl4j.recordings import FOLDER, quiet
from tests.support import random

pytestmark = quiet

GOOD = FOLDER / "updater_sgd.zip"
DENSE = layer("DenseLayer", nin=2, nout=3)
SAME_DIFF_START = bytes.fromhex(  # as 1.0.0-M2.1 wrote it
    "2000000000000000180022000000040008000c00100014001800000000001c00180000004c000000"
)
SCALE = java("ScaleVertex", scaleFactor=2.0)


def replaced(name, content):
    entries = {**entries_of(GOOD), name: content}
    return zipped({name: content for name, content in entries.items() if content is not None})


def nested(depth):
    return java("FrozenLayer", layer=nested(depth - 1)) if depth else DENSE


def claiming(count):
    """A header that promises `count` values, with none behind it."""
    return nd4j_bytes(np.zeros(77, "float32"))[: -77 * 4].replace(
        struct.pack(">q", 77), struct.pack(">q", count)
    )


def with_field(**fields):
    return model_file(stack({**DENSE, **fields}), random(9))


BAD = {
    "no zip archive": lambda: io.BytesIO(b"3 2\nword 0.1 0.2\n"),
    "truncated": lambda: io.BytesIO(GOOD.read_bytes()[:-40]),
    "no configuration.json": lambda: replaced("configuration.json", None),
    "no coefficients.bin": lambda: replaced("coefficients.bin", None),
    "is a DataSet": lambda: io.BytesIO(b"\x05" + 2 * nd4j_bytes(random(2, 2))),
    "is a MultiDataSet": lambda: io.BytesIO(struct.pack(">4i", 1, 1, 0, 0) + nd4j_bytes(random(2))),
    "is one ND4J array": lambda: io.BytesIO(nd4j_bytes(random(2), "JAVACPP")),
    "such as a SameDiff graph": lambda: io.BytesIO(SAME_DIFF_START),
    "holds a SameDiff graph": lambda: zipped({"samediff.fb": SAME_DIFF_START}),
    "word vectors": lambda: zipped({"syn0.txt": "", "config.json": "{}"}),
    "holds 2 networks": lambda: replaced("copy/configuration.json", "{}"),
    "not valid JSON": lambda: replaced("configuration.json", "{"),
    "describes no MultiLayerNetwork": lambda: replaced("configuration.json", "[]"),
    "nested too deeply": lambda: replaced("configuration.json", "[" * 200_000),
    "the limit is 33554432": lambda: replaced("configuration.json", " " * (2**25 + 1)),
    "nested more than 16": lambda: model_file(stack(nested(17)), random(9)),
    "may have 1 to 2000": lambda: model_file(stack(*[DENSE] * 2001), random(9)),
    "not an ND4J array": lambda: replaced("coefficients.bin", java_text("PICKLE")),
    "the limit is 2147483647": lambda: replaced("coefficients.bin", claiming(2**40)),
    "too short for its": lambda: replaced("coefficients.bin", claiming(2**30)),
    "should be a vector": lambda: replaced("coefficients.bin", nd4j_bytes(random(3, 3))),
    "holds 10 parameters, but its layers use 9": lambda: model_file(stack(DENSE), random(10)),
    "only 2 of the file's 8 are left": lambda: model_file(stack(DENSE), random(8)),
    "needs 4000000000 more": lambda: with_field(nout=2_000_000_000),
    "too large for float32": lambda: zipped(
        {**entries_of(with_field()), "coefficients.bin": nd4j_bytes(np.full(9, 1e300))}
    ),
    "'layer1'.*sizes contradict": lambda: model_file(stack(DENSE, DENSE), random(18)),
    "'nout' should be an integer": lambda: with_field(nout="3"),
    "'hasBias' should be true or false": lambda: with_field(hasBias=0),
    "'convolutionMode' should be one of": lambda: edited(
        FOLDER / "conv_classifier_nchw.zip",
        lambda root: root["confs"][0]["layer"].update(convolutionMode="Circular"),
    ),
    "'cnn2dDataFormat' should be one of": lambda: edited(
        FOLDER / "conv_classifier_nchw.zip",
        lambda root: root["confs"][0]["layer"].update(cnn2dDataFormat="CHWN"),
    ),
    "layer '5', which does not exist": lambda: model_file(
        stack(DENSE, preprocessors={"5": SCALE}), random(9)
    ),
    "has a cycle": lambda: model_file(
        graph(["x"], ["b"], a=(java("MergeVertex"), "x", "b"), b=(SCALE, "a"))
    ),
    "reads 'y', which does not exist": lambda: model_file(graph(["x"], ["a"], a=(SCALE, "y"))),
    "stored order": lambda: model_file(
        graph(["x"], ["b"], a=(SCALE, "x"), b=(SCALE, "a"))
        | {"topologicalOrderStr": ["x", "b", "a"]}
    ),
    "cannot take 2 inputs": lambda: model_file(
        graph(["x", "y"], ["a"], a=(DENSE, "x", "y")), random(9)
    ),
    "serialised Java object.*normalize=False": lambda: replaced("normalizer.bin", b"\xac\xed\0\5"),
    "type 'CUSTOM' are not supported": lambda: replaced(
        "normalizer.bin", java_text("NORMALIZER") + struct.pack(">i", 1) + java_text("CUSTOM")
    ),
}


@pytest.mark.parametrize(("message", "make"), BAD.items(), ids=list(BAD))
def test_a_bad_file_is_refused_with_its_cause_and_little_memory(message, make):
    file = make()
    dl4j.load_model(GOOD)  # Keras imports some modules on first use
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=message):
            dl4j.load_model(file)
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


def test_a_missing_file_is_an_os_error(tmp_path):
    with pytest.raises(FileNotFoundError):
        dl4j.load_model(tmp_path / "absent.zip")


def test_a_keras_file_is_recognised(tmp_path):
    keras.Sequential([keras.Input((1,)), keras.layers.Identity()]).save(tmp_path / "model.keras")
    with pytest.raises(ValueError, match="This is a Keras file"):
        dl4j.load_model(tmp_path / "model.keras")


def test_a_changed_parameter_fails_the_checksum():
    entries = entries_of(GOOD)
    file = zipped(entries, zipfile.ZIP_STORED)
    file.getbuffer()[file.getvalue().index(entries["coefficients.bin"][-8:])] ^= 1
    with pytest.raises(ValueError, match="CRC"):
        dl4j.load_model(file)


def test_every_unsupported_part_is_listed_in_one_error():
    configuration = stack(
        java("FutureLayer", layerName="future"),
        java("Bidirectional", fwd={"@class": "os.system"}, bwd={"@class": "os.system"}),
        {**DENSE, "@class": "com.example.DenseLayer"},
        layer("DenseLayer", "Unheard"),
        preprocessors={"3": {"@class": "com.example.Whiten"}},
    )
    with pytest.raises(dl4j.UnsupportedError, match=r"'future' \(.*FutureLayer") as caught:
        dl4j.load_model(model_file(configuration))
    assert [(name, kind.split(".")[-1]) for name, kind in caught.value.unsupported] == [
        ("future", "FutureLayer"),
        ("layer1", "system"),
        ("layer2", "DenseLayer"),
        ("layer3", "Whiten"),
        ("layer3", "ActivationUnheard"),
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input_shape": 5}, "input_shape should give"),
        ({"input_shape": (0,)}, "input_shape should give"),
        ({"input_shape": [(5,), (5,)]}, "input_shape should give"),
        ({"input_shape": {"other": (5,)}}, "input_shape should give"),
        ({"input_shape": (99,)}, "sizes contradict"),
        ({"masks": True}, "no such input"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        dl4j.load_model(GOOD, **options)


def test_an_open_size_is_asked_for():
    file = model_file(
        graph(["a", "b"], ["d"], m=(java("MergeVertex"), "a", "b"), d=(DENSE, "m")), random(9)
    )
    with pytest.raises(dl4j.MissingFactError, match="Pass input_shape"):
        dl4j.load_model(file)
    assert dl4j.load_model(file, input_shape=[(1,), (1,)]).output_shape == (None, 3)
