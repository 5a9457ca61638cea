"""The `StepMask` layer."""

from typing import Any

from keras import ops

from keras_prep import sentinel
from keras_prep.layers.base import WeightlessLayer
from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor


def real_steps(step_mask: Tensor) -> Tensor:
    """A step mask in the form that `keras_prep.masks` works with."""
    return ops.not_equal(ops.squeeze(step_mask, -1), 0)


@serializable
class StepMask(WeightlessLayer):
    """Makes a step mask that is zero where all features equal `mask_value`.

    This is the test of DL4J's `MaskZeroLayer`. The input is (batch, time, features).
    """

    def __init__(self, mask_value: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.mask_value = float(mask_value)
        self.autocast = False  # half precision would blur the value

    def call(self, inputs: Tensor) -> Tensor:
        real = ops.any(ops.not_equal(inputs, self.mask_value), axis=-1, keepdims=True)
        return ops.cast(real, inputs.dtype)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], 1)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "mask_value": sentinel.to_json(self.mask_value)}
