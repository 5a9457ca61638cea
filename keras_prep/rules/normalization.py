"""Normalizations, whose statistics must come from real steps alone."""

from typing import Any

from keras import layers, ops

from keras_prep import masks
from keras_prep.kernels import select
from keras_prep.padded.signals import NoRule
from keras_prep.padded.tensor import Fill, Padded, unless_all_true
from keras_prep.rules.base import axes_of, register, require_features
from keras_prep.rules.reductions import moments, widened
from keras_prep.rules.stepwise import FeatureWise, packs
from keras_prep.typing import Tensor


class _Normalization(FeatureWise):
    def normalized(self, values: Tensor, mean: Tensor, variance: Tensor, shape: Any) -> Tensor:
        """Apply the statistics, then the layer's scale and offset, which broadcast as `shape`."""
        factor = ops.rsqrt(variance + self.layer.epsilon)
        if self.layer.gamma is not None:
            factor = factor * ops.reshape(ops.cast(self.layer.gamma, factor.dtype), shape)
        offset = -mean * factor
        if self.layer.beta is not None:
            offset = offset + ops.reshape(ops.cast(self.layer.beta, factor.dtype), shape)
        return ops.cast(widened(values) * factor + offset, self.layer.compute_dtype)


@register(layers.BatchNormalization)
class BatchNormalization(_Normalization):
    """The stock layer's masked statistics fail on one feature and ignore `synchronized`."""

    def read_axes(self, x: Padded) -> tuple[int, ...]:
        return (self.layer.axis,)

    def run(self, inputs: Padded, training: bool | None = None, mask: Any = None) -> Padded:  # type: ignore[override]
        x, layer, own = inputs, self.layer, unless_all_true(mask)
        if not (training and layer.trainable) or (x.mask is None and own is None):
            return super().run(x, training=training)
        require_features(x, self.read_axes(x))
        has_renorm = getattr(layer, "renorm", False)
        if own is None and packs(x) and not (layer.synchronized or has_renorm):
            return self._on_table(x)

        real = x.mask
        if own is not None:
            own = ops.cast(own.values if isinstance(own, Padded) else own, "bool")
            real = masks.both(real, ops.expand_dims(own, -1))
        if has_renorm:
            if layer.axis % x.ndim < x.ndim - 1 or x.shape[-1] == 1:
                raise NoRule  # Keras can mask only several channels on the last axis.
            before = [ops.copy(weight.value) for weight in layer.non_trainable_weights]
            y = self.stock(
                x.finite(), mask=ops.broadcast_to(real[..., 0], x.sizes[:-1]), training=True
            )
            self._undo_unless(ops.any(real), before)
            return x.derive(y, fill=Fill.FINITE)

        axis = layer.axis % x.ndim
        others = tuple(other for other in range(x.ndim) if other != axis)
        counted = x.zeroed() if own is None else select(real, x.values)
        mean, variance = moments(counted, real, others, layer.synchronized)
        self._update(mean, variance, ops.any(real))
        shape = [-1 if other == axis else 1 for other in range(x.ndim)]
        return x.derive(self.normalized(x.finite(), mean, variance, shape), fill=Fill.FINITE)

    def _on_table(self, x: Padded) -> Padded:
        packing, axis = x.packing, self.layer.axis % x.ndim
        count = ops.sum(packing.lengths)
        others = [other - 2 for other in range(2, x.ndim) if other != axis]

        def average(table: Any) -> Tensor:
            total = packing.total(table)
            total = ops.mean(total, others, keepdims=True) if others else total
            return total / ops.cast(ops.maximum(count, 1), total.dtype)

        wide = x.table if x.dtype == "float32" else packing.map(widened, x.table)
        mean = average(wide)
        # The gradient of a difference would negate every step.
        variance = average(packing.map(lambda steps: ops.square(steps + -mean), wide))
        self._update(mean, variance, count > 0)
        return x.from_table(packing.map(self.normalized, wide, mean, variance, mean.shape))

    def _update(self, mean: Tensor, variance: Tensor, has_real_steps: Tensor) -> None:
        layer = self.layer
        rate = ops.cast(has_real_steps, mean.dtype) * (1 - layer.momentum)
        for moving, batch in ((layer.moving_mean, mean), (layer.moving_variance, variance)):
            old = ops.cast(moving, batch.dtype)
            moving.assign(old + rate * (ops.reshape(ops.stop_gradient(batch), (-1,)) - old))

    def _undo_unless(self, has_real_steps: Tensor, before: list[Tensor]) -> None:
        """A batch with no real step says nothing about the data."""
        for weight, old in zip(self.layer.non_trainable_weights, before, strict=True):
            weight.assign(ops.where(has_real_steps, weight.value, old))


@register(layers.GroupNormalization)
class GroupNormalization(_Normalization):
    skips_empty_rows = False

    def run(self, inputs: Padded, **kwargs: Any) -> Padded:
        x, groups = inputs, self.layer.groups
        if self.layer.axis % x.ndim != x.ndim - 1 or x.rows_axis:
            raise NoRule
        require_features(x, [-1])
        self.batch.note("pooled", x.roots)
        shape = x.sizes
        split = (groups, shape[-1] // groups)
        grouped = ops.reshape(x.zeroed(), (*shape[:-1], *split))
        within_group = (*range(1, x.ndim - 1), x.ndim)
        statistics = moments(grouped, ops.expand_dims(x.mask, -1), within_group)
        y = ops.reshape(self.normalized(grouped, *statistics, split), shape)
        return x.derive(y, fill=Fill.FINITE)


@register(layers.LayerNormalization)
class LayerNormalization(_Normalization):
    """Over time, the weights of position `i` go with a row's `i`th real step."""

    def read_axes(self, x: Padded) -> tuple[int, ...]:
        return axes_of(self.layer.axis, x.ndim)

    def run(self, inputs: Padded, **kwargs: Any) -> Padded:
        x, axes = inputs, self.read_axes(inputs)
        if not set(axes) & set(x.time_axes):
            return super().run(x)
        if self.layer.rms_scaling or x.rows_axis in axes:
            raise NoRule
        self.site.require_front()
        values = x.zeroed()
        shape = [size if axis in axes else 1 for axis, size in enumerate(x.sizes)]
        return x.derive(
            self.normalized(values, *moments(values, x.mask, axes), shape), fill=Fill.FINITE
        )
