"""The `ConcatZeros` layer."""

from typing import Any

from keras import ops

from keras_prep.layers.formatted import FormattedLayer, append_zeros
from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor
from keras_prep.validation import check_integer, check_rank


@serializable
class ConcatZeros(FormattedLayer):
    """Appends features, or channels, that are zero.

    The counterpart of neuralODE4j's `ConcatZeros`, which gives an augmented neural ODE its extra
    dimensions.

    Args:
        nrof_zeros: How many to append.
        data_format: `"channels_last"` if channels are the last axis, `"channels_first"` if they
            are axis 1, as in DL4J.

    Call arguments:
        inputs: A tensor.
        mask: A (batch, time) mask, or a mask of rows. Defaults to the one attached to `inputs`.

    Input shape:
        Any, of rank 2 or more.

    Output shape:
        The same, with `nrof_zeros` more features.

    Masking:
        The mask is kept, and padded steps become zeros.

    Example:

    >>> x = np.array([[1, 2]], "float32")
    >>> keras.ops.convert_to_numpy(keras_prep.ConcatZeros(3)(x)).tolist()
    [[1.0, 2.0, 0.0, 0.0, 0.0]]
    """

    def __init__(self, nrof_zeros: int, data_format: str = "channels_last", **kwargs: Any) -> None:
        super().__init__(data_format, **kwargs)
        self.nrof_zeros = check_integer(self, "nrof_zeros", nrof_zeros, minimum=0)

    def compute_output_shape(self, input_shape: Any) -> Shape:
        shape = check_rank(self, input_shape, 2, or_more=True)
        axis = self._channel_axis(shape)
        size = shape[axis]
        return (*shape[:axis], None if size is None else size + self.nrof_zeros, *shape[axis + 1 :])

    def call(self, inputs: Tensor, mask: Tensor = None) -> Tensor:
        axis = self._channel_axis(self.check_shapes(inputs))
        x = self._clear(inputs, self._as_mask(mask, inputs, any_rank=True))
        return append_zeros(x, self.nrof_zeros, axis)

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor = None) -> Tensor:
        mask = self._as_mask(previous_mask, inputs, any_rank=True)
        axis = self._channel_axis(inputs.shape)
        if mask is None or not self.nrof_zeros or axis not in self._mask_axes(mask, inputs.shape):
            return mask
        # The mask has a channel axis too. A new channel is real wherever an old one is.
        added = ops.repeat(ops.any(mask, axis=axis, keepdims=True), self.nrof_zeros, axis=axis)
        return ops.concatenate([mask, added], axis=axis)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "nrof_zeros": self.nrof_zeros}
