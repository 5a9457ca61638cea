"""Layers that slide along time, or otherwise change the number of steps."""

from typing import Any

from keras import layers, ops

from keras_prep import masks
from keras_prep.rules.base import Rule, register
from keras_prep.rules.timeline import Resize
from keras_prep.rules.values import Fill, Layout, Padded
from keras_prep.typing import Tensor


class Resizing(Rule):
    """The rule for a layer that gives a right-padded row's result first, if padded with zeros.

    Subclasses say in `resize` how long that result is.
    """

    leaves = Fill.FINITE

    def resize(self, x: Layout) -> Resize:
        """How the number of steps changes."""
        raise NotImplementedError

    def plan(self, x: Layout) -> Layout:
        self.require_time_second()
        self.require_features(x)
        if hasattr(self.layer, "activation"):
            self.require_stepwise_activation(x.rank)
        # The wrapper lengthens a batch that is too short for the layer.
        return x.resized(self.output_spec(x.with_any_length()), self.resize(x))

    def run(self, x: Padded, training: bool | None = None) -> Tensor:
        return self.stock(x.zeroed(), training=training)


@register(layers.ZeroPadding1D)
class ZeroPadding(Resizing):
    def resize(self, x: Layout) -> Resize:
        return Resize(offset=sum(self.layer.padding))


@register(layers.Cropping1D)
class Cropping(Resizing):
    def resize(self, x: Layout) -> Resize:
        return Resize(offset=-sum(self.layer.cropping))


@register(layers.UpSampling1D)
class UpSampling(Resizing):
    def resize(self, x: Layout) -> Resize:
        return Resize(scale=self.layer.size)


@register(layers.Conv1DTranspose)
class TransposedConvolution(Resizing):
    def resize(self, x: Layout) -> Resize:
        (stride,) = self.layer.strides
        _, from_two_steps, _ = self.layer.compute_output_shape((None, 2, x.shape[-1]))
        return Resize(scale=stride, offset=from_two_steps - 2 * stride)


@register(layers.Conv1D, layers.DepthwiseConv1D, layers.SeparableConv1D)
class Convolution(Resizing):
    @property
    def span(self) -> int:
        return int((self.layer.kernel_size[0] - 1) * self.layer.dilation_rate[0] + 1)

    @property
    def stride(self) -> int:
        return int(self.layer.strides[0])

    @property
    def needs_packing(self) -> bool:  # type: ignore[override]
        return self.layer.padding != "same" or self.stride == 1  # Otherwise `aligned` packs.

    def resize(self, x: Layout) -> Resize:
        lost = self.span if self.layer.padding == "valid" else 1
        return Resize(offset=self.stride - lost, divisor=self.stride)

    def run(self, x: Padded, training: bool | None = None) -> Tensor:
        if self.layer.padding != "same":  # No real window reaches the padding.
            return self.stock(x.finite(), training=training)
        if self.stride == 1:
            return self.stock(x.zeroed(), training=training)
        return self.stock(self.aligned(x.values, x.mask), training=training)

    def aligned(self, values: Tensor, mask: Tensor, fill: float = 0) -> Tensor:
        """Move each row to where "same" padding cuts it into the windows that it has alone.

        How much the stock layer pads in front depends on the length modulo the stride. It is
        least for a multiple of the stride, so the batch gets such a length, and each row moves
        right by what it lacks.
        """
        lengths = masks.lengths(mask)
        least = max(self.span - self.stride, 0) // 2
        in_front = ops.maximum(self.span - 1 - (lengths + self.stride - 1) % self.stride, 0) // 2
        steps: Any = (ops.shape(mask)[1] + self.stride - 1) // self.stride * self.stride
        return masks.shift(values, mask, in_front - least, steps, fill)


class _Pooling(Convolution):
    @property
    def span(self) -> int:
        return int(self.layer.pool_size[0])


@register(layers.MaxPooling1D)
class MaxPooling(_Pooling):
    def run(self, x: Padded, training: bool | None = None) -> Tensor:
        if self.layer.padding == "valid":
            return self.stock(x.finite())
        return self.stock(self.aligned(x.values, x.mask, fill=float("-inf")))

    def plan(self, x: Layout) -> Layout:
        self.leaves = Fill.FINITE if self.layer.padding == "valid" else Fill.ANYTHING
        return super().plan(x)


@register(layers.AveragePooling1D)
class AveragePooling(_Pooling):
    def run(self, x: Padded, training: bool | None = None) -> Tensor:
        averages = super().run(x)
        if self.layer.padding == "valid":
            return averages
        # Keras leaves its own padding out of the divisor, so ours must be left out too.
        ones = ops.expand_dims(ops.ones_like(x.mask, dtype=averages.dtype), -1)
        real_share = self.stock(self.aligned(ones, x.mask))
        return averages / ops.where(real_share > 0, real_share, 1)
