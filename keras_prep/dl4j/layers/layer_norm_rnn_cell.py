"""The `LayerNormRNNCell` cell."""

from typing import Any

import keras
from keras import ops

from keras_prep.dl4j.layers.direct_cell import DirectCell
from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor
from keras_prep.validation import check_no_dropout


@serializable
class LayerNormRNNCell(DirectCell, keras.layers.SimpleRNNCell):
    """The cell of DL4J's `SimpleRnn` with `hasLayerNorm`.

    The input and recurrent terms are each standardised, then scaled by one row of `gain`.
    Takes the arguments of `SimpleRNNCell`, dropout excepted.
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(units, **kwargs)
        check_no_dropout(self)

    def build(self, input_shape: Shape) -> None:
        super().build(input_shape)
        self.gain = self.add_weight(
            shape=(2, self.units),
            name="gain",
            initializer="ones",
            regularizer=self.kernel_regularizer,
        )

    def call(
        self, sequence: Tensor, states: list[Tensor], training: bool = False
    ) -> tuple[Tensor, list[Tensor]]:
        total = _standardize(ops.matmul(sequence, self.kernel)) * self.gain[0]
        total = total + _standardize(ops.matmul(states[0], self.recurrent_kernel)) * self.gain[1]
        output = self.activation(total + self.bias if self.use_bias else total)
        return output, [output]


def _standardize(x: Tensor) -> Tensor:
    centred = x - ops.mean(x, axis=-1, keepdims=True)
    variance = ops.mean(ops.square(centred), axis=-1, keepdims=True)
    # A zero state has no variance, and must not get an infinite gradient.
    return centred * ops.rsqrt(ops.where(variance > 0, variance, ops.ones_like(variance)))
