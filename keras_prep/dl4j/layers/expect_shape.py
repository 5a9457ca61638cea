"""The `ExpectShape` layer."""

from collections.abc import Sequence
from typing import Any

from keras import ops

from keras_prep.layers.base import WeightlessLayer
from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor
from keras_prep.validation import describe, differ


@serializable
class ExpectShape(WeightlessLayer):
    """Checks sizes that the model's input leaves open, and makes them known to later layers.

    Args:
        shape: The sizes after the batch axis, with `None` for any size.
    """

    def __init__(self, shape: Sequence[int | None], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.shape = tuple(shape)
        self.autocast = False  # token ids and raw features may pass through

    def call(self, inputs: Tensor) -> Tensor:
        known = self.check_shapes(inputs)
        if known == tuple(inputs.shape):
            return inputs
        # TensorFlow traces with unknown sizes. Together these two fail on any other shape.
        shape = [size or actual for size, actual in zip(known, ops.shape(inputs), strict=True)]
        return ops.broadcast_to(inputs, shape) + 0 * ops.reshape(inputs, shape)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        batch, *sizes = input_shape
        if len(sizes) != len(self.shape) or any(map(differ, sizes, self.shape)):
            raise ValueError(
                f"{describe(self)} expects shape {self.shape} after the batch axis, channels "
                f"last. Received {tuple(sizes)}. Check the size of the model's input."
            )
        return (batch, *(wanted or size for wanted, size in zip(self.shape, sizes, strict=True)))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "shape": self.shape}
