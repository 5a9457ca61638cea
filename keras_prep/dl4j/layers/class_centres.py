"""The `ClassCentres` layer."""

from typing import Any

import keras
from keras import ops

from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor


@serializable
class ClassCentres(keras.Layer):
    """Returns its input, and holds the centres of DL4J's `CenterLossOutputLayer`.

    Args:
        classes: The number of classes.
        strength: DL4J's `lambda`, the weight of the distance to the centres in the loss.
        rate: DL4J's `alpha`, how fast the centres follow the features.
    """

    def __init__(self, classes: int, strength: float, rate: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.classes = classes
        self.strength = strength
        self.rate = rate
        self.autocast = False
        self.supports_masking = True

    def build(self, input_shape: Shape) -> None:
        shape = (self.classes, input_shape[-1])
        self.centers = self.add_weight(shape=shape, name="centers", initializer="zeros")

    def call(self, inputs: Tensor) -> Tensor:
        return inputs

    def centre_loss(self, features: Tensor, labels: Tensor) -> Tensor:
        """The mean over the batch. Its gradient for the centres is DL4J's step for them."""
        features, labels = (ops.cast(each, self.variable_dtype) for each in (features, labels))
        if len(labels.shape) == 1 or labels.shape[-1] != self.classes:
            labels = ops.one_hot(ops.cast(ops.reshape(labels, (-1,)), "int32"), self.classes)
        fixed = ops.stop_gradient(self.centers)
        offsets = ops.matmul(labels, fixed) - features
        shares = labels / (ops.sum(labels, axis=0) + 1)
        step = self.rate * ops.stop_gradient(ops.matmul(ops.transpose(shares), offsets))
        total = self.strength / 2 * ops.sum(ops.square(offsets))
        total = total + ops.sum((self.centers - fixed) * step)
        return total / ops.cast(ops.shape(features)[0], total.dtype)

    def compute_output_spec(self, inputs: Tensor) -> Tensor:
        return keras.KerasTensor(inputs.shape, inputs.dtype)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        names = ("classes", "strength", "rate")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}
