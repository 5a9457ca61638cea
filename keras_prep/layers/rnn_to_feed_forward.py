"""The `RnnToFeedForward` layer."""

from typing import Any

from keras import ops

from keras_prep.layers.base import product
from keras_prep.layers.folding import SequenceSide, fold_mask, transposed
from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor
from keras_prep.validation import check_rank


@serializable
class RnnToFeedForward(SequenceSide):
    """Folds time into the batch, so that each step becomes a row.

    The counterpart of DL4J's `RnnToFeedForwardPreProcessor`, with its order: step `t` of example
    `b` is row `t * batch + b`. `FeedForwardToRnn` undoes it.

    Args:
        data_format: `"channels_last"` for sequences of (batch, time, features), or
            `"channels_first"` for (batch, features, time).

    Call arguments:
        inputs: A tensor of rank 3.
        mask: A (batch, time) mask. Defaults to the one attached to `inputs`.

    Input shape:
        (batch, time, features) or (batch, features, time).

    Output shape:
        (time * batch, features).

    Masking:
        Padded steps become rows of zeros, under a mask of shape (time * batch,).

    Example:

    >>> x = np.array([[[1], [2], [3]], [[4], [5], [6]]], "float32")
    >>> keras.ops.convert_to_numpy(keras_prep.RnnToFeedForward()(x)).tolist()
    [[1.0], [4.0], [2.0], [5.0], [3.0], [6.0]]
    """

    def compute_output_shape(self, input_shape: Any) -> Shape:
        batch, steps, features = self._sizes(check_rank(self, input_shape, 3))
        return (product(steps, batch), features)

    def call(self, inputs: Tensor, mask: Tensor = None) -> Tensor:
        self.check_shapes(inputs)
        batch, steps, features = self._sizes(ops.shape(inputs))
        x = transposed(inputs, self._sequence_axes("f"), "tbf")
        rows = ops.reshape(x, (steps * batch, features))
        return self._clear(rows, self.compute_mask(inputs, mask))

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor = None) -> Tensor:
        mask = self._as_mask(previous_mask, inputs)
        return None if mask is None else fold_mask(mask)
