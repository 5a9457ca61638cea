"""What the loader's recurrent cells share."""

from typing import Any

import keras


class DirectCell(keras.Layer):
    """A cell that, once built, is called without Keras's bookkeeping for each step.

    The `RNN` around it has done that for the whole sequence. On torch, where the loop runs in
    Python, the bookkeeping would take longer than the arithmetic.
    """

    def __call__(self, inputs: Any, states: Any, **kwargs: Any) -> Any:
        symbolic = isinstance(inputs, keras.KerasTensor)
        if symbolic or not self.built or not keras.ops.is_tensor(inputs):
            return super().__call__(inputs, states, **kwargs)
        return self.call(inputs, states)
