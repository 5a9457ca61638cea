"""The `AttachMask` layer."""

from typing import Any

from keras import ops

from keras_prep.dl4j.layers.step_mask import real_steps
from keras_prep.layers.base import WeightlessLayer
from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor


@serializable
class AttachMask(WeightlessLayer):
    """Takes `[x, step_mask]` and returns `x` under that mask as a Keras mask.

    Args:
        keep_first_step: Whether step 0 always counts as real. DL4J's `LastTimeStepVertex` falls
            back on that step for an empty row.
    """

    def __init__(self, keep_first_step: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.keep_first_step = keep_first_step

    def call(self, inputs: list[Tensor]) -> Tensor:
        return ops.copy(inputs[0])  # the mask must not land on the caller's tensor

    def compute_mask(self, inputs: list[Tensor], previous_mask: Any = None) -> Tensor:
        mask = real_steps(inputs[1])
        if not self.keep_first_step:
            return mask
        # Symbolic tensors come here too, and their length is unknown.
        step_numbers = ops.cumsum(ops.ones_like(mask, dtype="int32"), axis=1)
        return ops.logical_or(mask, ops.equal(step_numbers, 1))

    def compute_output_shape(self, input_shape: list[Shape]) -> Shape:
        return tuple(input_shape[0])
