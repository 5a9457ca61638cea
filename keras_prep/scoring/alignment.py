"""Lining a target up with a wrapper's output, and clearing its padding."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from keras import ops, tree

from keras_prep import masks
from keras_prep.internals.attachments import detach_mask, mask_of, moved
from keras_prep.internals.layers import is_stock
from keras_prep.internals.training import function_name, scored_axis, wraps_a_users_function
from keras_prep.kernels import select
from keras_prep.rules.base import axes_of
from keras_prep.running.outputs import Extent, extent_of
from keras_prep.typing import Tensor

# These read the last axis as one vector. The others treat its entries alike.
_OVER_A_VECTOR = re.compile("categorical|cosine|kl_?divergence|top_?k|one_?hot", re.IGNORECASE)
_OVER_A_ROW = re.compile("dice|tversky|circle", re.IGNORECASE)


class Aligned(NamedTuple):
    """A target and a prediction with time on axis 1, and which of their leading entries count."""

    y_true: Tensor
    y_pred: Tensor
    real: Tensor


def leading(mask: Tensor, rank: int) -> Tensor:
    """A mask over leading axes, with as many axes of size 1 behind them as make that rank."""
    for _ in range(len(mask.shape), rank):
        mask = ops.expand_dims(mask, -1)
    for _ in range(rank, len(mask.shape)):
        mask = ops.any(mask, axis=-1)
    return mask


def time_second(y_true: Tensor, y_pred: Tensor, extent: Extent | None) -> tuple[Tensor, Tensor]:
    if extent is None or len(y_pred.shape) < 3 or extent.time_axes != (len(y_pred.shape) - 1,):
        return y_true, y_pred
    if y_true is not None and len(y_true.shape) > 2:
        y_true = masks.time_second(y_true, "channels_first")
    return y_true, moved(y_pred, lambda y: masks.time_second(y, "channels_first"))


def for_building(y_true: Any, y_pred: Any) -> tuple[Any, Any]:
    """Targets and predictions as Keras should see them when it picks a kind of "accuracy"."""
    targets, predictions = tree.flatten(y_true), tree.flatten(y_pred)
    if len(targets) != len(predictions):
        return y_true, y_pred
    pairs = [time_second(t, p, extent_of(p)) for t, p in zip(targets, predictions, strict=True)]
    return (
        tree.pack_sequence_as(y_true, [t for t, _ in pairs]),
        tree.pack_sequence_as(y_pred, [p for _, p in pairs]),
    )


def is_stepwise(scorer: Any, y_pred: Tensor, extent: Extent) -> bool:
    """Whether a loss or metric is known to score each step, or each row with no steps, alone."""
    if not extent.time_axes:
        return True
    name = function_name(scorer)
    if not is_stock(type(scorer)) or wraps_a_users_function(scorer) or _OVER_A_ROW.search(name):
        return False
    axis, rank = scored_axis(scorer), len(y_pred.shape)
    if rank > 2 and axis != -1 and set(axes_of(axis, rank)) & set(extent.time_axes):
        return False
    return not ("correlation" in name.lower() and len(y_pred.shape) == 2)


def aligned(scorer: Any, y_true: Tensor, y_pred: Tensor, extent: Extent) -> Aligned:
    """The operands for a scorer that `is_stepwise`, with zeros for the padded targets."""
    real, rank = extent.real, len(y_pred.shape)
    y_pred = moved(y_pred, detach_mask)
    if rank - 1 in extent.time_axes and (rank == 2 or len(extent.time_axes) > 1):
        real = ops.broadcast_to(real, ops.shape(y_pred))
        if _OVER_A_VECTOR.search(function_name(scorer)):  # A choice of one step, as in a pointer.
            is_score = (
                scorer.get_config().get("from_logits")
                or "accuracy" in function_name(scorer).lower()
            )
            y_pred = select(real, y_pred, -1e4) if is_score else y_pred
            has_steps = "sparse" not in function_name(scorer).lower()
            live = ops.any(real, axis=-1)
            return Aligned(
                select(real if has_steps else leading(live, len(y_true.shape)), y_true),
                y_pred,
                live,
            )
        y_pred = moved(y_pred, lambda y: ops.expand_dims(y, -1))
        y_true, real = (ops.reshape(z, ops.shape(y_pred)) for z in (y_true, real))
    elif extent.time_axes == (rank - 1,):
        if scored_axis(scorer) in (1, 1 - rank):  # It reads channels_first itself.
            kept = real if len(y_true.shape) == rank else real[:, 0]
            return Aligned(select(kept, y_true), y_pred, real[:, 0])
        y_true, y_pred = time_second(y_true, y_pred, extent)
        real = masks.time_second(real, "channels_first")
    if y_true is not None:
        y_true = select(leading(real, len(y_true.shape)), y_true)
    return Aligned(y_true, y_pred, leading(real, len(y_pred.shape) - 1 or 1))


def on_real_steps(
    scorer: Any, function: Callable[..., Tensor], y_true: Tensor, extent: Extent
) -> tuple[Tensor, Tensor] | None:
    """A stock function's value at each step and its mask, if the padding can be spared the work."""
    if extent.steps is None or not _OVER_A_VECTOR.search(function_name(scorer)):
        return None
    if scored_axis(scorer) != -1 or len(y_true.shape) < 2:
        return None

    def scores(y_true: Tensor, y_pred: Tensor) -> list[Tensor]:
        values = function(y_true, ops.convert_to_tensor(y_pred, scorer.dtype))
        return [x for x in (values, mask_of(values)) if x is not None]

    values, mask, *_ = *extent.steps.map(scores, y_true), None
    return values, mask
