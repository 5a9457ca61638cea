"""The `PeepholeLSTMCell` cell."""

from typing import Any

import keras
from keras import ops

from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor
from keras_prep.validation import check_no_dropout


@serializable
class PeepholeLSTMCell(keras.layers.LSTMCell):
    """An LSTM cell whose gates also see the cell state: the cell of DL4J's `GravesLSTM`.

    The input and forget gates see the previous state and the output gate the new one, through
    the three rows of `peephole_kernel`. Takes the arguments of `LSTMCell`, dropout excepted.
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(units, **kwargs)
        check_no_dropout(self)

    def build(self, input_shape: Shape) -> None:
        super().build(input_shape)
        self.peephole_kernel = self.add_weight(
            shape=(3, self.units),
            name="peephole_kernel",
            initializer="zeros",
            regularizer=self.recurrent_regularizer,
        )

    def call(
        self, inputs: Tensor, states: list[Tensor], training: bool = False
    ) -> tuple[Tensor, list[Tensor]]:
        output, state = states
        total = ops.matmul(inputs, self.kernel) + ops.matmul(output, self.recurrent_kernel)
        if self.use_bias:
            total = total + self.bias
        write, keep, candidate, read = ops.split(total, 4, axis=-1)
        write = self.recurrent_activation(write + state * self.peephole_kernel[0])
        keep = self.recurrent_activation(keep + state * self.peephole_kernel[1])
        state = keep * state + write * self.activation(candidate)
        read = self.recurrent_activation(read + state * self.peephole_kernel[2])
        output = read * self.activation(state)
        return output, [output, state]
