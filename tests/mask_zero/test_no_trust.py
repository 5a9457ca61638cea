"""Layers that look harmless and are not. Each must be exact, by whatever way."""

import functools
import warnings

import keras
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from keras import layers, ops

import keras_prep as kp
from tests.mask_zero import laws
from tests.mask_zero.zoo import BackendOperations, ExtraToken, Sinusoids, frames
from tests.support import BACKEND, assert_close, make_mask, pad, random, randomize, to_numpy

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*does not support masking"),
    pytest.mark.filterwarnings("ignore::keras_prep.ByLengthWarning"),
]
WIDTH = 8


class IgnoresItsMask(keras.Layer):
    def call(self, x, mask=None):
        return x - ops.mean(x, axis=1, keepdims=True) / 2


class BranchesOnItsMask(keras.Layer):
    supports_masking = True

    def call(self, x, mask=None):
        return x if mask is None else ops.cumsum(x * ops.cast(mask, x.dtype)[..., None], axis=1)


class BranchesOnItsLength(keras.Layer):
    def call(self, x):
        return x * 2 if (x.shape[1] or 1) > 14 else x


class CountsFromTheEnd(keras.Layer):
    def call(self, x):
        return x * ops.cast(ops.shape(x)[1] - ops.arange(ops.shape(x)[1]), x.dtype)[:, None] / 8


class LoopsOverItsSteps(keras.Layer):
    def call(self, x):
        state = x[:, 0]
        for step in range(1, x.shape[1] or 1):
            state = ops.tanh(state + x[:, step])
        return x + state[:, None]


class ReadsItsMiddle(keras.Layer):
    def call(self, x):
        return x + x[:, (x.shape[1] or 0) // 2][:, None]


class GatedSum(layers.Add):
    def _merge_function(self, inputs):
        return inputs[0] * ops.softmax(inputs[1], axis=1)


class ScaledConvolution(layers.Conv1D):
    def call(self, x):
        return super().call(x) / 2


class ReversesGradients(keras.Layer):
    def call(self, x):
        @ops.custom_gradient
        def reverse(x):
            return (
                x * 1.0,
                lambda *args, upstream=None: -(args[0] if upstream is None else upstream),
            )

        return reverse(x)

    def compute_output_shape(self, shape):
        return shape


class Penalizes(keras.Layer):
    def call(self, x):
        self.add_loss(ops.mean(ops.square(x)))
        return x


class Counts(keras.Layer):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner
        self.calls = self.add_weight(shape=(), initializer="ones", trainable=False)

    def call(self, x, training=None):
        if training:
            self.calls.assign_add(1.0)
        return self.inner(x) * self.calls


def twice(layer):
    return lambda x: layer([x, x])


BLOCKS = {
    "unused mask": IgnoresItsMask,
    "branch on the mask": lambda: keras.Sequential([layers.Masking(9.0), BranchesOnItsMask()]),
    "branch on the length": BranchesOnItsLength,
    "positions from the end": CountsFromTheEnd,
    "loop over the steps": LoopsOverItsSteps,
    "index from the length": ReadsItsMiddle,
    "overridden hook": lambda: twice(GatedSum()),
    "overridden call": lambda: ScaledConvolution(WIDTH, 3, padding="same"),
    "activation along time": lambda: layers.Dense(WIDTH, lambda v: v - v[:, -1:]),
    "custom gradient": ReversesGradients,
    "added loss": Penalizes,
    "backend operations": BackendOperations,
    "weight update": lambda: Counts(layers.Identity()),
    "weight update by length": lambda: Counts(BackendOperations()),
    "inner wrapper": lambda: kp.MaskZero(layers.Conv1D(WIDTH, 2, strides=2)),
}
STOCK = [
    functools.partial(layers.Conv1D, WIDTH, 3, 2, "same", activation="tanh"),
    functools.partial(layers.Conv1D, WIDTH, 2, activation="tanh"),
    functools.partial(layers.Conv1DTranspose, WIDTH, 3, 2),
    functools.partial(layers.AveragePooling1D, 3, 2, "same"),
    functools.partial(layers.MaxPooling1D, 2, 1, "same"),
    functools.partial(layers.ZeroPadding1D, (1, 2)),
    functools.partial(layers.GroupNormalization, 2, epsilon=0.1),
    functools.partial(layers.Softmax, 1),
    functools.partial(layers.SimpleRNN, WIDTH, return_sequences=True, go_backwards=True),
    functools.partial(ExtraToken, False),
    kp.ReverseTimeSeries,
    Sinusoids,
]


def composed(*makers):
    x = inputs = keras.Input((None, WIDTH))
    for make in (functools.partial(layers.Dense, WIDTH, "tanh"), *makers):
        x = make()(x)
    return randomize(keras.Model(inputs, x))


def assert_both_laws(model, lengths=(3, 9, 16)):
    wrapped = kp.wrap(model)
    rows = frames(WIDTH, lengths=[n + wrapped.shortest_length - 1 for n in lengths])
    laws.assert_padding_is_invisible(model, wrapped, rows)
    laws.assert_wrapping_is_invisible(model, laws.unpadded_batch(rows))


@pytest.mark.parametrize(
    "name", BLOCKS if BACKEND != "jax" else ["custom gradient", "weight update"]
)
def test_both_laws_hold(name):
    assert_both_laws(composed(BLOCKS[name]))


@pytest.mark.backends("torch")
@settings(max_examples=40)
@given(st.lists(st.sampled_from([*BLOCKS.values(), *STOCK]), min_size=2, max_size=4), st.booleans())
def test_both_laws_hold_for_randomly_composed_models(makers, pools):
    assert_both_laws(composed(*makers, *[layers.GlobalAveragePooling1D] * pools))


@pytest.mark.parametrize("name", ["weight update", "weight update by length"])
def test_a_weight_changes_once_for_a_batch_of_several_lengths(name):
    layer = BLOCKS[name]()
    kp.MaskZero(layer)(pad([random(2, 3), random(4, 3)], make_mask((2, 4), 5)), training=True)
    assert to_numpy(layer.calls.value) == 2


def test_an_added_loss_counts_real_steps():
    wrapper, rows = kp.MaskZero(Penalizes()), [random(2, 3), random(4, 3)]
    wrapper(pad(rows, make_mask((2, 4), 6, "gaps")))
    assert_close(wrapper.losses, [np.square(np.concatenate(rows)).mean()])


def test_a_layer_that_changes_after_the_first_call_is_looked_at_again():
    layer, x = Counts(layers.Identity()), pad([random(3, 2)], make_mask([3], 5, "left"))
    wrapper = kp.MaskZero(layer)
    wrapper(x)
    vars(layer)["inner"] = CountsFromTheEnd()
    assert_close(wrapper(x)[:, 2:], layer(x[:, 2:]))


def test_a_layer_that_cannot_do_without_a_mask_is_given_one():
    class Total(keras.Layer):
        def call(self, x, mask=None):
            return ops.sum(ops.cos(x) * ops.cast(mask[..., None], x.dtype), axis=1)

    row = random(2, 3)
    assert_close(
        kp.MaskZero(Total())(pad([row], make_mask([2], 4, "gaps"))), np.cos(row).sum(0)[None]
    )


def test_the_user_is_told_once_when_compilation_goes_off():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = kp.wrap(composed(functools.partial(BackendOperations, name="native")))
        model.predict(random(2, 3, WIDTH), verbose=0)
    told = [str(w.message) for w in caught if w.category is kp.ByLengthWarning]
    assert model.by_length == ["native"]
    assert not model.jit_compile
    assert ["'native'" in message for message in told] == [True] * (BACKEND == "jax")


@pytest.mark.backends("tensorflow", "torch")
def test_an_export_names_the_part_that_runs_by_length(tmp_path):
    model = kp.wrap(composed(functools.partial(BackendOperations, name="native")))
    model(random(2, 3, WIDTH))
    with pytest.raises(Exception, match=r"'native' runs by length.*export"):
        model.export(str(tmp_path / "model.onnx"), format="onnx", verbose=False)
