"""Updating a metric with the real steps of a wrapper's output."""

from typing import Any

import keras
from keras import metrics, ops

from keras_prep.internals.attachments import moved
from keras_prep.internals.callers import is_inferring_shapes
from keras_prep.internals.layers import is_stock
from keras_prep.internals.training import function_of, scored_axis
from keras_prep.kernels import select
from keras_prep.running.outputs import Extent, extent_of
from keras_prep.scoring.alignment import aligned, is_stepwise, leading, on_real_steps
from keras_prep.scoring.following import Followed
from keras_prep.scoring.losses import weights_like
from keras_prep.scoring.means import MeanOverBatches, share_of
from keras_prep.typing import Tensor

# These take a weight for each row. The others count entries, and take a weight for each.
_WEIGH_ROWS = metrics.Mean, metrics.FBetaScore, metrics.R2Score, metrics.RootMeanSquaredError


class RealStepsUpdate:
    """Is called as `metric.update_state` is. Each step becomes a row; padding weighs 0.

    Attributes:
        reported: The metric whose result goes into the logs.
    """

    def __init__(self, metric: keras.Metric) -> None:
        self.metric = self.reported = metric
        self.function = function_of(metric)
        self.own_update = None
        if not is_stock(type(metric).update_state):
            self.own_update = Followed(self._update_and_read, metric.name)
        self.followed = self.function and Followed(self.function, metric.name)
        kind, plain = type(metric), metrics.MeanMetricWrapper
        if kind.update_state is plain.update_state and kind.result is plain.result:
            self.reported = MeanOverBatches(metric)

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Tensor = None) -> None:
        extent, metric = extent_of(y_pred), self.metric
        if extent is None or extent.real is None:
            metric.update_state(y_true, y_pred, sample_weight=sample_weight)
        elif sample_weight is None and self._follow_own_update(y_true, y_pred, extent):
            return
        elif self.followed and not is_stepwise(metric, y_pred, extent):
            self._add(*self.followed(y_true, y_pred, extent), sample_weight, extent)
        else:
            self._update_by_step(*aligned(metric, y_true, y_pred, extent), sample_weight, extent)

    def _update_and_read(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        self.metric.update_state(y_true, y_pred)
        results = keras.tree.flatten(self.metric.result())  # They let the analysis compare.
        return sum(ops.sum(ops.cast(result, "float32")) for result in results)

    def _follow_own_update(self, y_true: Tensor, y_pred: Tensor, extent: Extent) -> bool:
        """Try to follow a user's `update_state`, which may ignore weights or read whole rows."""
        if self.own_update is None or not extent.time_axes:
            return False
        try:
            self.own_update(y_true, y_pred, extent)
        except Exception:  # A refusal, or its own error on made-up targets.
            if not is_inferring_shapes():  # Then tensors have no values.
                self.own_update = None
            return False
        return True

    def _add(self, values: Tensor, real: Tensor, given: Tensor, extent: Extent) -> None:
        """Count a function's values, which are for the rows or steps in `real` or for the batch."""
        share = share_of(values, extent)
        if len(values.shape):
            real = ops.broadcast_to(leading(real, len(values.shape)), ops.shape(values))
            weights = ops.reshape(_weights(real, given), (-1,))
            # The function may give NaN for padding, which a weight of 0 would not remove.
            values = ops.reshape(select(real, values), (-1,))
            per_row = ops.cast(ops.size(real) // ops.maximum(ops.shape(real)[0], 1), "float32")
            share = share._replace(rows=weights / per_row, steps=weights)
        else:  # Keras counts such a batch once, whatever its size.
            share = share._replace(rows=ops.minimum(share.rows, 1))
        if isinstance(self.reported, MeanOverBatches):
            self.reported.add(values, share)
        else:
            metrics.Mean.update_state(self.metric, values, share.steps)

    def _update_by_step(
        self, y_true: Tensor, y_pred: Tensor, real: Tensor, given: Tensor, extent: Extent
    ) -> None:
        rank = len(real.shape)
        if scored_axis(self.metric) not in (-1, None) and rank > 1:
            self.metric.update_state(y_true, y_pred, sample_weight=_weights(real, given))
            return

        def folded(x: Tensor) -> Tensor:
            return ops.reshape(x, (-1, *ops.shape(x)[rank:])) if rank > 1 else x

        real = ops.broadcast_to(real, ops.shape(y_pred)[:rank])
        if self.function and self.followed and self.reported is not self.metric:
            if found := on_real_steps(self.metric, self.function, y_true, extent):
                self._add(found[0], real, given, extent)
                return
            y_true, y_pred = folded(y_true), moved(y_pred, folded)
            values = self.function(y_true, y_pred)
            if not len(values.shape):
                values = self.followed.over_rows(y_true, y_pred, folded(real), values)
            elif rank > 1:
                values = ops.reshape(values, (*ops.shape(real), *ops.shape(values)[1:]))
            self._add(values, real, given, extent)
            return
        y_true, y_pred = folded(y_true), moved(y_pred, folded)
        weights = folded(_weights(real, given))
        if not isinstance(self.metric, _WEIGH_ROWS) and _counts_entries(self.metric):
            weights = ops.broadcast_to(leading(weights, len(y_pred.shape)), ops.shape(y_pred))
        self.metric.update_state(y_true, y_pred, sample_weight=weights)


def _counts_entries(metric: keras.Metric) -> bool:
    config = metric.get_config()
    is_keras = type(metric).__module__.startswith("keras.")
    takes_a_class = "class_id" in config and config["class_id"] is not None
    picks_a_class = "OneHot" in type(metric).__name__ or config.get("sparse_y_pred") is False
    return is_keras and not (takes_a_class or picks_a_class)


def _weights(real: Tensor, given: Tensor) -> Tensor:
    if given is None:
        return ops.cast(real, "float32")
    return select(real, ops.cast(weights_like(given, real), "float32"))
