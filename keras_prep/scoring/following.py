"""Keeping padding out of a loss or metric that reduces over steps or rows itself."""

from collections.abc import Callable

import keras
from keras import ops

from keras_prep import masks
from keras_prep.internals.attachments import detach_mask
from keras_prep.running.outputs import Extent, extent_of
from keras_prep.scoring.alignment import leading
from keras_prep.typing import Tensor
from keras_prep.validation import differ
from keras_prep.wrapping.engine import Engine


class _Scorer(keras.Layer):
    def __init__(self, function: Callable[..., Tensor], name: str) -> None:
        super().__init__(name=name, autocast=False)
        self.function, self.is_scalar = function, False

    def call(self, inputs: list[Tensor]) -> Tensor:
        y_pred, y_true = inputs
        values = self.function(y_true, y_pred)
        self.is_scalar = not len(values.shape)
        if not self.is_scalar:
            return values
        rows = ops.any(ops.isnan(y_pred), axis=tuple(range(1, len(y_pred.shape))))
        return ops.zeros_like(rows, dtype=values.dtype) + values


class Followed:
    """A loss's or metric's function, made exact under padding as a wrapped layer is."""

    def __init__(self, function: Callable[..., Tensor], name: str) -> None:
        self.scorer = _Scorer(function, name)
        self.engine: Engine | None = None
        self.by_row: Followed | None = None
        self.compares_rows = False

    def __call__(self, y_true: Tensor, y_pred: Tensor, extent: Extent) -> tuple[Tensor, Tensor]:
        """The function's values, and a mask over their leading axes: None for a scalar."""
        (axis, *_), rank = extent.time_axes, len(y_pred.shape)
        real = (
            ops.any(extent.real, axis=tuple(a for a in range(1, rank) if a != axis))
            if rank > 2
            else extent.real
        )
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
                [[0, 1][: 1 + has_steps]],
                takes_time_last=axis > 1,
            )
        values = self.engine.run([y_pred, y_true], None, {}, None, within={0: real})
        counted = extent_of(values).real  # type: ignore[union-attr]
        if self.scorer.is_scalar:
            return ops.sum(values) / ops.maximum(ops.sum(ops.cast(counted, values.dtype)), 1), None
        return detach_mask(values), counted

    def over_rows(self, y_true: Tensor, y_pred: Tensor, live: Tensor, plain: Tensor) -> Tensor:
        """The function's one value for a batch with no steps, without the empty rows.

        `plain` is its value for all rows. That stands if the function compares rows with one
        another, as a contrastive loss does, because a row then has no value alone.
        """
        if self.compares_rows:
            return plain
        if self.by_row is None:
            function = self.scorer.function
            self.by_row = Followed(lambda t, p: function(t[:, 0], p[:, 0]), self.scorer.name)
        y_true, y_pred = (ops.expand_dims(y, 1) for y in (y_true, y_pred))
        live = leading(live, 1)
        extent = Extent(masks.expand(live, len(y_pred.shape)), (1,), None)
        try:
            return ops.where(ops.all(live), plain, self.by_row(y_true, y_pred, extent)[0])
        except Exception:  # A refusal, or the function's own error on made-up targets.
            self.compares_rows = True
            return plain
