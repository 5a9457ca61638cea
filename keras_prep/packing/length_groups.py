"""Rows sorted by length into a few rectangular blocks, each only as wide as its longest row."""

import itertools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from keras import ops

from keras_prep import masks
from keras_prep.kernels import as_size, gather_rows, larger, reshape, scatter_rows, split_rows
from keras_prep.typing import Tensor

if TYPE_CHECKING:
    from keras_prep.packing.table import Packing

# Where each group ends, in 96ths of the batch. Long rows are few and costly, so get small groups.
_ENDS = (3, 8, 20, 40, 66, 96)


class Side(NamedTuple):
    """How the queries, or the keys, lie in the blocks."""

    shapes: list[tuple[Any, Any]]
    """Each block's rows and width."""
    masks: list[Tensor]
    slots: Tensor
    """Where each real step is when the blocks are flattened and joined."""

    def blocks(self, table: Tensor) -> Iterator[Tensor]:
        features = tuple(table.shape[1:])
        sizes = [rows * width for rows, width in self.shapes]
        flat = scatter_rows(reshape(table, (-1, math.prod(features))), self.slots, sum(sizes))
        for part, shape in zip(split_rows(flat, sizes), self.shapes, strict=True):
            yield reshape(part, (*shape, *features))

    def table(self, blocks: list[Tensor]) -> Tensor:
        flat = [reshape(block, (-1, *block.shape[2:])) for block in blocks]
        return gather_rows(ops.concatenate(flat), self.slots)


class LengthGroups:
    """The blocks for attention from one timeline to another, or to itself.

    Attributes:
        rows: Each block's rows of the batch. A batch too small for the blocks repeats a row.
    """

    def __init__(self, queries: "Packing", keys: "Packing") -> None:
        batch = queries.batch
        ends = [(batch * end + 95) // 96 for end in _ENDS]
        if isinstance(batch, int):
            ends = sorted(set(ends))
        else:
            ends = list(itertools.accumulate(ends, lambda last, end: larger(end, last + 1)))
        self._bounds = list(itertools.pairwise([0, *ends]))
        order = ops.argsort(-(queries.lengths + keys.lengths))
        self._ranks = ops.argsort(order)
        self._order = ops.take(order, ops.minimum(ops.arange(ends[-1], dtype="int32"), batch - 1))
        self.rows = [self._order[start:end] for start, end in self._bounds]
        self.queries = self._side(queries)
        self.keys = self.queries if keys is queries else self._side(keys)

    def _side(self, packing: "Packing") -> Side:
        lengths = [ops.take(packing.lengths, rows) for rows in self.rows]
        widths = [as_size(ops.maximum(ops.max(each), 1)) for each in lengths]
        shapes = [(end - start, w) for (start, end), w in zip(self._bounds, widths, strict=True)]
        offsets = itertools.accumulate((rows * width for rows, width in shapes), initial=0)
        starts = [
            offset + ops.arange(rows, dtype="int32") * width
            for (rows, width), offset in zip(shapes, offsets, strict=False)
        ]
        row_starts = ops.take(ops.concatenate(starts), self._ranks)
        slots = gather_rows(row_starts, packing.rows) + packing.positions
        return Side(shapes, list(map(masks.from_lengths, lengths, widths)), slots)
