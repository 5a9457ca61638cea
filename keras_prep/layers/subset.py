"""The `Subset` layer."""

from typing import Any

from keras_prep.layers.base import sliced
from keras_prep.layers.formatted import FormattedLayer
from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor
from keras_prep.validation import check_integer, check_rank, describe


@serializable
class Subset(FormattedLayer):
    """Keeps a range of features, or of channels.

    The counterpart of DL4J's `SubsetVertex`. Unlike a slice, it keeps the mask.

    Args:
        from_: The first feature to keep.
        to: The last feature to keep. It is included, as in DL4J.
        data_format: `"channels_last"` if channels are the last axis, `"channels_first"` if they
            are axis 1, as in DL4J.

    Call arguments:
        inputs: A tensor.
        mask: A (batch, time) mask, or a mask of rows. Defaults to the one attached to `inputs`.

    Input shape:
        Any, of rank 2 or more.

    Output shape:
        The same, with `to - from_ + 1` features.

    Masking:
        The mask is kept, and padded steps become zeros.

    Example:

    >>> x = np.array([[10, 11, 12, 13]], "float32")
    >>> keras.ops.convert_to_numpy(keras_prep.Subset(1, 2)(x)).tolist()
    [[11.0, 12.0]]
    """

    def __init__(
        self, from_: int, to: int, data_format: str = "channels_last", **kwargs: Any
    ) -> None:
        super().__init__(data_format, **kwargs)
        self.from_ = check_integer(self, "from_", from_, minimum=0)
        # Not `self.to`: on torch a layer is a module, whose `to` moves it between devices.
        self.last = check_integer(self, "to", to, minimum=self.from_)

    def compute_output_shape(self, input_shape: Any) -> Shape:
        shape = check_rank(self, input_shape, 2, or_more=True)
        axis = self._channel_axis(shape)
        size = shape[axis]
        if isinstance(size, int) and self.last >= size:
            raise ValueError(
                f"{describe(self)} expects more than to={self.last} features, as `to` is included. "
                f"Received {size}, in shape {shape}. Lower `to`, or check `data_format`."
            )
        return (*shape[:axis], self.last - self.from_ + 1, *shape[axis + 1 :])

    def _slice(self, x: Tensor, axis: int) -> Tensor:
        return sliced(x, axis, self.from_, self.last + 1)

    def call(self, inputs: Tensor, mask: Tensor = None) -> Tensor:
        axis = self._channel_axis(self.check_shapes(inputs))
        return self._clear(self._slice(inputs, axis), self.compute_mask(inputs, mask))

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor = None) -> Tensor:
        mask = self._as_mask(previous_mask, inputs, any_rank=True)
        axis = self._channel_axis(inputs.shape)
        if mask is None or axis not in self._mask_axes(mask, inputs.shape):
            return mask
        return self._slice(mask, axis)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "from_": self.from_, "to": self.last}
