"""`ops.ctc_loss`, whose lengths are often given as the padded widths."""

from typing import Any

from keras import ops

from keras_prep.padded.signals import NoRule
from keras_prep.padded.tensor import Padded
from keras_prep.rules.base import Rule, register
from keras_prep.typing import Tensor


@register("CTCLoss")
class ConnectionistLoss(Rule):
    def run(self, target: Any, output: Any, target_length: Any, output_length: Any) -> Padded:
        labels, logits = self.as_padded(target), self.as_padded(output)
        if not logits.is_sequence or labels.rows_axis:
            raise NoRule
        self.batch.note("ids", labels.sources, logits.shape[-1])
        self.batch.note("sequence", logits.roots)
        frames = self._within(logits, output_length)
        counts = ops.where(frames > 0, self._within(labels, target_length), 0)
        y = self.stock(labels.zeroed(), logits.finite(), counts, ops.maximum(frames, 1))
        return logits.derive(y, logits.axes[:1])  # A row with no frame is empty.

    def _within(self, x: Padded, given: Any) -> Tensor:
        """The lengths that the model gives, but none past the end of a row."""
        lengths = ops.cast(self.as_padded(given).zeroed(), "int32")
        return ops.minimum(lengths, x.lengths(1)) if x.time_axes else lengths
