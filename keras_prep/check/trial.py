"""Run a model with and without padding, and find the layers in which the two runs part."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np

from keras_prep.check.comparison import (
    TOLERANCES,
    Change,
    Row,
    compare,
    compare_layouts,
    difference,
)
from keras_prep.check.recording import Call, Recording, Value, record
from keras_prep.check.sequences import LAYOUTS, Example, Feed, positions
from keras_prep.internals.layers import sublayers
from keras_prep.layers import MaskZero

TRAINING = "training"
# A layer is to blame when its output is this much further off than its input.
AMPLIFICATION = 100
# With more steps than this, one pair of examples has to do.
LONG = 64

# An operation's id, and how often it has been called before.
Key = tuple[int, int]
# For each row, the number of its example and its layout.
Batch = list[tuple[int, str]]


@dataclass
class Finding:
    """What padding does to one call. `leaks` holds the layouts in which it gets in here."""

    call: Call
    change: Change | None = None
    leaks: set[str] = field(default_factory=set)
    takes_unmasked_steps: bool = False
    drops_mask: bool = False


class Trial:
    """The comparison of a model with itself. Make it inside `sandbox`.

    Attributes:
        findings: One for each call, in order. The last is the model's own.
        changes: The largest change of a real output for each layout, 0 if it is only rounding.
        untested: The reasons for which the result is incomplete.
        one_length: Whether part of the model takes one length only, so that padding could be
            moved there but not taken away.
    """

    def __init__(self, model: Any, feed: Feed) -> None:
        self.findings: dict[Key, Finding] = {}
        self.changes: dict[str, float] = {}
        self.untested: list[str] = []
        self.one_length = False
        self._model, self._feed = model, feed
        self._batches: list[Batch] = []
        layers = sublayers(model)
        self._tolerance = max(
            TOLERANCES.get(layer.compute_dtype, TOLERANCES["float32"]) for layer in layers
        )
        examples, alone = self._run_alone()
        for batch in self._batches:
            self._run_padded(examples, batch, alone, training=False)
        if self.untested:
            return
        if not any(self.changes.values()) and not self.one_length:
            self._check_outputs_can_tell(alone)
        if any(isinstance(x, keras.layers.BatchNormalization) and x.trainable for x in layers):
            self._run_in_training(examples)

    @property
    def ok(self) -> bool:
        return bool(self.changes) and not any(self.changes.values()) and not self.untested

    def _record(self, rows: list[Example], training: bool = False) -> Recording:
        return record(self._model, self._feed.batch(rows), training)

    def _run_alone(self) -> tuple[list[Example], list[Recording]]:
        """Return the first examples that the model can run unpadded, or else the very first."""
        attempts = []
        for examples in self._feed.examples():
            # A row is compared with the same row of the run that has its length.
            self._batches = self._plan(examples)
            runs = [
                self._record([examples[n - n % 2 + long] for n, _ in self._batches[0]])
                for long in range(2)
            ]
            for run in runs:
                outputs = [] if run.error else [value.array for value in run.calls[-1].outputs]
                if any(not array.size or (array != array).any() for array in outputs):
                    run.calls.pop()
                    run.error = "the output is empty or NaN"
            if not any(run.error for run in runs):
                return examples, runs
            attempts.append((examples, runs))
        self._batches = self._plan(attempts[0][0])
        return attempts[0]

    def _plan(self, examples: list[Example]) -> list[Batch]:
        """Put each example in each layout, in as many batches as a fixed batch size needs."""
        rows = [(number, layout) for number in range(len(examples)) for layout in LAYOUTS]
        size = self._feed.batch_size
        if max(self._feed.padded_lengths(examples)) > LONG or (size and size < len(rows)):
            rows = rows[: 2 * len(LAYOUTS)]
        size = size or len(rows)
        return [
            [rows[index % len(rows)] for index in range(start, start + size)]
            for start in range(0, len(rows), size)
        ]

    def _run_in_training(self, examples: list[Example]) -> None:
        """Batch statistics tie rows together, so compare whole batches, of one real length."""
        lengths = self._feed.padded_lengths(examples)
        examples = [
            [
                own[: min(len(short), len(long))] if steps else own
                for own, short, long, steps in zip(example, *examples[:2], lengths, strict=True)
            ]
            for example in examples
        ]
        for batch in self._batches:
            unpadded = self._record([examples[example] for example, _ in batch], training=True)
            self._run_padded(examples, batch, [unpadded] * 2, training=True)

    def _run_padded(
        self,
        examples: list[Example],
        batch: Batch,
        references: list[Recording],
        training: bool,
    ) -> None:
        lengths = self._feed.padded_lengths(examples)

        def run(only: str | None = None) -> Recording:
            rows = [self._feed.pad(examples[n], lengths, only or layout) for n, layout in batch]
            return self._record(rows, training)

        when = " in training" if training else ""
        padded = run()
        if padded.error:
            self._give_up(f"The model does not run on padded sequences{when}: {padded.error}")
            return
        calls = _by_key(padded)
        unpadded = [_by_key(reference) for reference in references]
        right_padded = {}
        if error := next((reference.error for reference in references if reference.error), None):
            right_padded = _by_key(run("right"))
        else:
            # A layer called once for each step has no call to be compared with.
            counts = Counter(key[0] for key in calls)
            counts.subtract(key[0] for key in unpadded[0])
            calls = {key: call for key, call in calls.items() if not counts[key[0]]}

        def measure(key: Key) -> list[tuple[str, Change | None, Change | None]]:
            measured = []
            for index, (example, layout) in enumerate(batch):
                real = [
                    np.isin(np.arange(steps), positions(len(own), steps, layout))
                    for own, steps in zip(examples[example], lengths, strict=True)
                    if steps
                ]
                row = Row(index, len(batch), layout, real)
                other = unpadded[example % 2].get(key)
                method = compare if other else compare_layouts
                if other := other or right_padded.get(key):
                    before = _largest(method, calls[key].inputs, other.inputs, row, every=False)
                    after = _largest(method, calls[key].outputs, other.outputs, row, every=True)
                    measured.append((TRAINING if training else layout, before, after))
            return measured

        again: dict[Key, Call] = {}
        blamed: set[int] = set()  # Models that hold a leaking layer are not leaks themselves.
        for key, call in calls.items():
            finding = self.findings.setdefault(key, Finding(call))
            if other := unpadded[0].get(key):
                _note_masks(finding, other)
            is_output = not call.parents
            for layout, before, after in measure(key):
                if after is None:
                    if is_output:
                        self._give_up("An output has no batch axis, so it cannot be compared.")
                    continue
                changed = after.relative > self._tolerance
                if changed:
                    again = again or _by_key(run())
                    if key in again and self._differ(call.outputs, again[key].outputs):
                        self._give_up(
                            f"'{call.operation.name}' gives another result on every call{when}, "
                            "so the effect of padding cannot be told from chance."
                        )
                        return
                finding.change = max(finding.change or Change(), after if changed else Change())
                came_in = before.relative if before else 0.0
                new = came_in <= self._tolerance and after.relative > AMPLIFICATION * came_in
                if changed and (new or is_output) and key[0] not in blamed:
                    finding.leaks.add(layout)
                    blamed.update(map(id, call.parents))
                if is_output:
                    largest = np.max([self.changes.get(layout, 0.0), after.absolute * changed])
                    self.changes[layout] = float(largest)
        if error:
            rest = [call for key, call in calls.items() if any(key not in run for run in unpadded)]
            self.one_length = True
            if not self._moving_padding_is_enough(rest, lengths):
                self.changes = {layout: size for layout, size in self.changes.items() if size}
                self._give_up(
                    f"The model does not run on unpadded sequences{when}, so padding could be "
                    f"moved but not taken away: {error}"
                )

    def _moving_padding_is_enough(self, calls: list[Call], lengths: list[int]) -> bool:
        """A layer that sees steps may count the padded ones, wherever they stand.

        That leaves layers that get none, such as a Dense after a wrapped Flatten, and MaskZero.
        """
        inner = [call for call in calls if not isinstance(call.operation, keras.Model)]
        models = [call for call in calls if isinstance(call.operation, keras.Model)]
        return (
            bool(inner)
            and all(
                isinstance(call.operation, keras.Function | keras.Sequential) for call in models
            )
            and all(spec.steps for spec in self._feed.inputs if spec.time_axis)
            and not any(found.leaks for found in self.findings.values())
            and all(
                isinstance(call.operation, MaskZero)
                or all(x.array.ndim == 2 and x.array.shape[1] not in lengths for x in call.inputs)
                for call in inner
            )
        )

    def _check_outputs_can_tell(self, alone: list[Recording]) -> None:
        """Unchanged outputs prove little if nothing changes them, or if they are 0 or 1."""
        first, second = (run.calls[-1].outputs for run in alone)
        numbers = [value.array for value in first if value.array.dtype.kind not in "biu"]
        leaks = [found.call.operation.name for found in self.findings.values() if found.leaks]
        if not first or (numbers and not self._differ(first, second)):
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
        return any(
            difference(one.array, other.array).relative > self._tolerance
            for one, other in zip(first, second, strict=False)
        )

    def _give_up(self, reason: str) -> None:
        if reason not in self.untested:
            self.untested.append(reason)


def _is_coarse(value: Value) -> bool:
    array = value.array.astype("float64")
    return bool(np.allclose(array, array.round(), rtol=0, atol=1e-3))


def _by_key(recording: Recording) -> dict[Key, Call]:
    counts: Counter[int] = Counter()
    calls = {}
    for call in recording.calls:
        calls[id(call.operation), counts[id(call.operation)]] = call
        counts[id(call.operation)] += 1
    return calls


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


def _note_masks(finding: Finding, unpadded: Call) -> None:
    """A tensor whose shape depends on the padding has steps, and needs a mask."""

    def lacks_mask(padded: list[Value], reference: list[Value]) -> bool:
        return any(
            one.mask is None and one.array.dtype != bool and one.array.shape != other.array.shape
            for one, other in zip(padded, reference, strict=False)
        )

    call = finding.call
    finding.takes_unmasked_steps = lacks_mask(call.inputs, unpadded.inputs)
    finding.drops_mask = any(value.mask is not None for value in call.inputs) and lacks_mask(
        call.outputs[:1], unpadded.outputs
    )
