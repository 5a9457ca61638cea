"""Layers that treat each step alone, and those that combine tensors step by step."""

import re
from typing import Any

import keras
import numpy as np
from keras import layers, tree

from keras_prep import sentinel
from keras_prep.rules.base import Rule, register
from keras_prep.rules.timeline import Timeline
from keras_prep.rules.values import Fill, Layout, Padded, layouts_in, tensors_of


def shared_timeline(rule: Rule, inputs: Any) -> Timeline:
    """The timeline of sequences that are combined step by step. Refuses if they have several."""
    first, *others = timelines = [x.timeline for x in layouts_in(inputs) if x.timeline]
    for other in others:
        if other.source != first.source:
            rule.refuse(
                "it pairs the steps of separate inputs, whose padding may differ",
                "Join those inputs on the feature axis before the wrapper",
            )
        if length := first.disagreement(other):
            rule.refuse(
                f"for a row of {length} steps its inputs have {first.length(length)} and "
                f"{other.length(length)} steps, so the row alone has no answer",
                "Give the branches lengths that always agree",
            )
    # A row that is too short for one branch is empty.
    return max(timelines, key=lambda timeline: (timeline.shortest, timeline.keeps_positions))


class StepWise(Rule):
    """The rule for a layer whose output step depends only on that input step and its position."""

    def plan(self, *args: Any, **kwargs: Any) -> Any:
        timeline = shared_timeline(self, (args, kwargs))
        self.check(*args, **kwargs)
        specs = self.output_spec(*args, **kwargs)
        return tree.map_structure(lambda spec: Layout.sequence(spec, timeline), specs)

    def check(self, /, *args: Any, **kwargs: Any) -> None:
        """Refuse any setting under which the layer is not step-wise."""

    def prepare(self, x: Padded) -> Any:
        # Ones are inside the domain of logarithms, roots and quotients; a 0 is always a valid id.
        is_float = keras.backend.is_float_dtype(x.values.dtype)
        return x.filled(1) if is_float else x.zeroed()

    def run(self, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = tensors_of((args, kwargs), self.prepare)
        return self.stock(*args, **kwargs)

    def require_broadcast_over_time(self, shape: Any, rank: int) -> None:
        """Refuse an operand that, aligned from the right, has an entry for each step."""
        if len(shape) >= rank - 1 and shape[1 - rank] != 1:
            self.refuse(
                f"an operand of shape {tuple(shape)} has an entry for each padded position, "
                "so a row alone has no answer",
                "Use a layer that takes `mask` and sizes itself by its input",
            )


@register(
    layers.ActivityRegularization,
    layers.AlphaDropout,
    layers.Dropout,
    layers.ELU,
    layers.GaussianDropout,
    layers.GaussianNoise,
    layers.Identity,
    layers.LeakyReLU,
    layers.ReLU,
    layers.SpatialDropout1D,
)
class Smooth(StepWise):
    """Step-wise, and finite in value and gradient, so finite padding can stay as it is."""

    needs_packing = False
    leaves = Fill.FINITE

    def prepare(self, x: Padded) -> Any:
        return x.finite()


@register(layers.Dense)
class Dense(Smooth):
    def check(self, x: Layout) -> None:
        # The zeros after a flattened row's real values add nothing to the product.
        if not x.is_flat:
            self.require_features(x)
            self.require_stepwise_activation(x.rank)

    def plan(self, x: Layout) -> Layout:
        output: Layout = super().plan(x)
        return x.pooled(output.spec) if x.is_flat else output

    def prepare(self, x: Padded) -> Any:
        return x.zeroed() if x.layout.is_flat else x.finite()


@register(layers.EinsumDense)
class EinsumDense(Smooth):
    def check(self, x: Layout) -> None:
        inputs, kernel, output = re.split(",|->", self.layer.equation.replace(" ", ""))
        elided = "".join(map(str, range(x.rank + 3 - len(inputs))))
        time = inputs.replace("...", elided)[1]
        used = kernel + (self.layer.bias_axes or "")
        if time in used or output.replace("...", elided)[1:2] != time:
            self.refuse("its equation moves or mixes the time axis", "Keep time on axis 1")
        self.require_stepwise_activation(len(output.replace("...", elided)))


@register(layers.PReLU)
class PReLU(Smooth):
    def check(self, x: Layout) -> None:
        if 1 not in (self.layer.shared_axes or ()):
            self.refuse("it has a slope for each padded position", "Give it shared_axes=[1]")


@register(layers.Rescaling)
class Rescaling(Smooth):
    def check(self, x: Layout) -> None:
        for operand in (self.layer.scale, self.layer.offset):
            self.require_broadcast_over_time(np.shape(operand), x.rank)


@register(layers.Add, layers.Average, layers.Maximum, layers.Minimum, layers.Multiply)
@register(layers.Subtract)
class Merge(Smooth):
    def check(self, inputs: Any) -> None:
        operands = layouts_in(inputs)
        rank = max(x.rank for x in operands)
        for x in operands:
            # These layers give an operand of lower rank its missing axes right after the batch.
            if x.timeline and x.rank < rank:
                self.refuse("it moves the time axis of an input", "Give its inputs one rank")
            if not x.timeline and x.rank == rank:
                self.require_broadcast_over_time(x.shape, rank)


def require_padding_value(rule: Rule, x: Layout, value: float) -> None:
    """Refuse a layer that finds padding by `value`, unless the wrapper has removed all of it."""
    if not any(sentinel.same(value, padding) for padding in x.padded_with):
        rule.refuse(
            f"it takes steps equal to {value!r} for padding, which the wrapper may count as real",
            f"It must read the wrapper's input directly, and the wrapper have mask_value={value!r}"
            "; otherwise turn its own masking off (for a MaskZero, with mask_value=None)",
        )


@register(layers.Masking)
class Masking(Rule):
    needs_packing = False

    def plan(self, x: Layout) -> Layout:
        self.require_features(x)
        require_padding_value(self, x, self.layer.mask_value)
        self.output_spec(x)
        return x

    def run(self, x: Padded, training: bool | None = None) -> Padded:
        return x


@register(layers.Embedding)
class Embedding(Smooth):
    def check(self, x: Layout) -> None:
        if self.layer.mask_zero:
            if x.rank > 2:
                self.refuse("it masks ids within a step", "Give it mask_zero=False")
            require_padding_value(self, x, 0)

    def prepare(self, x: Padded) -> Any:
        return x.zeroed()
