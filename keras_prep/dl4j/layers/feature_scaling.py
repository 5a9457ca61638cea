"""The `FeatureScaling` layer."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor


@serializable
class FeatureScaling(keras.Layer):
    """A fitted DL4J normalizer: `(x - centre) * scale + offset` along one axis.

    `keras.layers.Normalization` could do this, but its statistics turn into inputs of the model
    when TensorFlow exports it to ONNX.

    Args:
        axis: The axis of the features.
        centre: One number per feature.
        scale: One number per feature.
        offset: One number for all.
        invert: Whether to undo the scaling instead.
    """

    def __init__(
        self,
        axis: int,
        centre: Sequence[float],
        scale: Sequence[float],
        offset: float = 0.0,
        invert: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.axis = axis
        self.centre = tuple(centre)
        self.scale = tuple(scale)
        self.offset = offset
        self.invert = invert
        self.autocast = False  # raw values may not fit half precision

    def call(self, inputs: Tensor) -> Tensor:
        x = ops.cast(inputs, self.variable_dtype)
        shape = [1] * len(x.shape)
        shape[self.axis] = -1
        centre, scale = (
            ops.reshape(ops.array(values, self.variable_dtype), shape)
            for values in (self.centre, self.scale)
        )
        if self.invert:
            return (x - self.offset) / scale + centre
        return (x - centre) * scale + self.offset

    def compute_output_spec(self, inputs: Tensor) -> Tensor:
        return keras.KerasTensor(inputs.shape, self.variable_dtype)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        names = ("axis", "centre", "scale", "offset", "invert")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}
