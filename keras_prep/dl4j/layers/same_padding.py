"""The `SamePadding` layer."""

from collections.abc import Sequence
from typing import Any

from keras import ops

from keras_prep.layers.base import WeightlessLayer
from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor


@serializable
class SamePadding(WeightlessLayer):
    """Adds the zeros that `padding="same"` stands for, channels last.

    Args:
        window: The extent of the window on each spatial axis, dilation included.
        strides: The window's stride on each.
    """

    def __init__(self, window: Sequence[int], strides: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.window = tuple(window)
        self.strides = tuple(strides)

    def call(self, inputs: Tensor) -> Tensor:
        amounts = map(same_padding, ops.shape(inputs)[1:-1], self.window, self.strides)
        return ops.pad(inputs, [(0, 0), *amounts, (0, 0)])

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        batch, *sizes, channels = input_shape
        padded = [
            size and size + sum(same_padding(size, window, stride))
            for size, window, stride in zip(sizes, self.window, self.strides, strict=True)
        ]
        return (batch, *padded, channels)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "window": self.window, "strides": self.strides}


def same_padding(size: Any, window: int, stride: int) -> tuple[Any, Any]:
    """The padding before and after an axis. `size` is an integer or a tensor."""
    if stride == 1:
        size = 1  # makes no difference, and keeps the result an integer
    total = window - 1 - (size - 1) % stride
    total = max(total, 0) if isinstance(total, int) else ops.maximum(total, 0)
    return total // 2, total - total // 2
