"""The `GlobalPooling` layer."""

import math
from collections.abc import Sequence
from typing import Any

from keras import ops

from keras_prep import masks
from keras_prep.dl4j.layers.window_pooling import root
from keras_prep.layers.base import WeightlessLayer
from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor
from keras_prep.validation import describe, is_shape_list


@serializable
class GlobalPooling(WeightlessLayer):
    """DL4J's `GlobalPoolingLayer`, for the settings that Keras's layers lack.

    Takes `x`, or `[x, step_mask]` to pool the real steps of axis 1. An empty row gives zeros.

    Args:
        mode: `"max"`, `"average"`, `"sum"` or `"pnorm"`.
        axes: The axes to pool away.
        p: The exponent for `"pnorm"`.
    """

    def __init__(self, mode: str, axes: Sequence[int], p: int = 2, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if mode not in ("max", "average", "sum", "pnorm"):
            raise ValueError(f"{describe(self)} has no mode {mode!r}.")
        self.mode = mode
        self.axes = tuple(axes)
        self.p = p

    def call(self, inputs: Any) -> Tensor:
        if not isinstance(inputs, list | tuple):
            return self._pool(inputs)
        x, step_mask = inputs
        mask = ops.not_equal(ops.squeeze(step_mask, -1), 0)
        x = masks.clear(x, mask, fill=-math.inf if self.mode == "max" else 0)
        if self.mode == "average":
            steps = ops.cast(ops.maximum(masks.lengths(mask), 1), x.dtype)
            return ops.sum(x, self.axes) / ops.expand_dims(steps, 1)
        return masks.clear(self._pool(x), ops.any(mask, axis=1))

    def _pool(self, x: Tensor) -> Tensor:
        if self.mode == "pnorm":
            return root(ops.sum(ops.power(ops.abs(x), self.p), self.axes), self.p)
        return {"max": ops.max, "average": ops.mean, "sum": ops.sum}[self.mode](x, self.axes)

    def compute_output_shape(self, input_shape: Any) -> Shape:
        shape = input_shape[0] if is_shape_list(input_shape) else input_shape
        return tuple(size for axis, size in enumerate(shape) if axis not in self.axes)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "mode": self.mode, "axes": self.axes, "p": self.p}
