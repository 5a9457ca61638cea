"""Time the non-recurrent layers against what a user would write instead, on the active backend.

    KERAS_BACKEND=jax python -m benchmarks.layers [NAME ...]

Each contender is compiled as `fit` would compile it. "backward" is a forward pass and the
gradients by the input and the weights.
"""

import argparse
import sys
import warnings
from collections.abc import Callable

import keras
import numpy as np
from keras import layers, ops

import keras_prep as kp
from benchmarks import timing

BACKEND = keras.backend.backend()
ORDINARY, LARGE = (64, 256, 64), (64, 512, 256)


def compiled(function: Callable, weights: list, backward: bool, x, mask) -> Callable[[], object]:
    """`function(x, mask)`, ready to time. The output stands in for its own gradient."""
    values = [weight.value for weight in weights]
    if BACKEND == "tensorflow":
        import tensorflow as tf

        @tf.function(autograph=False)
        def graph(x, mask):
            y = function(x, mask)
            if not backward:
                return y
            return list(map(tf.convert_to_tensor, tf.gradients(y, [x, *values], y)))

        return lambda: graph(x, mask)
    if BACKEND == "jax":
        import jax

        def pure(x, values, mask):
            with keras.StatelessScope(list(zip(weights, values, strict=True))):
                return function(x, mask)

        def both(x, values, mask):
            y, pull_back = jax.vjp(lambda x, values: pure(x, values, mask), x, values)
            return pull_back(y)

        run = jax.jit(both if backward else pure)
        return lambda: jax.block_until_ready(run(x, values, mask))
    import torch

    x = x.detach().requires_grad_(backward)

    @torch.set_grad_enabled(backward)
    def eager():
        y = function(x, mask)
        return torch.autograd.grad(y, [x, *values], y) if backward else y

    return eager


def reversal(shape) -> dict[str, Callable]:
    layer = kp.ReverseTimeSeries()

    def by_hand(x, mask):
        lengths = ops.sum(ops.cast(mask, "int32"), axis=1, keepdims=True)
        sources = ops.maximum(lengths - 1 - ops.arange(shape[1], dtype="int32"), 0)
        return ops.where(mask[..., None], ops.take_along_axis(x, sources[..., None], axis=1), 0)

    contenders = {"keras_prep": lambda x, mask: layer(x, mask=mask), "keras.ops": by_hand}
    if BACKEND == "tensorflow":
        import tensorflow as tf

        contenders["tf.reverse_sequence"] = lambda x, mask: tf.reverse_sequence(
            x, tf.reduce_sum(tf.cast(mask, tf.int32), 1), seq_axis=1
        )
    return contenders | {"copy": lambda x, mask: ops.abs(x)}


def against_ops(layer: keras.Layer, by_hand: Callable, wire: Callable = lambda x: x):
    def contenders(shape) -> dict[str, Callable]:
        def ours(x, mask):
            inputs = wire(x)
            return layer(inputs, mask=[None, mask] if isinstance(inputs, list) else mask)

        plain = InLayer(by_hand)
        return {"keras_prep": ours, "keras.ops": lambda x, mask: plain(x, steps=mask)}

    return contenders


class InLayer(keras.Layer):
    """A line of `keras.ops` as a model holds it, with the cost of a layer's call."""

    def __init__(self, function: Callable) -> None:
        super().__init__()
        self.function = function

    def call(self, x, steps):
        return self.function(x, steps)


def cleared(x, mask):
    return ops.where(mask[..., None], x, 0)


def wrapped(make: Callable[[], keras.Layer]):
    def contenders(shape) -> dict[str, Callable]:
        layer, masking = make(), layers.Masking()
        wrapper = kp.MaskZero(layer)
        wrapper.build(shape)
        return {
            "keras_prep": lambda x, mask: wrapper(x, training=True),
            "Masking + stock": lambda x, mask: layer(masking(x), training=True),
            "stock": lambda x, mask: layer(x, training=True),
            "weights": layer.weights,
        }

    return contenders


def self_attention() -> keras.Model:
    x = keras.Input(ORDINARY[1:])
    return keras.Model(x, layers.MultiHeadAttention(2, 32)(x, x))


def conv_net() -> keras.Model:
    x = inputs = keras.Input(ORDINARY[1:])
    for strides in (1, 2, 1):
        x = layers.Conv1D(64, 3, strides, "same")(x)
        x = layers.ReLU()(layers.BatchNormalization()(x))
    return keras.Model(inputs, layers.Dense(4)(layers.GlobalAveragePooling1D()(x)))


JOBS = {
    "ReverseTimeSeries": (reversal, LARGE),
    "ReverseTimeSeries, small": (reversal, ORDINARY),
    "FlattenRnn": (
        against_ops(kp.FlattenRnn(), lambda x, m: ops.reshape(cleared(x, m), (x.shape[0], -1))),
        ORDINARY,
    ),
    "FlattenChannels": (
        against_ops(
            kp.FlattenChannels(data_format="channels_last"),
            lambda x, m: ops.reshape(ops.transpose(cleared(x, m), (0, 2, 1)), (x.shape[0], -1)),
        ),
        ORDINARY,
    ),
    "DuplicateScalarToShape": (
        against_ops(
            kp.DuplicateScalarToShape((-1, -1, -1)),
            lambda x, m: cleared(ops.broadcast_to(x[:, :1, :1], x.shape), m),
            lambda x: [x[:, 0, :1], x],
        ),
        ORDINARY,
    ),
    "LastTimeStep": (
        against_ops(
            kp.LastTimeStep(),
            lambda x, m: ops.take_along_axis(
                x, ops.sum(ops.cast(m, "int32"), axis=1)[:, None, None] - 1, axis=1
            )[:, 0],
        ),
        ORDINARY,
    ),
    **{
        f"MaskZero({name})": (wrapped(make), ORDINARY)
        for name, make in {
            "Dense": lambda: layers.Dense(64),
            "Conv1D": lambda: layers.Conv1D(64, 3, padding="same"),
            "Conv1D, stride 2": lambda: layers.Conv1D(64, 5, 2, "same"),
            "MaxPooling1D": lambda: layers.MaxPooling1D(3, 2, "same"),
            "AveragePooling1D": lambda: layers.AveragePooling1D(2),
            "GlobalMaxPooling1D": layers.GlobalMaxPooling1D,
            "BatchNormalization": layers.BatchNormalization,
            "GroupNormalization": lambda: layers.GroupNormalization(8),
            "self-attention": self_attention,
            "3-layer conv net": conv_net,
        }.items()
    },
}


def measure(name: str, scale: tuple[int, int] = (1, 1)) -> dict[str, dict[str, float]]:
    """Milliseconds for each contender in each direction, at 60% fill."""
    make, (batch, steps, features) = JOBS[name]
    shape = (batch * scale[0], steps * scale[1], features)
    rng = np.random.default_rng(0)
    mask = np.arange(shape[1]) < rng.uniform(0.2, 1, (shape[0], 1)) * shape[1]
    x = rng.standard_normal(shape, "float32") * mask[..., None]
    x, mask = ops.convert_to_tensor(x), ops.convert_to_tensor(mask)
    contenders = make(shape)
    weights = contenders.pop("weights", [])
    times = {}
    for direction in ("forward", "backward"):
        backward = direction == "backward"
        used = [weight for weight in weights if weight.trainable]
        calls = {k: compiled(f, used, backward, x, mask) for k, f in contenders.items()}
        times[direction] = {k: 1e3 * s for k, s in timing.medians(calls, budget=0.25).items()}
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=list(JOBS))
    parser.add_argument("--scale", nargs=2, type=int, default=(1, 1), metavar=("BATCH", "TIME"))
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", ".*does not support masking.*")
    for name in arguments.names:
        for direction, times in measure(name, arguments.scale).items():
            listed = ", ".join(f"{contender} {ms:.2f}" for contender, ms in times.items())
            print(f"{BACKEND} {name}, {direction} (ms): {listed}", file=sys.stderr, flush=True)


if __name__ == "__main__":
    main()
