"""Normalizations, whose statistics must come from real steps alone."""

from typing import Any

from keras import layers, ops

from keras_prep import masks
from keras_prep.rules.base import Rule, register
from keras_prep.rules.reductions import moments, widened
from keras_prep.rules.stepwise import Smooth
from keras_prep.rules.values import Fill, Layout, Padded
from keras_prep.typing import Tensor


class _Normalization(Rule):
    needs_packing = False
    leaves = Fill.FINITE

    def normalized(self, values: Tensor, mean: Tensor, variance: Tensor, shape: Any) -> Tensor:
        """Apply the statistics, then the layer's scale and offset, which broadcast as `shape`."""
        factor = ops.rsqrt(variance + self.layer.epsilon)
        if self.layer.gamma is not None:
            factor = factor * ops.reshape(ops.cast(self.layer.gamma, factor.dtype), shape)
        result = (widened(values) - mean) * factor
        if self.layer.beta is not None:
            result = result + ops.reshape(ops.cast(self.layer.beta, factor.dtype), shape)
        return ops.cast(result, self.layer.compute_dtype)

    def channel_axis(self, x: Layout) -> int:
        (axis,) = self.axes(self.layer.axis, x.rank)
        if axis == 1 and x.timeline:
            fix = "Normalize before flattening" if x.is_flat else "Normalize the feature axis"
            self.refuse("it takes the time axis for its channels", fix)
        return axis


@register(layers.BatchNormalization)
class BatchNormalization(_Normalization):
    """The stock layer's masked statistics fail on one feature and ignore `synchronized`."""

    counts_rows = True

    def plan(self, x: Layout) -> Layout:
        self.axis = self.channel_axis(x)
        if getattr(self.layer, "renorm", False) and (self.axis < x.rank - 1 or x.shape[-1] == 1):
            self.refuse(
                "with `renorm`, Keras can mask only several channels on the last axis",
                "Give it renorm=False",
            )
        return x.stepwise(self.output_spec(x))

    def run(self, x: Padded, training: bool | None = None) -> Tensor:
        layer, rank = self.layer, x.layout.rank
        if not (training and layer.trainable):
            return self.stock(x.finite(), training=False)
        if getattr(layer, "renorm", False):
            mask = ops.broadcast_to(masks.expand(x.mask, rank - 1), ops.shape(x.values)[:-1])
            return self.stock(x.finite(), mask=mask, training=True)

        values = x.zeroed()
        others = tuple(axis for axis in range(rank) if axis != self.axis)
        mean, variance = moments(values, x.mask, others, layer.synchronized)
        # A batch with no real step says nothing about the data.
        rate = ops.cast(ops.any(x.mask), mean.dtype) * (1 - layer.momentum)
        for moving, batch in ((layer.moving_mean, mean), (layer.moving_variance, variance)):
            old = ops.cast(moving, batch.dtype)
            moving.assign(old + rate * (ops.reshape(ops.stop_gradient(batch), (-1,)) - old))
        shape = [-1 if axis == self.axis else 1 for axis in range(rank)]
        return self.normalized(values, mean, variance, shape)


@register(layers.GroupNormalization)
class GroupNormalization(_Normalization):
    def plan(self, x: Layout) -> Layout:
        if self.channel_axis(x) != x.rank - 1:
            self.refuse("its channels are not on the last axis", "Give it axis=-1")
        return x.stepwise(self.output_spec(x))

    def run(self, x: Padded, training: bool | None = None) -> Tensor:
        shape, groups = ops.shape(x.values), self.layer.groups
        split = (groups, shape[-1] // groups)
        grouped = ops.reshape(x.zeroed(), (*shape[:-1], *split))
        within_group = (*range(1, len(shape) - 1), len(shape))
        statistics = moments(grouped, x.mask, within_group)
        return ops.reshape(self.normalized(grouped, *statistics, split), shape)


@register(layers.LayerNormalization)
class LayerNormalization(_Normalization):
    """Over time, the weights of position `i` go with a row's `i`th real step."""

    def plan(self, x: Layout) -> Layout:
        self.normalized_axes = self.axes(self.layer.axis, x.rank)
        self.needs_packing = 1 in self.normalized_axes
        if self.needs_packing and self.layer.rms_scaling:
            self.refuse("`rms_scaling` over time has no rule", "Give it rms_scaling=False")
        if self.needs_packing and x.shape[1] is None and (self.layer.scale or self.layer.center):
            self.refuse(
                "it has weights for each position, but the number of steps is not fixed",
                "Give it center=False and scale=False, or use GroupNormalization(groups=1)",
            )
        return x.stepwise(self.output_spec(x))

    def run(self, x: Padded, training: bool | None = None) -> Tensor:
        if 1 not in self.normalized_axes:
            return self.stock(x.finite())
        values = x.zeroed()
        sizes = enumerate(ops.shape(x.values))
        shape = [size if axis in self.normalized_axes else 1 for axis, size in sizes]
        return self.normalized(values, *moments(values, x.mask, self.normalized_axes), shape)


@register(layers.Normalization, layers.RMSNormalization)
class OverFeatures(Smooth):
    def check(self, x: Layout) -> None:
        if 1 in self.axes(self.layer.axis or (), x.rank):
            self.refuse("it has weights for each padded position", "Give it axis=-1")
