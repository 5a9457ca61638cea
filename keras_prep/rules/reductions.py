"""Layers and operations that reduce or scan a whole axis, which may be time."""

from typing import Any

import keras
import numpy as np
from keras import layers, ops, tree

from keras_prep import masks
from keras_prep.kernels import select
from keras_prep.padded.signals import NoRule
from keras_prep.padded.tensor import (
    Fill,
    Padded,
    Truth,
    combined,
    on_one_row,
    padded_in,
    unless_all_true,
)
from keras_prep.rules.base import Rule, axes_of, register
from keras_prep.rules.elementwise import Joint
from keras_prep.typing import Tensor


def widened(x: Tensor) -> Tensor:
    """At least single precision, in which a sum over many steps does not overflow."""
    return ops.cast(x, keras.backend.result_type(x.dtype, "float32"))


def mean(x: Tensor, mask: Tensor, axes: tuple[int, ...], synchronized: bool = False) -> Tensor:
    """The mean of the real values, keeping `axes`. `x` is zero elsewhere, and `mask` broadcasts."""
    weights = ops.cast(mask, x.dtype)
    if synchronized:  # `moments` is the one reduction in Keras that spans replicas.
        total, share = (ops.moments(v, list(axes), True, True)[0] for v in (x, weights))
    else:
        total, share = (ops.mean(v, axes, keepdims=True) for v in (x, weights))
    return total / ops.where(share > 0, share, 1)


def moments(
    x: Tensor, mask: Tensor, axes: tuple[int, ...], synchronized: bool = False
) -> tuple[Tensor, Tensor]:
    """The mean and variance of the real values. `x` is zero elsewhere."""
    values = widened(x)
    average = mean(values, mask, axes, synchronized)
    deviations = select(mask, values - average)
    return average, mean(ops.square(deviations), mask, axes, synchronized)


def _extreme(x: Padded, sign: int) -> Any:
    """The largest value of the dtype for +1, and the least for -1."""
    if x.dtype == "bool":
        return sign > 0
    if keras.backend.is_int_dtype(x.dtype):
        return np.iinfo(x.dtype).max if sign > 0 else np.iinfo(x.dtype).min
    return sign * float("inf")


@register("CountNonzero", "Cumsum", "Normalize", layers.UnitNormalization)
class AlongAxes(Rule):
    """An operation with an `axis`, which is right once the padding holds a neutral value.

    Attributes:
        is_singular: Whether its gradient may be NaN at zeros.
    """

    needs_front = False
    skips_empty_rows = True
    is_singular = True
    leaves = Fill.ANYTHING

    def given_axes(self) -> Any:
        return self.layer.axis

    def neutral(self, x: Padded) -> Any:
        return 0

    def pooled(self, x: Padded) -> Tensor:
        """The result over time, from the table, or None if only the padded batch will do."""
        return None

    def over_padding(self, x: Padded, axes: tuple[int, ...]) -> Any:
        value = self.neutral(x)
        return self.stock(x.filled(value) if value else x.zeroed())

    def run(self, x: Padded, *others: Any, **kwargs: Any) -> Any:
        axes = axes_of(self.given_axes(), x.ndim)
        if padded_in((others, kwargs)):
            raise NoRule
        if all(x.axes[axis] is None for axis in axes):
            if x.is_packed:
                function = on_one_row(lambda row: self.stock(row, *others, **kwargs))
                table = x.packing.benign(x.table) if self.is_singular else x.table
                results = x.packing.map(function, table)
                return tree.map_structure(lambda y: self.told(x, x.from_table(y), axes), results)
            results = self.stock(self.prepare(x), *others, **kwargs)
            return tree.map_structure(lambda y: self.output(x, y, axes), results)
        if x.rows_axis in axes and not set(x.time_axes) <= set(axes):
            raise NoRule
        if any(value is not None for value in (*others, *kwargs.values())):
            raise NoRule
        for axis in set(axes) & set(x.time_axes):
            self.batch.note("pooled", x.roots)
            x = x.at_least(1, axis)
        is_plain = x.holds_table and axes == (1,) and x.dtype == "float32"
        if is_plain and (y := self.pooled(x)) is not None:
            return self.output(x, ops.expand_dims(y, 1) if self.layer.keepdims else y, axes)
        results = self.over_padding(x, axes) if x.mask is not None else self.stock(x.values)
        return tree.map_structure(lambda y: self.output(x, y, axes), results)

    def prepare(self, x: Padded) -> Tensor:
        return x.benign() if self.is_singular else x.finite()

    def output(self, x: Padded, y: Tensor, axes: tuple[int, ...]) -> Any:
        is_reduced = len(y.shape) < x.ndim or getattr(self.layer, "keepdims", False)
        meanings = list(x.axes)
        if len(y.shape) < x.ndim:
            meanings = [meaning for i, meaning in enumerate(meanings) if i not in axes]
        elif is_reduced:
            meanings = [None if i in axes else meaning for i, meaning in enumerate(meanings)]
        if x.rows_axis in axes:
            if not is_reduced:
                raise NoRule
            return y  # A statistic of the batch's real values.
        if len(meanings) != len(y.shape):
            raise NoRule
        return self.told(x, x.derive(y, meanings, self.leaves), axes)

    def told(self, x: Padded, y: Padded, axes: tuple[int, ...]) -> Padded:
        """`y`, with what is known of it as a mask."""
        return y


def _pooled(x: Padded, takes_largest: bool = False) -> Tensor:
    return masks.clear(x.packing.pool(x.table, takes_largest), x.packing.lengths > 0)


@register("Sum")
class Sum(AlongAxes):
    is_singular = False

    def pooled(self, x: Padded) -> Tensor:
        return _pooled(x)


@register("Cumprod", "Prod")
class Product(AlongAxes):
    def neutral(self, x: Padded) -> Any:
        return 1


@register("Amax", "Logsumexp")
class Extreme(AlongAxes):
    sign = -1
    is_singular = False

    def neutral(self, x: Padded) -> Any:
        return _extreme(x, self.sign)

    def told(self, x: Padded, y: Padded, axes: tuple[int, ...]) -> Padded:
        if x.truth and self.sign < 0 and x.is_sequence and axes == tuple(range(2, x.ndim)):
            y.truth = Truth.EVERYWHERE
        return y


@register("Any")
class Anywhere(Extreme):
    def neutral(self, x: Padded) -> Any:
        return 0


@register("Max")
class Maximum(Extreme):
    def pooled(self, x: Padded) -> Tensor:
        y = _pooled(x, takes_largest=True)
        return y if self.layer.initial is None else ops.maximum(y, self.layer.initial)


@register("All", "Amin", "Min")
class Minimum(Extreme):
    sign = 1


@register("Argmax", "Argmin")
class Position(AlongAxes):
    def over_padding(self, x: Padded, axes: tuple[int, ...]) -> Any:
        if len(axes) > 1 or x.rows_axis in axes:
            raise NoRule
        self.site.require_front()
        return self.stock(x.filled(_extreme(x, -1 if type(self.layer).__name__ == "Argmax" else 1)))


@register("Norm")
class Norm(AlongAxes):
    def over_padding(self, x: Padded, axes: tuple[int, ...]) -> Any:
        if self.layer.ord not in (None, 1, 2, "fro"):
            raise NoRule
        return self.stock(x.filled(0))


@register("Argsort", "Glu", "LayerNorm", "Median", "RMSNorm", "Sort", "Sparsemax")
class AlongFeatures(AlongAxes):
    def over_padding(self, x: Padded, axes: tuple[int, ...]) -> Any:
        raise NoRule


@register("TopK", "RFFT")
class AlongLastAxis(AlongFeatures):
    def given_axes(self) -> Any:
        return -1


class Statistic(AlongAxes):
    leaves = Fill.FINITE
    is_singular = False

    def statistic(self, x: Padded, axes: tuple[int, ...]) -> Any:
        raise NotImplementedError

    def over_padding(self, x: Padded, axes: tuple[int, ...]) -> Any:
        def finish(y: Tensor) -> Tensor:
            y = ops.cast(y, x.dtype) if keras.backend.is_float_dtype(x.dtype) else y
            return y if self.layer.keepdims else ops.squeeze(y, axes)

        return tree.map_structure(finish, self.statistic(x, axes))


@register("Mean")
class Mean(Statistic):
    def statistic(self, x: Padded, axes: tuple[int, ...]) -> Any:
        return mean(widened(x.zeroed()), x.mask, axes)

    def pooled(self, x: Padded) -> Tensor:
        lengths = masks.expand(x.packing.lengths, x.ndim - 1)
        return _pooled(x) / ops.cast(ops.maximum(lengths, 1), x.dtype)


@register("Var")
class Variance(Statistic):
    def statistic(self, x: Padded, axes: tuple[int, ...]) -> Any:
        return moments(x.zeroed(), x.mask, axes)[1]


@register("Std")
class Deviation(Variance):
    leaves = Fill.ANYTHING
    is_singular = True

    def statistic(self, x: Padded, axes: tuple[int, ...]) -> Any:
        return ops.sqrt(super().statistic(x, axes))


@register("Moments")
class Moments(Statistic):
    def given_axes(self) -> Any:
        return self.layer.axes

    def statistic(self, x: Padded, axes: tuple[int, ...]) -> Any:
        return moments(x.zeroed(), x.mask, axes, self.layer.synchronized)


@register(
    layers.GlobalAveragePooling1D, layers.GlobalAveragePooling2D, layers.GlobalAveragePooling3D
)
@register(layers.GlobalMaxPooling1D, layers.GlobalMaxPooling2D, layers.GlobalMaxPooling3D)
class GlobalPooling(Rule):
    """Their `call` is a reduction, which has a rule."""

    needs_front = False

    def run(self, inputs: Padded, mask: Any = None) -> Any:
        mask = unless_all_true(mask)
        if mask is None:
            return self.layer.call(inputs)
        if isinstance(mask, Padded):
            mask.note_as_mask()
        return self.layer.call(inputs, mask=mask)


@register("LogSoftmax", "Softmax", layers.Softmax)
class Softmax(Joint):
    def run(self, inputs: Padded, mask: Any = None) -> Padded:
        x, mask = inputs, unless_all_true(mask)
        axes = axes_of(self.layer.axis, x.ndim)
        if x.rows_axis in axes:
            raise NoRule
        if isinstance(mask, Padded) and mask.axes == x.axes[: mask.ndim]:
            mask = ops.expand_dims(mask, tuple(range(mask.ndim, x.ndim)))  # A mask of steps.
        operands = [x] if mask is None else [x, mask]
        meanings = self.meeting(operands)
        y = (
            combined(padded_in(operands), meanings, x.values, fill=x.fill)
            if meanings != x.axes
            else x
        )
        over_time = [axis for axis in axes if meanings[axis] is not None]
        if not over_time and not y.is_packed:
            return self.joined(self.stock, operands, meanings)
        if not over_time:
            return self.joined(on_one_row(self.stock), operands, meanings)

        self.batch.note("pooled", x.roots)
        self.batch.note("hides all", x.sources, lambda: bool(ops.all(x.values <= -5e3)))
        real = y.mask_over(over_time)
        # An empty row keeps its values, as a softmax of nothing but -inf is NaN.
        real = real | ~ops.any(real, axis=over_time, keepdims=True)
        scores = [select(real, y.finite(), float("-inf"))]
        if mask is not None:
            own = mask.values if isinstance(mask, Padded) else mask
            scores.append(ops.logical_or(ops.cast(own, "float32") > 0.5, ~real))
        fill = Fill.ANYTHING if type(self.layer).__name__ == "LogSoftmax" else Fill.FINITE
        return combined(padded_in(operands), meanings, self.stock(*scores), fill=fill)
