"""Learning what a part that cannot be followed returns, by calling it."""

import bisect
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops, tree

from keras_prep.analysis.samples import are_close, lowest_precision, resampled
from keras_prep.analysis.subject import is_stateful
from keras_prep.analysis.verification import Lengths, Outcome, is_empty, outcome
from keras_prep.internals.scopes import Sandbox
from keras_prep.padded.signals import NoRule, Refusal, mixing_rows
from keras_prep.padded.tensor import Axis, Rows
from keras_prep.padded.timeline import Accepted, Timeline
from keras_prep.running.by_length import (
    ByLength,
    NewSteps,
    Result,
    batch_statistics,
    call_apart,
    operands_of,
)
from keras_prep.running.whole import Whole, with_masks

_SCANNED, _LONG = 64, 131


class Failure(NoRule):
    """The stock part itself raises this error."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class Examination:
    """The calls of one part, whose arguments in the analysis have no padding.

    Args:
        join: Is told of roots that the part takes at equal lengths only.
        takes_one_width: Whether the model around it was made for the batch's width.
    """

    def __init__(
        self,
        part: keras.Operation,
        arguments: Any,
        training: bool | None,
        join: Callable[[int, int], None],
        takes_one_width: bool,
    ) -> None:
        self.part, self.arguments, self.training, self.join = part, arguments, training, join
        self.takes_one_width = takes_one_width
        self.operands = operands_of(arguments)
        self.batch = self.operands[0].batch
        self.widths: Lengths = dict(self.batch.widths)
        self.timelines = list(
            dict.fromkeys(x.timeline(a) for x in self.operands for a in x.time_axes)
        )
        self.roots = sorted({root for timeline in self.timelines for root in timeline.roots})
        self.rows = self.operands[0].rows
        self.count = self.operands[0].sizes[self.operands[0].rows_axis]

    def way(self) -> ByLength | Whole:
        if any(x.rows != self.rows for x in self.operands):
            raise NoRule
        try:
            with Sandbox() as sandbox:
                results = self._results(self.widths)
        except Exception as error:  # Users' code fails in every way.
            self._join_if_paired(self.roots, min(self.widths.values()))
            raise Failure(error) from None
        self.full = Outcome(with_masks(results), sandbox)
        if any(y is not None and not ops.is_tensor(y) for y in self.full.outputs):
            raise NoRule
        if is_empty(self.full.outputs):
            raise Failure(ValueError(f"{self.part.name!r} returns no steps"))
        if not self.timelines:
            return Whole([self._rows_by_size(y) for y in self.full.outputs])
        if is_stateful(self.part):
            raise Refusal(
                self.part,
                "it is stateful, and cannot be followed",
                "Write its `call` with `keras.ops`",
            )

        shortest = {root: self._shortest(root) for root in self.roots}
        for root, steps in shortest.items():
            if root >= 0:
                self.batch.require(Timeline((root,)), steps)
        axes = self._axes(shortest)
        if (
            all(root >= 0 and shortest[root] == self.widths[root] for root in self.roots)
            and self.is_fixed
        ):
            return Whole(axes)
        self._require_rows_apart(axes)
        self.batch.note("pooled", self.roots)
        least = {
            t: t.length({**self.widths, **shortest})
            for t in self.timelines
            if t.roots[0] < 0 or len(t.roots) > 1
        }
        known = [
            y
            if y is None
            else Result(
                each,
                tuple(n if a is None else None for a, n in zip(each, y.shape, strict=True)),
                keras.backend.standardize_dtype(y.dtype),
            )
            for y, each in zip(self.full.outputs, axes, strict=True)
        ]
        return ByLength(
            tree.map_structure(lambda _: 0, results), known, least, self._summed_losses()
        )

    def _summed_losses(self) -> tuple[bool, ...]:
        """For each of its penalties, whether it grows with the number of rows."""
        if not self.full.sandbox.losses:
            return ()
        few, many = (self._try({}, rows=[0, 1] * count) for count in (1, 4))
        if few is None or many is None:
            raise NoRule
        pairs = zip(few.sandbox.losses, many.sandbox.losses, strict=True)
        return tuple(bool(abs(ops.sum(more)) > 2 * abs(ops.sum(less))) for less, more in pairs)

    def _results(self, lengths: Lengths, rows: Any = None) -> Any:
        return call_apart(
            self.part, self.arguments, lambda x: resampled(x, lengths, rows), self.training
        )

    def _try(self, changes: Lengths, rows: Any = None) -> Outcome | None:
        found = outcome(lambda: with_masks(self._results({**self.widths, **changes}, rows)))
        return None if found is None or is_empty(found.outputs) else found

    def _rows_by_size(self, y: Any) -> tuple[Axis, ...] | None:
        shape = () if y is None else tuple(y.shape)
        if self.count not in shape:
            return None
        return tuple(self.rows if i == shape.index(self.count) else None for i in range(len(shape)))

    def _join_if_paired(self, roots: list[int], length: int) -> None:
        sources = [root for root in roots if root >= 0]
        if len(sources) > 1 and self._try(dict.fromkeys(sources, length)):
            self.join(*sources[:2])

    def _accepted(self, root: int) -> list[int]:
        accepted = self.batch.accepted.get(root, Accepted())
        return sorted({int(accepted.lengthen(n)) for n in range(1, self.widths[root] + 1)})

    def _shortest(self, root: int) -> int:
        """The least length for one root that has an answer, with the others at their widths."""
        lengths = self._accepted(root)

        def works(length: int) -> bool:
            return self._try({root: length}) is not None

        found = next(filter(works, lengths[:_SCANNED]), None)
        if found is None:
            found = lengths[
                bisect.bisect_left(
                    lengths, True, min(_SCANNED, len(lengths) - 1), len(lengths) - 1, key=works
                )
            ]
        if (
            found == 1
            and len(lengths) > 2
            and not works(lengths[-2])
            and not works(lengths[len(lengths) // 2])
        ):
            found = next(filter(works, lengths[1:]))  # One step only broadcasts.
            found = found if found == self.widths[root] else 1
        if found == self.widths[root] > lengths[0]:
            self._join_if_paired(self.roots, lengths[len(lengths) // 2])
            # It may take this length only because something else has it too.
            if len(self.roots) > 1 or not (self.takes_one_width or works(2 * found)):
                raise NoRule
        constants = [x for x in tree.flatten(self.arguments) if ops.is_tensor(x) and len(x.shape)]
        if found > lengths[0] and constants:  # They may have been made for the batch's width.
            raise NoRule
        return found

    def _axes(self, shortest: Lengths) -> list[Any]:
        """What each axis of each output means, from how its size follows the rows and lengths."""
        two = self._try({}, rows=[0, 1])
        if two is None:
            raise NoRule
        trials: list[tuple[Lengths, Outcome]] = [(self.widths, self.full)]
        for root in self.roots:
            lengths = [n for n in self._accepted(root) if n >= shortest[root]]
            long = int(
                self.batch.accepted.get(root, Accepted()).lengthen(max(_LONG, 2 * lengths[-1] + 1))
            )
            for length in {
                lengths[0],
                lengths[len(lengths) // 2],
                lengths[len(lengths) // 2 - 1],
                long,
            } - {lengths[-1]}:
                if found := self._try({root: length}):
                    trials.append(({**self.widths, root: length}, found))
        self.is_fixed = len(trials) == 1
        known = {
            tuple(t.length(lengths) for lengths, _ in trials): t for t in reversed(self.timelines)
        }
        new: dict[tuple[int, ...], NewSteps] = {}

        def meaning(i: int, axis: int) -> Any:
            sizes = tuple(found.outputs[i].shape[axis] for _, found in trials)
            if two.outputs[i].shape[axis] != sizes[0]:
                if set(sizes) != {self.count} or two.outputs[i].shape[axis] != 2:
                    raise mixing_rows(self.part)
                return self.rows
            if sizes in known:
                return known[sizes]
            if len(set(sizes)) > 1 and self.rows.folded:
                raise NoRule
            return None if len(set(sizes)) == 1 else new.setdefault(sizes, NewSteps(len(new)))

        axes: list[Any] = []
        for i, y in enumerate(self.full.outputs):
            axes.append(
                None if y is None else tuple(meaning(i, axis) for axis in range(len(y.shape)))
            )
            if y is not None and sum(isinstance(axis, Rows) for axis in axes[-1]) != 1:
                raise mixing_rows(self.part)
        return axes

    def _require_rows_apart(self, axes: list[Any]) -> None:
        """Refuse a part in which a row's result, or a weight's update, depends on other rows."""
        other = self._try({}, rows=[0] + [1] * (self.count - 1))
        if other is None:
            raise NoRule
        updates = [
            (other.sandbox.updates.get(id(w)), self.full.sandbox.updates.get(id(w)))
            for w in getattr(self.part, "weights", ())
        ]
        if not all(are_close(a[1], b[1]) for a, b in updates if a and b):
            raise batch_statistics(self.part)
        if not self._same_first_row(other, axes):
            again = self._try({})
            if again is not None and self._same_first_row(again, axes):  # It is not just random.
                raise batch_statistics(self.part) if self.training else mixing_rows(self.part)

    def _same_first_row(self, other: Outcome, axes: list[Any]) -> bool:
        def first(y: Any, each: Any) -> Any:
            return np.take(ops.convert_to_numpy(y), 0, each.index(self.rows))

        return all(
            are_close(first(a, each), first(b, each), lowest_precision(self.part))
            for a, b, each in zip(other.outputs, self.full.outputs, axes, strict=True)
            if each is not None
        )
