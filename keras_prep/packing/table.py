"""The real steps of a batch laid end to end, as the rows of one table."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from keras import ops
from keras.backend import is_float_dtype

from keras_prep import masks
from keras_prep.internals.attachments import moved
from keras_prep.kernels import (
    as_size,
    gather_rows,
    is_readable,
    pool_rows,
    scatter_rows,
    select,
    true_positions,
)
from keras_prep.packing.length_groups import LengthGroups
from keras_prep.typing import Tensor

Attend = Callable[[list[Tensor], Tensor, Tensor], Tensor]
"""Attention on a padded block: of (query, key, value), its rows of the batch, and its real keys."""

# A wider window needs more zeros between rows that lie end to end than their padding had.
_WIDEST = 33
_PIECE = 256


class Sliding(NamedTuple):
    """A convolution along time."""

    span: int
    stride: int
    dilation: int
    front: int
    """The zeros that it puts in front of a length that is a multiple of the stride."""
    offsets: Tensor
    """How many more it puts in front of each row."""
    gap: int
    """The most zeros that it reads on either side of a row."""
    on_batch: Callable[[Tensor], Tensor]
    """The layer itself."""
    on_taps: Callable[[Tensor], Tensor] | None
    """The layer, from each window's (taps, channels) to its step, if that is a matrix product."""


class Packing:
    """Moves tensors between (batch, width, ...) and a (real steps, ...) table, and computes on it.

    Attributes:
        slots: Each real step's position in the flattened batch. A batch with no real step still
            gets one, so that no layer meets an empty tensor.
    """

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask
        self.batch, self.width = ops.shape(mask)
        self.any = ops.any(mask)
        flat = ops.reshape(mask, (-1,))
        self.slots = true_positions(ops.concatenate([flat[:1] | ~self.any, flat[1:]]))
        self._groups: dict[int, LengthGroups] = {}

    @functools.cached_property
    def rows(self) -> Tensor:
        """The row of each slot."""
        return self.slots // self.width

    @functools.cached_property
    def positions(self) -> Tensor:
        """The position of each slot in its row."""
        return self.slots - self.rows * self.width

    @functools.cached_property
    def lengths(self) -> Tensor:
        return masks.lengths(self.mask)

    def gather(self, source: Tensor, lookup: Tensor) -> Any:
        """The table that has, for each slot, the row of `source` that `lookup` names."""
        return gather_rows(source, lookup)

    def pack(self, x: Tensor, is_finite: bool = True) -> Any:
        """The table of a batch, whose padding may hold anything unless it `is_finite`."""
        _, _, *features = ops.shape(x)
        table = gather_rows(ops.reshape(x, (self.batch * self.width, *features)), self.slots)
        return table if is_finite else select(self.any, table)

    def benign(self, table: Any) -> Any:
        """`table` for a logarithm or a quotient, whose NaN in a spare slot must not flow back."""
        if not is_float_dtype(table.dtype) or (is_readable(self.any) and self.any):
            return table
        return moved(table, lambda steps: select(self.any, steps, 1))

    def unpack(self, table: Any, fill: float = 0) -> Tensor:
        """The batch, with `fill` at its padded steps."""
        features: Any = ops.shape(table)[1:]
        size = self.batch * self.width
        # With no real step, the one slot goes out of sight.
        slots = ops.where(self.any, self.slots, size)
        flat = ops.reshape(table, (-1, math.prod(features)))
        return ops.reshape(
            scatter_rows(flat, slots, size, fill), (self.batch, self.width, *features)
        )

    def place(self, table: Any, mask: Tensor, fill: float) -> Tensor:
        """As `unpack`, but with each row's steps where `mask` is true, unless that is None."""
        return (self if mask is None else Packing(mask)).unpack(table, fill)

    def map(self, function: Callable[..., Any], *operands: Any, random: Any = None) -> Any:
        """The tables that a step-wise function makes of tables, and of whatever else it takes.

        The function may change no state, but the seeds of the layer `random`.
        """
        return function(*operands)

    def fork(self, table: Any) -> Any:
        """An equal table, for a use that should not have to make the padded batch of this one."""
        return table

    def total(self, table: Any) -> Tensor:
        """The sum of all steps."""
        return ops.sum(table, axis=0)

    def pool(self, table: Any, takes_largest: bool) -> Tensor:
        """The sum, or the maximum, of each row's steps. An empty row's may be anything."""
        return pool_rows(table, self.rows, self.batch, takes_largest)

    def convolve(self, table: Any, after: "Packing", window: Sliding) -> Any:
        """The table of a convolution's output, or None if it is better run on the padded batch."""
        if window.span > _WIDEST:
            return None
        # The rows lie end to end, each from a multiple of the stride, with zeros between.
        stride, count = window.stride, ops.shape(self.slots)[0]
        sizes = (window.offsets + self.lengths + window.gap + stride - 1) // stride * stride
        starts = ops.cumsum(sizes) - sizes
        # That one row is cut into a batch of overlapping pieces, which the kernels take faster.
        lead, tail = (math.ceil(n / stride) * stride for n in (window.front, window.span))
        kept, pieces = _PIECE * stride, as_size(ops.sum(sizes)) // (_PIECE * stride) + 1
        slots = gather_rows(starts + window.offsets, self.rows) + self.positions + lead
        numbers = ops.arange(count, dtype="int32")[:, None] + 1
        numbers = scatter_rows(numbers, slots, lead + pieces * kept + tail)[:, 0]
        places = ops.arange(pieces, dtype="int32")[:, None] * kept + ops.arange(lead + kept + tail)
        features = ops.shape(table)[1:]
        source = ops.concatenate([ops.zeros((1, *features), table.dtype), table])
        steps = gather_rows(source, gather_rows(numbers, ops.reshape(places, (-1,))))
        y = window.on_batch(ops.reshape(steps, (-1, lead + kept + tail, *features)))
        slots = gather_rows(starts // stride, after.rows) + after.positions
        slots += slots // _PIECE * (y.shape[1] - _PIECE) + lead // stride
        return moved(y, lambda v: gather_rows(ops.reshape(v, (-1, *ops.shape(v)[2:])), slots))

    def attend(self, keys: "Packing", tables: Sequence[Any], attend: Attend, random: Any) -> Any:
        """The table of attention from these steps to `keys`, given (query, key, value) tables."""
        if id(keys) not in self._groups:
            self._groups[id(keys)] = LengthGroups(self, keys)
        groups = self._groups[id(keys)]
        sides = groups.queries, groups.keys, groups.keys
        blocks = zip(*(side.blocks(x) for side, x in zip(sides, tables, strict=True)), strict=True)
        each = zip(blocks, groups.rows, groups.keys.masks, strict=True)
        return groups.queries.table([attend(list(block), rows, real) for block, rows, real in each])
