"""The `Patches` layer."""

import math
from collections.abc import Sequence
from typing import Any

from keras import ops

from keras_prep.layers.base import WeightlessLayer, sliced
from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor
from keras_prep.validation import describe


@serializable
class Patches(WeightlessLayer):
    """Lists the windows of a channels-last input as (batch, windows, channels * cells).

    Args:
        window: The window's size on each spatial axis.
        strides: Its stride on each.
        counts: The number of windows along each.
        by_column: Whether an image's windows are listed column by column.
    """

    def __init__(
        self,
        window: Sequence[int],
        strides: Sequence[int],
        counts: Sequence[int],
        by_column: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.window = tuple(window)
        self.strides = tuple(strides)
        self.counts = tuple(counts)
        self.by_column = by_column

    def call(self, inputs: Tensor) -> Tensor:
        x = inputs
        for axis, (size, stride) in enumerate(zip(self.window, self.strides, strict=True)):
            reach = (self.counts[axis] - 1) * stride + 1
            x = ops.stack([sliced(x, axis + 1, i, i + reach, stride) for i in range(size)], -1)
        x = ops.swapaxes(x, 1, 2) if self.by_column else x
        return ops.reshape(x, (-1, *self.check_shapes(inputs)[1:]))

    def compute_output_shape(self, input_shape: Any) -> Shape:
        batch, *sizes, channels = input_shape
        for size, *geometry in zip(sizes, self.window, self.strides, self.counts, strict=True):
            if size is not None and geometry[0] + geometry[1] * (geometry[2] - 1) > size:
                raise ValueError(f"{describe(self)} cannot fit {self.counts} windows in {sizes}.")
        return batch, math.prod(self.counts), channels * math.prod(self.window)

    def get_config(self) -> dict[str, Any]:
        names = ("window", "strides", "counts", "by_column")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}
