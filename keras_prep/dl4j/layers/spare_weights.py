"""The `SpareWeights` layer."""

from collections.abc import Sequence
from typing import Any

import keras

from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor


@serializable
class SpareWeights(keras.Layer):
    """Returns its input, and holds parameters that a prediction does not use.

    They are class centres or a decoder, which DL4J needs when the network goes back to it.

    Args:
        shapes: Pairs of a weight's name and its shape.
    """

    def __init__(self, shapes: Sequence[tuple[str, Sequence[int]]], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.shapes = tuple((name, tuple(shape)) for name, shape in shapes)
        self.autocast = False
        self.supports_masking = True

    def build(self, input_shape: Shape) -> None:
        for name, shape in self.shapes:
            self.add_weight(shape=shape, name=name, initializer="zeros", trainable=False)

    def call(self, inputs: Tensor) -> Tensor:
        return inputs

    def compute_output_spec(self, inputs: Tensor) -> Tensor:
        return keras.KerasTensor(inputs.shape, inputs.dtype)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "shapes": self.shapes}
