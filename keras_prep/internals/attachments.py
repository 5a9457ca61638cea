"""What Keras attaches to real tensors: their masks and, on TensorFlow, a softmax's logits."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from keras_prep.typing import Tensor


class _Courier(keras.Layer):
    """JAX's tracers take no attributes, and only a layer can reach their masks."""

    def __init__(self) -> None:
        super().__init__(autocast=False, dtype="float32", name="attach_mask")
        self.built = True

    def call(self, inputs: list[Tensor], mask: Any = None) -> Tensor:
        return inputs[0] if len(inputs) > 1 else mask[0]

    def compute_mask(self, inputs: list[Tensor], previous_mask: Any = None) -> Tensor:
        return inputs[1] if len(inputs) > 1 else None


_COURIER = _Courier()
_ON_JAX = keras.backend.backend() == "jax"


def mask_of(x: Tensor) -> Tensor:
    """The Keras mask of `x`, or None."""
    return _COURIER([x]) if _ON_JAX and ops.is_tensor(x) else getattr(x, "_keras_mask", None)


def attach_mask(x: Tensor, mask: Tensor) -> Tensor:
    """Make `mask` the Keras mask of `x`, which must have none and belong to the caller."""
    if _ON_JAX and ops.is_tensor(x):
        return _COURIER([x, mask])
    x._keras_mask = mask
    return x


def detach_mask(x: Tensor) -> Tensor:
    """The same values as a new tensor object, so with no Keras mask."""
    # A view is free on torch; on JAX it would be the same object.
    return (
        x.view(x.shape) if keras.backend.backend() == "torch" and ops.is_tensor(x) else ops.copy(x)
    )


def with_mask(x: Tensor, mask: Tensor) -> Tensor:
    """A copy of `x` that has this mask, or `x` itself for None."""
    return x if mask is None else attach_mask(detach_mask(x), mask)


def logits_of(x: Tensor) -> Tensor:
    """The logits that cross-entropies use in place of the probabilities `x`, or None."""
    return getattr(x, "_keras_logits", None) if keras.backend.backend() == "tensorflow" else None


def with_logits(x: Tensor, logits: Tensor) -> Tensor:
    """A copy of the probabilities `x` that has these logits."""
    x = detach_mask(x)
    x._keras_logits = logits
    return x


def moved(x: Tensor, move: Callable[[Tensor], Tensor], move_logits: Any = None) -> Tensor:
    """`move(x)`, with the logits that `x` has, moved in the same way or by `move_logits`."""
    y, logits = move(x), logits_of(x)
    if logits is not None and (y is not x or move_logits):
        y._keras_logits = (move_logits or move)(logits)
    return y
