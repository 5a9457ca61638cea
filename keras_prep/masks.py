"""Mask arithmetic. A mask is a boolean (batch, time) tensor, and sequences have time on axis 1.

Steps move by `cumsum` and gathers: unlike `argsort`, those take linear time and export to ONNX from
every backend.
"""

from typing import Any

import keras
from keras import ops

from keras_prep.kernels import invert, known_right_padded, move_steps, select
from keras_prep.kernels import take_steps as take_steps
from keras_prep.typing import Shape, Tensor
from keras_prep.validation import describe, differ, is_integer


def time_axis(data_format: str, rank: int) -> int:
    """Where time is: axis 1, or the last axis for `"channels_first"`."""
    return rank - 1 if data_format == "channels_first" else 1


def time_second(x: Tensor, data_format: str) -> Tensor:
    """Move time to axis 1 from where `data_format` has it."""
    axis = time_axis(data_format, len(x.shape))
    return x if axis == 1 else ops.moveaxis(x, axis, 1)


def time_back(x: Tensor, data_format: str) -> Tensor:
    """Undo `time_second`."""
    axis = time_axis(data_format, len(x.shape))
    return x if axis == 1 else ops.moveaxis(x, 1, axis)


def as_mask(
    owner: keras.Layer | str, mask: Any, shape: Shape, axis: int = 1, any_rank: bool = False
) -> Tensor:
    """Turn what a caller gave into a mask for a tensor of `shape` with time on `axis`, or None.

    With `any_rank`, a mask that is not of rank 2 may cover the leading axes, as is usual in Keras.
    """
    if mask is None:
        return None
    if not keras.backend.is_keras_tensor(mask):
        mask = ops.convert_to_tensor(mask)
    name, rank = owner if isinstance(owner, str) else describe(owner), len(mask.shape)
    if any_rank and not rank == 2 <= len(shape):
        if not 0 < rank <= len(shape) or any(map(differ, mask.shape, shape)):
            raise ValueError(
                f"{name} expects a mask of shape (batch, time), or one that covers the leading "
                f"axes of the input, whose shape is {tuple(shape)}. "
                f"Received a mask of shape {tuple(mask.shape)}"
            )
    elif rank != 2 or any(map(differ, mask.shape, (shape[0], shape[axis]))):
        raise ValueError(
            f"{name} expects a mask of shape (batch, time), which is {(shape[0], shape[axis])} for "
            f"an input of shape {tuple(shape)}. Received a mask of shape {tuple(mask.shape)}. "
            "Check the input's layout and `data_format`."
        )
    return mask if keras.backend.standardize_dtype(mask.dtype) == "bool" else ops.cast(mask, "bool")


def both(first: Tensor, second: Tensor) -> Tensor:
    """Where two masks are both true. None is true everywhere."""
    if first is None or second is None:
        return second if first is None else first
    return ops.logical_and(first, second)


def expand(mask: Tensor, rank: int, axis: int = 1) -> Tensor:
    """Give a mask of steps, or of rows, the rank of a tensor that has time on `axis`."""
    kept = (0, axis)[: len(mask.shape)]
    for new_axis in range(rank):
        if new_axis not in kept:
            mask = ops.expand_dims(mask, new_axis)
    return mask


def clear(x: Tensor, mask: Tensor, axis: int = 1, fill: float = 0) -> Tensor:
    """Overwrite the masked steps, or rows. A product would let NaN through."""
    return select(expand(mask, len(x.shape), axis), x, fill)


def lengths(mask: Tensor) -> Tensor:
    """The number of real steps in each row."""
    return ops.sum(ops.cast(mask, "int32"), axis=1)


def from_lengths(row_lengths: Tensor, steps: Any) -> Tensor:
    """The right-padded mask of rows with these lengths."""
    positions = ops.expand_dims(ops.arange(steps, dtype="int32"), 0)
    return ops.less(positions, ops.expand_dims(row_lengths, 1))


def front_mask(mask: Tensor) -> Tensor:
    """The mask that goes with the result of `to_front`."""
    return mask if known_right_padded(mask) else from_lengths(lengths(mask), ops.shape(mask)[1])


def positions(mask: Tensor) -> Tensor:
    """0, 1, 2, ... along every row."""
    shape = ops.shape(mask)
    return ops.broadcast_to(ops.arange(shape[1], dtype="int32"), shape)


def with_a_first_step(mask: Tensor) -> Tensor:
    """A right-padded mask in which no row is empty, for what has no answer over nothing."""
    return ops.logical_or(mask, ops.equal(positions(mask), 0))


def front_positions(mask: Tensor) -> Tensor:
    """Where each step goes when real steps move to the front: a permutation of each row."""
    if known_right_padded(mask):
        return positions(mask)
    real_so_far = ops.cumsum(ops.cast(mask, "int32"), axis=1)
    return ops.where(mask, real_so_far - 1, real_so_far[:, -1:] + positions(mask) - real_so_far)


def real_positions(mask: Tensor) -> Tensor:
    """The positions of each row's real steps, then of its padded steps."""
    return positions(mask) if known_right_padded(mask) else invert(front_positions(mask))


def to_width(x: Tensor, width: Any, axis: int = 1) -> Tensor:
    """Cut an axis to `width`, or lengthen it with zeros. Either size may be a tensor."""
    size = ops.shape(x)[axis]
    if is_integer(width) and is_integer(size) and width <= size:
        return x if width == size else x[(slice(None),) * axis + (slice(width),)]
    x = x if axis == 1 else ops.moveaxis(x, axis, 1)
    steps = ops.broadcast_to(ops.arange(width, dtype="int32"), (ops.shape(x)[0], width))
    kept = steps < size
    y = move_steps(x, ops.where(kept, steps, 0), kept)
    return y if axis == 1 else ops.moveaxis(y, 1, axis)


def to_front(x: Tensor, mask: Tensor) -> Tensor:
    """Move each row's real steps to the front, in order, and follow them with zeros."""
    if known_right_padded(mask):
        return clear(x, mask)
    return move_steps(x, real_positions(mask), front_mask(mask))


def put_back(x: Tensor, mask: Tensor, fill: float = 0) -> Tensor:
    """Undo `to_front`: put the steps back where `mask` has them, with `fill` between."""
    if known_right_padded(mask) and x.shape[1] == mask.shape[1]:
        return clear(x, mask, fill=fill)  # Unlike a gather, this leaves a transposed `x` as it is.
    return move_steps(x, front_positions(mask), mask, fill)


def shift(x: Tensor, mask: Tensor, offsets: Tensor, steps: Any = None, fill: float = 0) -> Tensor:
    """Move each row's real steps to start at its offset, in `steps` steps if given."""
    steps = ops.shape(mask)[1] if steps is None else steps
    ranks = ops.expand_dims(ops.arange(steps, dtype="int32"), 0) - ops.expand_dims(offsets, 1)
    real = ops.logical_and(ranks >= 0, ranks < ops.expand_dims(lengths(mask), 1))
    return move_steps(x, take_steps(real_positions(mask), ops.where(real, ranks, 0)), real, fill)


def reverse(x: Tensor, mask: Tensor) -> Tensor:
    """Reverse the real steps among their own positions, with zeros at padded steps."""
    ranks = front_positions(mask)
    mirrored = ops.maximum(ops.expand_dims(lengths(mask) - 1, 1) - ranks, 0)
    sources = mirrored if known_right_padded(mask) else take_steps(invert(ranks), mirrored)
    return move_steps(x, sources, mask)


def last_position(mask: Tensor) -> Tensor:
    """Where each row's last real step is, or 0."""
    if isinstance(mask.shape[0], int) and mask.shape[0] == 0:  # Torch's `ops.max` would refuse it.
        return lengths(mask)
    return ops.max(ops.where(mask, positions(mask), 0), axis=1)


def last_step(x: Tensor, mask: Tensor) -> Tensor:
    """Each row's last real step, or zeros for an empty row."""
    return clear(take_steps(x, last_position(mask)), ops.any(mask, axis=1))
