"""The `UnfoldTime` layer."""

from keras import ops

from keras_prep.layers.base import WeightlessLayer
from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor


@serializable
class UnfoldTime(WeightlessLayer):
    """Takes `[rows, reference]` and turns time-major rows into (batch, time, features).

    As in DL4J, and unlike `FeedForwardToRnn`, only the batch size comes from `reference`. The
    number of steps is whatever the rows then make.
    """

    def call(self, inputs: list[Tensor]) -> Tensor:
        rows, reference = inputs
        steps = ops.reshape(rows, (-1, ops.shape(reference)[0], ops.shape(rows)[1]))
        return ops.transpose(steps, (1, 0, 2))

    def compute_output_shape(self, input_shape: list[Shape]) -> Shape:
        rows, reference = input_shape
        return (reference[0], None, rows[1])
