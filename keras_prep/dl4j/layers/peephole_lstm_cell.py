"""The `PeepholeLSTMCell` cell."""

from typing import Any

import keras

from keras_prep.dl4j.backend import quickest_form
from keras_prep.dl4j.layers.direct_cell import DirectCell
from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor
from keras_prep.validation import check_no_dropout


@serializable
class PeepholeLSTMCell(DirectCell, keras.layers.LSTMCell):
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
        # Operators and slices cost less than `keras.ops` in a loop that runs in Python.
        total = inputs @ self.kernel.value + output @ self.recurrent_kernel.value
        if self.use_bias:
            total = total + self.bias.value
        gate, squash = quickest_form(self.recurrent_activation), quickest_form(self.activation)
        units, peepholes = self.units, self.peephole_kernel.value
        write = gate(total[:, :units] + state * peepholes[0])
        keep = gate(total[:, units : 2 * units] + state * peepholes[1])
        state = keep * state + write * squash(total[:, 2 * units : 3 * units])
        output = gate(total[:, 3 * units :] + state * peepholes[2]) * squash(state)
        return output, [output, state]
