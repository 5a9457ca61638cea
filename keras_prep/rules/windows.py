"""Layers that slide along time, or otherwise change the number of steps."""

import math
from typing import Any

import numpy as np
from keras import layers, ops

from keras_prep import masks
from keras_prep.internals.layers import reads_last_axis
from keras_prep.internals.quirks import REPEATS_EDGES
from keras_prep.packing import Sliding
from keras_prep.padded.signals import NoRule, Refusal
from keras_prep.padded.tensor import Fill, Padded, combined
from keras_prep.padded.timeline import Resize, Timeline
from keras_prep.rules.base import Rule, register
from keras_prep.rules.indexing import picked
from keras_prep.rules.stepwise import packs
from keras_prep.typing import Tensor


class Resizing(Rule):
    """The rule for a layer that gives a right-padded row's result first, if padded with zeros.

    Subclasses say in `resize` how long that result is.
    """

    leaves = Fill.FINITE

    def resize(self, x: Any) -> Resize:
        """How the number of steps changes. `x.shape` is the input's shape."""
        raise NotImplementedError

    def run(self, inputs: Padded, *args: Any, mask: Any = None, **kwargs: Any) -> Padded:
        x, is_first = inputs, getattr(self.layer, "data_format", None) == "channels_first"
        channels = 1 if is_first else max(x.ndim - 1, 2)
        if is_first and x.is_input and channels in x.time_axes and x.ndim == 3:
            raise Refusal(
                self.layer,
                "it has data_format='channels_first', but is given time on axis 1",
                "Give MaskZero data_format='channels_first' too",
            )
        if x.rows_axis or len(x.time_axes) != 1 or channels in x.time_axes:
            raise NoRule
        (self.axis,) = x.time_axes
        self.index, self.count = self.axis - 1 - is_first, max(x.ndim - 2, 1)
        self.arguments = args, kwargs
        self.batch.note("sequence" if x.ndim <= 3 else "pooled", x.roots)
        resize = self.resize(x)
        x = x.at_least(-((resize.offset - resize.divisor) // resize.scale), self.axis)
        return self.slide(x, x.timeline(self.axis).resized(resize))

    def setting(self, value: Any) -> Any:
        """The entry for time, of a setting that may have one for each spatial axis."""
        return np.broadcast_to(value, self.count)[self.index].item()

    def compute(self, values: Tensor) -> Tensor:
        return self.stock(values, *self.arguments[0], **self.arguments[1])

    def slide(self, x: Padded, timeline: Timeline) -> Padded:
        return self.output(x, self.compute(x.zeroed()), timeline)

    def output(self, x: Padded, y: Tensor, timeline: Timeline) -> Padded:
        axes = (*x.axes, *[None] * len(y.shape))[: len(y.shape)]
        return x.derive(y, axes).resized(y, self.axis, timeline, self.leaves)


@register(layers.ZeroPadding1D, layers.ZeroPadding2D, layers.ZeroPadding3D)
class ZeroPadding(Resizing):
    def resize(self, x: Any) -> Resize:
        return Resize(offset=int(np.reshape(self.layer.padding, (-1, 2))[self.index].sum()))


@register(layers.Cropping1D, layers.Cropping2D, layers.Cropping3D)
class Cropping(Resizing):
    def resize(self, x: Any) -> Resize:
        return Resize(offset=-int(np.reshape(self.layer.cropping, (-1, 2))[self.index].sum()))


@register(layers.UpSampling1D, layers.UpSampling2D, layers.UpSampling3D)
class UpSampling(Resizing):
    def resize(self, x: Any) -> Resize:
        self.interpolation = getattr(self.layer, "interpolation", "nearest")
        if self.interpolation not in ("nearest", "bilinear"):
            raise NoRule
        return Resize(scale=self.setting(self.layer.size))

    def slide(self, x: Padded, timeline: Timeline) -> Padded:
        if self.interpolation == "nearest":
            return super().slide(x, timeline)
        # Past its end, a row is taken to repeat its last step.
        x = picked(x, self.axis, x.timeline(self.axis), lambda i, n: ops.minimum(i, n - 1))
        return self.output(x, self.compute(x.values), timeline)


def _require_activation_over_features(layer: Any) -> None:
    """A softmax activation reads the last axis, which is not channels if those come first."""
    if layer.data_format == "channels_first" and reads_last_axis(layer.activation):
        raise NoRule


@register(layers.Conv1DTranspose, layers.Conv2DTranspose, layers.Conv3DTranspose)
class TransposedConvolution(Resizing):
    def resize(self, x: Any) -> Resize:
        _require_activation_over_features(self.layer)
        stride = self.setting(self.layer.strides)
        shape = [2 if axis == self.axis else None for axis in range(x.ndim)]
        from_two_steps = self.layer.compute_output_shape(shape)[self.axis]
        return Resize(scale=stride, offset=from_two_steps - 2 * stride)


class Window(Resizing):
    """A window that moves by a stride, with "valid", "same" or "causal" padding."""

    edge: float = 0

    def geometry(self) -> tuple[int, int]:
        """How many steps the window spans, and the stride."""
        raise NotImplementedError

    def resize(self, x: Any) -> Resize:
        self.span, self.stride = self.geometry()
        lost = self.span if self.layer.padding == "valid" else 1
        return Resize(offset=self.stride - lost, divisor=self.stride)

    def slide(self, x: Padded, timeline: Timeline) -> Padded:
        if self.layer.padding != "same":  # No real window reaches the padding.
            return self.output(x, self.compute(x.finite()), timeline)
        if self.stride == 1:
            values = x.filled(self.edge) if self.edge else x.zeroed()
        else:
            values = self.aligned(x, x.values)
        return self.output(x, self.compute(values), timeline)

    def offsets(self, lengths: Tensor) -> Tensor:
        """How far each row must move for "same" padding to cut it into the windows it has alone.

        How much the stock layer pads in front depends on the length modulo the stride. It is
        least for a multiple of the stride, so the batch gets such a length, and each row moves
        right by what it lacks.
        """
        own = ops.maximum(self.span - 1 - (lengths + self.stride - 1) % self.stride, 0) // 2
        return own - self.least_in_front

    @property
    def least_in_front(self) -> int:
        return max(self.span - self.stride, 0) // 2

    def rounded(self, steps: Any) -> Any:
        return (steps + self.stride - 1) // self.stride * self.stride

    def aligned(self, x: Padded, values: Tensor) -> Tensor:
        mask, offsets = x.step_mask(self.axis), self.offsets(x.lengths(self.axis))
        steps = self.rounded(ops.shape(mask)[1])
        return x.along(self.axis, lambda v: masks.shift(v, mask, offsets, steps, self.edge), values)


@register(layers.Conv1D, layers.DepthwiseConv1D, layers.SeparableConv1D)
@register(layers.Conv2D, layers.DepthwiseConv2D, layers.SeparableConv2D, layers.Conv3D)
class Convolution(Window):
    def geometry(self) -> tuple[int, int]:
        _require_activation_over_features(self.layer)
        size, dilation = (
            self.setting(self.layer.kernel_size),
            self.setting(self.layer.dilation_rate),
        )
        return (size - 1) * dilation + 1, self.setting(self.layer.strides)

    def slide(self, x: Padded, timeline: Timeline) -> Padded:
        work = sum(math.prod(weight.shape) for weight in self.layer.weights)
        if packs(x, work):
            table = x.packing.convolve(x.table, self.batch.packing(timeline), self._sliding(x))
            if table is not None:
                return combined([x], x.with_axis(1, timeline), table=table)
        return super().slide(x, timeline)

    def _sliding(self, x: Padded) -> Sliding:
        layer, lengths, span = self.layer, x.packing.lengths, self.span
        front, gap = {
            "same": (self.least_in_front, span // 2),
            "causal": (span - 1, span - 1),
            "valid": (0, 0),
        }[layer.padding]
        is_product = isinstance(layer, layers.Conv1D) and layer.groups == 1
        return Sliding(
            span,
            self.stride,
            self.setting(layer.dilation_rate),
            front,
            self.offsets(lengths) if layer.padding == "same" else ops.zeros_like(lengths),
            gap,
            self.compute,
            self._on_taps if is_product else None,
        )

    def _on_taps(self, taps: Tensor) -> Tensor:
        y = ops.tensordot(taps, self.layer.kernel, 2)
        return self.layer.activation(ops.add(y, self.layer.bias) if self.layer.use_bias else y)


@register("Conv", "DepthwiseConv")
class ConvolutionOperation(Window):
    def geometry(self) -> tuple[int, int]:
        (kernel,), _ = self.arguments
        if isinstance(kernel, Padded):
            raise NoRule
        dilation = self.setting(self.layer.dilation_rate)
        return (kernel.shape[self.index] - 1) * dilation + 1, self.setting(self.layer.strides)


@register(layers.STFTSpectrogram)
class Spectrogram(Window):
    leaves = Fill.ANYTHING

    def geometry(self) -> tuple[int, int]:
        # The angle of a padded step's zeros has no gradient.
        if self.layer.data_format == "channels_first" or self.layer.mode == "angle":
            raise NoRule
        return self.layer.frame_length, self.layer.frame_step or self.layer.frame_length // 2 or 1


class _Pooling(Window):
    def geometry(self) -> tuple[int, int]:
        size = self.layer.pool_size
        return self.setting(size), self.setting(self.layer.strides or size)


@register(layers.MaxPooling1D, layers.MaxPooling2D, layers.MaxPooling3D, "MaxPool")
class MaxPooling(_Pooling):
    edge = float("-inf")

    def resize(self, x: Any) -> Resize:
        self.leaves = Fill.FINITE if self.layer.padding == "valid" else Fill.ANYTHING
        return super().resize(x)


@register(layers.AveragePooling1D, layers.AveragePooling2D, layers.AveragePooling3D, "AveragePool")
class AveragePooling(_Pooling):
    def geometry(self) -> tuple[int, int]:
        if REPEATS_EDGES and self.layer.padding == "same" and np.max(self.layer.pool_size) > 2:
            raise NoRule
        return super().geometry()

    def slide(self, x: Padded, timeline: Timeline) -> Padded:
        averages = super().slide(x, timeline)
        if self.layer.padding == "valid":
            return averages
        # Keras leaves its own padding out of the divisor, so ours must be left out too.
        ones = x.derive(ops.cast(x.mask_over([self.axis]), averages.dtype))
        share = super().slide(ones, timeline).values
        return averages.derive(averages.values / ops.where(share > 0, share, 1), fill=Fill.FINITE)
