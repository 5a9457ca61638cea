"""The `Bias` layer."""

from typing import Any

import keras

from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor


@serializable
class Bias(keras.Layer):
    """Adds a trainable vector along the last axis, as DL4J's embedding layers can."""

    def __init__(self, regularizer: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.regularizer = keras.regularizers.get(regularizer)

    def build(self, input_shape: Shape) -> None:
        self.bias = self.add_weight(
            shape=input_shape[-1:], name="bias", initializer="zeros", regularizer=self.regularizer
        )

    def call(self, inputs: Tensor) -> Tensor:
        return inputs + self.bias

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        regularizer = keras.regularizers.serialize(self.regularizer)
        return {**super().get_config(), "regularizer": regularizer}
