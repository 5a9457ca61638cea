"""The `ClearSteps` layer."""

from keras import ops

from keras_prep import masks
from keras_prep.dl4j.layers.step_mask import real_steps
from keras_prep.layers.base import WeightlessLayer
from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor


def clear(x: Tensor, step_mask: Tensor, fill: float = 0) -> Tensor:
    """Overwrite what a mask of rows, of steps or of an image's cells leaves out."""
    if len(step_mask.shape) == 4:
        return ops.where(ops.not_equal(step_mask, 0), x, ops.full_like(x, fill))
    return masks.clear(x, real_steps(step_mask), fill=fill)


@serializable
class ClearSteps(WeightlessLayer):
    """Takes `[x, step_mask]` and writes zeros at the masked steps of `x`.

    Where time is folded into the batch, the mask is (rows, 1) and whole rows are cleared.
    """

    def call(self, inputs: list[Tensor]) -> Tensor:
        x, step_mask = inputs
        return clear(x, step_mask)

    def compute_output_shape(self, input_shape: list[Shape]) -> Shape:
        return tuple(input_shape[0])
