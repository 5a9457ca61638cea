"""What cannot be exact gets an error that names the cause, and users can add rules."""

import functools

import keras
import numpy as np
import pytest
from keras import layers, ops

from keras_prep import FlattenChannels, MaskZero, RefusalError, ReverseTimeSeries, rules, wrap
from tests.mask_zero.exactness import assert_exact
from tests.support import assert_close, random


class CentersTheBatch(keras.Layer):
    def call(self, x):
        return x - ops.mean(x, axis=0, keepdims=True)


class SortsTheBatch(keras.Layer):
    def call(self, x):
        return ops.sort(x, axis=0)


class HidesStatistics(keras.Layer):
    def build(self, shape):
        self.norm = layers.BatchNormalization()

    def call(self, x, training=None):
        return self.norm(x * ops.cast(ops.shape(x)[1], x.dtype), training=training)


class OwnStep(keras.Sequential):
    def train_step(self, *args):
        return super().train_step(*args)


def model(body, shape=(6, 4)):
    x = keras.Input(shape)
    return keras.Model(x, body(x))


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (CentersTheBatch, "mixes the rows"),
        (SortsTheBatch, "mixes the rows"),
        (HidesStatistics, "takes statistics of the batch"),
        (
            functools.partial(layers.Conv1D, 2, 2, data_format="channels_first"),
            "is given time on axis 1",
        ),
    ],
)
def test_a_layer_that_has_no_answer_row_by_row_is_refused_by_name(make, reason):
    with pytest.raises(RefusalError, match=f"(?s)'culprit'.*{reason}"):
        MaskZero(keras.Sequential([make(name="culprit"), layers.Identity()])).build((None, 6, 4))


def test_a_custom_step_is_refused_by_name():
    with pytest.raises(RefusalError, match="`train_step` of OwnStep"):
        wrap(OwnStep([layers.Dense(1)]))


def test_two_readings_of_the_inputs_are_refused_with_the_arguments_that_choose():
    words, kinds = (
        keras.Input((n,), dtype="int32", name=name) for n, name in ((6, "words"), (3, "kinds"))
    )
    embed = layers.Embedding(9, 2)
    both = keras.Model([words, kinds], layers.GRU(2)(embed(words)) + ops.mean(embed(kinds), 1))
    with pytest.raises(
        RefusalError, match=r"sequences=\[\['words'\], \['kinds'\]\].*sequences=\[\['words'\]\]"
    ):
        wrap(both)
    x = [np.array([[1, 2, 3, 4, 5, 6]]), np.array([[0, 4, 0]])]
    assert_close(wrap(both, sequences=[["words"]])(x), both(x))


def test_a_subclassed_model_that_averages_words_from_a_sequences_table():
    class Towers(keras.Model):
        def __init__(self):
            super().__init__()
            self.embed, self.gru = layers.Embedding(9, 2), layers.GRU(2)

        def call(self, x):
            return self.gru(self.embed(x[0])) + ops.mean(self.embed(x[1]), 1)

    model = Towers()
    alone = model([np.array([[1, 2]]), np.array([[4]])])
    assert_close(wrap(model)([np.array([[1, 2, 0]]), np.array([[4, 0]])]), alone)


def pair():
    inputs = [keras.Input((None, 2), name=name) for name in "ab"]
    return keras.Model(inputs, layers.Add()(inputs))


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
        (lambda: wrap(pair(), sequences=[["a"], ["b"]]), "puts in different groups"),
        (lambda: wrap(pair(), sequences=["a", "b"]), "list of groups"),
        (lambda: wrap(pair(), sequences=[["a", "c"]]), "names the input 'c'"),
        (lambda: wrap(pair(), mask_value=[0.0]), "2 inputs, but 1 values"),
        (
            lambda: MaskZero(pair())({"a": random(1, 3, 2), "c": random(1, 3, 2)}),
            r"keys \['a', 'c'\]",
        ),
        (lambda: MaskZero(pair())([random(1, 3, 2), random(1, 4, 2)]), "padded to one length"),
        (lambda: MaskZero(model(ops.sum)).build((None, 6, 4)), "mixes the rows"),
        (lambda: wrap(layers.Dense(1)), "for a layer, use `MaskZero`"),
        (
            lambda: wrap(model(ops.tanh, (None, 2))).predict([random(3, 2), random(4, 2)]),
            "pad_sequences",
        ),
        (lambda: wrap(model(ops.tanh, (None,)))([[1, 2], [3]]), "pad_sequences"),
        (lambda: FlattenChannels()([]), "at least one channel"),
        (lambda: ReverseTimeSeries("channels_first"), "`data_format=`"),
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


def test_users_can_register_rules():
    class Gain(keras.Layer):
        def call(self, x):
            return ops.median(ops.stack([x, 2 * x, 4 * x]), axis=0) * ops.cumsum(
                ops.ones_like(x), 1
            )

    class Differences(keras.Layer):
        def call(self, x):
            return ops.diff(x, axis=1)

    rules.register(Gain)(rules.StepWise)

    @rules.register(Differences)
    class OneFewer(rules.Resizing):
        def resize(self, x):
            return rules.Resize(offset=-1)

    assert_exact(keras.Sequential([layers.Dense(3), Gain()]), lengths=(4,))
    assert_exact(Differences(), lengths=(4,))
    with pytest.raises(ValueError, match="already has a rule"):
        rules.register(Gain)(OneFewer)
