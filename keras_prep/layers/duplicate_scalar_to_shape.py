"""The `DuplicateScalarToShape` layer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from keras_prep import masks
from keras_prep.internals.attachments import detach_mask
from keras_prep.layers.base import WeightlessLayer
from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor
from keras_prep.validation import describe, differ, is_integer, is_shape_list


def _is_per_example(shape: Shape) -> bool:
    return tuple(shape[1:]) in ((), (1,)) and len(shape) > 0


@serializable
class DuplicateScalarToShape(WeightlessLayer):
    """Fills a tensor with a scalar, such as the time of a neural ODE.

    The counterpart of neuralODE4j's `DuplicateScalarToShape` and `ShapeMatchVertex`. The scalar's
    gradient is the sum over its copies.

    Args:
        shape: The output's shape, batch axis included. A -1 takes the reference's size on that
            axis; a leading -1 may also come from a per-example `t`.

    Call arguments:
        inputs: `t`, or `[t, reference]`. `t` is any tensor of one element, or has one value per
            example, which is the form that `fit` can feed.
        mask: The masks of `inputs`. Defaults to those attached.

    Input shape:
        `t` is (), (1, ..., 1), (batch,) or (batch, 1). The reference has any shape.

    Output shape:
        `shape`, with each -1 filled in.

    Masking:
        `t` must have no mask. When `shape` starts with (-1, -1), or with sizes that equal the
        reference's, the reference's mask is passed on and padded steps are zeros.

    Example:

    >>> t, state = np.array([0.5], "float32"), np.zeros((2, 7), "float32")
    >>> y = keras_prep.DuplicateScalarToShape((-1, 3))([t, state])
    >>> keras.ops.convert_to_numpy(y).tolist()
    [[0.5, 0.5, 0.5], [0.5, 0.5, 0.5]]
    """

    def __init__(self, shape: Sequence[int] = (-1, 1), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        sizes = tuple(shape) if isinstance(shape, Sequence) or np.ndim(shape) == 1 else ()
        if not sizes or not all(is_integer(size) and (size > 0 or size == -1) for size in sizes):
            raise ValueError(
                f"{describe(self)}: `shape` must be a tuple of positive integers and -1, batch "
                f"axis included, such as (-1, 1). Received: shape={shape!r}"
            )
        self.shape = tuple(int(size) for size in sizes)

    def _fill_in(self, scalar_shape: Any, reference_shape: Any) -> tuple[Any, ...]:
        """Replace each -1 with a size, static or dynamic."""
        known = reference_shape or (scalar_shape[:1] if _is_per_example(scalar_shape) else ())
        if -1 in self.shape[len(known) :]:
            raise ValueError(
                f"{describe(self)}: nothing determines the -1 on axis "
                f"{self.shape.index(-1, len(known))} of shape={self.shape}. Give its size, or "
                "call the layer on `[t, reference]` with a reference that has this axis."
            )
        return tuple(known[axis] if size == -1 else size for axis, size in enumerate(self.shape))

    def compute_output_shape(self, input_shape: Any) -> Shape:
        shapes = input_shape if is_shape_list(input_shape) else [input_shape, ()]
        if len(shapes) != 2:
            raise ValueError(
                f"{describe(self)} expects `t` or `[t, reference]`. "
                f"Received {len(shapes)} tensors, of shapes {input_shape}"
            )
        scalar_shape = tuple(shapes[0])
        is_single = all(size == 1 for size in scalar_shape)
        if not is_single and not _is_per_example(scalar_shape):
            raise ValueError(
                f"{describe(self)} expects `t` to hold one element, or one per example with shape "
                f"(batch,) or (batch, 1). Received shape {scalar_shape}"
            )
        shape = self._fill_in(scalar_shape, tuple(shapes[1]))
        if not is_single and differ(scalar_shape[0], shape[0]):
            raise ValueError(
                f"{describe(self)}: `t` has values for {scalar_shape[0]} examples, but the output "
                f"has shape {shape}. Give one value, or one for each of its {shape[0]} rows."
            )
        return shape

    def call(self, inputs: Any, mask: Any = None) -> Tensor:
        self.check_shapes(inputs)
        mask = self.compute_mask(inputs, mask)
        t, *reference = inputs if isinstance(inputs, list | tuple) else [inputs]
        scalar_shape = (*ops.shape(t)[:1], *t.shape[1:])
        shape = self._fill_in(scalar_shape, ops.shape(reference[0]) if reference else ())
        rows = scalar_shape[0] if scalar_shape else 1
        output = ops.broadcast_to(ops.reshape(t, (rows,) + (1,) * (len(shape) - 1)), shape)
        return detach_mask(output) if mask is None else masks.clear(output, mask)

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> Tensor:
        scalar_mask, mask = previous_mask, None
        if isinstance(inputs, list | tuple):
            is_pair = isinstance(previous_mask, list | tuple)
            scalar_mask, mask = previous_mask if is_pair else (None, previous_mask)
        if scalar_mask is not None:
            raise ValueError(
                f"{describe(self)} expects `t` to have no mask, as a scalar has no steps. "
                "Take `t` from before the layer that masks it."
            )
        if mask is None or len(self.shape) < 2:
            return None
        reference_shape = tuple(inputs[1].shape)
        # (-1, 1) is one value per row, even for a batch that happens to have one step.
        shares_time = self.shape[1] == -1 or (
            self.shape[1] == reference_shape[1] and len(self.shape) > 2
        )
        if not shares_time or differ(self.check_shapes(inputs)[0], reference_shape[0]):
            return None
        return masks.as_mask(self, mask, reference_shape)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "shape": self.shape}
