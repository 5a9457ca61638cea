"""The `ApplyMask` layer."""

from typing import Any

from keras_prep import masks
from keras_prep.layers.formatted import FormattedLayer
from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor


@serializable
class ApplyMask(FormattedLayer):
    """Writes zeros at masked steps.

    The counterpart of DL4J's `MaskLayer`. It selects rather than multiplies, so NaN is cleared
    too. With `[x, reference]` it also restores a mask that a stock layer has dropped.

    Args:
        data_format: `"channels_last"` if time is axis 1, `"channels_first"` if it is the last.

    Call arguments:
        inputs: A tensor, or `[x, reference]` to use the mask of `reference` as well.
        mask: A (batch, time) mask, or a mask of rows. Defaults to those attached to `inputs`.

    Input shape:
        Any, of rank 2 or more.

    Output shape:
        The same.

    Masking:
        The mask is kept. With no mask, the input is returned as it is.

    Example:

    >>> x = np.array([[[1], [np.nan], [3]]], "float32")
    >>> y = keras_prep.ApplyMask()(x, mask=np.array([[True, False, True]]))
    >>> keras.ops.convert_to_numpy(y).tolist()
    [[[1.0], [0.0], [3.0]]]
    """

    def compute_output_shape(self, input_shape: Any) -> Shape:
        return self._own_shape(input_shape, 2)

    def call(self, inputs: Any, mask: Any = None) -> Tensor:
        self.check_shapes(inputs)
        x = inputs[0] if isinstance(inputs, list | tuple) else inputs
        return self._clear(x, self.compute_mask(inputs, mask))

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> Tensor:
        if not isinstance(inputs, list | tuple):
            return self._as_mask(previous_mask, inputs, any_rank=True)
        pair = [
            self._as_mask(mask, inputs[0], any_rank=True)
            for mask in self._split_masks(previous_mask)
        ]
        self._check_one_rank(pair)
        return masks.both(*pair)
