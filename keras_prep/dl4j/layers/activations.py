"""The activations of DL4J that Keras lacks, or defines differently."""

import math

from keras import ops

from keras_prep.serialization import serializable
from keras_prep.typing import Tensor


@serializable
def cube(x: Tensor) -> Tensor:
    return x * x * x


@serializable
def steep_hard_sigmoid(x: Tensor) -> Tensor:
    """A hard sigmoid with slope 1/5; that of Keras has 1/6."""
    return ops.clip(0.2 * x + 0.5, 0.0, 1.0)


@serializable
def rational_tanh(x: Tensor) -> Tensor:
    y = x * (2 / 3)
    # Written without sign(y), whose gradient would make the slope at zero vanish.
    growth = 1 + ops.abs(y) * (1 + 1.41645 * y * y)
    return 1.7159 * y * growth / (1 + ops.abs(y) * growth)


@serializable
def rectified_tanh(x: Tensor) -> Tensor:
    return ops.relu(ops.tanh(x))


@serializable
def sigmoid_gelu(x: Tensor) -> Tensor:
    return x * ops.sigmoid(1.702 * x)


@serializable
def tanh_gelu(x: Tensor) -> Tensor:
    """DL4J's "precise" GELU, which cubes the usual formula's constant along with `x`."""
    return 0.5 * x * (1 + ops.tanh(math.sqrt(2 / math.pi) * (x + cube(0.044715 * x))))


@serializable
def floored_softmax(x: Tensor) -> Tensor:
    """A softmax that stays above zero, so that cross-entropy's gradient is `output - labels`.

    No gradient gets back through a probability that has underflowed. Logits far below the largest
    are therefore raised, which moves an output by under 1e-17, and keep their gradient.
    """
    fixed = ops.stop_gradient(x)
    raised = ops.maximum(fixed - ops.max(fixed, axis=-1, keepdims=True), -40.0)
    return ops.softmax(raised + (x - fixed))


@serializable
def squash(x: Tensor) -> Tensor:
    """Shorten each capsule, which lies along the last axis, to a length below one."""
    squares = ops.sum(ops.square(x), axis=-1, keepdims=True)
    return x * squares / ((1 + squares) * ops.sqrt(squares + 1e-5))
