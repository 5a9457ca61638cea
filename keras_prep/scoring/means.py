"""The means over several batches that `fit` and `evaluate` report."""

from typing import Any, NamedTuple

import keras
from keras import metrics, ops

from keras_prep.internals.training import copy_direction
from keras_prep.running.outputs import Extent, extent_of
from keras_prep.typing import Tensor


class Share(NamedTuple):
    """How much a batch counts: its rows that are not empty, and its scored steps."""

    rows: Tensor
    steps: Tensor
    is_padded: Tensor
    """Whether one of those rows has padding."""


def share_of(y_pred: Tensor, extent: Extent | None, scored: Tensor = None) -> Share:
    """The share of a batch. `scored` marks the values in its mean, if those are not the steps."""
    if extent is None or extent.real is None:
        rows = ops.cast(ops.shape(y_pred)[0], "float32")
        return Share(rows, rows, False)
    within_rows = tuple(range(1, len(extent.real.shape)))
    live, full = ops.any(extent.real, within_rows), ops.all(extent.real, within_rows)
    counted = live, extent.real if scored is None else scored
    rows, steps = (ops.sum(ops.cast(mask, "float32")) for mask in counted)
    return Share(rows, steps, ops.any(ops.not_equal(live, full)))


class MeanOverBatches(keras.Metric):
    """The mean over all real steps, which is the same however the rows are batched and padded.

    Keras weighs each row alike. That differs only if batches differ in width, and stays the
    result for as long as no row has had padding, so that wrapping is invisible.
    """

    def __init__(self, by_step: metrics.Mean) -> None:
        super().__init__(name=by_step.name, dtype=by_step.dtype)
        self.by_step = by_step
        self.by_row, self.padded = metrics.Mean("by_row", self.dtype), metrics.Sum("padded")
        copy_direction(by_step, self)

    def add(self, values: Tensor, share: Share) -> None:
        """Count a batch, given its mean or a vector of values with their weights."""
        metrics.Mean.update_state(self.by_step, values, share.steps)
        self.by_row.update_state(values, share.rows)
        self.padded.update_state(share.is_padded)

    def update_state(self, *args: Any, **kwargs: Any) -> None:
        """Ignore Keras's update, which counts empty rows."""

    def result(self) -> Tensor:
        # Where nothing is known of the padding, Keras's own update goes to `by_step` alone.
        is_by_row = ops.logical_and(self.padded.result() == 0, self.by_row.count.value > 0)
        return ops.where(is_by_row, self.by_row.result(), self.by_step.result())

    def reset_state(self) -> None:
        for part in (self.by_step, self.by_row, self.padded):
            part.reset_state()


class TotalLoss(MeanOverBatches):
    """The reported `loss`. Each output has its own steps, so its loss has a mean of its own.

    Attributes:
        terms: The compiled losses in order, once Keras has paired them with the outputs.
    """

    def __init__(self) -> None:
        super().__init__(metrics.Mean("loss"))
        self.terms: list[Any] = []
        self.only_term = MeanOverBatches(metrics.Mean("only_term"))

    def add_batch(self, total: Tensor, y_pred: Tensor, is_stock: bool) -> None:
        """Count what `compute_loss` has returned. `y_pred` is the model's first output.

        What Keras adds to the compiled losses are penalties, which count once for each row. What a
        user's `compute_loss` adds is weighed like the first loss, of which it may be a multiple.
        """
        # Under `tf.distribute`, a loss is its device's part of the mean over all devices.
        one = ops.ones((1, 1))
        devices = 1 / keras.losses.MeanAbsoluteError(dtype=self.dtype)(0 * one, one)

        def unscaled(loss: Tensor) -> Tensor:
            return devices * ops.cast(ops.stop_gradient(loss), self.dtype)

        rest, shares = unscaled(total), []
        for term in self.terms:
            if last := term.take_last():
                value, share = unscaled(last[0]), last[1]
                (term.mean or self.only_term).add(value, share)
                rest = ops.where(ops.isfinite(value), rest - term.weight * value, 0)
                shares.append(share)
        share = shares[0] if shares else share_of(y_pred, extent_of(y_pred))
        self.add(rest, share if shares and not is_stock else share._replace(steps=share.rows))

    def result(self) -> Tensor:
        means = ((term.weight, term.mean or self.only_term) for term in self.terms)
        return super().result() + sum(weight * mean.result() for weight, mean in means)

    def reset_state(self) -> None:
        super().reset_state()
        self.only_term.reset_state()
