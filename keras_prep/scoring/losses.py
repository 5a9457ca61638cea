"""A loss that counts the real steps of a wrapper's output."""

from typing import Any

import keras
from keras import ops

from keras_prep import masks
from keras_prep.internals.attachments import mask_of, with_mask
from keras_prep.internals.layers import is_stock
from keras_prep.internals.training import function_name, wraps_a_users_function
from keras_prep.kernels import select
from keras_prep.running.outputs import Extent, extent_of
from keras_prep.scoring.alignment import aligned, is_stepwise, leading, on_real_steps
from keras_prep.scoring.following import Followed
from keras_prep.scoring.means import MeanOverBatches, Share, share_of
from keras_prep.typing import Tensor


class _Reduction(keras.Loss):
    """Reduces values that are given as the prediction, under their mask."""

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return y_pred


class RealStepsLoss:
    """Is called as `loss` is.

    Attributes:
        weight: Its factor in the total loss.
        mean: What reports it by itself, in a model that has several.
    """

    def __init__(self, loss: keras.Loss, weight: float, mean: keras.metrics.Mean | None) -> None:
        self.loss, self.name, self.weight = loss, loss.name, weight
        self.mean = None if mean is None else MeanOverBatches(mean)
        self.reduce = _Reduction(reduction=loss.reduction, dtype=loss.dtype, name=loss.name)
        self.followed = Followed(loss.call, loss.name)
        self._last: tuple[Tensor, Share] | None = None

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Tensor = None) -> Tensor:
        extent = extent_of(y_pred)
        has_own_call, scored = not is_stock(type(self.loss).__call__), None
        if extent is None or extent.real is None or (has_own_call and not _is_ours(self.loss)):
            value = self.loss(y_true, y_pred, sample_weight)
        elif has_own_call:
            value, scored = _under_a_label_mask(self.loss, y_true, y_pred, extent, sample_weight)
        else:
            value, scored = self._over_real_steps(y_true, y_pred, extent, sample_weight)
        share = share_of(keras.tree.flatten(y_pred)[0], extent, scored)
        is_sum = self.loss.reduction == "sum"
        self._last = value, share._replace(steps=share.rows) if is_sum else share
        return value

    def take_last(self) -> tuple[Tensor, Share] | None:
        """The value and the share of the batch that it has just been called on, once."""
        last, self._last = self._last, None
        return last

    def _over_real_steps(
        self, y_true: Tensor, y_pred: Tensor, extent: Extent, sample_weight: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The loss, and a mask of the values that it is made of: None if there is only one."""
        loss = self.loss
        y_true, y_pred = (ops.convert_to_tensor(y, loss.dtype) for y in (y_true, y_pred))
        if function_name(loss) == "ctc" and not wraps_a_users_function(loss) and extent.time_axes:
            values, real = _ctc(y_true, y_pred, extent)
        elif is_stepwise(loss, y_pred, extent):
            y_true, y_pred, real = aligned(loss, y_true, y_pred, extent)
            found = on_real_steps(loss, loss.call, y_true, extent)
            values, own = found or (values := loss.call(y_true, y_pred), mask_of(values))
            if not len(values.shape) and not extent.time_axes:
                values = self.followed.over_rows(y_true, y_pred, real, values)
            real = masks.both(leading(real, len(values.shape)), own)  # `ignore_class`
        else:
            values, real = self.followed(y_true, y_pred, extent)
        if real is None or not len(values.shape):
            return self.reduce(values, values, sample_weight), None
        real = ops.broadcast_to(leading(real, len(values.shape)), ops.shape(values))
        if sample_weight is not None:
            sample_weight = select(real, weights_like(sample_weight, values))
        values = select(real, values)
        return self.reduce(values, with_mask(values, real), sample_weight), real


def weights_like(weights: Tensor, values: Tensor) -> Tensor:
    """Weights for rows or for steps, in the rank of `values`."""
    weights = ops.convert_to_tensor(weights)
    shape = ops.shape(weights)[: len(values.shape)]
    return ops.reshape(weights, (*shape, *[1] * (len(values.shape) - len(shape))))


def _is_ours(loss: keras.Loss) -> bool:
    return type(loss).__call__.__module__.startswith("keras_prep.")


def _under_a_label_mask(
    loss: Any, y_true: Tensor, y_pred: Tensor, extent: Extent, given: Tensor
) -> tuple[Tensor, Tensor]:
    """A loss that sums over steps and takes a weight for each entry, and the rows that count."""
    real, live = extent.real, leading(extent.real, 1)
    y_true, y_pred = (ops.convert_to_tensor(y, loss.dtype) for y in (y_true, y_pred))
    if len(y_true.shape) < len(y_pred.shape):
        y_true = ops.expand_dims(y_true, loss.axis)
    weights = ops.ones((), loss.dtype)
    if given is not None:
        given = ops.convert_to_tensor(given, loss.dtype)
        is_for_steps = len(given.shape) == len(y_pred.shape) - 1
        weights = ops.expand_dims(given, loss.axis) if is_for_steps else weights_like(given, y_pred)
    # Every loss is finite at one half, so a weight of 0 removes the padding.
    y_true, y_pred = (select(real, y, 0.5) for y in (y_true, y_pred))
    value = loss(y_true, y_pred, ops.where(real, weights, 0))
    if loss.reduction != "sum":
        value = ops.divide_no_nan(value, ops.mean(ops.cast(live, loss.dtype)))
    return value, live


def _ctc(labels: Tensor, logits: Tensor, extent: Extent) -> tuple[Tensor, Tensor]:
    """Keras's CTC loss, on the number of frames that each row really has."""
    data_format = "channels_last" if extent.time_axes == (1,) else "channels_first"
    logits, real = (masks.time_second(x, data_format) for x in (logits, extent.real))
    real = real[:, :, 0]
    live = ops.any(real, axis=1)
    labels = ops.cast(select(ops.expand_dims(live, 1) & (labels > 0), labels), "int32")
    frames = ops.maximum(masks.lengths(real), 1)
    values = ops.ctc_loss(labels, masks.to_front(logits, real), masks.lengths(labels > 0), frames)
    return values, live
