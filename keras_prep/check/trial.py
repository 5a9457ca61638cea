"""Run a model with and without padding, and find the layers in which the two runs part."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np

from keras_prep.check.comparison import (
    TOLERANCES,
    Change,
    Row,
    Value,
    compare,
    compare_layouts,
    difference,
)
from keras_prep.check.examples import EXAMPLES, LAYOUTS, Examples, Lengths, Rows, Sizes, real_steps
from keras_prep.check.inputs import whole_wrapper, wrappers_in
from keras_prep.check.recording import Key, Recording, Visit, record, visible
from keras_prep.check.report import passes
from keras_prep.check.stock import unwrapped
from keras_prep.internals.layers import sublayers
from keras_prep.layers import MaskZero

TRAINING, UNPADDED = "training", "unpadded"
# A layer is to blame when its output is this much further off than its input.
AMPLIFICATION = 100
# With more steps than this, one pair of examples has to do.
LONG = 64
# How far a layer is taken to look, unless the model shows a larger dilation.
REACH = 64


@dataclass
class Finding:
    """What padding does to one visit. `leaks` holds the layouts in which it gets in here."""

    visit: Visit
    change: Change | None = None
    leaks: set[str] = field(default_factory=set)
    takes_unmasked_steps: bool = False
    drops_mask: bool = False


class Trial:
    """The comparison of a model with its stock layers on unpadded rows. Make it inside `sandbox`.

    Attributes:
        findings: One for each visit, in order. The last is the model's own.
        changes: The largest change of a real output for each layout, 0 if it is only rounding.
        untested: The reasons for which the result is incomplete.
        one_length: Whether part of the model takes one length only, so that padding could be
            moved there but not taken away.
    """

    def __init__(self, model: Any, examples: Examples, layouts: Sequence[str]) -> None:
        self.findings: dict[Key, Finding] = {}
        self.changes: dict[str, float] = {}
        self.untested: list[str] = []
        self.one_length = False
        self._model, self._examples = model, examples
        self._expected: dict[Any, Recording] = {}
        layers = sublayers(model)
        self._tolerance = max(
            TOLERANCES.get(x.compute_dtype, TOLERANCES["float32"]) for x in layers
        )
        candidates = examples.first_sizes()
        self._wrappers = self._wrappers_of_sequences(candidates[0], layouts)

        sizes = self._first_that_runs(candidates, layouts)
        if sizes:
            self._compare(sizes, layouts)
        else:  # Padding can only be moved, which needs the other sides too.
            runs = (
                s for s in candidates if not self._alone(s.padded, self._rows(s, layouts)).error
            )
            sizes = next(runs, candidates[0])
            self._compare(sizes, LAYOUTS)
            for layout in set(LAYOUTS) - set(layouts):
                if self.changes.pop(layout, 0) and not any(self.changes.values()):
                    self._give_up("The model takes one length only, and depends on the padding.")
        if self.untested:
            return
        if self._wrappers:
            self._compare_unpadded(sizes, layouts)

        clean = [layout for layout in layouts if not self.changes.get(layout)]
        if clean and not self.one_length and (reach := _reach(model)):
            wide = examples.wide_sizes(sizes, reach)
            if wide_sizes := self._first_that_runs(wide, clean):
                self._compare(wide_sizes, clean)
        if self.ok and not self.one_length:
            self._check_outputs_can_tell(sizes, layouts)
        if any(isinstance(x, keras.layers.BatchNormalization) and x.trainable for x in layers):
            # Batch statistics tie rows together, so compare whole batches, of one real length.
            self._compare(sizes._replace(long=sizes.short), layouts, training=True)

    @property
    def ok(self) -> bool:
        return passes(self.changes, self.untested)

    def _batches(self, sizes: Sizes, layouts: Sequence[str]) -> list[Rows]:
        """Put each example in each layout, in as many batches as a fixed batch size needs."""
        rows = [(number, layout) for number in range(EXAMPLES) for layout in layouts]
        size = self._examples.inputs.each[0].shape[0]
        if max(sizes.padded.values()) > LONG or (size and size < len(rows)):
            rows = rows[: 2 * len(layouts)]
        size = size or len(rows)
        return [
            [rows[index % len(rows)] for index in range(start, start + size)]
            for start in range(0, len(rows), size)
        ]

    def _rows(self, sizes: Sizes, layouts: Sequence[str]) -> Rows:
        return self._batches(sizes, layouts)[0]

    def _unpadded(self, lengths: Lengths, rows: Rows, training: bool = False) -> Recording:
        batch = self._examples.batch(rows, Sizes(lengths, lengths, lengths))
        return record(self._model, batch, training)

    def _alone(self, lengths: Lengths, rows: Rows, training: bool = False) -> Recording:
        """What is expected: the stock layers, on these examples at one length."""
        key = (*sorted(lengths.items()), *(number for number, _ in rows), training)
        if key not in self._expected:
            with unwrapped(self._wrappers):
                run = self._expected[key] = self._unpadded(lengths, rows, training)
            if any(not y.array.size or (y.array != y.array).any() for y in run.outputs):
                run.visits.popitem()
                run.error = "the output is empty or NaN"
        return self._expected[key]

    def _wrappers_of_sequences(self, sizes: Sizes, layouts: Sequence[str]) -> list[MaskZero]:
        """A wrapper on an input that the check does not pad may meet the caller's own padding."""
        wrappers, inputs = wrappers_in(self._model), self._examples.inputs
        if not wrappers or len(inputs.roots) == len(inputs.each):
            return wrappers
        rows = self._rows(sizes, layouts)
        short, full = (self._unpadded(n, rows).visits for n in (sizes.short, sizes.padded))
        same = {
            k[0] for k in short.keys() & full if not self._differ(short[k].inputs, full[k].inputs)
        }
        return [wrapper for wrapper in wrappers if id(wrapper) not in same]

    def _first_that_runs(self, candidates: list[Sizes], layouts: Sequence[str]) -> Sizes | None:
        """The first sizes that the stock model takes. A table of positions may be too short."""
        for sizes in candidates:
            rows = self._rows(sizes, layouts)
            if not any(self._alone(lengths, rows).error for lengths in sizes[::-1]):
                return sizes
        return None

    def _compare_unpadded(self, sizes: Sizes, layouts: Sequence[str]) -> None:
        """The first law: with no padding, a wrapper changes nothing."""
        rows = self._rows(sizes, layouts)
        expected, run = self._alone(sizes.padded, rows), self._unpadded(sizes.padded, rows)
        if error := run.error or expected.error:
            self._give_up(f"The wrapped and the stock model could not be compared: {error}")
            return
        is_first = True
        for key, visit in run.visits.items():
            if key in expected.visits and key in self.findings:
                change = difference(visit.outputs, expected.visits[key].outputs)
                changed = change.relative > self._tolerance
                if changed and is_first and isinstance(visit.operation, MaskZero):
                    self.findings[key].leaks.add(UNPADDED)
                    is_first = False
                if not visit.parents:
                    self.changes[UNPADDED] = change.absolute if changed else 0.0

    def _compare(self, sizes: Sizes, layouts: Sequence[str], training: bool = False) -> None:
        for rows in self._batches(sizes, layouts):
            references = [self._alone(lengths, rows, training) for lengths in sizes[:2]]
            self._compare_batch(rows, sizes, references, training)

    def _compare_batch(
        self, rows: Rows, sizes: Sizes, references: list[Recording], training: bool
    ) -> None:
        def run(only: str | None = None) -> Recording:
            batch = self._examples.batch([(n, only or layout) for n, layout in rows], sizes)
            return record(self._model, batch, training)

        when = " in training" if training else ""
        padded = run()
        if padded.error:
            self._give_up(f"The model does not run on padded sequences{when}: {padded.error}")
            return
        visits, unpadded = padded.visits, [reference.visits for reference in references]
        right_padded = {}
        if error := next((reference.error for reference in references if reference.error), None):
            right_padded = run("right").visits
        else:
            # A layer called once for each step has no visit to be compared with.
            counts = Counter(key[0] for key in visits)
            counts.subtract(key[0] for key in unpadded[0])
            visits = {key: visit for key, visit in visits.items() if not counts[key[0]]}
        places = [
            Row(index, len(rows), list(real_steps(*row, sizes).values()))
            for index, row in enumerate(rows)
        ]

        def measure(key: Key) -> list[tuple[str, Change | None, Change | None]]:
            measured = []
            for row, (example, layout) in zip(places, rows, strict=True):
                other = unpadded[example % 2].get(key)
                method = compare if other else compare_layouts
                if other := other or right_padded.get(key):
                    before = _largest(method, visits[key].inputs, other.inputs, row, every=False)
                    after = _largest(method, visits[key].outputs, other.outputs, row, every=True)
                    measured.append((TRAINING if training else layout, before, after))
            return measured

        again: dict[Key, Visit] = {}
        blamed: set[int] = set()  # Models that hold a leaking layer are not leaks themselves.
        for key, visit in visits.items():
            finding = self.findings.setdefault(key, Finding(visit))
            if other := unpadded[0].get(key):
                _note_masks(finding, visit, other)
            is_output = not visit.parents
            for layout, before, after in measure(key):
                if after is None:
                    if is_output:
                        self._give_up("An output has no batch axis, so it cannot be compared.")
                    continue
                changed = after.relative > self._tolerance
                if changed:
                    again = again or run().visits
                    if key in again and self._differ(visit.outputs, again[key].outputs):
                        self._give_up(
                            f"'{visit.operation.name}' gives another result on every call{when}, "
                            "so the effect of padding cannot be told from chance."
                        )
                        return
                finding.change = max(finding.change or Change(), after if changed else Change())
                came_in = before.relative if before else 0.0
                new = came_in <= self._tolerance and after.relative > AMPLIFICATION * came_in
                if changed and (new or is_output) and key[0] not in blamed:
                    finding.leaks.add(layout)
                    blamed.update(map(id, visit.parents))
                if is_output:
                    largest = np.max([self.changes.get(layout, 0.0), after.absolute * changed])
                    self.changes[layout] = float(largest)
        if error:
            rest = [v for key, v in visits.items() if any(key not in run for run in unpadded)]
            self.one_length = True
            if not self._moving_padding_is_enough(rest, sizes.padded):
                self.changes = {layout: size for layout, size in self.changes.items() if size}
                self._give_up(
                    f"The model does not run on unpadded sequences{when}, so padding could be "
                    f"moved but not taken away: {error}"
                )

    def _moving_padding_is_enough(self, visits: list[Visit], widths: Lengths) -> bool:
        """A layer that sees steps may count the padded ones, wherever they stand.

        That leaves layers that get none, such as a Dense after a wrapped Flatten, and MaskZero.
        """

        def is_safe(visit: Visit) -> bool:
            part = visit.operation
            if whole_wrapper(part) or isinstance(part, keras.Function | keras.Sequential):
                return True
            return not isinstance(part, keras.Model) and all(
                x.array.ndim == 2 and x.array.shape[1] not in widths.values() for x in visit.inputs
            )

        return (
            any(not isinstance(visit.operation, keras.Model) for visit in visits)
            and all(map(is_safe, visits))
            and widths == self._examples.widths
            and not any(found.leaks for found in self.findings.values())
        )

    def _check_outputs_can_tell(self, sizes: Sizes, layouts: Sequence[str]) -> None:
        """Unchanged outputs prove little if nothing changes them, or if they are 0 or 1."""
        rows = self._rows(sizes, layouts)
        first, second = (self._alone(lengths, rows).outputs for lengths in sizes[:2])
        rolled = [Value(np.roll(value.array, len(layouts), 0), None) for value in first]
        has_numbers = any(value.array.dtype.kind not in "biu" for value in first)
        leaks = [found.visit.operation.name for found in self.findings.values() if found.leaks]
        if not first or (has_numbers and not self._differ(first * 2, second + rolled)):
            self._give_up(
                "The model gives the same output for different sequences, so a change by "
                "padding would not show. Pass real sequences as `x`."
            )
        elif leaks and any(_is_coarse(value) for value in first):
            self._give_up(
                f"Padding changes the output of '{leaks[0]}', and the model's outputs are too "
                "coarse to show whether that matters. Check a model that ends in scores."
            )

    def _differ(self, first: list[Value], second: list[Value]) -> bool:
        return difference(first, second).relative > self._tolerance

    def _give_up(self, reason: str) -> None:
        if reason not in self.untested:
            self.untested.append(reason)


def _reach(model: Any) -> int:
    """How far apart steps must lie to show every leak, or 0 if that would only cost time.

    Long rows are slow in a recurrent layer, and stock layers look far only through a dilation.
    """
    parts = [*sublayers(model), *visible(model)]
    dilation = max(int(np.max(getattr(part, "dilation_rate", 1))) for part in parts)
    is_plain = dilation == 1 and all(
        type(part).__module__.startswith(("keras.", "keras_prep."))
        and not isinstance(part, keras.layers.Lambda)
        for part in parts
    )
    is_recurrent = any(isinstance(part, keras.layers.RNN) for part in parts)
    return 0 if is_plain and is_recurrent else max(REACH, dilation)


def _is_coarse(value: Value) -> bool:
    array = value.array.astype("float64")
    return bool(np.allclose(array, array.round(), rtol=0, atol=1e-3))


def _largest(
    method: Callable[[Value, Value, Row], Change | None],
    padded: list[Value],
    reference: list[Value],
    row: Row,
    every: bool,
) -> Change | None:
    """Return the largest change among tensors. With `every`, all of them must be comparable."""
    changes = [method(one, other, row) for one, other in zip(padded, reference, strict=False)]
    if every and (None in changes or len(padded) != len(reference)):
        return None
    return max((change for change in changes if change), default=None)


def _note_masks(finding: Finding, visit: Visit, unpadded: Visit) -> None:
    """A tensor whose shape depends on the padding has steps, and needs a mask."""

    def lacks_mask(padded: list[Value], reference: list[Value]) -> bool:
        return any(
            one.mask is None and one.array.dtype != bool and one.array.shape != other.array.shape
            for one, other in zip(padded, reference, strict=False)
        )

    finding.takes_unmasked_steps = lacks_mask(visit.inputs, unpadded.inputs)
    finding.drops_mask = any(value.mask is not None for value in visit.inputs) and lacks_mask(
        visit.outputs[:1], unpadded.outputs
    )
