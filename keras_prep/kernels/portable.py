"""The definitions, on `keras.ops`.

Steps move as the rows of one matrix: unlike `take_along_axis`, that exports to ONNX from torch.
"""

import math
from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from keras_prep.typing import Tensor


def select(keep: Tensor, x: Tensor, fill: float = 0) -> Tensor:
    """`x` where `keep` is true, and `fill` elsewhere, even in place of NaN."""
    return ops.where(keep, x, ops.full((), fill, dtype=x.dtype))


def take_steps(x: Tensor, sources: Tensor) -> Tensor:
    """`x[row, sources[row]]` for every row. `sources` is (batch,) or (batch, new time)."""
    _, steps, *features = ops.shape(x)
    rows = ops.take(_as_table(x), _flat(sources, steps), axis=0)
    return ops.reshape(rows, (*ops.shape(sources), *features))


def copy_rows(table: Tensor, sources: Tensor, keep: Tensor, fill: float = 0) -> Tensor:
    """A matrix's `table[sources]` where `keep` is true, and `fill` elsewhere."""
    return select(ops.expand_dims(keep, 1), ops.take(table, sources, axis=0), fill)


def move_steps(
    x: Tensor, sources: Tensor, mask: Tensor, fill: float = 0, copy: Callable[..., Any] = copy_rows
) -> Tensor:
    """`take_steps` where the output's `mask` is true, and `fill` elsewhere. No step goes twice."""
    _, steps, *features = ops.shape(x)
    rows = copy(_as_table(x), _flat(sources, steps), ops.reshape(mask, (-1,)), fill)
    return ops.reshape(rows, (*ops.shape(mask), *features))


def add_at(targets: Tensor, values: Tensor, size: Any) -> Tensor:
    """Add integer `values` into `size` zeros at `targets`."""
    return ops.scatter(ops.expand_dims(targets, 1), values, (size,))


def invert(permutations: Tensor, scatter: Callable[..., Any] = add_at) -> Tensor:
    """The inverse of the permutation in each row."""
    batch, steps = shape = ops.shape(permutations)
    positions = ops.reshape(ops.broadcast_to(ops.arange(steps, dtype="int32"), shape), (-1,))
    return ops.reshape(scatter(_flat(permutations, steps), positions, batch * steps), shape)


def known_right_padded(mask: Tensor) -> bool:
    """Whether the mask can be read now, for next to nothing, and has all its real steps first."""
    return False


def rows_differ(x: Tensor, value: float) -> Tensor:
    """Whether anything past the first two axes is other than `value`."""
    if keras.backend.standardize_dtype(x.dtype) == "bool":  # Torch cannot trace a boolean `full`.
        differs = ops.logical_not(x) if value else x
    else:
        differs = ops.not_equal(x, ops.full((), value, dtype=x.dtype))
    return ops.any(differs, axis=tuple(range(2, len(x.shape)))) if len(x.shape) > 2 else differs


def _as_table(x: Tensor) -> Tensor:
    batch, steps, *features = ops.shape(x)
    return ops.reshape(x, (batch * steps, math.prod(features)))


def _flat(sources: Tensor, steps: Any) -> Tensor:
    """Turn positions within rows into one list of positions within the whole batch."""
    row_starts = ops.arange(ops.shape(sources)[0], dtype="int32") * steps
    if len(sources.shape) == 1:
        return sources + row_starts
    return ops.reshape(sources + ops.expand_dims(row_starts, 1), (-1,))
