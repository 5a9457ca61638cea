"""The `BinomialSampling` layer."""

from typing import Any

import keras
from keras import ops

from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor


@serializable
class BinomialSampling(keras.Layer):
    """Draws 1 with each input as its probability, and 0 otherwise, at inference too.

    The counterpart of DL4J's `BinomialSamplingPreProcessor`. The gradient passes unchanged.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.seed_generator = keras.random.SeedGenerator()

    def call(self, inputs: Tensor) -> Tensor:
        draws = keras.random.uniform(ops.shape(inputs), seed=self.seed_generator)
        return ops.cast(draws < inputs, self.compute_dtype) + (inputs - ops.stop_gradient(inputs))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape
