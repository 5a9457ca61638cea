"""The `PermuteBatch` layer."""

from collections.abc import Sequence
from typing import Any

from keras import ops

from keras_prep.layers.base import WeightlessLayer
from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor


@serializable
class PermuteBatch(WeightlessLayer):
    """Puts all the axes of a tensor in a new order, the batch axis among them.

    Args:
        axes: For each axis of the result, the axis of the input.
    """

    def __init__(self, axes: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.axes = tuple(axes)

    def call(self, inputs: Tensor) -> Tensor:
        return ops.transpose(inputs, self.axes)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (None, *(input_shape[axis] for axis in self.axes[1:]))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "axes": self.axes}
