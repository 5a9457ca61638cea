"""The `LocalResponseNormalization` layer."""

from typing import Any

from keras import ops

from keras_prep.layers.base import WeightlessLayer
from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor


@serializable
class LocalResponseNormalization(WeightlessLayer):
    """DL4J's layer of the same name, channels last: `x / (k + alpha * squares) ** beta`.

    `squares` sums over the channels up to `radius` away, on both sides.
    """

    def __init__(self, radius: int, k: float, alpha: float, beta: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.radius = radius
        self.k = k
        self.alpha = alpha
        self.beta = beta

    def call(self, inputs: Tensor) -> Tensor:
        radius = min(self.radius, inputs.shape[-1] or self.radius)
        padding = [(0, 0)] * (len(inputs.shape) - 1) + [(radius, radius)]
        padded = ops.pad(ops.square(inputs), padding)
        squares = sum(padded[..., i : i - 2 * radius or None] for i in range(2 * radius + 1))
        return inputs * ops.power(self.k + self.alpha * squares, -self.beta)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape
