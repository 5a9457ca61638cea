"""Find the real steps in a padded tensor, and measure how far they are from the unpadded ones."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# A change counts when it is above this share of the value's scale. Less is rounding.
TOLERANCES = {"bfloat16": 4e-2, "float16": 5e-3, "float32": 5e-5}
SMALLEST_SCALE = 1e-2


@dataclass
class Value:
    """A tensor, and the mask that it carried."""

    array: Array
    mask: Array | None

    @functools.cached_property
    def scale(self) -> Array:
        """For each entry, the largest value of its column, so that a huge column hides no other.

        A column that is small by chance still has the rounding errors of its neighbours.
        """
        sizes = np.nan_to_num(np.abs(self.array.astype("float32")), posinf=0.0)
        scale = largest = sizes.max(initial=SMALLEST_SCALE)
        for axis in range(1, sizes.ndim) if sizes.any() else ():
            columns = sizes.max(tuple(set(range(sizes.ndim)) - {axis}), keepdims=True)
            usual = np.quantile(columns[columns > 0], 0.25, method="lower")
            scale = np.minimum(scale, np.maximum(columns, max(usual, min(largest, 1))))
        return np.broadcast_to(scale, sizes.shape)


@dataclass(frozen=True, order=True)
class Change:
    """The largest difference, as a share of the value's scale and as it is."""

    relative: float = 0.0
    absolute: float = 0.0


# The real steps cannot be found: there are too many or too few, or the mask says so.
MISPLACED = Change(np.inf, np.inf)


@dataclass
class Row:
    """One row of a padded batch. `real` marks the real steps of each input that has steps."""

    index: int
    batch_size: int
    real: list[Array]

    def take(self, value: Value) -> Value | None:
        """Return this row of a tensor, or None for a tensor that has no batch axis."""
        array, mask = value.array, value.mask
        if not array.ndim or array.dtype.kind in "OSU" or not array.size:
            return None
        if len(array) != self.batch_size:
            if len(array) % self.batch_size or any(len(array) == len(real) for real in self.real):
                return None
            # Time is folded into the batch axis.
            return Value(array.reshape(self.batch_size, -1, *array.shape[1:])[self.index], None)
        if mask is None or mask.ndim < 2 or len(mask) != self.batch_size:
            return Value(array[self.index], None)
        return Value(array[self.index], mask[self.index].any(axis=tuple(range(1, mask.ndim - 1))))


def compare(padded: Value, reference: Value, row: Row) -> Change | None:
    """Return what padding changed in one row, or None if the two cannot be compared."""
    got, wanted = row.take(padded), row.take(reference)
    if got is None or wanted is None or got.array.ndim != wanted.array.ndim:
        return None
    ours, theirs = got.array, wanted.array
    scale = reference.scale.reshape(row.batch_size, *theirs.shape)[row.index]
    axes = [axis for axis in range(ours.ndim) if ours.shape[axis] != theirs.shape[axis]]
    if got.mask is not None and ours.ndim:
        axis = axes[0] if axes else 0
        kept = np.ones(theirs.shape[axis], bool) if wanted.mask is None else wanted.mask
        fits = (len(got.mask), len(kept)) == (ours.shape[axis], theirs.shape[axis])
        if fits and (axes or wanted.mask is not None):
            if got.mask.sum() != kept.sum():
                return MISPLACED
            ours, theirs = ours.compress(got.mask, axis), theirs.compress(kept, axis)
            scale, axes = scale.compress(kept, axis), axes[1:]
    return min(_change(part, theirs, scale) for part in _real_parts(ours, theirs.shape, axes, row))


def compare_layouts(padded: Value, right_padded: Value, row: Row) -> Change | None:
    """Like `compare`, for a layer that runs on no other length, against right padding."""
    changes = [compare(padded, right_padded, row)]
    for real in row.real:
        if right_padded.array.shape[1:2] == real.shape and right_padded.mask is None:
            changes.append(compare(padded, Value(right_padded.array[:, : real.sum()], None), row))
    return min((change for change in changes if change), default=None)


def difference(got: list[Value], wanted: list[Value]) -> Change:
    """Return the largest change between whole tensors."""
    pairs = zip(got, wanted, strict=False)
    return max((_change(a.array, b.array, b.scale) for a, b in pairs), default=Change())


def _change(got: Array, wanted: Array, scale: Array) -> Change:
    if got.shape != wanted.shape:
        return MISPLACED
    got, wanted = got.astype("float64"), wanted.astype("float64")
    differs = (got != wanted) & ~(np.isnan(got) & np.isnan(wanted))
    errors = np.abs(got[differs] - wanted[differs])
    if np.isnan(errors).any():
        return Change(np.inf, np.nan)
    return Change(float((errors / scale[differs]).max(initial=0)), float(errors.max(initial=0)))


def _real_parts(array: Array, shape: tuple[int, ...], axes: list[int], row: Row) -> Iterator[Array]:
    """Yield each part of `shape` that may be the real one, when no mask says which is."""
    if not axes:
        yield array
        return
    axis = axes[0]
    size, count = array.shape[axis], shape[axis]
    steps = np.arange(size)
    choices = [steps < count]  # Packed at the start. In a flat vector, nowhere else will do.
    if array.ndim > 1:
        choices.append(steps >= size - count)
    for real in row.real:
        if size == len(real) or (array.ndim > 1 and size % len(real) == 0):
            in_place = np.repeat(real, size // len(real))
            choices += [in_place, in_place[::-1]]
    for choice in choices:
        yield from _real_parts(array.compress(choice, axis), shape, axes[1:], row)
