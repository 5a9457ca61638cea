"""Layers that treat each step alone."""

import functools
from typing import Any

import numpy as np
from keras import layers, tree

from keras_prep.internals.layers import reads_last_axis
from keras_prep.padded.signals import NoRule
from keras_prep.padded.tensor import ROWS, Fill, Padded, combined, on_one_row, padded_in, replacing
from keras_prep.padded.timeline import Timeline
from keras_prep.rules.base import Rule, axes_of, has_stock_activation, register, require_features
from keras_prep.typing import Tensor

# With fewer weights than this, a layer costs less than moving its steps into a table.
_COSTLY = 1024


class StepWise(Rule):
    """The rule for a layer whose output step depends only on that input step and its position."""

    def run(self, *args: Any, **kwargs: Any) -> Any:
        operands = padded_in((args, kwargs))
        sequences = [x for x in operands if x.time_axes]
        if not all(x.is_sequence for x in sequences):
            raise NoRule
        timeline = self.batch.shared(x.timeline(1) for x in sequences)
        args, kwargs = replacing((args, kwargs), Padded.benign)
        return tree.map_structure(
            lambda y: combined(operands, (ROWS, timeline, *[None] * (len(y.shape) - 2)), y),
            self.stock(*args, **kwargs),
        )


def packs(x: Padded, work: int = 0, layer: Any = None) -> bool:
    """Whether to run a layer that does this much work for each step on the table of `x`."""
    # A float8 layer's gradients are statistics of the whole call, which tiles would add up.
    if not x.is_sequence or getattr(layer, "quantization_mode", None) == "float8":
        return False
    x.batch.note("work", x.sources, work)
    return x.is_packed or (x.batch.packs and work >= _COSTLY)


@register(layers.ActivityRegularization, layers.ELU, layers.Identity, layers.LeakyReLU, layers.ReLU)
class FeatureWise(Rule):
    """A stock layer that reads no axis but features, and is finite in value and gradient.

    Attributes:
        takes_any_rank: Whether it can take a table as it is, which is faster than as one row.
    """

    needs_front = False
    skips_empty_rows = True
    takes_any_rank = False

    def read_axes(self, x: Padded) -> tuple[int, ...]:
        """The axes that it reads along, or has a weight for."""
        return ()

    def work(self) -> int:
        return 0

    def run(self, inputs: Padded, **kwargs: Any) -> Padded:
        require_features(inputs, self.read_axes(inputs))
        return self.apply(inputs, packs(inputs, self.work(), self.layer), **kwargs)

    def apply(self, x: Padded, on_table: bool, **kwargs: Any) -> Padded:
        if on_table:
            stock = functools.partial(self.stock, **kwargs)
            compute = stock if self.takes_any_rank else on_one_row(stock)
            random = self.layer if self.is_random else None
            return x.from_table(x.packing.map(compute, x.table, random=random))
        y = self.stock(self.prepare(x), **kwargs)
        return x.derive(y, (*x.axes, *[None] * len(y.shape))[: len(y.shape)], Fill.FINITE)

    def prepare(self, x: Padded) -> Tensor:
        return x.finite()


@register(layers.AlphaDropout, layers.Dropout, layers.GaussianDropout, layers.GaussianNoise)
@register(layers.SpatialDropout1D, layers.SpatialDropout2D, layers.SpatialDropout3D)
class Noise(FeatureWise):
    is_random = takes_any_rank = True

    def run(self, inputs: Padded, training: bool | None = False, **kwargs: Any) -> Padded:
        if not training:
            return inputs
        is_shared = getattr(self.layer, "noise_shape", None) is not None
        return self.apply(inputs, not is_shared and packs(inputs), training=training)


@register(layers.Activation)
class Activation(FeatureWise):
    """A function that may read time, or has no finite gradient everywhere, is followed."""

    def run(self, inputs: Padded, **kwargs: Any) -> Any:
        name = self.layer.activation.__name__ if has_stock_activation(self.layer) else None
        reads_time = inputs.axes[-1] is not None and reads_last_axis(self.layer.activation)
        if name in (None, "exponential") or reads_time:
            return self.layer.activation(inputs)
        return inputs if name == "linear" else super().run(inputs)


@register(layers.Dense)
class Dense(FeatureWise):
    takes_any_rank = True

    def work(self) -> int:
        return int(self.layer.units * (self.layer.input_spec.axes[-1] or 0))

    def read_axes(self, x: Padded) -> tuple[int, ...]:
        return (-1,)

    def run(self, inputs: Padded, **kwargs: Any) -> Padded:
        if inputs.ndim != 2 or not inputs.is_sequence:
            return super().run(inputs, **kwargs)
        if inputs.is_input:
            self.batch.note("features", inputs.roots, self.layer)
        timeline = inputs.timeline(1)
        if not timeline.flat or min(timeline.roots) < 0:
            raise NoRule
        # The kernel fixes the number of values, so shorter rows are lengthened at the input.
        y = self.stock(inputs.zeroed(), **kwargs)
        for each in (
            [timeline] if timeline.source is not None else (Timeline((r,)) for r in timeline.roots)
        ):
            self.batch.require(each, self.batch.width(each))
        return inputs.derive(y, (ROWS, None), Fill.FINITE)


@register(layers.Embedding)
class Embedding(FeatureWise):
    def work(self) -> int:
        return _COSTLY

    def prepare(self, x: Padded) -> Tensor:
        return x.zeroed()

    def run(self, inputs: Padded, **kwargs: Any) -> Padded:
        self.batch.note("ids", inputs.sources, self.layer.input_dim)
        if self.layer.mask_zero and inputs.is_input:
            self.batch.note("masks", inputs.sources, 0)
        return super().run(inputs, **kwargs)


@register(layers.Masking)
class Masking(Rule):
    needs_front = False
    skips_empty_rows = True

    def run(self, inputs: Padded) -> Any:
        if inputs.is_input and inputs.time_axes and inputs.axes[-1] is None:
            self.batch.note("masks", inputs.sources, self.layer.mask_value)
        return self.layer.call(inputs)


@register(layers.PReLU)
class PReLU(FeatureWise):
    """With a slope for each position, the first slopes go with a row's first real steps."""

    def run(self, inputs: Padded, **kwargs: Any) -> Padded:
        if set(inputs.time_axes) <= set(self.layer.shared_axes or ()):
            return super().run(inputs)
        self.site.require_front()
        return self.apply(inputs, False)


@register(layers.Rescaling)
class Rescaling(FeatureWise):
    def read_axes(self, x: Padded) -> tuple[int, ...]:
        shape = np.broadcast_shapes(np.shape(self.layer.scale), np.shape(self.layer.offset))
        return tuple(axis for axis in range(-len(shape), 0) if shape[axis] > 1)


@register(layers.Normalization, layers.RMSNormalization)
class OverFeatures(FeatureWise):
    def read_axes(self, x: Padded) -> tuple[int, ...]:
        return axes_of(() if self.layer.axis is None else self.layer.axis, x.ndim)
