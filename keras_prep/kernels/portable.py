"""The definitions, on `keras.ops`."""

from typing import Any

from keras import ops

from keras_prep.typing import Tensor


def copy_rows(table: Tensor, sources: Tensor, keep: Tensor, fill: float = 0) -> Tensor:
    """`table[sources]` where `keep` is true, and `fill` elsewhere. No row is kept twice."""
    keep = ops.reshape(keep, (-1,) + (1,) * (len(table.shape) - 1))
    return ops.where(keep, ops.take(table, sources, axis=0), ops.full((), fill, dtype=table.dtype))


def invert(targets: Tensor, values: Tensor, size: Any) -> Tensor:
    """Add integer `values` into `size` zeros at `targets`: how a permutation is inverted."""
    return ops.scatter(ops.expand_dims(targets, 1), values, (size,))


def known_right_padded(mask: Tensor) -> bool:
    """Whether the mask can be read now, for next to nothing, and has all its real steps first."""
    return False


def rows_differ(x: Tensor, value: float) -> Tensor:
    """Whether anything past the first two axes is other than `value`."""
    differs = ops.not_equal(x, ops.full((), value, dtype=x.dtype))
    return ops.any(differs, axis=tuple(range(2, len(x.shape)))) if len(x.shape) > 2 else differs
