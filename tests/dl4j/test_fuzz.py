"""Whatever a file holds, the result is a model that uses all of it, or a `ValueError`."""

import contextlib
import functools
import io
import operator
import os

import keras
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from keras_prep import dl4j
from keras_prep.dl4j.read.arrays import JavaStream, Parameters, read_array
from tests.dl4j.files import edited, entries_of, nd4j_bytes, zipped
from tests.dl4j.recordings import FOLDER, Recording, names, run
from tests.support import to_numpy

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


@functools.cache
def intact(name):
    return Recording(name).load()


@settings(max_examples=EXAMPLES // 2)
@given(st.data(), st.sampled_from(names("normalizer_")))
def test_a_damaged_normalizer_is_refused_or_leaves_the_network_intact(data, name):
    entries = entries_of(FOLDER / f"{name}.zip")
    entries["normalizer.bin"] = damage(data, entries["normalizer.bin"])
    try:
        model = dl4j.load_model(zipped(entries))
    except ValueError:
        return
    np.testing.assert_equal(model.get_weights(), intact(name).get_weights())
    assert model.output_shape == intact(name).output_shape


def changed(data, name, value):
    """A recording's file, with one value of its configuration replaced or removed."""

    def edit(configuration):
        *path, key = data.draw(st.sampled_from(list(places(configuration))[1:]))
        holder = functools.reduce(operator.getitem, path, configuration)
        if value is REMOVE:
            del holder[key]
        else:
            holder[key] = value

    return edited(FOLDER / f"{name}.zip", edit)


@settings(max_examples=EXAMPLES)
@given(st.data(), st.sampled_from(names()), st.sampled_from([*VALUES, REMOVE]), st.booleans())
def test_a_changed_configuration_is_refused_or_gives_the_files_weights(data, name, value, masks):
    file = changed(data, name, value)
    try:
        model = dl4j.load_model(file, masks=masks and name.startswith("mask_"))
    except ValueError:
        return
    content = entries_of(file)["coefficients.bin"]
    stored = read_array(stream(content)).astype("float32") if content else []
    for variable in model.weights:
        if variable.name != "moving_variance":  # which DL4J may store as a logarithm
            values = to_numpy(variable.value)
            assert np.isin(values[values != 0], stored).all()  # zeros fill a dilated deconvolution


# A size in the billions can make a sound network whose arrays fit no memory.
SMALL_VALUES = [value for value in VALUES if value != 2**31 - 1]


@settings(max_examples=EXAMPLES // 10)
@given(st.data(), st.sampled_from(names("conv_", "loss_", "pool_")), st.sampled_from(SMALL_VALUES))
def test_a_changed_configuration_is_refused_or_runs_to_its_declared_shapes(data, name, value):
    recording = Recording(name)
    shapes = [x.shape[1:] for x in recording.arrays("inputs")]
    try:
        file = changed(data, name, value)
        model = dl4j.load_model(file, input_shape=shapes, masks=bool(recording.masks))
    except ValueError:
        return
    outputs = keras.tree.flatten(run(model, recording.inputs))
    assert [y.shape[1:] for y in outputs] == [y.shape[1:] for y in model.outputs]
