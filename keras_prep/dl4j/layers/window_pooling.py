"""The `WindowPooling` layer."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from keras import ops

from keras_prep.dl4j.layers.same_padding import same_padding, skip_slack
from keras_prep.layers.base import WeightlessLayer, sliced
from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor
from keras_prep.validation import describe


@serializable
class WindowPooling(WeightlessLayer):
    """The pooling of DL4J's subsampling layers, for the settings that Keras's layers lack.

    Works on any number of spatial axes, channels last.

    Args:
        mode: `"max"`, `"average"` (of the real cells), `"padded_average"` (padding counts as
            zeros) or `"pnorm"`.
        pool_size: The number of cells in the window, on each spatial axis.
        strides: The window's stride on each.
        dilation_rate: The distance between the window's cells on each.
        padding: `"same"`, `"after"` for as much but all at the end, or the cells to add on both
            sides of each.
        p: The exponent for `"pnorm"`.
    """

    def __init__(
        self,
        mode: str,
        pool_size: Sequence[int],
        strides: Sequence[int],
        dilation_rate: Sequence[int],
        padding: str | Sequence[int],
        p: int = 2,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if mode not in ("max", "average", "padded_average", "pnorm"):
            raise ValueError(f"{describe(self)} has no mode {mode!r}.")
        self.mode = mode
        self.pool_size = tuple(pool_size)
        self.strides = tuple(strides)
        self.dilation_rate = tuple(dilation_rate)
        self.padding = padding if isinstance(padding, str) else tuple(padding)
        self.p = p

    def call(self, inputs: Tensor) -> Tensor:
        if self.mode == "max":
            return self._reduce(inputs, ops.maximum, -math.inf)
        if self.mode == "pnorm":
            return root(self._reduce(ops.power(ops.abs(inputs), self.p), ops.add, 0), self.p)
        total = self._reduce(inputs, ops.add, 0)
        if self.mode == "padded_average":
            return total / math.prod(self.pool_size)
        return total / self._reduce(ops.ones_like(inputs[:1, ..., :1]), ops.add, 0)

    def _reduce(self, x: Tensor, combine: Any, fill: float) -> Tensor:
        """Reduce one axis after another, which takes a slice per cell of the window's edge."""
        if self.padding == "same":
            x = skip_slack(x, list(map(self._extent, range(len(self.strides)))), self.strides)
        amounts = [self._padding(axis, size) for axis, size in enumerate(ops.shape(x)[1:-1])]
        x = ops.pad(x, [(0, 0), *amounts, (0, 0)], constant_values=fill)
        for axis, stride in enumerate(self.strides):
            reach = self._extent(axis) - 1
            cells = [
                sliced(x, axis + 1, start, start - reach or None, stride)
                for start in range(0, reach + 1, self.dilation_rate[axis])
            ]
            x = functools.reduce(combine, cells)
        return x

    def _extent(self, axis: int) -> int:
        return (self.pool_size[axis] - 1) * self.dilation_rate[axis] + 1

    def _padding(self, axis: int, size: Any) -> tuple[Any, Any]:
        if isinstance(self.padding, str):
            before, after = same_padding(size, self._extent(axis), self.strides[axis])
            return (0, before + after) if self.padding == "after" else (before, after)
        return self.padding[axis], self.padding[axis]

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        batch, *sizes, channels = input_shape
        for axis, size in enumerate(sizes):
            if size is not None:
                room = size + sum(self._padding(axis, size)) - self._extent(axis)
                sizes[axis] = room // self.strides[axis] + 1
        return (batch, *sizes, channels)

    def get_config(self) -> dict[str, Any]:
        names = ("mode", "pool_size", "strides", "dilation_rate", "padding", "p")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}


def root(total: Tensor, p: int) -> Tensor:
    """The `p`-th root, with a zero gradient at zero instead of an infinite one."""
    empty = ops.equal(total, 0)
    return ops.where(empty, total, ops.power(ops.where(empty, ops.ones_like(total), total), 1 / p))
