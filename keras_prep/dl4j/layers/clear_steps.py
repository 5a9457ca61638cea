"""The `ClearSteps` layer."""

from keras import ops

from keras_prep import masks
from keras_prep.layers.base import WeightlessLayer
from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor


@serializable
class ClearSteps(WeightlessLayer):
    """Takes `[x, step_mask]` and writes zeros at the masked steps of `x`.

    Where time is folded into the batch, the mask is (rows, 1) and whole rows are cleared.
    """

    def call(self, inputs: list[Tensor]) -> Tensor:
        x, step_mask = inputs
        return masks.clear(x, ops.not_equal(ops.squeeze(step_mask, -1), 0))

    def compute_output_shape(self, input_shape: list[Shape]) -> Shape:
        return tuple(input_shape[0])
