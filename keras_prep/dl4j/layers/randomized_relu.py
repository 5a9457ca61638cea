"""The `RandomizedReLU` layer."""

from typing import Any

import keras
from keras import ops

from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor


@serializable
class RandomizedReLU(keras.Layer):
    """DL4J's `ActivationRReLU`.

    In training, negative inputs get a random slope from `lower` to `upper`. At inference DL4J
    uses the mean of the two as a floor, not as a slope, and so does this layer.
    """

    def __init__(self, lower: float = 1 / 8, upper: float = 1 / 3, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.lower = lower
        self.upper = upper
        self.seed_generator = keras.random.SeedGenerator()

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        if not training:
            return ops.maximum(inputs, (self.lower + self.upper) / 2)
        slopes = keras.random.uniform(
            ops.shape(inputs), self.lower, self.upper, self.compute_dtype, self.seed_generator
        )
        return ops.where(inputs < 0, inputs * slopes, inputs)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape
