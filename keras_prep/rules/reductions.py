"""Layers and operations that reduce or scan a whole axis, which may be time."""

from collections.abc import Callable

import keras
import numpy as np
from keras import layers, ops

from keras_prep import masks
from keras_prep.rules.base import Rule, register
from keras_prep.rules.stepwise import shared_timeline
from keras_prep.rules.values import Fill, Layout, Padded
from keras_prep.typing import Tensor


def widened(x: Tensor) -> Tensor:
    """At least single precision, in which a sum over many steps does not overflow."""
    return ops.cast(x, keras.backend.result_type(x.dtype, "float32"))


def moments(
    x: Tensor, mask: Tensor, axes: tuple[int, ...], synchronized: bool = False
) -> tuple[Tensor, Tensor]:
    """The mean and variance of the real values. `x` is zero elsewhere."""
    values = widened(x)
    mean = masks.mean(values, mask, axes, synchronized)
    deviations = masks.clear(values - mean, mask)
    return mean, masks.mean(ops.square(deviations), mask, axes, synchronized)


def _bounds(x: Padded) -> tuple[float, float]:
    dtype = keras.backend.standardize_dtype(x.values.dtype)
    if keras.backend.is_int_dtype(dtype):
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return float("-inf"), float("inf")


class Reduction(Rule):
    """A reduction that is the stock one once the padding holds a neutral value."""

    needs_packing = False

    def plan(self, x: Layout) -> Layout:
        self.require_time_second()
        # Global poolings have no `axis`.
        self.reduced = self.axes(getattr(self.layer, "axis", 1), x.rank)
        spec = self.output_spec(x)
        return x.pooled(spec) if 1 in self.reduced else x.stepwise(spec)

    def run(self, x: Padded, training: bool | None = None) -> Tensor:
        return self.over_time(x) if 1 in self.reduced else self.stock(x.zeroed())

    def over_time(self, x: Padded) -> Tensor:
        return self.stock(x.zeroed())


register("Sum")(Reduction)


@register(layers.GlobalMaxPooling1D, "Amax", "Max")
class Maximum(Reduction):
    def over_time(self, x: Padded) -> Tensor:
        return self.stock(x.filled(_bounds(x)[0]))


@register("Amin", "Min")
class Minimum(Reduction):
    def over_time(self, x: Padded) -> Tensor:
        return self.stock(x.filled(_bounds(x)[1]))


class _Statistic(Reduction):
    statistic: Callable[[Padded], Tensor]

    def over_time(self, x: Padded) -> Tensor:
        result = self.statistic(x)
        if keras.backend.is_float_dtype(x.values.dtype):
            result = ops.cast(result, getattr(self.layer, "compute_dtype", x.values.dtype))
        return result if self.layer.keepdims else ops.squeeze(result, self.reduced)


@register(layers.GlobalAveragePooling1D, "Mean")
class Mean(_Statistic):
    def statistic(self, x: Padded) -> Tensor:
        return masks.mean(widened(x.zeroed()), x.mask, self.reduced)


@register("Var")
class Variance(_Statistic):
    def statistic(self, x: Padded) -> Tensor:
        return moments(x.zeroed(), x.mask, self.reduced)[1]


@register("Std")
class Deviation(_Statistic):
    def statistic(self, x: Padded) -> Tensor:
        return ops.sqrt(moments(x.zeroed(), x.mask, self.reduced)[1])


@register(layers.Dot)
class Dot(Rule):
    """A sum of products over time, as in pooling by attention weights."""

    needs_packing = False

    def plan(self, inputs: list[Layout]) -> Layout:
        axes = np.broadcast_to(self.layer.axes, 2)
        if not all(x.timeline and a % x.rank == 1 for x, a in zip(inputs, axes, strict=True)):
            self.refuse("it does not sum both inputs over time", "Use an attention layer")
        spec = self.output_spec(inputs)
        return Layout(spec, None, frozenset([shared_timeline(self, inputs)]))

    def run(self, inputs: list[Padded], training: bool | None = None) -> Tensor:
        return self.stock([x.zeroed() for x in inputs])


@register(layers.UnitNormalization, "Cumsum")
class IgnoresZeros(Rule):
    """Keeps its shape, and zeros along its axis change no other value."""

    needs_packing = False

    def plan(self, x: Layout) -> Layout:
        self.over_time = 1 in self.axes(self.layer.axis, x.rank)
        return x.stepwise(self.output_spec(x))

    def run(self, x: Padded, training: bool | None = None) -> Tensor:
        return self.stock(x.zeroed())


@register(layers.Softmax, "Softmax")
class Softmax(IgnoresZeros):
    leaves = Fill.FINITE

    def run(self, x: Padded, training: bool | None = None) -> Tensor:
        if not self.over_time:
            return self.stock(x.finite())
        # An empty row keeps zeros, as a softmax of nothing but -inf is NaN.
        return self.stock(masks.clear(x.filled(float("-inf")), ops.any(x.mask, axis=1)))
