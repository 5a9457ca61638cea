"""Layers and operations that rearrange values."""

import math
from dataclasses import replace
from typing import Any

import keras
from keras import layers, ops

from keras_prep import masks
from keras_prep.rules.base import Rule, register
from keras_prep.rules.stepwise import Smooth
from keras_prep.rules.timeline import Resize
from keras_prep.rules.values import Fill, Layout, Padded
from keras_prep.typing import Tensor
from keras_prep.validation import is_integer


@register(layers.Permute, "Transpose")
class Permute(Smooth):
    def check(self, x: Layout) -> None:
        is_layer = isinstance(self.layer, layers.Permute)
        order = (0, *self.layer.dims) if is_layer else self.layer.axes or ()
        if [axis % x.rank for axis in order[:2]] != [0, 1]:
            self.refuse(
                "it moves the time axis",
                "Keep time on axis 1, and give MaskZero the `data_format` of your data",
            )


@register(layers.Reshape, "Reshape")
class Reshape(Rule):
    """The stock layer may name a fixed number of steps, so this reshapes the features itself."""

    needs_packing = False
    leaves = Fill.FINITE

    def plan(self, x: Layout) -> Layout:
        is_layer = isinstance(self.layer, layers.Reshape)
        target = (None, *self.layer.target_shape) if is_layer else tuple(self.layer.newshape)
        if len(target) < 2 or target[0] not in (None, -1, x.shape[0]):
            self.refuse_mixing_rows()
        steps: Any = target[1]
        features: list[Any] = list(target[2:])
        spec = self.output_spec(x)
        size = _step_size(self, x)
        if -1 in features and steps == x.shape[1]:
            features = list(spec.shape[2:])
        if steps not in (-1, x.shape[1]) or None in features or math.prod(features) != size:
            self.refuse(
                f"{target[1:]} moves values between the steps of {x.shape}",
                "Reshape the features only, as in (-1, ...), or use Flatten",
            )
        self.features = tuple(features)
        return x.stepwise(keras.KerasTensor((*x.shape[:2], *features), spec.dtype))

    def run(self, x: Padded, training: bool | None = None) -> Tensor:
        values = _in_precision(self.layer, x.finite())
        return ops.reshape(values, (*ops.shape(values)[:2], *self.features))


def _step_size(rule: Rule, x: Layout) -> int:
    if None in x.shape[2:]:
        rule.refuse("the size of its steps is unknown", "Give the input fixed feature sizes")
    return math.prod(x.shape[2:])  # type: ignore[arg-type]


def _in_precision(layer: keras.Operation, x: Tensor) -> Tensor:
    casts = isinstance(layer, keras.Layer) and keras.backend.is_float_dtype(x.dtype)
    return ops.cast(x, layer.compute_dtype) if casts else x


@register(layers.Flatten)
class Flatten(Rule):
    """A row's real values, then zeros."""

    leaves = Fill.ZEROS

    def plan(self, x: Layout) -> Layout:
        self.require_time_second()
        self.size = _step_size(self, x)
        output = x.resized(self.output_spec(x), Resize(scale=self.size))
        return Layout.sequence(output.spec, replace(output.steps, flat=True))

    def run(self, x: Padded, training: bool | None = None) -> Tensor:
        batch, steps, *_ = ops.shape(x.values)
        return ops.reshape(_in_precision(self.layer, x.zeroed()), (batch, steps * self.size))


@register("Flip")
class Flip(Rule):
    needs_packing = False

    def plan(self, x: Layout) -> Layout:
        self.flipped = self.axes(self.layer.axis, x.rank)
        return x.stepwise(x.spec)

    def run(self, x: Padded, training: bool | None = None) -> Tensor:
        values = masks.reverse(x.values, x.mask) if 1 in self.flipped else x.values
        others = [axis for axis in self.flipped if axis != 1]
        return ops.flip(values, others) if others else values


@register("GetItem")
class Index(Rule):
    """`x[:, -1]`, `x[:, 1:-1]`, `x[:, ::-1]` and `x[..., :2]`, counted in real steps."""

    def plan(self, x: Layout, key: Any) -> Layout:
        entries: list[Any] = list(key) if isinstance(key, tuple) else [key]
        plain = all(e is None or e is ... or is_integer(e) or type(e) is slice for e in entries)
        if plain and ... in entries:
            at = entries.index(...)
            used = sum(entry is not None for entry in entries) - 1
            entries[at : at + 1] = [slice(None)] * (x.rank - used)
        entries += [slice(None)] * (2 - len(entries))
        rows, self.time, *self.features = entries
        if not plain or rows != slice(None) or self.time is None:
            self.refuse(f"the index {key} moves the batch or time axis", "Keep time on axis 1")

        spec = self.output_spec(x.with_any_length(), key)
        self.needs_packing = self.time != slice(None)
        if is_integer(self.time):
            reach = self.time if self.time >= 0 else -self.time - 1
            # A row that has no such step is empty.
            return x.resized(x.spec, Resize(offset=-reach)).pooled(spec)
        if self.time == slice(None, None, -1):
            return x.resized(spec, Resize())
        start, stop, step = self.time.start or 0, self.time.stop, self.time.step or 1
        if start < 0 or step < 0 or (stop is not None and stop >= 0):
            self.refuse(
                f"the number of steps in {self.time} does not grow with the row",
                "Count the start from the front and the stop from the back, as in x[:, 1:-1]",
            )
        return x.resized(spec, Resize(offset=step - 1 - start + (stop or 0), divisor=step))

    def run(self, x: Padded, key: Any, training: bool | None = None) -> Tensor:
        everything = slice(None)
        if self.time == slice(None, None, -1):
            return masks.reverse(x.values, x.mask)[everything, everything, *self.features]
        if is_integer(self.time) and self.time < 0:
            sources = ops.maximum(masks.lengths(x.mask) + self.time, 0)
            return masks.take_steps(x.values, sources)[everything, *self.features]
        return x.values[everything, self.time, *self.features]
