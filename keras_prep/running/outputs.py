"""From `Padded` results to the wrapper's outputs: putting the steps in place, under a mask."""

import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from keras import ops

from keras_prep import masks
from keras_prep.internals.attachments import attach_mask, detach_mask, moved
from keras_prep.kernels import select
from keras_prep.packing import Packing
from keras_prep.padded.batch import Batch
from keras_prep.padded.tensor import Fill, Padded, unless_all_true
from keras_prep.padded.timeline import Timeline
from keras_prep.running.findings import Output
from keras_prep.typing import Tensor

# From this many features on, scoring the padding costs more than moving the targets to a table.
_WIDE = 128


class Steps(NamedTuple):
    """The real steps of a wide output, as a table. `mask` has their places, if they have moved."""

    packing: Packing
    table: Any
    mask: Tensor

    def map(
        self, function: Callable[[Tensor, Tensor], list[Tensor]], y_true: Tensor
    ) -> list[Tensor]:
        """The padded results of a function of (steps, ...) targets and predictions."""
        targets = y_true if self.mask is None else masks.to_front(y_true, self.mask)
        tables = self.packing.map(function, self.packing.pack(targets), self.table)
        return [self.placed(table) for table in tables]

    def placed(self, table: Any, fill: float = 0) -> Tensor:
        return self.packing.place(table, self.mask, fill)


class Extent(NamedTuple):
    """Which entries of an output count. Unlike a Keras mask, it says which axes are time."""

    real: Tensor
    """A mask of the output's rank, which broadcasts. None if all entries count."""
    time_axes: tuple[int, ...]
    mask: Tensor
    """The output's mask of steps, or None."""
    steps: "Steps | None" = None


_EXTENTS: dict[int, Extent] = {}


def extent_of(output: Tensor) -> Extent | None:
    """The extent of a tensor that a wrapper has returned."""
    return _EXTENTS.get(id(output))


def set_extent(output: Tensor, extent: Extent) -> Tensor:
    _EXTENTS[id(output)] = extent
    weakref.finalize(output, _EXTENTS.pop, id(output), None)
    return output


def keeps_positions(batch: Batch, timeline: Timeline) -> bool:
    """Whether a timeline has one step for each step of an input, in order."""
    source = timeline.source
    return (
        source is not None and not timeline.backwards and batch.agree(timeline, Timeline((source,)))
    )


def placement(batch: Batch, timeline: Timeline, real: dict[int, Tensor]) -> tuple[Tensor, bool]:
    """Where a timeline's steps stand in the output, and whether they have to move to get there.

    `real` has the masks of the inputs as they came.
    """
    front = batch.mask(timeline)
    if keeps_positions(batch, timeline):
        return real[timeline.roots[0]], batch.at_front
    root = batch.parents.get(timeline.roots[0], timeline.source)
    if root is None or timeline.backwards or timeline.flat or len(timeline.roots) > 1:
        return front, False
    given, width = real[root], batch.width(timeline)
    is_as_wide = width == ops.shape(given)[1]
    if timeline.source is not None and not any(
        timeline.length({root: n}) == n for n in (2**16, 2**16 + 1, 3**10, 720720)
    ):
        return front, False
    if is_as_wide is False:
        return front, False
    stays = ops.logical_and(batch.lengths(timeline) == masks.lengths(given), is_as_wide)
    return ops.where(ops.expand_dims(stays, 1), masks.to_width(given, width), front), True


def _steps(x: Padded, places: dict[int, tuple[Tensor, bool]]) -> Steps | None:
    if not x.holds_table or x.timeline(1).roots[0] in x.batch.accepted:
        return None
    mask, moves = places[1]
    return Steps(x.packing, x.held, mask if moves else None)


def _in_place(x: Padded, places: dict[int, tuple[Tensor, bool]], fill: float) -> Tensor:
    """The values of `x` where they belong, with `fill` elsewhere."""
    if steps := _steps(x, places):
        return moved(x.held, lambda table: steps.placed(table, fill))

    def place(values: Tensor) -> Tensor:
        for axis, (mask, moves) in places.items():
            if moves:
                values = x.along(axis, lambda v, mask=mask: masks.put_back(v, mask), values)  # type: ignore[misc]
        is_clear = all(moves for _, moves in places.values()) if places else False
        if not fill and (
            is_clear or (x.fill is Fill.ZEROS and x.values is x.held and values is x.held)
        ):
            return values
        real = _real(x, places)
        return values if real is None else select(real, values, fill)

    return moved(x.values if x.holds_table else x.held, place)


def _real(x: Padded, places: dict[int, tuple[Tensor, bool]]) -> Tensor:
    real = None if places else x.mask
    for axis, (mask, _) in places.items():
        real = masks.both(real, masks.expand(mask, x.ndim, axis))
    return real


def _shown(x: Padded) -> list[int]:
    """The time axes, less that of a flattened sequence, which later layers take for features."""
    return [axis for axis in x.time_axes if not (x.timeline(axis).flat and x.ndim == 2)]


def masked_axis(x: Padded) -> int | None:
    """The axis that an output's (batch, time) mask stands for, if it gets one."""
    shown = _shown(x)
    return shown[0] if shown in ([1], [x.ndim - 1]) else None


def own_mask_of(x: Padded) -> Padded | None:
    """The mask that the model has left on an output, if it fits that output."""
    own = x.keras_mask
    if not isinstance(own, Padded) or own.rows_axis:
        return None
    times = [own.timeline(axis) for axis in own.time_axes]
    if len(times) != len(x.time_axes):
        return None
    agree = all(x.batch.agree(t, x.timeline(a)) for t, a in zip(times, x.time_axes, strict=True))
    return own if agree and not any(x.timeline(a).backwards for a in x.time_axes) else None


def finished(x: Any, known: Output, real: dict[int, Tensor], data_format: str) -> Tensor:
    """The tensor that the wrapper returns for `x`."""
    if not isinstance(x, Padded):
        return x
    places = {axis: placement(x.batch, x.timeline(axis), real) for axis in x.time_axes}
    # Keras's cross-entropies divide by the sum, and NaN would survive the loss's mask.
    fill = (2**-14 if x.dtype == "float16" else 1e-30) if known.is_distribution else 0
    steps = _steps(x, places) if x.ndim == 3 and (x.shape[-1] or 0) >= _WIDE else None
    steps = steps and steps._replace(table=x.packing.fork(x.held))
    values, counted = _in_place(x, places, fill), _real(x, places)

    shown, axis, own = _shown(x), masked_axis(x), own_mask_of(x)
    mask = None if axis is None else places[axis][0]
    if own is not None and (mask is None or own.ndim > 2 or unless_all_true(own) is not None):
        own_places = {a: placement(x.batch, own.timeline(a), real) for a in own.time_axes}
        mask = ops.cast(_in_place(own, own_places, 0), "bool")
        if own.ndim == 2 and axis is not None:
            counted = masks.both(counted, masks.expand(mask, x.ndim, axis))
        elif own.ndim <= x.ndim:
            counted = masks.both(
                counted, ops.reshape(mask, (*ops.shape(mask), *[1] * (x.ndim - own.ndim)))
            )

    if (
        x.ndim - 1 in x.time_axes and x.held is not values
    ):  # A softmax over time gave padding nothing.
        values = moved(values, lambda v: v, lambda logits: select(counted, logits, -1e4))
    time_axes = x.time_axes
    if x.is_sequence and shown and data_format == "channels_first":
        values = moved(values, lambda v: masks.time_back(v, data_format))
        counted, time_axes, steps = masks.time_back(counted, data_format), (x.ndim - 1,), None
    values = moved(values, detach_mask) if values is x.held else values
    if x.real_entries:
        counted, time_axes = x.real_entries(), (1,)
    if time_axes and not shown:  # It is flat: scores count its real values, but it gets no mask.
        return set_extent(values, Extent(counted, time_axes, counted))
    return set_extent(
        values if mask is None else attach_mask(values, mask),
        Extent(counted, time_axes, mask, steps),
    )
