"""The `DropMask` layer."""

from typing import Any

from keras import ops

from keras_prep.layers.base import WeightlessLayer
from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor


@serializable
class DropMask(WeightlessLayer):
    """Returns its input without a Keras mask, so that later layers follow DL4J's rules alone."""

    def call(self, inputs: Tensor) -> Tensor:
        return ops.copy(inputs)  # the same tensor would keep its mask

    def compute_mask(self, inputs: Tensor, previous_mask: Any = None) -> None:
        return None

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape
