"""The `BatchStandardize` layer."""

from typing import Any

from keras import ops

from keras_prep.layers.base import WeightlessLayer
from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor


@serializable
class BatchStandardize(WeightlessLayer):
    """Standardises each column over the current batch, at inference too.

    The counterpart of the zero-mean and unit-variance preprocessors of DL4J before 1.0.0-beta2.

    Args:
        center: Whether to subtract the mean.
        scale: Whether to divide by the sample standard deviation.
    """

    def __init__(self, center: bool = True, scale: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.center = center
        self.scale = scale

    def call(self, inputs: Tensor) -> Tensor:
        centred = inputs - ops.mean(inputs, axis=0)
        outputs = centred if self.center else inputs
        if not self.scale:
            return outputs
        freedom = ops.maximum(ops.cast(ops.shape(inputs)[0], self.compute_dtype) - 1, 1)
        deviation = ops.sqrt(ops.sum(ops.square(centred), axis=0) / freedom)
        return outputs / (ops.stop_gradient(deviation) + 1e-5)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape
