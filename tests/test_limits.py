"""Extreme batches, and many calls."""

import collections
import functools
import gc

import keras
import numpy as np
import pytest
from keras import layers, ops

import keras_prep as kp
from tests.dl4j.recordings import run
from tests.support import BACKEND, assert_close, make_mask, pad, random, randomize
from tests.test_contract import CASES, built
from tests.test_contract import run as run_case

pytestmark = pytest.mark.filterwarnings("ignore:Layer '(gru|lstm).*does not support masking")


@pytest.fixture(scope="module")
def network():
    inputs = keras.Input((None, 3))
    x = layers.GroupNormalization(1)(layers.Conv1D(2, 3, strides=2, padding="same")(inputs))
    x = layers.Concatenate()([layers.GRU(2)(x), layers.GlobalMaxPooling1D()(x)])
    return randomize(keras.Model(inputs, x))


def wrapped(network):
    return keras.Sequential([keras.Input((None, 3)), kp.MaskZero(network, np.nan)])


def batch(lengths, steps, seed=0):
    rows = [random(n, 3, seed=n) for n in lengths]
    return pad(rows, make_mask(lengths, steps, "gaps", seed), np.nan)


@pytest.mark.parametrize(
    ("lengths", "steps"),
    [((5, 0), 100_000), ((5, 0) * 5_000, 6), ((1,), 1), ((0, 0), 6)],
    ids=["100,000 steps", "10,000 rows", "one step", "all rows empty"],
)
def test_extreme_batches(network, lengths, steps):
    alone = {n: run(network, random(1, n, 3, seed=n))[0] for n in set(lengths) - {0}}
    expected = np.stack([alone.get(n, np.zeros(4)) for n in lengths])
    assert_close(run(wrapped(network), batch(lengths, steps)), expected)


# TensorFlow's own strided convolution fails on an empty batch.
@pytest.mark.parametrize(
    "case",
    [case for case in CASES if (BACKEND, case.name) != ("tensorflow", "mask_zero_model")],
    ids=lambda case: case.name,
)
def test_an_empty_batch_gives_an_empty_result(case):
    layer = built(case)
    declared = run_case(
        case, layer, keras.Input((4, *case.features)), keras.Input((4,), dtype="bool")
    )
    call = functools.partial(run_case, case, layer)
    if BACKEND == "jax":  # There is nothing to compute, so nothing need be compiled.
        import jax

        call = functools.partial(jax.eval_shape, call)
    output = call(ops.ones((0, 4, *case.features)), ops.ones((0, 4), "bool"))
    assert tuple(output.shape) == (0, *declared.shape[1:])


class CountCalls(keras.Layer):
    supports_masking = True

    def __init__(self):
        super().__init__()
        self.calls = 0

    def call(self, x):
        self.calls += 1
        return x

    def compute_output_shape(self, shape):
        return shape


@pytest.mark.backends("tensorflow", "jax")
def test_new_lengths_need_no_new_trace(network):
    counter = CountCalls()
    model = keras.Sequential([wrapped(network), counter])
    # JAX compiles any model once for each padded shape. TensorFlow soon leaves the sizes open.
    shapes = [(4, 9)] * 12 if BACKEND == "jax" else [(2 + i % 3, 5 + i) for i in range(12)]
    counts = []
    for seed, (rows, steps) in enumerate(shapes):
        model.predict_on_batch(batch(np.random.default_rng(seed).integers(0, steps, rows), steps))
        counts.append(counter.calls)
    assert counts[1] == counts[-1] > 0


def test_calls_leave_no_keras_objects_behind():
    # A keyword argument makes the wrapper plan again at each call.
    attention = kp.MaskZero(layers.Attention(), np.nan)
    recurrent = kp.MaskZero(layers.RNN(layers.GRUCell(2, reset_after=False)), mask_value=None)

    def objects_after(calls):
        for seed in range(calls):
            recurrent(attention(batch((seed, 3), 6, seed), use_causal_mask=True))
        gc.collect()
        kinds = collections.Counter(map(type, gc.get_objects()))
        return collections.Counter({k: n for k, n in kinds.items() if "keras" in str(k.__module__)})

    before = objects_after(2)
    assert not objects_after(4) - before
