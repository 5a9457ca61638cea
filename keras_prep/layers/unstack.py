"""The `Unstack` layer."""

from typing import Any

import keras
from keras import ops

from keras_prep.layers.formatted import FormattedLayer
from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor
from keras_prep.validation import check_integer, check_rank, describe


@serializable
class Unstack(FormattedLayer):
    """Takes one of several equal parts of the batch, undoing `Stack`.

    The counterpart of DL4J's `UnstackVertex`.

    Args:
        from_: Which part to take, counting from 0.
        stack_size: The number of parts. It must divide the batch size.
        data_format: `"channels_last"` if time is axis 1, `"channels_first"` if it is the last.

    Call arguments:
        inputs: A tensor.
        mask: A (batch, time) mask, or a mask of rows. Defaults to the one attached to `inputs`.

    Input shape:
        (stack_size * batch, ...).

    Output shape:
        (batch, ...).

    Masking:
        The same rows of the mask are kept, and padded steps become zeros.

    Example:

    >>> x = np.array([[1], [2], [3], [4]], "float32")
    >>> keras.ops.convert_to_numpy(keras_prep.Unstack(from_=1, stack_size=2)(x)).tolist()
    [[3.0], [4.0]]
    """

    def __init__(
        self, from_: int, stack_size: int, data_format: str = "channels_last", **kwargs: Any
    ) -> None:
        super().__init__(data_format, **kwargs)
        self.from_ = check_integer(self, "from_", from_, minimum=0)
        self.stack_size = check_integer(self, "stack_size", stack_size, minimum=self.from_ + 1)

    def compute_output_shape(self, input_shape: Any) -> Shape:
        rows, *others = check_rank(self, input_shape, 1, or_more=True)
        if isinstance(rows, int) and rows % self.stack_size:
            raise ValueError(
                f"{describe(self)} expects a multiple of stack_size={self.stack_size} rows. "
                f"Received {rows}. Stack batches of one size, or correct `stack_size`."
            )
        return (None if rows is None else rows // self.stack_size, *others)

    def _part(self, x: Tensor) -> Tensor:
        rows, *others = ops.shape(x)
        # Unlike a slice, this fails on a remainder that shows only at run time.
        return ops.reshape(x, (self.stack_size, rows // self.stack_size, *others))[self.from_]

    def call(self, inputs: Tensor, mask: Tensor = None) -> Tensor:
        self.check_shapes(inputs)
        return self._clear(self._part(inputs), self.compute_mask(inputs, mask))

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor = None) -> Tensor:
        mask = self._as_mask(previous_mask, inputs, any_rank=True)
        if keras.backend.is_keras_tensor(mask):
            # The batch size may be unknown, so a layer in the graph has to read it later.
            return Unstack(self.from_, self.stack_size, name=self._mask_layer_name())(mask)
        return None if mask is None else self._part(mask)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "from_": self.from_, "stack_size": self.stack_size}
