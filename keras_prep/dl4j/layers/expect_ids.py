"""The `ExpectIds` layer."""

import math
from typing import Any

from keras import ops

from keras_prep.layers.base import WeightlessLayer
from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor


@serializable
class ExpectIds(WeightlessLayer):
    """Takes `[vectors, ids]` and returns the vectors, unless an id is outside the vocabulary.

    DL4J throws then, where Keras would count a negative id from the end. This layer raises the
    backend's error for an index out of range. Compiled code cannot raise, and gives NaN.

    Args:
        count: The size of the vocabulary.
    """

    def __init__(self, count: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.count = count
        self.autocast = False  # half precision would round the ids

    def call(self, inputs: list[Tensor]) -> Tensor:
        vectors, ids = inputs[0], ops.expand_dims(ops.cast(inputs[1], "int32"), -1)
        known = ops.logical_and(ids >= 0, ids < self.count)
        zeros = ops.take(ops.zeros(self.count, vectors.dtype), ops.where(known, ids, self.count))
        return vectors + ops.where(known, zeros, ops.full_like(zeros, math.nan))

    def compute_output_shape(self, input_shape: list[Shape]) -> Shape:
        return tuple(input_shape[0])
