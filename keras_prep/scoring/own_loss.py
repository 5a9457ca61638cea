"""Keeping padding out of a `compute_loss` that a user has written."""

import threading
import warnings
from collections.abc import Callable
from typing import Any

import keras
from keras import ops, tree

from keras_prep.internals.attachments import detach_mask
from keras_prep.internals.callers import is_inferring_shapes
from keras_prep.internals.training import compiled_loss, lending_scoring, preparing_predictions
from keras_prep.padded.tensor import ROWS, Padded, combined, padded_in, replacing
from keras_prep.running.inputs import own_mask
from keras_prep.running.outputs import extent_of
from keras_prep.scoring.following import for_each_row, one_value, step_mask
from keras_prep.text import cause_of
from keras_prep.typing import Tensor
from keras_prep.validation import describe
from keras_prep.wrapping.engine import Engine


class _LossLayer(keras.Layer):
    """`compute_loss` as a layer. It holds the model, whose other layers the loss may call."""

    def __init__(self, model: keras.Model, function: Callable[[Any], Tensor]) -> None:
        super().__init__(name="compute_loss", autocast=False)
        self.model, self.function = model, function

    def call(self, inputs: list[Tensor], others: list[Tensor]) -> Tensor:
        if sequences := padded_in(inputs):  # A row that is empty is so in the others too.
            others = replacing(others, lambda x: combined(sequences, x.axes, x.values))
        return for_each_row(self.function([*inputs, *others]), inputs[0])


def _with_a_mask(y_pred: Any) -> Any:
    """A loss object divides by the size of the batch, unless its prediction has a mask."""
    if not isinstance(y_pred, Padded) or y_pred.keras_mask is not None:
        return y_pred
    y_pred = y_pred.alias()
    if y_pred.is_sequence:
        y_pred.keras_mask = own_mask(y_pred, None, None, hides_nothing=True)
    elif y_pred.axes == (ROWS, None) and y_pred.mask is not None:
        y_pred.keras_mask = combined([y_pred], (ROWS,), y_pred.mask[:, 0])
    return y_pred


def _are_alike(shape: Any, y: Tensor) -> bool:
    return y is not None and tuple(shape[1:]) == tuple(y.shape[1:])


class OwnLoss:
    """Runs the `compute_loss` of a wrapped model's original as if it were a wrapped layer.

    A call of `super().compute_loss` on the whole prediction goes to the compiled losses, which
    count real steps by themselves.
    """

    def __init__(self, wrapped: keras.Model, compute: Callable[..., Tensor]) -> None:
        self.wrapped, self.original, self.compute = wrapped, wrapped.masked.layer, compute
        self.layer = _LossLayer(self.original, self._on_leaves)
        self.engine = Engine(self.layer, "compute_loss", None, "channels_last", None)
        self.can_follow = True
        self._structure: Any = None
        self._order: list[int] = []
        self._training = True
        # The analysis runs in another thread, which must not see the tensors of a trace.
        self._real = threading.local()

    def __call__(self, x: Any, y: Any, y_pred: Any, weights: Any, training: bool) -> Tensor:
        extents = [extent_of(output) for output in tree.flatten(y_pred)]
        cause = None
        if self.can_follow and any(extent and extent.real is not None for extent in extents):
            try:
                return self._followed((y_pred, x, y, weights), extents, training)
            except Exception as error:  # The plain call below meets any that is the user's own.
                if not is_inferring_shapes():  # Then tensors have no values.
                    self.can_follow, cause = False, cause_of(error)
            finally:
                vars(self._real).clear()
        with lending_scoring(self.wrapped, self.original):
            loss = self.compute(x, y, y_pred, weights, training=training)
        # With no steps, it is as a rule a contrastive loss, which is right as it is.
        if cause and any(extent and extent.time_axes for extent in extents):
            warnings.warn(
                f"`wrap` cannot keep padding out of the `compute_loss` of {describe(self.original)}"
                ", which gets the padded batch. Compiled losses leave the padding out; the rest of "
                f"its code must do so itself. The cause: {cause}",
                stacklevel=2,
            )
        return loss

    def _followed(self, arguments: Any, extents: list[Any], training: bool) -> Tensor:
        is_last = {
            e.time_axes != (1,) for e in extents if e and e.time_axes and len(e.real.shape) > 2
        }
        if len(is_last) > 1 or any(e and len(e.time_axes) > 1 for e in extents):
            raise ValueError("its outputs do not all have time on one and the same axis.")
        self.engine.takes_time_last = any(is_last)
        y_pred, x, y, weights = arguments
        given = [step_mask(e) if e and e.time_axes else None for e in extents]
        given += self.wrapped.masked.engine.input_masks(x, any(is_last))
        leaves = tree.flatten(arguments)
        given += [None] * (len(leaves) - len(given))
        first_target = len(tree.flatten((y_pred, x)))
        pooled = [leaves[i] for i, mask in enumerate(given[: len(extents)]) if mask is None]

        def may_have_steps(i: int) -> bool:
            if given[i] is not None or i < first_target:
                return given[i] is not None
            shape = leaves[i].shape
            return len(shape) > 1 and not any(_are_alike(shape, y) for y in pooled)

        present = [i for i, leaf in enumerate(leaves) if leaf is not None]
        tensors = {i: detach_mask(ops.convert_to_tensor(leaves[i])) for i in present}
        sequences = list(filter(may_have_steps, present))
        others = [i for i in present if i not in sequences]
        self._structure = tree.map_structure(lambda _: 0, arguments)
        self._order, self._training = sequences + others, training
        self._real.arguments = y, y_pred, weights
        self._real.penalties = list(self.wrapped.losses)
        inputs, masks = ([each[i] for i in sequences] for each in (tensors, given))
        keywords = {"others": [tensors[i] for i in others]}
        return one_value(self.engine.run(inputs, masks, keywords, None))

    def _on_leaves(self, leaves: list[Any]) -> Tensor:
        by_position = dict(zip(self._order, leaves, strict=True))
        flat = [by_position.get(i) for i in range(len(tree.flatten(self._structure)))]
        y_pred, x, y, weights = tree.pack_sequence_as(self._structure, flat)
        real, compiled = getattr(self._real, "arguments", None), compiled_loss(self.wrapped)

        def compiled_part(*given: Any) -> Tensor:
            pairs = zip(tree.flatten(given), tree.flatten((y, y_pred, weights)), strict=False)
            if any(first is not second for first, second in pairs):
                return compiled(*given)
            return compiled(*real) if real else ops.zeros(())

        penalties = getattr(self._real, "penalties", [ops.zeros(())])
        with (
            lending_scoring(self.wrapped, self.original, compiled and compiled_part, penalties),
            preparing_predictions(_with_a_mask),
        ):
            return self.compute(x, y, y_pred, weights, training=self._training)
