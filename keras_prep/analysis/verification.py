"""Comparing a followed layer with the layer itself, called on rows that have no padding."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops, tree

from keras_prep.analysis.samples import are_close, lowest_precision, resampled
from keras_prep.internals.noise import steady_noise
from keras_prep.internals.scopes import Sandbox
from keras_prep.padded.batch import Batch
from keras_prep.padded.signals import NoRule
from keras_prep.padded.tensor import Padded, padded_in, replacing
from keras_prep.padded.timeline import Accepted
from keras_prep.running.by_length import call_apart, operands_of
from keras_prep.running.whole import with_masks

Lengths = dict[int, int]
# A layer that reads a size may take another branch, or another scale, in a much wider batch.
_WIDE = (515, 67, 19)


class Outcome(NamedTuple):
    outputs: list[Any]
    sandbox: Sandbox

    @property
    def has_drawn_seeds(self) -> bool:
        return any("seed" in variable.name for variable, _ in self.sandbox.updates.values())


def outcome(compute: Callable[[], list[Any]]) -> Outcome | None:
    """What `compute` returns and changes, or None if it fails."""
    try:
        with Sandbox() as sandbox:
            return Outcome(compute(), sandbox)
    except (Exception, NoRule):  # Users' code fails in every way.
        return None


def is_empty(outputs: list[Any]) -> bool:
    return any(y is not None and 0 in y.shape for y in outputs)


class Verification:
    """The checks of one use of a layer, whose arguments in the analysis have no padding.

    Args:
        follow: Runs the layer, in the way that is to be checked, on a batch and arguments.
        widths: The size of each root when the layer was called.

    Attributes:
        is_loose: Whether an output has an axis that follows the batch's width, yet is no time axis,
            as a table of positions has. What the caller does with it must then be checked too.
    """

    def __init__(
        self,
        layer: keras.Layer,
        arguments: Any,
        follow: Callable[[Batch, Any], Any],
        widths: Lengths,
        training: bool | None,
    ) -> None:
        self.layer, self.arguments, self.follow, self.training = layer, arguments, follow, training
        self.batch, self.widths = padded_in(arguments)[0].batch, widths
        self.precision, self.is_loose = lowest_precision(layer), False
        self.has_diverged = self.is_random = False

    @steady_noise()
    def passes(self, reads_sizes: bool) -> bool:
        for i, lengths in enumerate(self._lengths()):
            expected = self._alone(lengths)
            if expected is None:
                if lengths == self.widths:
                    return False
                continue
            if expected.has_drawn_seeds and not reads_sizes:
                return True  # Nothing in it can tell the width, and its draws cannot be compared.
            expected = self._matched(lengths, expected)
            if expected is None:
                return False
            return not reads_sizes or i > 1 or self._holds_at_the_extremes(lengths, expected)
        return False

    def takes_other_lengths(self) -> bool:
        """Whether the layer has an answer for a length that the model was found not to take."""
        shorter = {root: self.widths[root] - 1 for root in self.batch.accepted}
        return any(
            self._next(root, n) != n and self._alone({**self.widths, root: n}) is not None
            for root, n in shorter.items()
        )

    def _next(self, root: int, length: int) -> int:
        return min(
            int(self.batch.accepted.get(root, Accepted()).lengthen(length)), self.widths[root]
        )

    def _lengths(self) -> Iterator[Lengths]:
        """Lengths to try until the layer takes one. It may take none but the width."""
        for share in (0.4, 0.65):
            yield {
                root: self._next(root, int(width * share) + 1)
                for root, width in self.widths.items()
            }
        yield self.widths

    def _holds_at_the_extremes(self, lengths: Lengths, expected: Outcome) -> bool:
        for width in _WIDE:
            wide = {
                root: int(self.batch.accepted.get(root, Accepted()).lengthen(max(width, n)))
                for root, n in self.widths.items()
            }
            actual = self._followed(lengths, wide)
            if self.has_diverged:
                return False
            if actual is not None:
                if not self._agree(actual, expected):
                    return False
                break
        shortest = {root: self._next(root, 1) for root in self.widths}
        alone = self._alone(shortest)
        return alone is None or self._matched(shortest, alone) is not None

    def _matched(self, lengths: Lengths, alone: Outcome) -> Outcome | None:
        """The outcome for rows of these lengths, if following the layer under padding gives it."""
        actual = self._followed(lengths, self.widths)
        if not (alone.has_drawn_seeds or self.is_random):
            if self._agree(actual, alone):
                return alone
            if actual is None or self._agree(self._alone(lengths), alone):
                return None
        self.is_random = True  # Two draws for a single step may well agree.
        # Random draws depend on the shape, so compare with the layer followed without dropout.
        quiet = self._followed(lengths, lengths)
        return quiet if quiet is not None and self._agree(actual, quiet) else None

    def _alone(self, lengths: Lengths) -> Outcome | None:
        return outcome(
            lambda: with_masks(
                call_apart(
                    self.layer, self.arguments, lambda x: resampled(x, lengths), self.training
                )
            )
        )

    def _followed(self, lengths: Lengths, widths: Lengths) -> Outcome | None:
        """The real steps of the outputs, for rows of these lengths with other data as padding."""
        roots = {
            root: ops.convert_to_tensor(np.tile(np.arange(widths[root]) < n, (self.batch.rows, 1)))
            for root, n in lengths.items()
        }
        batch = Batch(self.batch.rows, roots, self.batch.accepted)
        copies = {}
        for x in operands_of(self.arguments):
            copies[id(x)] = Padded(batch, x.axes, resampled(x, widths), sources=x.sources)
        for x in padded_in(self.arguments):
            copies[id(x)].keras_mask = copies.get(id(x.keras_mask), x.keras_mask)

        def real_steps(y: Any) -> Any:
            if not isinstance(y, Padded):
                return y
            cut = [
                slice(int(y.lengths(axis)[0])) if axis in y.time_axes else slice(None)
                for axis in range(y.ndim)
            ]
            return ops.convert_to_numpy(y.values)[tuple(cut)]

        def compute() -> list[Any]:
            arguments = replacing(self.arguments, lambda x: copies[id(x)])
            try:
                outputs = tree.flatten(self.follow(batch, arguments))
            except NoRule:  # Unlike an error, this would not stop the stock layer.
                self.has_diverged = True
                raise
            return [real_steps(z) for y in outputs for z in (y, getattr(y, "keras_mask", None))]

        return outcome(compute)

    def _agree(self, actual: Outcome | None, expected: Outcome) -> bool:
        if actual is None or len(actual.outputs) != len(expected.outputs):
            return False
        for i, (got, wanted) in enumerate(zip(actual.outputs, expected.outputs, strict=True)):
            if got is None or wanted is None:
                if i % 2 == 0 and got is not wanted:
                    return False
                continue  # Keras gives an output that has no mask the one from `compute_mask`.
            if tuple(got.shape) != tuple(wanted.shape) and len(got.shape) == len(wanted.shape):
                self.is_loose = True
                got = ops.convert_to_numpy(got)[tuple(map(slice, wanted.shape))]
            if not are_close(got, wanted, self.precision):
                return False
        return self._have_one_effect(actual.sandbox, expected.sandbox)

    def _have_one_effect(self, actual: Sandbox, expected: Sandbox) -> bool:
        losses = [
            ops.cast(sum(ops.sum(ops.cast(x, "float32")) for x in s.losses), "float32")
            for s in (actual, expected)
        ]
        pairs = [losses]
        for weight in getattr(self.layer, "weights", ()):
            if id(weight) in actual.updates or id(weight) in expected.updates:
                pairs.append(
                    [s.updates.get(id(weight), (None, weight.value))[1] for s in (actual, expected)]
                )
        return all(are_close(got, wanted, self.precision) for got, wanted in pairs)
