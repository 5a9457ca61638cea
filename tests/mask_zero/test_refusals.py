"""What cannot be exact gets an error that names the cause, and users can add rules."""

import keras
import numpy as np
import pytest
from keras import layers, ops

from keras_prep import MaskZero, rules
from tests.mask_zero.exactness import assert_exact
from tests.support import random


class Opaque(keras.Layer):
    def call(self, x):
        return x * ops.cast(ops.arange(ops.shape(x)[1]), x.dtype)[:, None]


class ComputesWithWeights(keras.Layer):
    def build(self, input_shape):
        self.log_gain = self.add_weight(shape=())

    def call(self, x):
        return x * ops.exp(self.log_gain)


class AddsLoss(ComputesWithWeights):
    def call(self, x):
        self.add_loss(ops.square(self.log_gain))
        return x * self.log_gain


class HidesAConvolution(Opaque):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.convolution = layers.Conv1D(2, 3, padding="same")

    def call(self, x, mask=None):
        return self.convolution(super().call(x))


class DropsSteps(keras.Layer):
    def call(self, x, mask=None):
        return x[:, ::2]


class MasksOnes(keras.Layer):
    def call(self, x):
        return x * 2

    def compute_mask(self, x, previous_mask=None):
        return ops.any(ops.not_equal(x, 1), axis=-1)


class OverridesCall(layers.ReLU):
    def call(self, x):
        return ops.sort(x, axis=1)


def model(body, shape=(6, 4)):
    x = keras.Input(shape)
    return keras.Model(x, body(x))


def mismatched_branches(x):
    return layers.Add(name="culprit")([x, layers.UpSampling1D()(layers.MaxPooling1D()(x))])


def own_mask(x):
    return layers.GlobalAveragePooling1D(name="culprit")(x, mask=ops.all(ops.not_equal(x, 0), -1))


def culprit(layer_class, *args, **kwargs):
    return lambda: layer_class(*args, name="culprit", **kwargs)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (culprit(layers.Permute, (2, 1)), "moves the time axis"),
        (culprit(layers.Reshape, (3, 8)), "between the steps"),
        (culprit(layers.Reshape, (-1, 2)), "between the steps"),
        (culprit(layers.PReLU), "shared_axes"),
        (culprit(layers.Normalization, axis=1), "each padded position"),
        (culprit(layers.BatchNormalization, axis=1), "for its channels"),
        (culprit(layers.Conv1D, 2, 2, data_format="channels_first"), "channels_first"),
        (culprit(layers.EinsumDense, "abc,bd->adc", (2, 4)), "equation"),
        (culprit(layers.Dense, 2, lambda x: ops.softmax(x, axis=1)), "activation"),
        (culprit(layers.Rescaling, np.ones((6, 1))), "each padded position"),
        (culprit(layers.Masking, -1.0), "mask_value=-1.0"),
        (culprit(layers.AdaptiveMaxPooling1D, 2), "no rule"),
        (culprit(Opaque), "register"),
        (culprit(ComputesWithWeights), "do not come from its input"),
        (culprit(MasksOnes), "mask"),
        (culprit(AddsLoss), "adds a loss"),
        (culprit(HidesAConvolution), "cannot be followed"),
        (culprit(DropsSteps), "number of rows or steps"),
        (culprit(OverridesCall), "along the time axis"),
        (lambda: model(mismatched_branches), "row of 3 steps .* 3 and 2"),
        (lambda: model(own_mask), "given a mask"),
        (lambda: model(lambda x: layers.Concatenate(1, name="culprit")([x, x])), "time axis"),
        (lambda: keras.Sequential([layers.Dense(2), layers.Masking(name="culprit")]), "padding"),
    ],
)
def test_a_layer_that_cannot_be_exact_is_refused_by_name(make, reason):
    with pytest.raises(ValueError, match=f"(?s)(?=.*'culprit')(?=.*{reason})"):
        MaskZero(make()).build((None, 6, 4))


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (lambda x: x + np.ones((6, 4), "float32"), "each padded position"),
        (lambda x: x - ops.mean(x, axis=0, keepdims=True), "rows of a batch"),
        (lambda x: x[:, :3], "does not grow"),
        (lambda x: ops.matmul(x, ops.transpose(x, (0, 2, 1))), "time axis"),
        (lambda x: ops.sum(ops.sum(x, axis=1)), "rows of a batch"),
    ],
)
def test_an_operation_that_cannot_be_exact_is_refused(body, reason):
    with pytest.raises(ValueError, match=reason):
        MaskZero(model(body)).build((None, 6, 4))


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: MaskZero(layers.LSTM), "expects a Keras layer"),
        (lambda: MaskZero(layers.Dense(1), "zero"), "must be a number"),
        (lambda: MaskZero(layers.Dense(1), data_format="NCW"), "data_format='NCW'"),
        (lambda: MaskZero(layers.Dense(1))(random(3)), "rank 2 or more"),
        (lambda: MaskZero(layers.Dense(1))(random(3, 2)), "needs a feature axis"),
        (lambda: MaskZero(layers.LSTM(1))(random(3, 0, 2)), "at least one step"),
        (lambda: MaskZero(layers.LSTM(1))(random(1, 3, 2), mask=np.ones((1, 4))), r"\(1, 3\)"),
        (lambda: MaskZero(layers.Attention())(*[random(1, 3, 2)] * 2), "as one list"),
        (lambda: MaskZero(layers.GRU(1))(random(1, 3, 2), np.ones((1, 3), bool)), "by keyword"),
        (lambda: layers.Bidirectional(MaskZero(layers.GRU(1))), "outside Bidirectional"),
        (lambda: MaskZero(layers.Add())([random(1, 3, 2)] * 2), "separate inputs"),
        (lambda: MaskZero(model(layers.Dense(1)))(random(1, 6, 5)), "expects shape"),
    ],
)
def test_bad_arguments(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()


@pytest.mark.parametrize(
    ("dtype", "mask_value"),
    [
        ("uint8", -1),
        ("int32", 0.5),
        ("int32", np.nan),
        ("float16", -99999),
        ("float16", -999.9),
        ("float32", 16777217),
        ("float32", 1e-60),
    ],
)
def test_a_mask_value_that_the_dtype_cannot_hold(dtype, mask_value):
    for x in (np.ones((1, 2, 1), dtype), keras.Input((2, 1), dtype=dtype)):
        with pytest.raises(ValueError, match=f"{dtype}, cannot hold"):
            MaskZero(layers.Identity(), mask_value)(x)


def test_a_layers_own_mask_is_accepted_when_it_is_the_wrappers():
    output = MaskZero(MasksOnes(), mask_value=1)(np.array([[[1.0], [3.0]]]))
    assert ops.convert_to_numpy(output).tolist() == [[[0], [6]]]


def test_users_can_register_rules():
    class Gain(Opaque):
        pass

    class Differences(keras.Layer):
        def call(self, x):
            return ops.diff(x, axis=1)

    rules.register(Gain)(rules.StepWise)

    @rules.register(Differences)
    class OneFewer(rules.Resizing):
        def resize(self, x):
            return rules.Resize(offset=-1)

    assert_exact(keras.Sequential([layers.Dense(3), Gain()]), lengths=(4,))
    assert_exact(Differences(), lengths=(4,), too_short=(1,))
    with pytest.raises(ValueError, match="already has a rule"):
        rules.register(Gain)(OneFewer)
