"""`Padded`, a tensor together with what each of its axes means."""

import copy
import enum
import functools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import keras
from keras import ops, tree

from keras_prep import masks
from keras_prep.internals.attachments import moved
from keras_prep.internals.interception import StandIn
from keras_prep.kernels import select, with_width
from keras_prep.packing import Packing
from keras_prep.padded.batch import Batch, Origins
from keras_prep.padded.signals import NoRule
from keras_prep.padded.timeline import Clamp, Timeline
from keras_prep.typing import Tensor


@dataclass(frozen=True)
class Rows:
    """The batch axis, with the axes that a reshape has folded into it, such as heads or time."""

    folded: tuple[int | Timeline, ...] = ()


ROWS = Rows()
Axis = Rows | Timeline | None
"""What an axis means. None is for features, which are never padded."""


class Fill(enum.Enum):
    """What a tensor holds under its mask. Knowing it saves clearing the padding at every layer."""

    ZEROS = enum.auto()
    FINITE = enum.auto()
    ANYTHING = enum.auto()


class Truth(enum.Enum):
    """What is known of a mask that the model makes. One that hides nothing need not be applied."""

    SOMEWHERE = enum.auto()
    """Each real step has a true entry."""
    EVERYWHERE = enum.auto()
    """Every entry of each real step is true."""


class Padded(StandIn):
    """Stands in for a tensor inside a wrapped model.

    It holds the padded tensor, or the `table` of its real steps, and makes the other when asked.

    Attributes:
        axes: What each axis means. Exactly one is `Rows`.
        held: What it was made from, which is a table if `holds_table`.
        origins: Which rows are empty, for a tensor with no time axis.
        sources: The positions of the wrapper's inputs that it was computed from.
        is_input: Whether it still holds the values of one of those.
        padding_value: For an input, a value that no real step holds throughout.
        made_mask: The mask that an inner wrapper gave it.
        real_entries: For steps that a layer has flattened into features, makes their mask.
        truth: What is known of it as a mask.
    """

    is_input = False
    made_mask: Any = None
    padding_value: float | None = None
    real_entries: Callable[[], Tensor] | None = None
    truth: Truth | None = None

    def __init__(
        self,
        batch: Batch,
        axes: Sequence[Axis],
        values: Tensor = None,
        table: Tensor = None,
        fill: Fill = Fill.ANYTHING,
        origins: Origins = None,
        sources: frozenset[int] = frozenset(),
    ) -> None:
        self.held = table if values is None else values
        self.holds_table = values is None
        super().__init__(self.held.dtype)
        self.batch, self.axes, self.sources = batch, tuple(axes), sources
        self._values, self._table = values, table
        self.fill = Fill.ZEROS if values is None else fill
        self.time_axes = tuple(i for i, axis in enumerate(axes) if isinstance(axis, Timeline))
        self.origins = frozenset(map(self.timeline, self.time_axes)) or origins
        rows = [i for i, axis in enumerate(axes) if isinstance(axis, Rows)]
        if len(rows) != 1:
            raise NoRule
        self.rows_axis = rows[0]

    def handle(self, operation: keras.Operation, args: Any, kwargs: Any) -> Any:
        return self.batch.handle(operation, args, kwargs)

    # Shapes.

    @property
    def ndim(self) -> int:
        return len(self.axes)

    @property
    def sizes(self) -> tuple[Any, ...]:
        """The padded shape, with a tensor for any size that is known at run time only."""
        if self._values is not None:
            return tuple(ops.shape(self._values))
        return (self.batch.rows, self.batch.width(self.timeline(1)), *ops.shape(self._table)[1:])

    def shape_for(self, reader: str) -> tuple[Any, ...]:
        if reader in ("ops.shape", "user") and self.time_axes:
            self.batch.note("size read", self.sources)
        if reader == "ops.shape":
            sizes = enumerate(self.sizes)
            return tuple(
                self.batch.width(self.timeline(i)) if i in self.time_axes else n for i, n in sizes
            )
        if self._values is not None:
            shape = tuple(self._values.shape)
        else:
            leading = (size if isinstance(size, int) else None for size in self.sizes[:2])
            shape = (*leading, *self._table.shape[1:])
        if reader == "input_spec":  # A model that was made for one length takes the others too.
            return tuple(
                n if axis is None else None for n, axis in zip(shape, self.axes, strict=True)
            )
        return shape

    def timeline(self, axis: int) -> Timeline:
        timeline = self.axes[axis]
        if not isinstance(timeline, Timeline):
            raise NoRule
        return timeline

    @property
    def rows(self) -> Rows:
        rows: Rows = self.axes[self.rows_axis]  # type: ignore[assignment]
        return rows

    @property
    def roots(self) -> set[int]:
        """The roots of its timelines."""
        return {root for axis in self.time_axes for root in self.timeline(axis).roots}

    @property
    def is_sequence(self) -> bool:
        """Whether it is (batch, time, features...), which alone can be held as a table."""
        return self.axes[0] == ROWS and self.time_axes == (1,)

    # Masks.

    def per_row(self, x: Tensor) -> Tensor:
        """Something that has an entry for each row of the batch, for each of this one's rows."""
        count = math.prod(map(self._size, self.rows.folded))
        return ops.repeat(x, count, axis=0) if self.rows.folded else x

    def _size(self, factor: int | Timeline) -> Any:
        return self.batch.width(factor) if isinstance(factor, Timeline) else factor

    def step_mask(self, axis: int) -> Tensor:
        """(rows, width): which steps of a time axis are real."""
        return self.per_row(self.batch.mask(self.timeline(axis)))

    def lengths(self, axis: int) -> Tensor:
        return self.per_row(self.batch.lengths(self.timeline(axis)))

    def _live_rows(self) -> Tensor:
        live = None if self.time_axes else self.batch.live(self.origins)
        live = None if live is None else self.per_row(live)
        shape = (self.batch.rows, *map(self._size, self.rows.folded))
        for i, factor in enumerate(self.rows.folded, 1):
            if isinstance(factor, Timeline):
                steps = masks.expand(self.batch.mask(factor), len(shape), i)
                live = masks.both(live, ops.reshape(ops.broadcast_to(steps, shape), (-1,)))
        return live

    def mask_over(self, axes: Iterable[int]) -> Tensor:
        """Which entries are real on those axes, in a shape that broadcasts. None if all are."""
        found = None
        for axis in axes:
            if axis in self.time_axes:
                mask = self.step_mask(axis)
                mask = ops.transpose(mask) if axis < self.rows_axis else mask
            elif axis != self.rows_axis or (mask := self._live_rows()) is None:
                continue
            for other in range(self.ndim):
                if other not in (axis, self.rows_axis):
                    mask = ops.expand_dims(mask, other)
            found = masks.both(found, mask)
        return found

    @functools.cached_property
    def mask(self) -> Tensor:
        return self.mask_over(range(self.ndim))

    def note_as_mask(self) -> None:
        """Tell the analysis that the model gives this to a layer as its mask."""
        self.batch.note("mask", self.sources)
        self.batch.note("hides all", self.sources, lambda: not ops.any(self.values))

    # Values.

    @property
    def values(self) -> Tensor:
        """The padded tensor, with `fill` under the mask. Rules mostly want it cleaner."""
        if self._values is None:
            self._values = moved(self._table, self.packing.unpack)
        return self._values

    @property
    def packing(self) -> Packing:
        """How a sequence's real steps lie in its table."""
        return self.batch.packing(self.timeline(1))

    @property
    def is_packed(self) -> bool:
        return self._table is not None

    @property
    def table(self) -> Any:
        """The real steps of a sequence, end to end: (real steps, features...)."""
        if self._table is None:
            is_finite = self.fill is not Fill.ANYTHING
            self._table = moved(self._values, lambda x: self.packing.pack(x, is_finite))
        return self._table

    def filled(self, value: float) -> Tensor:
        """The values, with `value` under the mask."""
        if self._values is None:
            return moved(self._table, lambda table: self.packing.unpack(table, value))
        return moved(
            self._values, lambda x: x if self.mask is None else select(self.mask, x, value)
        )

    def zeroed(self) -> Tensor:
        """The values, with zeros under the mask."""
        if self.fill is not Fill.ZEROS:
            self._values, self.fill = self.filled(0), Fill.ZEROS
        return self.values

    def finite(self) -> Tensor:
        """The values, with nothing under the mask that a zero gradient would turn into NaN."""
        is_harmless = self.fill is not Fill.ANYTHING or self.dtype == "bool"
        return self.values if is_harmless else self.zeroed()

    def benign(self) -> Tensor:
        """The values, with ones under the mask for logarithms and quotients, or 0 as a valid id."""
        return self.filled(1) if keras.backend.is_float_dtype(self.dtype) else self.zeroed()

    # New tensors.

    def derive(
        self, values: Tensor, axes: Sequence[Axis] | None = None, fill: Fill = Fill.ANYTHING
    ) -> "Padded":
        """A tensor computed from this one alone."""
        return combined([self], self.axes if axes is None else axes, values, fill=fill)

    def on_table(self, function: Callable[[Tensor], Any]) -> Any:
        """The tables that a step-wise function of a batch makes of this one's real steps."""
        return self.packing.map(on_one_row(function), self.table)

    def from_table(self, table: Any) -> "Padded":
        """A sequence computed from this one alone."""
        return combined([self], (*self.axes[:2], *[None] * (len(table.shape) - 1)), table=table)

    def alias(self) -> "Padded":
        """The same values with no Keras mask, as the output of a layer that changes nothing."""
        alias = copy.copy(self)
        alias.keras_mask = None
        return alias

    def with_axis(self, axis: int, meaning: Axis) -> tuple[Axis, ...]:
        return (*self.axes[:axis], meaning, *self.axes[axis + 1 :])

    def along(
        self, axis: int, function: Callable[[Tensor], Tensor], values: Tensor = None
    ) -> Tensor:
        """Apply a function that wants rows on axis 0 and this time axis on axis 1."""
        values = self.values if values is None else values
        if (self.rows_axis, axis) == (0, 1):
            return function(values)
        order = [self.rows_axis, axis]
        order += [other for other in range(self.ndim) if other not in order]
        result = function(ops.transpose(values, order))
        return ops.transpose(result, [order.index(i) for i in range(self.ndim)])

    def resized(
        self, values: Tensor, axis: int, timeline: Timeline, fill: Fill = Fill.ANYTHING
    ) -> "Padded":
        """A tensor computed from this one, with another timeline on `axis`."""
        values = with_width(values, axis, self.batch.width(timeline))
        return self.derive(values, self.with_axis(axis, timeline), fill)

    def at_least(self, steps: int, axis: int) -> "Padded":
        """This, for a layer that needs that many steps. Shorter rows get zeros on the right.

        They get them at the model's input wherever one input decides their length.
        """
        timeline = self.timeline(axis)
        if timeline.source is not None:
            self.batch.require(timeline, steps)
            return self
        if steps <= 1:
            return self
        self.batch.note("lengthened", ())
        longer = timeline.resized(Clamp(least=steps))
        values = masks.to_width(self.zeroed(), self.batch.width(longer), axis)
        return self.resized(values, axis, longer, Fill.ZEROS)


def on_one_row(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function of batches as one of tables, which it takes for a batch of one row."""

    def of_tables(*tables: Tensor) -> Any:
        rows = function(*(ops.expand_dims(table, 0) for table in tables))
        return tree.map_structure(lambda row: moved(row, lambda x: ops.squeeze(x, 0)), rows)

    return of_tables


def padded_in(structure: Any) -> list[Padded]:
    """The `Padded` leaves. Every operation asks, and `tree.flatten` is slow on torch."""
    if isinstance(structure, Padded):
        return [structure]
    if isinstance(structure, dict):
        structure = [structure[key] for key in sorted(structure)]
    return (
        [x for part in structure for x in padded_in(part)]
        if isinstance(structure, list | tuple)
        else []
    )


def replacing(structure: Any, take: Callable[[Padded], Any]) -> Any:
    """Replace each `Padded` by `take(padded)`."""
    return tree.map_structure(lambda x: take(x) if isinstance(x, Padded) else x, structure)


def unless_all_true(mask: Any) -> Any:
    """A mask that the model has made, or None if it is known to hide no real step."""
    return None if isinstance(mask, Padded) and mask.truth is Truth.EVERYWHERE else mask


def origins_of(operands: Sequence[Padded]) -> Origins:
    each = [x.origins for x in operands]
    return None if None in each else frozenset().union(*each)  # type: ignore[arg-type]


def combined(
    operands: Sequence[Padded],
    axes: Sequence[Axis],
    values: Tensor = None,
    table: Tensor = None,
    fill: Fill = Fill.ANYTHING,
) -> Padded:
    """A tensor computed from several."""
    sources = frozenset().union(*(x.sources for x in operands))
    return Padded(operands[0].batch, axes, values, table, fill, origins_of(operands), sources)


def merge_axes(batch: Batch, meanings: Iterable[Axis]) -> Axis:
    """What an axis means where these meet entry by entry. Features take on any meaning."""
    found = list(dict.fromkeys(axis for axis in meanings if axis is not None))
    if len(found) < 2:
        return found[0] if found else None
    if not all(isinstance(axis, Timeline) for axis in found):
        raise NoRule
    return batch.shared(found)  # type: ignore[arg-type]


def broadcast_axes(batch: Batch, each: Sequence[Sequence[Axis]], rank: int) -> tuple[Axis, ...]:
    """What the axes mean where tensors broadcast together."""
    aligned = [(None,) * (rank - len(axes)) + tuple(axes) for axes in each]
    return tuple(merge_axes(batch, meanings) for meanings in zip(*aligned, strict=True))
