"""The `GlobalPooling` layer."""

import math
from collections.abc import Sequence
from typing import Any

from keras import ops

from keras_prep import masks
from keras_prep.dl4j.layers.clear_steps import clear
from keras_prep.dl4j.layers.step_mask import real_steps
from keras_prep.dl4j.layers.window_pooling import root
from keras_prep.layers.base import WeightlessLayer
from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor
from keras_prep.validation import describe, is_shape_list


@serializable
class GlobalPooling(WeightlessLayer):
    """DL4J's `GlobalPoolingLayer`, for the settings that Keras's layers lack.

    Takes `x`, or `[x, step_mask]` to pool the real steps or cells. An empty row gives zeros.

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
        x = clear(x, step_mask, -math.inf if self.mode == "max" else 0)
        # As in DL4J, an axis on which an image's mask has size one counts once.
        count = ops.sum(ops.cast(real_steps(step_mask), "int32"), self.axes)
        if self.mode == "average":
            return ops.sum(x, self.axes) / ops.cast(ops.maximum(count, 1), x.dtype)[:, None]
        return masks.clear(self._pool(x), count > 0)

    def _pool(self, x: Tensor) -> Tensor:
        if self.mode == "pnorm":
            return root(ops.sum(ops.power(ops.abs(x), self.p), self.axes), self.p)
        return {"max": ops.max, "average": ops.mean, "sum": ops.sum}[self.mode](x, self.axes)

    def compute_output_shape(self, input_shape: Any) -> Shape:
        shape = input_shape[0] if is_shape_list(input_shape) else input_shape
        return tuple(size for axis, size in enumerate(shape) if axis not in self.axes)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "mode": self.mode, "axes": self.axes, "p": self.p}
