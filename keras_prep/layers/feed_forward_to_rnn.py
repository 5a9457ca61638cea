"""The `FeedForwardToRnn` layer."""

from typing import Any

import keras
from keras import ops

from keras_prep.layers.folding import Unfolding, transposed
from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor


@serializable
class FeedForwardToRnn(Unfolding):
    """Turns rows back into sequences, undoing `RnnToFeedForward`.

    The counterpart of DL4J's `FeedForwardToRnnPreProcessor`: row `t * batch + b` becomes step `t`
    of example `b`.

    Args:
        data_format: `"channels_last"` for sequences of (batch, time, features), or
            `"channels_first"` for (batch, features, time).

    Call arguments:
        inputs: `[x, reference]`, where `reference` is the sequence that was folded, or any other
            with its batch size and length. Only its shape and its mask are read.
        mask: A (batch, time) mask. Defaults to those attached to `inputs`.

    Input shape:
        `x` is (time * batch, features).

    Output shape:
        (batch, time, features) or (batch, features, time).

    Masking:
        A step is padding if its row is masked or the reference says so, so the mask returns even
        if a layer in between dropped it. Padded steps become zeros.

    Example:

    >>> x = np.array([[[1], [2], [3]], [[4], [5], [6]]], "float32")
    >>> rows = keras_prep.RnnToFeedForward()(x)
    >>> keras.ops.convert_to_numpy(keras_prep.FeedForwardToRnn()([rows * 10, x])).tolist()
    [[[10.0], [20.0], [30.0]], [[40.0], [50.0], [60.0]]]
    """

    def compute_output_shape(self, input_shape: Any) -> Shape:
        (_, features), batch, steps = self._unfolded_shape(input_shape, 2)
        return self._sequence_shape(batch, steps, features)

    def call(self, inputs: Any, mask: Any = None) -> Tensor:
        self.check_shapes(inputs)
        rows = self._cleared_rows(inputs, mask)
        batch, steps = self._batch_and_steps(inputs[1])
        x = ops.reshape(rows, (steps, batch, ops.shape(rows)[1]))
        x = transposed(x, "tbf", self._sequence_axes("f"))
        return self._clear(x, self.compute_mask(inputs, mask))

    def _new_row_layer(self) -> keras.Layer:
        return FeedForwardToRnn(self.data_format, name=self._mask_layer_name())
