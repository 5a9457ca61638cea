"""What the weightless layers with a `data_format` share, whatever the rank of their input."""

from typing import Any

import keras
from keras import ops

from keras_prep import masks
from keras_prep.kernels import select
from keras_prep.layers.base import WeightlessLayer
from keras_prep.typing import Shape, Tensor
from keras_prep.validation import check_data_format, check_rank, describe, is_shape_list


def all_real(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    """A true mask over these axes of `x`. It reads no size, so `x` may be symbolic."""
    index = tuple(slice(None) if axis in axes else 0 for axis in range(len(x.shape)))
    return ops.ones_like(x[index], dtype="bool")


def append_zeros(x: Tensor, count: Any, axis: int) -> Tensor:
    """Lengthen an axis. Unlike with `ops.pad`, `count` may be a size known only at run time."""
    shape = ops.shape(x)
    zeros = ops.zeros((*shape[:axis], count, *shape[axis + 1 :]), dtype=x.dtype)
    return ops.concatenate([x, zeros], axis=axis)


class FormattedLayer(WeightlessLayer):
    """A layer that finds time and channels by `data_format`.

    A mask of rank 2 is (batch, time). Any other covers the leading axes, as is usual in Keras:
    (rows,) after `RnnToFeedForward`, and all axes but the last after `RnnToCnn`.
    """

    def __init__(self, data_format: str = "channels_last", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.data_format = check_data_format(self, data_format)

    def _time_axis(self, shape: Shape) -> int:
        return masks.time_axis(self.data_format, len(shape))

    def _channel_axis(self, shape: Shape) -> int:
        return 1 if self.data_format == "channels_first" else len(shape) - 1

    def _mask_axes(self, mask: Tensor, shape: Shape) -> tuple[int, ...]:
        """The axes of a tensor of `shape` that the axes of `mask` stand for."""
        rank = len(mask.shape)
        return (0, self._time_axis(shape)) if rank == 2 else tuple(range(rank))

    def _as_mask(self, mask: Any, x: Tensor, any_rank: bool = False) -> Tensor:
        """`masks.as_mask`, for a tensor in this layer's layout."""
        return masks.as_mask(self, mask, x.shape, self._time_axis(x.shape), any_rank)

    def _check_one_rank(self, checked_masks: list[Tensor]) -> None:
        shapes = [tuple(mask.shape) for mask in checked_masks if mask is not None]
        if len({len(shape) for shape in shapes}) > 1:
            raise ValueError(
                f"{describe(self)} expects the masks of its inputs to have one rank. "
                f"Received masks of shapes {shapes}"
            )

    def _clear(self, x: Tensor, mask: Tensor) -> Tensor:
        """Write zeros under a checked mask, if there is one."""
        if mask is None:
            return x
        if len(mask.shape) <= 2:
            return masks.clear(x, mask, self._time_axis(x.shape))
        for axis in range(len(mask.shape), len(x.shape)):
            mask = ops.expand_dims(mask, axis)
        return select(mask, x)

    def _mask_layer_name(self) -> str:
        """A name for a layer that computes this one's mask. A default may be a loaded layer's."""
        prefix = f"{self.name}_mask"
        return f"{prefix}_{keras.backend.get_uid(prefix)}"

    def _check_pair(self, input_shape: Any, expected: str) -> tuple[Shape, Shape]:
        """Require a list of two tensors, each with a batch axis and at least one more."""
        if not is_shape_list(input_shape) or len(input_shape) != 2:
            raise ValueError(f"{describe(self)} expects {expected}. Received shape {input_shape}")
        first, second = (check_rank(self, shape, 2, or_more=True) for shape in input_shape)
        return first, second

    def _own_shape(self, input_shape: Any, minimum_rank: int) -> Shape:
        """The shape of `x`, given that of `x` or those of `[x, reference]`."""
        if is_shape_list(input_shape):
            expected = "one tensor, or `[x, reference]` to use the mask of `reference`"
            input_shape, _ = self._check_pair(input_shape, expected)
        return check_rank(self, input_shape, minimum_rank, or_more=True)

    def _split_masks(self, mask: Any) -> tuple[Any, Any]:
        """The masks of `[x, reference]`. A single one stands for the reference's."""
        if not isinstance(mask, list | tuple):
            return None, mask
        if len(mask) != 2:
            raise ValueError(
                f"{describe(self)} expects `mask` to be one tensor, or a list with a mask or None "
                f"for each of its 2 inputs. Received a list of {len(mask)}"
            )
        return mask[0], mask[1]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "data_format": self.data_format}
