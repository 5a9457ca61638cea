"""This package's own layers that end a sequence, which are exact once they are given its mask."""

from collections.abc import Callable
from typing import Any

from keras import ops, tree

from keras_prep import masks
from keras_prep.padded.signals import NoRule
from keras_prep.padded.tensor import Fill, Padded, combined, padded_in, replacing, unless_all_true
from keras_prep.rules.base import Rule
from keras_prep.typing import Tensor


class MaskAware(Rule):
    """For a layer that takes a (batch, time) `mask`, and returns no time axis."""

    needs_front = False
    is_verified = True

    def run(self, inputs: Any, mask: Any = None) -> Padded:
        operands = padded_in(inputs)
        sequences = [x for x in operands if x.time_axes]
        if any(x.rows_axis or len(x.time_axes) > 1 for x in operands) or not operands[0].time_axes:
            raise NoRule
        self.batch.shared(x.timeline(x.time_axes[0]) for x in sequences)
        self.batch.note("sequence", operands[0].roots)
        real = operands[0].step_mask(operands[0].time_axes[0])
        for own in map(unless_all_true, tree.flatten(mask)):
            if own is not None:
                real = masks.both(real, ops.cast(self.as_padded(own).values, "bool"))
        y = self.stock(replacing(inputs, Padded.finite), mask=real)
        axes = (operands[0].rows, *[None] * (len(y.shape) - 1))
        output = combined(operands, axes, y, fill=Fill.FINITE)
        output.real_entries = self.real_entries(inputs, real)
        return output

    def real_entries(self, inputs: Any, real: Tensor) -> Callable[[], Tensor] | None:
        return None


class FlattensInPlace(MaskAware):
    """The row's real steps come first and zeros follow, in whatever order the layer flattens."""

    needs_front = True
    is_verified = False  # A row alone gives fewer values.

    def real_entries(self, inputs: Any, real: Tensor) -> Callable[[], Tensor] | None:
        if getattr(self.layer, "ts_length", None):  # Then no row is shorter.
            return None
        return lambda: self.stock(replacing(inputs, lambda x: ops.ones(x.sizes)), mask=real) > 0
