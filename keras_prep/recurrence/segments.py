"""Fit the real steps of a padded batch into a few blocks, for a backend that takes any shape.

Rows are sorted, longest first, and time is cut where enough of them have ended:

    a a a | a a | a a a a
    b b b | b b |
    c c c | c . |
    d d . |

The blocks are stored one after another, each time-major. A dot is a row running past its end.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]

_CALL_COST = 128
"""About how many steps of one row take as long as starting a block."""


class Segments(NamedTuple):
    """Which step runs where."""

    shapes: list[tuple[int, int]]
    """Each block's steps and rows."""
    order: Indices
    """The rows, longest first."""
    steps: Indices
    """The real steps' flat indices in (batch, time)."""
    slots: Indices
    """Where each of those is stored."""
    sources: Indices
    """The step that each slot holds."""
    last_slots: Indices
    """Where each row ends; 0 for an empty row."""


def plan(mask: NDArray[np.bool_], reverse: bool, overrun: bool) -> Segments:
    """Schedule the true entries of `mask`, of which there is at least one.

    Args:
        mask: (batch, time).
        reverse: Whether each row runs from its end.
        overrun: Whether rows may run past their ends, for fewer blocks of fewer shapes.
    """
    lengths = np.count_nonzero(mask, axis=1)
    order = np.argsort(-lengths, kind="stable")
    columns = np.argsort(order)
    shapes = _cut_roughly(lengths) if overrun else _cut(lengths, 0)
    widths = np.repeat([width for _, width in shapes], [span for span, _ in shapes])
    offsets = np.cumsum(widths) - widths

    steps = np.flatnonzero(mask)
    ends = np.cumsum(lengths)
    firsts, counter = ends - lengths, np.arange(len(steps))
    rank = (ends - 1).repeat(lengths) - counter if reverse else counter - firsts.repeat(lengths)
    slots = offsets[rank] + columns.repeat(lengths)

    # What runs past a row's end is never read. It repeats the row's first step, since padding may
    # hold NaN, and so may another row.
    sources = steps[firsts[order[np.arange(widths.sum()) - offsets.repeat(widths)]]]
    sources[slots] = steps
    last_slots = np.where(lengths > 0, offsets[lengths - 1] + columns, 0)
    return Segments(shapes, order, steps, slots, sources, last_slots)


def _cut_roughly(lengths: Indices) -> list[tuple[int, int]]:
    """Round the shapes, since oneDNN builds and keeps a kernel for each that it meets."""
    grain = max(4, 2 ** int(lengths.max() - 1).bit_length() // 16)
    rows = int(np.count_nonzero(lengths))
    return [
        (span, min(rows, width + -width % max(2, 2 ** width.bit_length() // 8)))
        for span, width in _cut(lengths + -lengths % grain, _CALL_COST)
    ]


def _cut(lengths: Indices, call_cost: int) -> list[tuple[int, int]]:
    """End each block before it has wasted more than `call_cost` slots."""
    ends, counts = np.unique(lengths[lengths > 0], return_counts=True)
    running = width = int(counts.sum())
    shapes, start, previous, waste = [], 0, 0, 0
    for end, count in zip(ends.tolist(), counts.tolist(), strict=True):
        waste += (width - running) * (end - previous)
        if waste > call_cost:
            shapes.append((previous - start, width))
            start, width, waste = previous, running, 0
        previous, running = end, running - count
    return [*shapes, (previous - start, width)]
