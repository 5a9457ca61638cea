"""Layers and operations that rearrange axes."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from keras import layers, ops

from keras_prep.internals.layers import operation_name
from keras_prep.padded.signals import NoRule
from keras_prep.padded.tensor import ROWS, Axis, Fill, Padded, Rows, combined
from keras_prep.padded.timeline import Resize, Timeline
from keras_prep.rules.base import Rule, axes_of, register, require_features


class Rearrangement(Rule):
    """Moves values, so that what is known of the padding still holds."""

    needs_front = False
    skips_empty_rows = True

    def axes(self, x: Padded) -> tuple[Axis, ...]:
        """What the output's axes mean."""
        raise NotImplementedError

    def run(self, x: Padded) -> Padded:
        axes = self.axes(x)
        if x.is_packed and axes[:2] == x.axes[:2] and self.spares_rows_and_time(x):
            y = x.from_table(x.on_table(self.stock))
        else:
            y = x.derive(self.stock(x.values), axes, x.fill)
        y.truth, y.is_input = x.truth, x.is_input
        return y

    def spares_rows_and_time(self, x: Padded) -> bool:
        return True


@register(layers.Permute, "Moveaxis", "Swapaxes", "Transpose")
class Transpose(Rearrangement):
    def axes(self, x: Padded) -> tuple[Axis, ...]:
        layer, name = self.layer, operation_name(self.layer)
        numbered = np.broadcast_to(0, range(x.ndim))  # Each size is its axis's number.
        if name == "Moveaxis":
            moved = np.moveaxis(numbered, layer.source, layer.destination)
        elif name == "Swapaxes":
            moved = np.swapaxes(numbered, layer.axis1, layer.axis2)
        else:
            moved = np.transpose(numbered, layer.axes if name else (0, *layer.dims))
        return tuple(x.axes[axis] for axis in moved.shape)


@register("ExpandDims", "OneHot")
class NewAxes(Rearrangement):
    def axes(self, x: Padded) -> tuple[Axis, ...]:
        rank = x.ndim + np.size(self.layer.axis)
        new, old = axes_of(self.layer.axis, rank), iter(x.axes)
        return tuple(None if axis in new else next(old) for axis in range(rank))

    def run(self, x: Padded) -> Padded:
        if operation_name(self.layer) == "OneHot":
            return x.derive(self.stock(x.zeroed()), self.axes(x), Fill.FINITE)
        return super().run(x)


@register("Squeeze")
class Squeeze(Rearrangement):
    def axes(self, x: Padded) -> tuple[Axis, ...]:
        if self.layer.axis is None:  # What it drops would depend on the sizes of batch and time.
            raise NoRule
        dropped = axes_of(self.layer.axis, x.ndim)
        require_features(x, dropped)
        return tuple(meaning for axis, meaning in enumerate(x.axes) if axis not in dropped)


@register("Tril", "Triu")
class Triangle(Rearrangement):
    needs_front = True

    def axes(self, x: Padded) -> tuple[Axis, ...]:
        if x.rows_axis >= x.ndim - 2:
            raise NoRule
        return x.axes

    def run(self, x: Padded) -> Padded:
        return x.derive(self.stock(x.values), self.axes(x), x.fill)


_Factor = Rows | Timeline | int


def _factors(x: Padded) -> list[_Factor]:
    """What the axes of `x` are made of, outermost first."""
    found: list[_Factor] = []
    for axis, size in zip(x.axes, x.sizes, strict=True):
        if isinstance(axis, Rows):
            found += [ROWS, *axis.folded]
        elif axis is None:
            found.append(size)
        elif axis.resizes and (last := axis.resizes[-1]) == Resize(getattr(last, "scale", 0)):
            found += [replace(axis, resizes=axis.resizes[:-1], flat=False), last.scale]
        else:
            found.append(axis)
    return found


@register(layers.Reshape, "Reshape")
class Reshape(Rule):
    """The target may name a number of steps, so it is read once and then rebuilt for each batch."""

    needs_front = False
    skips_empty_rows = True
    is_flat = False

    def run(self, inputs: Padded) -> Padded:
        x = inputs
        features = [n for n, axis in zip(x.shape, x.axes, strict=True) if axis is None]
        if None in features:
            raise NoRule
        groups = self.site.remember(lambda: self._regrouped(x), x.axes, *map(int, features))
        axes = [self._meaning(group) for group in groups]
        sizes = [math.prod(map(self._size, group)) for group in groups]
        if x.is_packed and tuple(axes[:2]) == x.axes[:2]:
            y = combined([x], axes, table=x.packing.map(ops.reshape, x.table, (-1, *sizes[2:])))
        else:
            if {axis for axis in axes if isinstance(axis, Timeline)} - set(x.axes):
                self.site.require_front()
            y = x.derive(ops.reshape(x.values, sizes), axes, x.fill)
        y.is_input = x.is_input and not self.is_flat
        return y

    def _size(self, factor: _Factor) -> Any:
        if isinstance(factor, Timeline):
            return self.batch.width(factor)
        return self.batch.rows if isinstance(factor, Rows) else factor

    def _regrouped(self, x: Padded) -> list[list[_Factor]]:
        """The factors that make up each axis of the output."""
        left = [factor for factor in _factors(x) if factor != 1]
        groups = []
        for axis, size in enumerate(self.stock(x.values).shape):
            group: list[_Factor] = []
            while left and (size > 1 or (not group and self._size(left[0]) == 1)):
                factor = left.pop(0)
                if isinstance(factor, int) and factor % size == 0 and factor > size:
                    left.insert(0, factor // size)
                    factor = size
                elif isinstance(factor, Timeline) and self._splits(factor, axis, size):
                    factor, run = self._in_runs(factor, size)
                    left.insert(0, run)
                elif (
                    isinstance(factor, int) and size % factor and left and isinstance(left[0], int)
                ):
                    left[0] *= factor
                    continue
                if size % self._size(factor):
                    raise NoRule
                size //= self._size(factor)
                group.append(factor)
            groups.append(group)
        if left:
            raise NoRule
        return groups

    def _splits(self, timeline: Timeline, axis: int, size: int) -> bool:
        """Whether the target cuts the steps into runs, and leaves their number free."""
        if not 1 < size < self._size(timeline) or self._size(timeline) % size:
            return False
        is_layer = isinstance(self.layer, layers.Reshape)
        target = (
            (None, *self.layer.target_shape) if is_layer else getattr(self.layer, "newshape", ())
        )
        return axis in (i for i, entry in enumerate(target) if entry == -1)

    def _in_runs(self, timeline: Timeline, count: int) -> tuple[Timeline, int]:
        """The timeline of that many runs of steps, as in frame stacking, and the steps of one."""
        run = self._size(timeline) // count
        runs = timeline.resized(Resize(divisor=run))
        self.batch.shared([timeline, runs.resized(Resize(run))])
        return runs, run

    def _meaning(self, group: list[_Factor]) -> Axis:
        first, *rest = group or [1]
        if isinstance(first, Rows):
            return Rows(tuple(rest))  # type: ignore[arg-type]
        if not all(isinstance(factor, int) for factor in rest):
            raise NoRule
        if isinstance(first, int):
            return None
        timeline = first.resized(Resize(math.prod(rest)))  # type: ignore[arg-type]
        return replace(timeline, flat=True) if self.is_flat else timeline


@register(layers.Flatten)
class Flatten(Reshape):
    """A row's real values, then zeros."""

    needs_front = True
    is_flat = True

    def run(self, inputs: Padded) -> Padded:
        if getattr(self.layer, "data_format", None) == "channels_first" and inputs.time_axes:
            raise NoRule
        if not inputs.time_axes:
            return inputs.derive(self.stock(inputs.values), (inputs.axes[0], None), inputs.fill)
        return super().run(inputs)
