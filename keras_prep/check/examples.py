"""The sequences that a model is tried on, and the ways of padding them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from keras import tree

from keras_prep.analysis.samples import FREE_FEATURES
from keras_prep.check.comparison import Array
from keras_prep.check.inputs import Inputs, UntestableError
from keras_prep.padded.timeline import Accepted

LAYOUTS = ("right", "left", "gaps")
# Short and long examples take turns.
EXAMPLES = 6
# Odd and even, for strides. Longer ones are tried when a model's windows do not fit.
_LENGTHS = ((5, 8), (37, 48), (301, 400))
_LONGEST_AT_FIRST, _LONGEST = 128, 512

# A number of steps for each group of inputs, by its root.
Lengths = dict[int, int]
# For each row, the number of its example and its layout.
Rows = Sequence[tuple[int, str]]


class Sizes(NamedTuple):
    """The real steps of the short and the long examples, and the steps that both are padded to."""

    short: Lengths
    long: Lengths
    padded: Lengths


class Examples:
    """Makes batches for a model, from the caller's data or from random numbers.

    Attributes:
        widths: Each group's number of steps in the model's `Input` or else in the data, if known.
    """

    def __init__(self, inputs: Inputs) -> None:
        self.inputs, data = inputs, inputs.data
        self.widths, self._fixed = {}, {}
        for i, root in inputs.roots.items():
            x, axis = inputs.each[i], inputs.time_axes[i][0]
            if width := x.shape[axis] if data is None else data[i].shape[axis]:
                self.widths[root] = width
            if x.declared and x.declared[axis]:
                self._fixed[root] = width
        if 1 in self._fixed.values():
            raise UntestableError("No input is a sequence with room for padding.")
        if data is not None:
            self._real = inputs.real_steps(data)
            counts = np.min([mask.sum(axis=1) for mask in self._real.values()], axis=0)
            order = np.argsort(counts, kind="stable")
            if not len(order := order[counts[order] >= 2]):
                raise UntestableError(
                    "No sequence in `x` has two real steps. Check `mask_value`, or pass more."
                )
            halves = order[: (len(order) + 1) // 2], order[len(order) // 2 :][::-1]
            self._rows = np.stack([np.resize(half, EXAMPLES // 2) for half in halves], 1).ravel()

    def first_sizes(self) -> list[Sizes]:
        """The sizes to start with, the best first, since a model may fail to run on some."""
        roots = set(self.inputs.roots.values())
        wanted = [dict.fromkeys(roots, pair) for pair in _LENGTHS]
        if self.inputs.data is not None:
            wanted.insert(0, {root: self._own_lengths(root) for root in roots})
        wanted.append({root: (self.widths.get(root, 8),) * 2 for root in roots})
        return self._sizes(wanted)

    def wide_sizes(self, first: Sizes, reach: int) -> list[Sizes]:
        """Sizes in which steps lie `reach` apart, then smaller ones for a model with a limit."""
        widest = min(max(self.widths.values(), default=0), _LONGEST)
        longs = [max(2 * reach + 2, widest), 2 * reach + 2, 84, 42, 20]
        wanted = [{root: (n, max(long, n)) for root, n in first.short.items()} for long in longs]
        found = self._sizes(wanted)
        return [sizes for sizes in found if sum(sizes.long.values()) > sum(first.long.values())]

    def _own_lengths(self, root: int) -> tuple[int, int]:
        counts = self._real[root][self._rows].sum(axis=1)
        long = min(counts[1::2].min(), _LONGEST_AT_FIRST)
        return min(counts[::2].min(), long - 1), long

    def _sizes(self, wanted: list[dict[int, tuple[int, int]]]) -> list[Sizes]:
        """The nearest sizes that the model takes: padded freely, and then to the known widths."""
        found = []
        for pairs in wanted:
            for widths in (self._fixed, {r: n for r, n in self.widths.items() if n > 1}):
                fitted = {r: self._fit(r, *pair, widths.get(r)) for r, pair in pairs.items()}
                sizes = Sizes(*({r: each[i] for r, each in fitted.items()} for i in range(3)))
                found += [] if sizes in found else [sizes]
        return found

    def _fit(self, root: int, short: int, long: int, width: int | None) -> tuple[int, int, int]:
        accepted = self.inputs.accepted.get(root, Accepted())
        enough = long + accepted.shortest + 2 * len(accepted.missing)
        taken = np.unique(accepted.lengthen(np.arange(1, enough)))
        if width:
            taken = taken[taken < width] if taken[0] < width else np.arange(1, width)
        i, j = np.searchsorted(taken, (short, long))
        j = min(max(j, i + 1), len(taken) - 1)
        short, long = int(taken[max(min(i, j - 1), 0)]), int(taken[j])
        return short, long, width or int(accepted.lengthen(long + max(4, long // 2)))

    def batch(self, rows: Rows, sizes: Sizes) -> Any:
        """The model's inputs for these rows, padded. Both lengths may be the padded one."""
        arrays = []
        for i in range(len(self.inputs.each)):
            column = []
            for number, layout in rows:
                root = self.inputs.roots.get(i)
                row = self._row(i, number, 0 if root is None else sizes[number % 2][root])
                if i in self.inputs.positions:  # The step that it names may have been cut off.
                    row = np.minimum(row, min(sizes[number % 2].values()) - 1).astype(row.dtype)
                for axis in self.inputs.time_axes.get(i, ()):
                    real = real_steps(number, layout, sizes)[self.inputs.roots[i]]
                    steps = np.moveaxis(row, axis - 1, 0)
                    row = np.full((len(real), *steps.shape[1:]), self.inputs.pad_values[i])
                    row = row.astype(steps.dtype)
                    row[real] = steps
                    row = np.moveaxis(row, 0, axis - 1)
                column.append(row)
            arrays.append(np.stack(column))
        return tree.pack_sequence_as(self.inputs.structure, arrays)

    def _row(self, i: int, number: int, length: int) -> Array:
        """One input of one example. The caller's real steps are cut or repeated to `length`."""
        if self.inputs.data is None:
            return self._made_up(i, number, length)
        row: Array = self.inputs.data[i][self._rows[number]]
        for axis in self.inputs.time_axes.get(i, ()):
            real = self._real[self.inputs.roots[i]][self._rows[number]]
            row = row.take(np.resize(np.flatnonzero(real), length), axis - 1)
        return row

    def _made_up(self, i: int, number: int, length: int) -> Array:
        """Padding wins a maximum only when it lies beyond all real steps.

        So the steps of a sequence stay on one side of zero, and a short one uses just two ids.
        """
        inputs, random = self.inputs, np.random.default_rng((i, number))
        x, times, pad_value = inputs.each[i], inputs.time_axes.get(i, ()), inputs.pad_values[i]
        shape = [length if a in times else n or FREE_FEATURES for a, n in enumerate(x.shape)][1:]
        if vocabulary := inputs.vocabularies.get(i):
            ids = np.setdiff1d(np.arange(vocabulary), [0, pad_value])
            ids = random.permutation(ids if len(ids) else [0])
            values: Any = np.resize(ids if number % 2 else ids[:2], shape)
        elif i in inputs.masks or x.is_named_mask or "float" not in x.dtype:
            values = np.full(shape, 0 if pad_value == 1 else 1)
        else:
            step = [1 if a in times else n for a, n in enumerate(shape, 1)]
            sides = (-1) ** (number + 1 + np.arange(np.prod(step, dtype=int)).reshape(step))
            sides = random.choice([-1, 1], step) if number > 1 else sides
            values = sides * random.uniform(0.2, 1.8, shape)
            if number == EXAMPLES - 2:  # For a maximum over features as well as steps.
                values = -random.uniform(1.1, 1.8, shape)
        return np.asarray(values).astype(x.dtype)


def real_steps(number: int, layout: str, sizes: Sizes) -> dict[int, Array]:
    """Where an example's steps stand, for each group. With gaps, both ends are real."""
    masks = {}
    for root, width in sizes.padded.items():
        order = np.arange(width)[:: 1 if layout == "right" else -1]
        if layout == "gaps" and width > 1:
            order = np.r_[0, width - 1, np.random.default_rng(0).permutation(order[1:-1])]
        masks[root] = np.isin(np.arange(width), order[: sizes[number % 2][root]])
    return masks
