"""The `L2Normalize` layer."""

from collections.abc import Sequence
from typing import Any

from keras import ops

from keras_prep.layers.euclidean import EuclideanLayer
from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor
from keras_prep.validation import check_rank, describe, is_integer


@serializable
class L2Normalize(EuclideanLayer):
    """Divides each example by its Euclidean norm: `x / max(norm, eps)`.

    The counterpart of DL4J's `L2NormalizeVertex`. Unlike `keras.layers.UnitNormalization`, it
    takes the norm over all axes but the batch by default, and leaves masked steps out of it.

    Args:
        dimension: The axis or axes of the norm. None, or an empty list, means all but the batch.
        eps: The least value to divide by.
        data_format: `"channels_last"` if time is axis 1, `"channels_first"` if it is the last.

    Call arguments:
        inputs: A tensor.
        mask: A (batch, time) mask, or a mask of rows. Defaults to the one attached to `inputs`.

    Input shape:
        Any, of rank 2 or more.

    Output shape:
        The same.

    Masking:
        The mask is kept. Padded steps add nothing to the norm, and become zeros.

    Example:

    >>> x = np.array([[[3], [4], [99]]], "float32")
    >>> y = keras_prep.L2Normalize()(x, mask=np.array([[True, True, False]]))
    >>> print(keras.ops.convert_to_numpy(y).ravel())
    [0.6 0.8 0. ]
    """

    def __init__(
        self,
        dimension: int | Sequence[int] | None = None,
        eps: float = 1e-8,
        data_format: str = "channels_last",
        **kwargs: Any,
    ) -> None:
        super().__init__(eps, data_format, **kwargs)
        axes: Any = () if dimension is None else dimension
        axes = axes if isinstance(axes, Sequence) else (axes,)
        if not all(is_integer(axis) and axis != 0 for axis in axes):
            raise ValueError(
                f"{describe(self)}: `dimension` must be None, or one or more axes other than the "
                f"batch axis, 0. Received: dimension={dimension!r}"
            )
        self.dimension = tuple(int(axis) for axis in axes) or None

    def compute_output_shape(self, input_shape: Any) -> Shape:
        shape = check_rank(self, input_shape, 2, or_more=True)
        if any(abs(axis) >= len(shape) for axis in self.dimension or ()):
            raise ValueError(
                f"{describe(self)} expects `dimension` to name axes of the input other than the "
                f"batch axis. Received dimension={self.dimension} for shape {shape}"
            )
        return shape

    def call(self, inputs: Tensor, mask: Tensor = None) -> Tensor:
        rank = len(self.check_shapes(inputs))
        axes = tuple(sorted({axis % rank for axis in self.dimension or range(1, rank)}))
        x = self._widen(self._clear(inputs, self._as_mask(mask, inputs, any_rank=True)))
        squares = ops.sum(x * x, axis=axes, keepdims=True)
        # The floor goes under the root, whose slope at zero is infinite.
        return ops.cast(x / ops.sqrt(ops.maximum(squares, self._floor**2)), self.compute_dtype)

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor = None) -> Tensor:
        return self._as_mask(previous_mask, inputs, any_rank=True)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "dimension": self.dimension}
