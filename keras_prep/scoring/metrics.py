"""Updating a metric with the real steps of a wrapper's output."""

from typing import Any

import keras
from keras import metrics, ops

from keras_prep.internals.attachments import moved
from keras_prep.internals.training import function_of
from keras_prep.kernels import select
from keras_prep.running.outputs import extent_of
from keras_prep.scoring.alignment import Followed, aligned, is_stepwise, leading
from keras_prep.scoring.losses import weights_like
from keras_prep.typing import Tensor

# These take a weight for each row. The others count entries, and take a weight for each.
_WEIGH_ROWS = metrics.Mean, metrics.FBetaScore, metrics.R2Score, metrics.RootMeanSquaredError


class RealStepsUpdate:
    """Is called as `metric.update_state` is. Each step becomes a row; padding weighs 0."""

    def __init__(self, metric: keras.Metric) -> None:
        self.metric, function = metric, function_of(metric)
        self.followed = function and Followed(function, metric.name)

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Tensor = None) -> None:
        extent, metric = extent_of(y_pred), self.metric
        if extent is None or extent.real is None:
            metric.update_state(y_true, y_pred, sample_weight=sample_weight)
        elif self.followed and not is_stepwise(metric, y_pred, extent):
            values, real = self.followed(y_true, y_pred, extent)
            if real is not None:
                real = ops.broadcast_to(real, ops.shape(values))
                values, sample_weight = (
                    ops.reshape(x, (-1,)) for x in (values, _weights(real, sample_weight))
                )
            metrics.Mean.update_state(metric, values, sample_weight)
        else:
            self._update_by_step(*aligned(metric, y_true, y_pred, extent), sample_weight)

    def _update_by_step(self, y_true: Tensor, y_pred: Tensor, real: Tensor, given: Tensor) -> None:
        rank = len(real.shape)
        if self.metric.get_config().get("axis", -1) == 1 and rank > 1:
            self.metric.update_state(y_true, y_pred, sample_weight=_weights(real, given))
            return

        def folded(x: Tensor) -> Tensor:
            return ops.reshape(x, (-1, *ops.shape(x)[rank:])) if rank > 1 else x

        weights = folded(_weights(ops.broadcast_to(real, ops.shape(y_pred)[:rank]), given))
        y_true, y_pred = folded(y_true), moved(y_pred, folded)
        if not isinstance(self.metric, _WEIGH_ROWS) and _counts_entries(
            self.metric, y_true, y_pred
        ):
            weights = ops.broadcast_to(leading(weights, len(y_pred.shape)), ops.shape(y_pred))
        if type(self.metric).update_state is metrics.MeanMetricWrapper.update_state:
            # Its function may give NaN for padding, which a weight of 0 would not remove.
            values = function_of(self.metric)(y_true, y_pred)  # type: ignore[misc]
            if len(values.shape):
                values = select(leading(weights != 0, len(values.shape)), values)
                metrics.Mean.update_state(self.metric, values, weights)
                return
        self.metric.update_state(y_true, y_pred, sample_weight=weights)


def _counts_entries(metric: keras.Metric, y_true: Tensor, y_pred: Tensor) -> bool:
    config = metric.get_config()
    is_stock = type(metric).__module__.startswith("keras.")
    takes_a_class = "class_id" in config and config["class_id"] is not None
    picks_a_class = "OneHot" in type(metric).__name__ or config.get("sparse_y_pred") is False
    return is_stock and not (takes_a_class or picks_a_class)


def _weights(real: Tensor, given: Tensor) -> Tensor:
    if given is None:
        return ops.cast(real, "float32")
    return select(real, ops.cast(weights_like(given, real), "float32"))
