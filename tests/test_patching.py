"""What `keras_prep.internals.patching` relies on. A failure means that Keras has changed."""

import keras
import numpy as np
import pytest
from keras import layers, ops

from keras_prep.internals.patching import calling_through, overridden, without_noise
from tests.support import assert_close, random, to_numpy


def doubling(operation, call, *args, **kwargs):
    return call(*args, **kwargs) * 2


@pytest.mark.parametrize("kind", ["layer", "quantized", "operation", "model"])
def test_keras_looks_up_call_on_the_object_each_time(kind):
    inputs, dense = keras.Input((3,)), layers.Dense(2)
    model = keras.Model(inputs, ops.negative(dense(inputs)))
    if kind == "quantized":
        dense.quantize("int8")
    target = {"operation": model.operations[-1], "model": model}.get(kind, dense)
    x = random(2, 3)
    expected, attributes = to_numpy(model(x)), set(vars(target))
    with calling_through(target, doubling):
        assert_close(model(x), expected * 2)
    assert_close(model(x), expected)
    assert set(vars(target)) == attributes


def test_a_model_checks_lengths_by_its_input_spec_alone():
    inputs = keras.Input((5, 3))
    model = keras.Model(inputs, layers.Dense(2)(inputs))
    with overridden(model, "input_spec", None):
        assert model(random(1, 4, 3)).shape[1] == 4
    with pytest.raises(ValueError, match="incompatible"):
        model(random(1, 4, 3))


@pytest.mark.parametrize(
    "make",
    [
        lambda: layers.Dropout(0.5),
        lambda: layers.GaussianNoise(0.5),
        lambda: layers.SimpleRNNCell(4, dropout=0.5, recurrent_dropout=0.5),
    ],
)
def test_noise_is_read_from_these_attributes_in_each_call(make):
    part, x = make(), random(4, 3, 4)
    layer = layers.RNN(part) if hasattr(part, "state_size") else part
    expected = to_numpy(layer(x))
    with without_noise(part):
        assert_close(layer(x, training=True), expected)
    assert not np.allclose(to_numpy(layer(x, training=True)), expected)
