"""Whatever a file holds, the result is a model that uses all of it, or a `ValueError`."""

import contextlib
import functools
import io
import json
import operator
import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from keras_prep import dl4j
from keras_prep.dl4j.read.arrays import JavaStream, Parameters, read_array
from tests.dl4j.files import entries_of, nd4j_bytes, zipped
from tests.dl4j.recordings import FOLDER, names

pytestmark = pytest.mark.filterwarnings("ignore")

EXAMPLES = int(os.environ.get("KERAS_PREP_FUZZ_EXAMPLES", "100"))
VALUES = [None, True, False, 0, 1, 2, -1, 7, 2**31 - 1, 2**70, 0.5, -0.5, 1e308, float("nan")]
VALUES += [
    "",
    "NaN",
    "NWC",
    "Same",
    "in",
    [],
    [0],
    [1, 1],
    [3, 2, 1],
    [-1, -1],
    [[]],
    {},
    {"a": {}},
]
REMOVE = object()


def stream(data):
    return JavaStream(io.BytesIO(data), "array", len(data))


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


def damage(data, content):
    start = data.draw(st.integers(0, len(content) - 1))
    patch = data.draw(st.binary(max_size=4))
    end = data.draw(st.sampled_from([start + len(patch), start, start + 8, len(content)]))
    return content[:start] + patch + content[end:]


@given(
    arrays.arrays(st.sampled_from(["f2", "f4", "f8"]), arrays.array_shapes(max_dims=4, max_side=3)),
    st.sampled_from(["JAVACPP", "LONG_SHAPE", "MIXED_DATA_TYPES"]),
    st.sampled_from("CF"),
)
def test_any_array_is_read_back(array, mode, order):
    np.testing.assert_array_equal(read_array(stream(nd4j_bytes(array, mode, order))), array)


@pytest.mark.parametrize("order", "CF")
def test_parameters_larger_than_one_chunk_keep_their_order(order):
    values = np.arange(701 * 503 + 2, dtype="float32")
    parameters = Parameters(stream(nd4j_bytes(values)))
    parameters.skip(2)
    taken = parameters.take((701, 503), order, "float32")
    np.testing.assert_array_equal(taken, values[2:].reshape((701, 503), order=order))


@settings(max_examples=EXAMPLES)
@given(st.data())
def test_a_damaged_array_is_refused_or_keeps_its_size(data):
    with contextlib.suppress(ValueError):
        assert read_array(stream(damage(data, nd4j_bytes(np.ones((2, 3), "f2"))))).size == 6


@settings(max_examples=EXAMPLES)
@given(st.data())
def test_a_damaged_archive_is_refused_or_gives_the_same_weights(data):
    path = FOLDER / "updater_sgd.zip"
    try:
        model = dl4j.load_model(io.BytesIO(damage(data, path.read_bytes())))
    except ValueError:
        return
    np.testing.assert_equal(model.get_weights(), dl4j.load_model(path).get_weights())


@settings(max_examples=EXAMPLES // 2)
@given(st.data(), st.sampled_from(names("normalizer_")))
def test_a_damaged_normalizer_raises_only_value_errors(data, name):
    entries = entries_of(FOLDER / f"{name}.zip")
    entries["normalizer.bin"] = damage(data, entries["normalizer.bin"])
    with contextlib.suppress(ValueError):
        dl4j.load_model(zipped(entries))


@settings(max_examples=EXAMPLES)
@given(st.data(), st.sampled_from(names()), st.sampled_from([*VALUES, REMOVE]), st.booleans())
def test_a_changed_configuration_raises_only_value_errors(data, name, value, masks):
    entries = entries_of(FOLDER / f"{name}.zip")
    configuration = json.loads(entries["configuration.json"])
    *path, key = data.draw(st.sampled_from(list(places(configuration))[1:]))
    holder = functools.reduce(operator.getitem, path, configuration)
    if value is REMOVE:
        del holder[key]
    else:
        holder[key] = value
    entries["configuration.json"] = json.dumps(configuration)
    with contextlib.suppress(ValueError):
        dl4j.load_model(zipped(entries), masks=masks and name.startswith("mask_"))
