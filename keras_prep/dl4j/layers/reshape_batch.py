"""The `ReshapeBatch` layer."""

from collections.abc import Sequence
from typing import Any

from keras import ops

from keras_prep.layers.base import WeightlessLayer
from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor


@serializable
class ReshapeBatch(WeightlessLayer):
    """Reshapes a tensor with its batch axis, as DL4J's `ReshapeVertex` does.

    Args:
        shape: The new shape, batch axis included. One size may be -1.
        order: `"C"` for row-major order, `"F"` for column-major.
    """

    def __init__(self, shape: Sequence[int], order: str = "C", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.shape = tuple(shape)
        self.order = order

    def call(self, inputs: Tensor) -> Tensor:
        if self.order == "C":
            return ops.reshape(inputs, self.shape)
        return _reverse_axes(ops.reshape(_reverse_axes(inputs), self.shape[::-1]))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (None, *(None if size == -1 else size for size in self.shape[1:]))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "shape": self.shape, "order": self.order}


def _reverse_axes(x: Tensor) -> Tensor:
    return ops.transpose(x, tuple(reversed(range(len(x.shape)))))
