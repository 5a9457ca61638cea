"""Forward mode and second derivatives of the fast recurrences, against finite differences."""

import functools

import numpy as np
import pytest
from keras import layers, ops

from tests.support import BACKEND, assert_close, gradients, make_mask, random, to_numpy
from tests.test_recurrence import FEATURES, UNITS, batch_for, built, run_fast, run_portable, score

MASK = make_mask([4, 0, 2, 3], 70, "gaps")
DIRECTION = random(*MASK.shape, FEATURES, seed=1)


@pytest.fixture(params=["eager", "graph"] if BACKEND == "tensorflow" else ["eager"])
def function(request):
    layer = built(layers.LSTM(UNITS, return_sequences=True))

    def call(x):
        return run_fast(layer, x, MASK, None, True)

    if request.param == "graph":
        import tensorflow as tf

        return tf.function(call, autograph=False)
    return call


def difference(function, x, step=1e-2):
    ahead, behind = (to_numpy(function(x + sign * step * DIRECTION)) for sign in (1, -1))
    return (ahead - behind) / (2 * step)


def forward_mode(function, x):
    x, direction = ops.convert_to_tensor(x), ops.convert_to_tensor(DIRECTION)
    if BACKEND == "tensorflow":
        import tensorflow as tf

        with tf.autodiff.ForwardAccumulator(x, direction) as accumulator:
            y = function(x)
        return accumulator.jvp(y)
    if BACKEND == "jax":
        import jax

        return jax.jit(lambda x: jax.jacfwd(lambda t: function(x + t * direction))(0.0))(x)
    import torch

    return torch.func.jvp(function, (x,), (direction,))[1]


def differentiable_gradient(loss, x):
    if BACKEND == "tensorflow":
        import tensorflow as tf

        with tf.GradientTape() as tape:
            tape.watch(x)
            value = loss(x)
        return tape.gradient(value, x)
    if BACKEND == "jax":
        import jax

        return jax.grad(loss)(x)
    import torch

    return torch.autograd.grad(loss(x), x, create_graph=True)[0]


def test_forward_mode(function):
    x = batch_for(MASK)
    expected = difference(function, x)
    assert np.abs(expected).max() > 0.05
    assert_close(forward_mode(function, x), expected, 1e-3)


def test_the_gradient_of_a_gradient(function):
    x = batch_for(MASK)

    def loss(x):
        return score(function(x))

    def slope(x):
        return ops.sum(differentiable_gradient(loss, x) * ops.convert_to_tensor(DIRECTION))

    expected = difference(lambda x: gradients(loss, [x])[0], x)
    assert np.abs(expected).max() > 0.05
    assert_close(gradients(slope, [x])[0], expected, 1e-3)


@pytest.mark.backends("tensorflow")
def test_forward_mode_inside_a_graph_fails_as_on_the_stock_layer_and_is_not_zero():
    import tensorflow as tf

    layer = built(layers.LSTM(UNITS, return_sequences=True))
    for path in (run_portable, run_fast):
        call = functools.partial(path, layer, mask=MASK)
        with pytest.raises(TypeError, match="variant"):
            tf.function(functools.partial(forward_mode, call, batch_for(MASK)), autograph=False)()
