"""The `SamePadding` layer."""

from collections.abc import Sequence
from typing import Any

from keras import ops

from keras_prep.kernels import larger
from keras_prep.layers.base import WeightlessLayer, sliced
from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor


@serializable
class SamePadding(WeightlessLayer):
    """Adds the zeros that DL4J's Same mode stands for, or drops what it skips. Channels are last.

    Args:
        window: The extent of the window on each spatial axis, dilation included.
        strides: The window's stride on each.
    """

    def __init__(self, window: Sequence[int], strides: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.window = tuple(window)
        self.strides = tuple(strides)

    def call(self, inputs: Tensor) -> Tensor:
        inputs = skip_slack(inputs, self.window, self.strides)
        amounts = map(same_padding, ops.shape(inputs)[1:-1], self.window, self.strides)
        return ops.pad(inputs, [(0, 0), *amounts, (0, 0)])

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        batch, *sizes, channels = input_shape
        padded = [
            size and size + sum(same_padding(size, window, stride)) - _skipped(size, window, stride)
            for size, window, stride in zip(sizes, self.window, self.strides, strict=True)
        ]
        return (batch, *padded, channels)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "window": self.window, "strides": self.strides}


def same_padding(size: Any, window: int, stride: int) -> tuple[Any, Any]:
    """The padding before and after an axis. `size` is an integer or a tensor."""
    if stride == 1:
        size = 1  # makes no difference, and keeps the result an integer
    total = larger(window - 1 - (size - 1) % stride, 0)
    return total // 2, total - total // 2


def skip_slack(x: Tensor, window: Sequence[int], strides: Sequence[int]) -> Tensor:
    """Where a stride leaves cells over, Keras starts at the edge. DL4J centres its windows."""
    for axis, (extent, stride) in enumerate(zip(window, strides, strict=True), 1):
        if stride > extent + 1:
            x = sliced(x, axis, _skipped(ops.shape(x)[axis], extent, stride))
    return x


def _skipped(size: Any, window: int, stride: int) -> Any:
    return larger((size - 1) % stride + 1 - window, 0) // 2
