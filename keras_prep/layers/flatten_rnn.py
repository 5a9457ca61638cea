"""The `FlattenRnn` layer."""

from typing import Any

from keras import ops

from keras_prep.layers.base import product
from keras_prep.layers.formatted import FormattedLayer
from keras_prep.rules.base import register
from keras_prep.rules.mask_aware import FlattensInPlace
from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor
from keras_prep.validation import (
    check_integer,
    check_rank,
    check_size,
    is_integer,
)


@serializable
class FlattenRnn(FormattedLayer):
    """Flattens each sequence as it lies, with zeros in place of masked steps.

    The counterpart of DL4J's `KerasFlattenRnnPreprocessor`. Unlike `keras.layers.Flatten`, it
    never transposes, it checks sizes, and it keeps values under the mask out of the result.

    Args:
        depth: The number of features. Taken from the input if left out.
        ts_length: The number of steps. Taken from the input if left out; a negative number means
            its absolute value, as in DL4J.
        data_format: `"channels_last"` for (batch, time, features), or `"channels_first"` for
            (batch, features, time).

    Call arguments:
        inputs: A tensor of rank 3.
        mask: A (batch, time) mask. Defaults to the one attached to `inputs`.

    Input shape:
        (batch, ts_length, depth), or (batch, depth, ts_length).

    Output shape:
        (batch, depth * ts_length).

    Masking:
        Masked steps become zeros in place, and the mask ends here.

    Example:

    >>> x = np.array([[[1, 2], [9, 9], [3, 4]]], "float32")
    >>> y = keras_prep.FlattenRnn()(x, mask=np.array([[True, False, True]]))
    >>> keras.ops.convert_to_numpy(y).tolist()
    [[1.0, 2.0, 0.0, 0.0, 3.0, 4.0]]
    """

    def __init__(
        self,
        depth: int | None = None,
        ts_length: int | None = None,
        data_format: str = "channels_last",
        **kwargs: Any,
    ) -> None:
        super().__init__(data_format, **kwargs)
        if ts_length is not None:
            ts_length = abs(ts_length) if is_integer(ts_length) else ts_length
            ts_length = check_integer(self, "ts_length", ts_length)
        self.depth = None if depth is None else check_integer(self, "depth", depth)
        self.ts_length = ts_length

    def compute_output_shape(self, input_shape: Any) -> Shape:
        batch, steps, depth = check_rank(self, input_shape, 3)
        if self.data_format == "channels_first":
            steps, depth = depth, steps
        check_size(self, "depth", self.depth, depth)
        check_size(self, "ts_length", self.ts_length, steps)
        return (batch, product(self.ts_length or steps, self.depth or depth))

    def call(self, inputs: Tensor, mask: Tensor = None) -> Tensor:
        _, width = self.check_shapes(inputs)
        inputs = self._clear(inputs, self._as_mask(mask, inputs))
        batch, rows, columns = ops.shape(inputs)
        return ops.reshape(inputs, (batch, rows * columns if width is None else width))

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor = None) -> None:
        return None

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "depth": self.depth, "ts_length": self.ts_length}


register(FlattenRnn)(FlattensInPlace)
