"""Exported models give the numbers that Keras does, on shapes that the export never saw."""

from importlib.util import find_spec

import keras
import numpy as np
import pytest
from keras import layers, ops

import keras_prep as kp
from tests import core_cases, family_cases
from tests.dl4j.recordings import Recording, quiet, run
from tests.exporting import EXPORTERS
from tests.support import (
    BACKEND,
    WithMask,
    assert_close,
    make_mask,
    pad,
    random,
    randomize,
    to_numpy,
)

# The last has fewer steps than the widest window.
BATCHES = [((4, 0, 6, 1), 6), ((9, 4, 0, 6, 9), 9), ((1,), 1)]
# Keras exports a recurrent layer from torch only with a fixed number of steps.
RNN_STEPS = 6 if BACKEND == "torch" else None

# Exporting from JAX takes TensorFlow. `.ci/run` runs these cases where both are installed.
SAVING = ("tensorflow", "jax") if find_spec("tensorflow") else ()
saved_model = pytest.param("saved_model", marks=pytest.mark.backends(*SAVING))
onnx = pytest.param("onnx", marks=pytest.mark.backends("tensorflow", "torch"))
litert = pytest.param("litert", marks=pytest.mark.backends("tensorflow"))

pytestmark = [
    quiet,
    pytest.mark.filterwarnings("ignore::DeprecationWarning"),
    pytest.mark.filterwarnings("ignore:.*(trace|Constant folding)"),
]


def export(kind, model, folder):
    model(model.input)  # Keras exports to ONNX only what has been called.
    if BACKEND != "jax":
        return EXPORTERS[kind](model, folder)
    options = {"with_gradient": False}  # JAX cannot export that of a stock strided convolution.
    if len(model.inputs) > 1:  # Nor does it assume that two inputs have the same length.
        shapes = [["batch", *(str(size or "time") for size in x.shape[1:])] for x in model.inputs]
        options["polymorphic_shapes"] = [[",".join(shape) for shape in shapes]]
    return EXPORTERS[kind](model, folder, jax2tf_kwargs=options)


def batches(features, steps=None):
    """Rows of real steps, and the same with gaps of NaN."""
    for lengths, longest in BATCHES:
        lengths = [min(n, steps or n) for n in lengths]
        rows = [random(n, features, seed=i) for i, n in enumerate(lengths)]
        yield rows, pad(rows, make_mask(lengths, steps or longest, "gaps"), np.nan)


def every_layer(leave_out):
    """The contract's cases as the outputs of one model."""
    inputs = keras.Input((None, 6), name="steps")
    mask = ops.logical_not(ops.isnan(inputs[:, :, 0]))
    outputs = {}
    for case in core_cases.CASES + family_cases.CASES:
        if case.name not in leave_out:
            x = inputs[:, :, : int(np.prod(case.features))]
            if len(case.features) == 2:
                x = ops.stack(ops.split(x, case.features[0], axis=2), axis=2)
            x = ops.moveaxis(x, 1, x.ndim - 1) if case.channels_first else x
            outputs[case.name] = case.wire(case.make(), WithMask()([x, mask]))
    return list(outputs), randomize(keras.Model(inputs, list(outputs.values())))


@pytest.mark.parametrize("kind", [saved_model, onnx, litert])
def test_every_layer(kind, tmp_path):
    names, model = every_layer(leave_out=["mask_zero_lstm"])
    exported = export(kind, model, tmp_path)
    for _, x in batches(6):
        for name, actual, expected in zip(names, exported(x), run(model, x), strict=True):
            assert actual.shape == expected.shape, name
            np.testing.assert_allclose(actual, expected, 1e-5, 1e-5, False, name)


def assert_exports_exactly(kind, network, folder, steps=None, shortest=1):
    """The wrapped network's export gives each row what the stock network gives it alone."""
    inputs = keras.Input((steps, 3), name="steps")
    model = randomize(keras.Model(inputs, kp.MaskZero(network, np.nan)(inputs)))
    exported = export(kind, model, folder)
    for rows, x in batches(3, steps):
        (outputs,) = exported(x)
        for row, output in zip(rows, outputs, strict=True):
            lengthened = np.pad(row, [(0, max(shortest - len(row), 0)), (0, 0)])
            alone = run(network, lengthened[None])[0] if len(row) else np.zeros_like(output)
            assert_close(output, alone)


@pytest.mark.parametrize("kind", [saved_model, onnx, litert])
def test_windows_normalization_and_attention(kind, tmp_path):
    x = inputs = keras.Input((None, 3))
    x = layers.BatchNormalization()(layers.Conv1D(4, 2)(x))
    x = layers.AveragePooling1D(3, 2, "same")(layers.MaxPooling1D(2)(x))
    x = layers.GroupNormalization(2)(x + layers.MultiHeadAttention(2, 2)(x, x))
    y = layers.MaxPooling1D(3, 2, "same")(layers.Conv1D(2, 3, strides=2)(inputs))
    pooled = [layers.GlobalAveragePooling1D()(x), layers.GlobalMaxPooling1D()(y)]
    network = keras.Model(inputs, layers.Concatenate()(pooled))
    assert_exports_exactly(kind, network, tmp_path, shortest=3)


@pytest.mark.filterwarnings("ignore:.*does not support masking")
@pytest.mark.parametrize("kind", [saved_model, onnx])
def test_recurrences_that_have_a_fast_path(kind, tmp_path):
    inputs = keras.Input((RNN_STEPS, 3))
    x = layers.Bidirectional(layers.LSTM(2, return_sequences=True))(inputs)
    network = keras.Model(inputs, layers.GRU(2)(x))
    network.input_spec = None  # The rows alone have other lengths.
    assert_exports_exactly(kind, network, tmp_path, RNN_STEPS)


@pytest.mark.parametrize("kind", [saved_model, onnx])
@pytest.mark.parametrize("name", ["mask_zero_reversed", "mask_right_classifier"])
def test_a_dl4j_network_gives_what_dl4j_recorded(name, kind, tmp_path):
    recording = Recording(name)
    shapes = [x.shape[1:] for x in recording.arrays("inputs")]
    model = recording.load(input_shape=shapes) if RNN_STEPS else recording.load()
    assert_close(export(kind, model, tmp_path)(recording.inputs), recording.outputs)


@pytest.mark.backends("tensorflow")
def test_every_layer_runs_in_a_tf_data_pipeline():
    import tensorflow as tf

    _, model = every_layer(leave_out=[])
    data = [x for _, x in batches(6)][:2]
    spec = tf.TensorSpec((None, None, 6))
    dataset = tf.data.Dataset.from_generator(lambda: data, output_signature=spec)
    for x, outputs in zip(data, dataset.map(model, num_parallel_calls=2), strict=True):
        assert_close(outputs, to_numpy(model(x)))
