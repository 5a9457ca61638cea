"""Layers and operations that pick, repeat or join entries along an axis, counted in real steps."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from keras import layers, ops, tree

from keras_prep import masks
from keras_prep.internals.layers import operation_name
from keras_prep.internals.quirks import REFLECTS_REPEATEDLY
from keras_prep.padded.signals import NoRule
from keras_prep.padded.tensor import (
    Axis,
    Fill,
    Padded,
    Truth,
    combined,
    merge_axes,
    on_one_row,
    padded_in,
)
from keras_prep.padded.timeline import Clamp, Resize, Timeline
from keras_prep.rules.base import Rule, axes_of, register, require_features
from keras_prep.rules.elementwise import Joint
from keras_prep.typing import Tensor
from keras_prep.validation import is_integer

_ALL = slice(None)


def picked(
    x: Padded, axis: int, timeline: Timeline, source: Callable[[Tensor, Tensor], Tensor]
) -> Padded:
    """Step `i` of the result is step `source(i, n)` of a row of `n` steps, or zeros if none is."""
    steps = ops.expand_dims(ops.arange(x.batch.width(timeline), dtype="int32"), 0)
    lengths = ops.expand_dims(x.lengths(axis), 1)
    sources = source(steps, lengths) + 0 * lengths
    exists = (sources >= 0) & (sources < lengths)

    def take(values: Tensor) -> Tensor:
        return masks.clear(masks.take_steps(values, ops.where(exists, sources, 0)), exists)

    return x.resized(x.along(axis, take), axis, timeline)


def reversed_in_time(x: Padded, axis: int) -> Padded:
    return x.derive(x.along(axis, lambda values: masks.reverse(values, x.step_mask(axis))))


@register("GetItem")
class Index(Rule):
    """`x[:, -1]`, `x[:, 1:-1]`, `x[:, ::-1]`, `x[:, None, :]` and `x[..., :2]`."""

    needs_front = False
    skips_empty_rows = True

    def run(self, x: Padded, key: Any) -> Padded:
        entries: list[Any] = list(key) if isinstance(key, tuple | list) else [key]
        if not all(e is None or e is ... or is_integer(e) or type(e) is slice for e in entries):
            raise NoRule
        if not any(entry is ... for entry in entries):
            entries.append(...)
        at = entries.index(...)
        entries[at : at + 1] = [_ALL] * (x.ndim + 1 - sum(e is not None for e in entries))

        axes: list[Axis] = []
        truth, axis = x.truth is Truth.EVERYWHERE, 0
        is_input = x.is_input and all(entry is None or _is_whole(entry) for entry in entries)
        for i, entry in enumerate(entries):
            if entry is None:
                axes.append(None)
                continue
            if x.axes[axis] is not None and not _is_whole(entry):
                self.site.require_front()
                x, entries[i] = self._along_time(x, axis, entry)
            elif x.axes[axis] is not None:
                entries[i] = _ALL
            axes += [] if is_integer(entry) else [x.axes[axis]]
            axis += 1
        if x.is_packed and entries[:2] == [_ALL, _ALL]:
            y = x.from_table(x.on_table(lambda row: row[tuple(entries)]))
        else:
            y = x.derive(self.stock(x.values, tuple(entries)), axes, x.fill)
        y.truth, y.is_input = Truth.EVERYWHERE if truth else None, is_input
        return y

    def _along_time(self, x: Padded, axis: int, entry: Any) -> tuple[Padded, Any]:
        """`x` with as much of the entry applied as differs by row, and the rest of the entry."""
        timeline = x.timeline(axis)
        if is_integer(entry):
            x = x.at_least(entry + 1 if entry >= 0 else -entry, axis)
            if entry < 0:
                x = picked(x, axis, x.timeline(axis).resized(Clamp(most=1)), lambda _, n: n + entry)
            return x.derive(x.values, x.with_axis(axis, None), x.fill), max(entry, 0)
        if entry == slice(None, None, -1):
            return reversed_in_time(x, axis), _ALL
        start, stop, step = entry.start or 0, entry.stop, entry.step or 1
        if start == 0 and step == 1 and not (is_integer(stop) and stop < 2):
            other = self.site.remember(lambda: self._cut_to(timeline, stop), axis)
            if other is not None:
                return x.resized(x.values[(_ALL,) * axis + (entry,)], axis, other), _ALL
        if not all(is_integer(n) for n in (start, 0 if stop is None else stop, step)) or step < 0:
            raise NoRule
        if (start, stop, step) in ((0, 1, 1), (-1, None, 1)):  # One step, which broadcasts.
            x, first = self._along_time(x, axis, start)
            return x, slice(first, first + 1)
        if start < 0 and stop is not None and stop >= 0:
            raise NoRule
        if start < 0 or (stop is not None and stop >= 0):
            timeline = timeline.resized(Clamp(most=-start if start < 0 else stop))
        lost = max(start, 0) - min(stop or 0, 0)
        timeline = timeline.resized(Resize(offset=step - 1 - lost, divisor=step))
        if start < 0:
            return picked(
                x, axis, timeline, lambda i, n: ops.maximum(n + start, 0) + i * step
            ), _ALL
        return x.resized(x.values[(_ALL,) * axis + (entry,)], axis, timeline, x.fill), _ALL

    def _cut_to(self, timeline: Timeline, stop: int) -> Timeline | None:
        """The timeline whose size `stop` was read from, as in `y[:, :ops.shape(x)[1]]`."""
        other = self.batch.timeline_of_width(stop)
        if other is None:
            return None
        lengths = dict.fromkeys(timeline.roots, np.arange(1, 2 * timeline.period + 64))
        if other.roots != timeline.roots or np.any(
            other.length(lengths) > timeline.length(lengths)
        ):
            raise NoRule
        return other


def _is_whole(entry: Any) -> bool:
    if not isinstance(entry, slice) or not all(
        n is None or is_integer(n) for n in (entry.start, entry.step)
    ):
        return False
    return not entry.start and entry.step in (None, 1) and entry.stop is None


@register("Flip")
class Flip(Rule):
    needs_front = False

    def run(self, x: Padded) -> Padded:
        axes = axes_of(self.layer.axis, x.ndim)
        others = [axis for axis in axes if axis not in x.time_axes]
        require_features(x, others)
        for axis in set(axes) - set(others):
            x = reversed_in_time(x, axis)
        return x.derive(ops.flip(x.values, others)) if others else x


@register("Roll")
class Roll(Rule):
    def run(self, x: Padded) -> Padded:
        axes, shift = axes_of(self.layer.axis, x.ndim), self.layer.shift
        if len(axes) > 1 or x.axes[axes[0]] is None:
            require_features(x, axes)
            return x.derive(self.stock(x.values), fill=x.fill)
        return picked(x, axes[0], x.timeline(axes[0]), lambda i, n: (i - shift) % ops.maximum(n, 1))


@register("Diff")
class Differences(Rule):
    def run(self, x: Padded) -> Padded:
        axis = self.layer.axis % x.ndim
        if x.axes[axis] is None:
            return x.derive(self.stock(x.finite()), fill=Fill.FINITE)
        timeline = x.timeline(axis).resized(Resize(offset=-self.layer.n))
        return x.resized(self.stock(x.finite()), axis, timeline, Fill.FINITE)


# By mode: where step `i` comes from, counted from a row's start, and the spare steps it needs.
_PAD_MODES: dict[str, tuple[Callable[[Tensor, Tensor], Tensor], int | None]] = {
    "constant": (lambda i, n: i, None),
    "edge": (lambda i, n: ops.minimum(ops.maximum(i, 0), n - 1), None),
    "wrap": (lambda i, n: i % ops.maximum(n, 1), 0),
    "circular": (lambda i, n: i % ops.maximum(n, 1), 0),
    "reflect": (lambda i, n: n - 1 - ops.abs(n - 1 - i % ops.maximum(2 * n - 2, 1)), 1),
    "symmetric": (
        lambda i, n: ops.minimum(i % ops.maximum(2 * n, 1), (-1 - i) % ops.maximum(2 * n, 1)),
        0,
    ),
}


@register("Pad")
class Pad(Rule):
    is_verified = True  # The backends do not agree on what every mode means.

    def run(self, x: Padded, constant_values: Any = None) -> Padded:
        mode = self.layer.mode
        widths = np.broadcast_to(self.layer.pad_width, (x.ndim, 2)).tolist()
        if mode not in _PAD_MODES or any(widths[x.rows_axis]) or padded_in(constant_values):
            raise NoRule
        _, spare = _PAD_MODES[mode]
        for axis in x.time_axes:
            (before, after), widths[axis] = widths[axis], [0, 0]
            if not before + after:
                continue
            if spare is not None and not REFLECTS_REPEATEDLY:
                x = x.at_least(max(before, after) + spare, axis)
            x = self._pad_time(x, axis, before, after, constant_values)
        if not np.any(widths):
            return x
        return x.derive(ops.pad(x.values, widths, mode, constant_values))

    def _pad_time(self, x: Padded, axis: int, before: int, after: int, value: Any) -> Any:
        source, _ = _PAD_MODES[self.layer.mode]
        timeline = x.timeline(axis).resized(Resize(offset=before + after))
        y = picked(x, axis, timeline, lambda i, n: source(i - before, n))
        if value is None:
            return y
        inside = picked(ops.ones_like(x, dtype="bool"), axis, timeline, lambda i, _: i - before)
        return ops.where(inside, y, ops.cast(value, y.dtype))


@register("Repeat")
class Repeat(Rule):
    skips_empty_rows = True

    def run(self, x: Padded) -> Padded:
        axis, repeats = self.layer.axis, self.layer.repeats
        if axis is None:
            raise NoRule
        axis %= x.ndim
        if x.axes[axis] is None:
            y = self.stock(x.values)
            return x.derive(y, spread_axes(self, x, y), x.fill)
        if not is_integer(repeats):
            raise NoRule
        return x.resized(
            self.stock(x.values), axis, x.timeline(axis).resized(Resize(repeats)), x.fill
        )


def spread_axes(rule: Rule, x: Padded, y: Tensor) -> tuple[Axis, ...]:
    """What the axes of `y` mean, if it repeats `x`. One that grew to a time axis's size is time."""
    axes = (None,) * (len(y.shape) - x.ndim) + x.axes

    def decide() -> tuple[Axis, ...]:
        before = (1,) * (len(y.shape) - x.ndim) + x.sizes
        if any(a is not None and n != m for a, n, m in zip(axes, before, y.shape, strict=True)):
            raise NoRule
        grown = [
            rule.batch.timeline_of_width(m) if n == 1 else None
            for n, m in zip(before, y.shape, strict=True)
        ]
        return tuple(grown)

    grown = rule.site.remember(decide)
    return tuple(axis or timeline for axis, timeline in zip(axes, grown, strict=True))


@register("BroadcastTo", "Tile")
class Spread(Rule):
    needs_front = False
    skips_empty_rows = True

    def run(self, x: Padded) -> Padded:
        y = self.stock(x.values)
        axes = spread_axes(self, x, y)
        same = axes[-x.ndim :] == x.axes
        output = x.derive(
            y if same else self.stock(x.zeroed()), axes, x.fill if same else Fill.FINITE
        )
        output.truth = x.truth
        return output


@register(layers.RepeatVector)
class RepeatVector(Rule):
    def run(self, inputs: Padded) -> Padded:
        axes = (inputs.axes[0], None, inputs.axes[1])
        return inputs.derive(self.stock(inputs.values), axes, inputs.fill)


@register("Split", "Unstack")
class Split(Rule):
    needs_front = False
    skips_empty_rows = True

    def run(self, x: Padded) -> Any:
        axis = self.layer.axis % x.ndim
        require_features(x, [axis])
        axes = (
            x.axes if operation_name(self.layer) == "Split" else x.axes[:axis] + x.axes[axis + 1 :]
        )
        if x.is_packed:
            return list(map(x.from_table, x.on_table(self.stock)))
        return [x.derive(y, axes, x.fill) for y in self.stock(x.values)]


@register("Take")
class Take(Rule):
    """A look-up in a table of weights, or a choice of features."""

    needs_front = False
    skips_empty_rows = True

    def run(self, x: Any, indices: Any) -> Any:
        if self.layer.axis is None and len(x.shape) > 1:
            raise NoRule
        axis = (self.layer.axis or 0) % len(x.shape)
        if not isinstance(x, Padded):
            self.batch.note("ids", indices.sources, x.shape[axis])
            axes = (*[None] * axis, *indices.axes, *[None] * (len(x.shape) - axis - 1))
            return indices.derive(self.stock(x, indices.zeroed()), axes, Fill.FINITE)
        if isinstance(indices, Padded):
            raise NoRule
        if is_integer(indices):
            return x[(_ALL,) * axis + (indices,)]
        require_features(x, [axis])
        y = self.stock(x.values, indices)
        new = [None] * (len(y.shape) - x.ndim + 1)
        return x.derive(y, (*x.axes[:axis], *new, *x.axes[axis + 1 :]), x.fill)


@register("TakeAlongAxis")
class TakeAlongAxis(Joint):
    def run(self, x: Any, indices: Any) -> Any:
        if self.layer.axis is None or not isinstance(x, Padded):
            raise NoRule
        axis = self.layer.axis % x.ndim
        if axis == x.rows_axis:
            raise NoRule
        is_followed = isinstance(indices, Padded)
        own = indices.axes[axis] if is_followed else self.axis_of_size(indices.shape[axis])
        indices = self.as_padded(indices)
        axes = [
            own if i == axis else merge_axes(self.batch, pair)
            for i, pair in enumerate(zip(x.axes, indices.axes, strict=True))
        ]
        chosen = indices.zeroed()
        if x.axes[axis] is not None:
            self.site.require_front()
            self.batch.note("positions" if indices.is_input else "picks", indices.sources)
            ends = ops.reshape(
                x.lengths(axis), [-1 if i == x.rows_axis else 1 for i in range(x.ndim)]
            )
            chosen = ops.where(chosen < 0, chosen + ops.cast(ends, chosen.dtype), chosen)
        return combined([x, indices], axes, self.stock(x.finite(), chosen))


@register("Stack")
class Stack(Joint):
    def run(self, x: Sequence[Any]) -> Any:
        return ops.concatenate(
            [ops.expand_dims(each, self.layer.axis) for each in x], self.layer.axis
        )


@register(layers.Concatenate, "Concatenate")
class Concatenate(Joint):
    def run(self, inputs: Sequence[Any]) -> Padded:
        padded = padded_in(inputs)
        axis = self.layer.axis % padded[0].ndim
        meanings = zip(*(x.axes for x in padded), strict=True)
        axes = [
            None if i == axis else merge_axes(self.batch, each) for i, each in enumerate(meanings)
        ]
        if any(x.rows_axis == axis for x in padded):
            raise NoRule
        if len(padded) < len(inputs) or len({x.time_axes for x in padded}) > 1:
            self.site.require_front()
        if any(axis in x.time_axes for x in padded):
            return self._in_time(inputs, axis, axes)

        def compute(*values: Tensor) -> Tensor:
            if len(values[0].shape) == len(axes):
                return self.stock(list(values))
            return on_one_row(lambda *rows: self.stock(list(rows)))(*values)

        if all(isinstance(x, Padded) and x.is_sequence for x in inputs):
            y = self.joined(compute, inputs, axes)
        else:
            values = [x.zeroed() if isinstance(x, Padded) else x for x in inputs]
            y = combined(padded, axes, self.stock(values), fill=Fill.FINITE)
        if all(getattr(x, "truth", None) is Truth.EVERYWHERE for x in inputs):
            y.truth = Truth.EVERYWHERE
        return y

    def _in_time(self, inputs: Sequence[Any], axis: int, axes: list[Axis]) -> Padded:
        """Each row's real steps from every input, end to end."""
        self.site.require_front()
        padded = padded_in(inputs)
        if any(x.time_axes and x.timeline(x.time_axes[0]).flat for x in padded):
            for x in padded:  # Beside a flattened sequence, a matrix is a row of features.
                self.batch.note("features", x.roots if x.is_input else (), self.layer)
        is_time = [isinstance(x, Padded) and axis in x.time_axes for x in inputs]
        timelines = [x.timeline(axis) for x, time in zip(inputs, is_time, strict=True) if time]
        fixed = [x.shape[axis] for x, time in zip(inputs, is_time, strict=True) if not time]
        if None in fixed:
            raise NoRule
        timeline = (
            timelines[0]
            if len(timelines) == 1
            else Timeline(tuple(timelines), flat=all(t.flat for t in timelines))
        )
        axes[axis] = timeline.resized(Resize(offset=int(sum(fixed))))
        values = self.stock(
            tree.map_structure(lambda x: x.zeroed() if isinstance(x, Padded) else x, list(inputs))
        )
        y = combined(padded, axes, values, fill=Fill.FINITE)
        if any(is_time[:-1]):
            rows = y.sizes[y.rows_axis]
            real = [
                x.step_mask(axis) if time else ops.ones((rows, x.shape[axis]), "bool")
                for x, time in zip(inputs, is_time, strict=True)
            ]
            closed = y.along(axis, lambda v: masks.to_front(v, ops.concatenate(real, axis=1)))
            y = y.resized(closed, axis, y.timeline(axis), Fill.FINITE)
        return y
