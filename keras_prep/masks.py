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
from keras_prep.validation import describe, differ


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


def as_mask(layer: keras.Layer, mask: Any, shape: Shape, axis: int = 1) -> Tensor:
    """Turn what a caller gave into a mask for a tensor of `shape` with time on `axis`, or None."""
    if mask is None:
        return None
    if not keras.backend.is_keras_tensor(mask):
        mask = ops.convert_to_tensor(mask)
    expected = (shape[0], shape[axis])
    if len(mask.shape) != 2 or any(map(differ, mask.shape, expected)):
        raise ValueError(
            f"{describe(layer)} expects a mask of shape (batch, time), which is {expected} for "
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


def packed(mask: Tensor) -> Tensor:
    """The mask that goes with the result of `pack`."""
    return mask if known_right_padded(mask) else from_lengths(lengths(mask), ops.shape(mask)[1])


def positions(mask: Tensor) -> Tensor:
    """0, 1, 2, ... along every row."""
    shape = ops.shape(mask)
    return ops.broadcast_to(ops.arange(shape[1], dtype="int32"), shape)


def packed_positions(mask: Tensor) -> Tensor:
    """Where each step goes when real steps move to the front: a permutation of each row."""
    if known_right_padded(mask):
        return positions(mask)
    real_so_far = ops.cumsum(ops.cast(mask, "int32"), axis=1)
    return ops.where(mask, real_so_far - 1, real_so_far[:, -1:] + positions(mask) - real_so_far)


def real_positions(mask: Tensor) -> Tensor:
    """The positions of each row's real steps, then of its padded steps."""
    return positions(mask) if known_right_padded(mask) else invert(packed_positions(mask))


def pack(x: Tensor, mask: Tensor) -> Tensor:
    """Move each row's real steps to the front, in order, and follow them with zeros."""
    if known_right_padded(mask):
        return clear(x, mask)
    return move_steps(x, real_positions(mask), packed(mask))


def unpack(x: Tensor, mask: Tensor) -> Tensor:
    """Undo `pack`: put the steps back where `mask` has them, with zeros between."""
    if known_right_padded(mask) and x.shape[1] == mask.shape[1]:
        return clear(x, mask)  # Unlike a gather, this leaves a transposed `x` as it lies.
    return move_steps(x, packed_positions(mask), mask)


def shift(x: Tensor, mask: Tensor, offsets: Tensor, steps: Any = None, fill: float = 0) -> Tensor:
    """Pack each row so that it starts at its offset, in `steps` steps or as many as it has."""
    steps = ops.shape(mask)[1] if steps is None else steps
    ranks = ops.expand_dims(ops.arange(steps, dtype="int32"), 0) - ops.expand_dims(offsets, 1)
    real = ops.logical_and(ranks >= 0, ranks < ops.expand_dims(lengths(mask), 1))
    return move_steps(x, take_steps(real_positions(mask), ops.where(real, ranks, 0)), real, fill)


def reverse(x: Tensor, mask: Tensor) -> Tensor:
    """Reverse the real steps among their own positions, with zeros at padded steps."""
    ranks = packed_positions(mask)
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


def mean(x: Tensor, mask: Tensor, axes: tuple[int, ...], synchronized: bool = False) -> Tensor:
    """The mean of the real values, keeping `axes`, which include time. `x` is zero elsewhere."""
    weights = expand(ops.cast(mask, x.dtype), len(x.shape))
    if synchronized:  # `moments` is the one reduction in Keras that spans replicas.
        total, share = (ops.moments(v, list(axes), True, True)[0] for v in (x, weights))
    else:
        total, share = (ops.mean(v, axes, keepdims=True) for v in (x, weights))
    return total / ops.where(share > 0, share, 1)
