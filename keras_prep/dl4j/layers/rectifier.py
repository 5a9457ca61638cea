"""The `Rectifier` layer."""

from typing import Any

import keras
from keras import ops

from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor


@serializable
class Rectifier(keras.Layer):
    """DL4J's `ActivationReLU` with settings that `keras.layers.ReLU` refuses or treats otherwise.

    Gives `x` from `threshold` up, `negative_slope * (x - threshold)` below it (or zero if
    `inclusive` is false and `x` is at or below it), and at most `max_value`.
    """

    def __init__(
        self,
        threshold: float = 0.0,
        negative_slope: float = 0.0,
        max_value: float | None = None,
        inclusive: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.threshold = threshold
        self.negative_slope = negative_slope
        self.max_value = max_value
        self.inclusive = inclusive

    def call(self, inputs: Tensor) -> Tensor:
        passed = inputs >= self.threshold if self.inclusive else inputs > self.threshold
        outputs = ops.where(passed, inputs, self.negative_slope * (inputs - self.threshold))
        return outputs if self.max_value is None else ops.minimum(outputs, self.max_value)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape
