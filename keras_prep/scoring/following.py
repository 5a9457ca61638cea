"""Keeping padding out of a loss or metric that reduces over steps or rows itself."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from keras_prep import masks
from keras_prep.internals.attachments import detach_mask, logits_of, moved, with_logits
from keras_prep.internals.callers import is_inferring_shapes
from keras_prep.padded.signals import RefusalError
from keras_prep.padded.tensor import Padded
from keras_prep.running.outputs import Extent, extent_of
from keras_prep.scoring.alignment import leading
from keras_prep.typing import Tensor
from keras_prep.validation import differ
from keras_prep.wrapping.engine import Engine


def step_mask(extent: Extent) -> Tensor:
    """The (batch, time) mask of an output's first time axis."""
    others = tuple(set(range(1, len(extent.real.shape))) - {extent.time_axes[0]})
    return ops.any(extent.real, axis=others) if others else extent.real


def for_each_row(value: Tensor, x: Tensor) -> Tensor:
    """One value for the batch, repeated for each row of `x`, as a wrapped layer must return it."""
    rows = ops.any(ops.isnan(x), axis=tuple(range(1, len(x.shape))))
    return ops.zeros_like(rows, dtype=value.dtype) + value


def one_value(values: Tensor) -> Tensor:
    """Undo `for_each_row`, on what the wrapper returns."""
    live = extent_of(values).real  # type: ignore[union-attr]
    if live is None:
        return ops.mean(values)
    return ops.sum(values) / ops.maximum(ops.sum(ops.cast(live, values.dtype)), 1)


def _first_step(y_pred: Any) -> Any:
    if not isinstance(y_pred, Padded):
        return moved(y_pred, lambda y: y[:, 0])
    step = y_pred[:, 0]
    return step.derive(moved(y_pred.values, lambda y: y[:, 0]))


class _Scorer(keras.Layer):
    def __init__(self, function: Callable[..., Tensor], name: str) -> None:
        super().__init__(name=name, autocast=False)
        self.function, self.is_scalar = function, False

    def call(self, inputs: list[Tensor]) -> Tensor:
        y_pred, y_true, *logits = inputs
        if logits and isinstance(y_pred, Padded):
            y_pred = y_pred.derive(with_logits(y_pred.values, logits[0].values))
        elif logits:
            y_pred = with_logits(y_pred, logits[0])
        values = self.function(y_true, y_pred)
        self.is_scalar = not len(values.shape)
        return for_each_row(values, y_pred) if self.is_scalar else values


class Followed:
    """A loss's or metric's function, made exact under padding as a wrapped layer is."""

    def __init__(self, function: Callable[..., Tensor], name: str) -> None:
        self.scorer = _Scorer(function, name)
        self.engine: Engine | None = None
        self.by_row: Followed | None = None
        self.compares_rows = False

    def __call__(self, y_true: Tensor, y_pred: Tensor, extent: Extent) -> tuple[Tensor, Tensor]:
        """The function's values, and a mask over their leading axes: None for a scalar."""
        axis, *others = extent.time_axes
        if others:
            raise RefusalError(
                f"The score {self.scorer.name!r} cannot be kept from the padding of an output with "
                "several time axes. Use one of Keras's own, or call `add_loss` in a layer."
            )
        # As an input of their own, they are cut and moved as the probabilities are.
        logits = [x for x in [logits_of(y_pred)] if x is not None]
        if self.engine is None:
            own_axis = 1 if axis == 1 else len(y_true.shape) - 1
            has_steps = len(y_true.shape) > 1 and not differ(
                y_true.shape[own_axis], y_pred.shape[axis]
            )
            self.engine = Engine(
                self.scorer,
                f"The score {self.scorer.name!r}",
                None,
                "channels_last",
                [[0, *[1] * has_steps, *[2] * len(logits)]],
                takes_time_last=axis > 1,
            )
        values = self.engine.run(
            [y_pred, y_true, *logits], None, {}, None, within={0: step_mask(extent)}
        )
        if self.scorer.is_scalar:
            return one_value(values), None
        return detach_mask(values), extent_of(values).real  # type: ignore[union-attr]

    def over_rows(self, y_true: Tensor, y_pred: Tensor, live: Tensor, plain: Tensor) -> Tensor:
        """The function's one value for a batch with no steps, without the empty rows.

        `plain` is its value for all rows. That stands if the function compares rows with one
        another, as a contrastive loss does, because a row then has no value alone.
        """
        if self.compares_rows:
            return plain
        if self.by_row is None:
            function = self.scorer.function
            self.by_row = Followed(lambda t, p: function(t[:, 0], _first_step(p)), self.scorer.name)
        y_true, y_pred = (moved(y, lambda x: ops.expand_dims(x, 1)) for y in (y_true, y_pred))
        live = leading(live, 1)
        extent = Extent(masks.expand(live, len(y_pred.shape)), (1,), None)
        try:
            return ops.where(ops.all(live), plain, self.by_row(y_true, y_pred, extent)[0])
        except Exception:  # A refusal, or the function's own error on made-up targets.
            self.compares_rows = not is_inferring_shapes()  # Then tensors have no values.
            return plain
