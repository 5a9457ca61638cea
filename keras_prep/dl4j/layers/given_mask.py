"""The `GivenMask` layer."""

from typing import Any

from keras import ops

from keras_prep.layers.base import WeightlessLayer
from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor
from keras_prep.validation import describe, differ


@serializable
class GivenMask(WeightlessLayer):
    """Takes `[mask, x]`, checks that the (batch, time) mask fits `x`, and returns a step mask.

    Args:
        time_axis: The axis of the steps in `x`.
    """

    def __init__(self, time_axis: int = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.time_axis = time_axis

    def call(self, inputs: list[Tensor]) -> Tensor:
        self.check_shapes(inputs)
        mask, x = inputs
        # Where TensorFlow traces with unknown sizes, it is this that fails on a wrong length.
        return ops.reshape(mask, (ops.shape(x)[0], ops.shape(x)[self.time_axis], 1))

    def compute_output_shape(self, input_shape: list[Shape]) -> Shape:
        mask, x = input_shape
        wanted = (x[0], x[self.time_axis])
        if len(mask) != 2 or any(map(differ, mask, wanted)):
            raise ValueError(
                f"{describe(self)} expects a mask of shape {wanted}, one value for each step of "
                f"each sequence. Received {tuple(mask)}."
            )
        return (*wanted, 1)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "time_axis": self.time_axis}
