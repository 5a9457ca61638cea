"""Trying batches on a model until one runs through without teaching anything new."""

import collections
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import keras
import numpy as np
from keras import ops, tree

from keras_prep.analysis import reading as readings
from keras_prep.analysis.opaque import Failure
from keras_prep.analysis.prober import Facts, Join, ProbeBatch, Prober, Retry
from keras_prep.analysis.samples import FREE_FEATURES, sample, varied_weights
from keras_prep.analysis.subject import Input, Subject, call_layer
from keras_prep.internals.attachments import with_mask
from keras_prep.internals.interception import intercepting
from keras_prep.internals.layers import accepts, sublayers
from keras_prep.internals.scopes import Sandbox, eagerly
from keras_prep.padded.signals import NoRule, Refusal, RefusalError, mixing_rows
from keras_prep.padded.tensor import ROWS, Fill, Padded
from keras_prep.padded.timeline import Accepted, Timeline
from keras_prep.running.findings import Findings, Output
from keras_prep.running.inputs import static_input
from keras_prep.running.outputs import masked_axis, own_mask_of
from keras_prep.running.whole import Whole
from keras_prep.validation import describe

# Sizes that a model's own are unlikely to share, so that each can be recognised.
_ROWS, _WIDTHS = 7, (13, 17, 11, 19, 23)
# For a model that takes none of those, nor names a length of its own.
_NARROW, _WIDER = (5, 4), (96, 512)
_MOST_DEMANDS = 2
_WAVEFORM, _WIDEST = 2**14, 2**18


def analyse(subject: Subject, forced: set[int]) -> Findings:
    """Find how to run a built layer. `forced` has the ids of layers that must run by length."""

    def search() -> Findings:
        with Sandbox(varied_weights(subject.layer)), intercepting():
            try:
                return _Search(subject, forced).run()
            except Refusal as refusal:
                raise RefusalError(str(refusal)) from None

    with warnings.catch_warnings():  # They would be about batches that the user has never seen.
        warnings.simplefilter("ignore")
        return eagerly(search)


class _Search:
    def __init__(self, subject: Subject, forced: set[int]) -> None:
        self.subject, self.forced, self.facts = subject, forced, Facts()
        self.reading = readings.first_reading(subject)
        self.needs_mask, self.vocabulary = False, 3
        self.errors: list[Exception] = []
        stateful = [part for part in sublayers(subject.layer) if getattr(part, "stateful", False)]
        states = tree.flatten([getattr(part, "states", None) or [] for part in stateful])
        self.rows = states[0].shape[0] if states else _ROWS

    def run(self) -> Findings:
        if not self.reading.groups:
            raise ValueError(
                "MaskZero expects a sequence of rank 2 or more, batch axis included. Received "
                f"shapes {[x.shape for x in self.subject.given.values()]}"
            )
        while True:
            before = self.reading, self.needs_mask
            try:
                findings = self._at_any_width()
            except Failure as failure:
                self._give_way(failure)
                continue
            if findings is None or before != (self.reading, self.needs_mask):
                continue
            if dropped := readings.side_inputs(self.subject, self.reading, self.facts):
                self.reading = readings.without(self.reading, dropped)
                continue
            findings.reading = readings.with_deciders(
                self.subject, self.reading, self.facts, self.samples, self._stock
            )
            findings.is_recurrent = "recurrent" in self.facts
            return findings

    def _give_way(self, failure: Failure) -> None:
        """Try another reading, after the stock model has failed at every width."""
        subject, reading = self.subject, self.reading
        free = {
            i
            for i in reading.time_axes
            if self._shape(i)[1:3] == (None, None) and len(reading.time_axes[i]) == 1
        }
        flat = [
            g
            for g in reading.groups
            if all(len(subject.given[i].shape) == 2 and self._shape(i)[1] for i in g.members)
        ]
        flat = [g for g in flat if g.members[0] not in self.facts.get("ids", ())] or flat
        self.errors.append(failure.error)
        if self.vocabulary > 2 and any("int" in x.dtype for x in subject.given.values()):
            self.vocabulary = 2  # Ids may index a table of two, out of sight.
        elif free and len(reading.time_axes) > 1:
            self.reading = replace(
                reading, time_axes={**reading.time_axes, **dict.fromkeys(free, (1, 2))}
            )
        elif subject.sequences is None and 0 < len(flat) < len(reading.groups):
            self.reading = readings.without(reading, flat)
        elif not self.needs_mask and accepts(subject.layer, "mask"):
            self.needs_mask = True
        else:
            raise self.errors[0]

    def _shape(self, i: int) -> Any:
        return readings.layer_shape(self.subject.given[i], i, self.reading)

    def _attempts(self) -> Iterator[tuple[dict[int, int], bool]]:
        """Widths for the roots, and whether the model may take no others."""
        roots = [group.members[0] for group in self.reading.groups]
        free = {root: _WIDTHS[i % len(_WIDTHS)] for i, root in enumerate(roots)}
        yield free, False
        named = {}
        for root in roots:
            x, axis = self.subject.given[root], self.reading.time_axes[root][0]
            named[root] = (x.declared and x.declared[axis]) or self._shape(root)[axis]
        if any(named.values()):
            yield {root: named[root] or free[root] for root in roots}, True
        yield {root: _NARROW[i % len(_NARROW)] for i, root in enumerate(roots)}, False
        for width in _WIDER[: 1 if all(named.values()) else None]:
            yield dict.fromkeys(roots, width), False
        # Attention over so many steps would fill the memory, but a waveform is framed first.
        first = self.subject.given[roots[0]]
        is_waveform = "float" in first.dtype and self._shape(roots[0])[2:] in ((), (1,))
        if (
            is_waveform
            and not named[roots[0]]
            and not {"ids", "sequence"} & {k for k, v in self.facts.items() if v}
        ):
            yield dict.fromkeys(roots, _WAVEFORM), False

    def _at_any_width(self) -> Findings | None:
        """The findings, or None if the search must start again."""
        failures: list[tuple[bool, int, Failure]] = []
        for widths, is_fixed in self._attempts():
            try:
                return self._at(widths, is_fixed)
            except Failure as failure:
                failures.append((not is_fixed, len(failures), failure))
        raise min(failures)[2]

    def _at(self, widths: dict[int, int], is_fixed: bool) -> Findings | None:
        accepted: dict[int, Accepted] = {}
        suspects = collections.Counter[int]()
        while True:
            findings = Findings(
                self.reading,
                {id(part): part for part in sublayers(self.subject.layer)},
                accepted,
                needs_mask=self.needs_mask,
            )
            for root, each in () if is_fixed else accepted.items():
                widths[root] = int(each.lengthen(max(widths[root], 2 * each.shortest + 3)))
            if max(widths.values()) > _WIDEST and not is_fixed:
                raise Failure(
                    ValueError(
                        f"{describe(self.subject.layer)} takes no row of {_WIDEST} steps or fewer."
                    )
                )
            try:
                for training in (False, True):
                    self._probe(findings, widths, is_fixed, training)
            except Join as join:
                self.reading = readings.joined(self.subject, self.reading, join.roots)
                return None
            except Retry as retry:
                if self._reread():
                    return None
                suspects[id(retry.suspect)] += retry.suspect is not None
                if suspects[id(retry.suspect)] > _MOST_DEMANDS:
                    self.forced = {*self.forced, id(retry.suspect)}
                    return None
            else:
                return findings

    def _reread(self) -> bool:
        """Change the reading if the model has used an input as features, or as a square mask."""
        reading, features = self.reading, self.facts.pop("features", {})
        dropped = [group for group in reading.groups if group.members[0] in features]
        if dropped and (len(dropped) == len(reading.groups) or self.subject.sequences):
            root = dropped[0].members[0]
            raise RefusalError(
                f"MaskZero cannot keep padding out of {describe(features[root])}: it needs a "
                f"feature axis, but an input of shape {self.subject.given[root].shape} has one "
                "value per step. Give it (batch, time, features), or put an Embedding first."
            )
        self.reading = readings.without(reading, dropped)
        for i in self.facts.get("square", {}).keys() & self.reading.time_axes.keys():
            if len(self._shape(i)) == 3 and self._shape(i)[1] == self._shape(i)[2]:
                self.reading.time_axes[i] = (1, 2)
        return self.reading != reading

    def _sample(self, x: Input, shape: Any, i: int) -> Any:
        sizes = [self.rows, *(FREE_FEATURES if n is None else n for n in shape[1:])][: len(shape)]
        return sample(x, sizes, self.facts.get("ids", {}).get(i, self.vocabulary), seed=abs(i))

    def _keywords(self, batch: ProbeBatch | None) -> Any:
        def made_up(x: Any) -> Any:
            if not keras.backend.is_keras_tensor(x):
                return x
            values = self._sample(Input("", x.shape, x.dtype), x.shape, -1)
            return values if batch is None else static_input(batch, values)

        return tree.map_structure(made_up, self.subject.keywords)

    def _stock(self, arrays: list[Any]) -> Any:
        def tensor(i: int, values: Any) -> Any:
            rank = self.subject.given[i].mask_rank or 2 * (
                self.needs_mask and i in self.reading.time_axes
            )
            return with_mask(
                ops.convert_to_tensor(values),
                ops.ones(values.shape[:rank], "bool") if rank else None,
            )

        inputs = [
            values if values is None else tensor(i, values) for i, values in enumerate(arrays)
        ]
        with Sandbox():
            return call_layer(
                self.subject.layer,
                tree.pack_sequence_as(self.subject.structure, inputs),
                False,
                **self._keywords(None),
            )

    def _probe(
        self, findings: Findings, widths: dict[int, int], is_fixed: bool, training: bool
    ) -> None:
        subject, reading = self.subject, self.reading
        full = {
            root: ops.convert_to_tensor(np.ones((self.rows, n), bool)) for root, n in widths.items()
        }
        batch = ProbeBatch(self.rows, full, findings, self.facts, is_fixed)
        prober = Prober(batch, findings, training, self.forced)
        roots = {i: group.members[0] for group in reading.groups for i in group.members}
        self.samples: list[Any] = [None] * len(subject.inputs)
        inputs = list(self.samples)
        for i, x in subject.given.items():
            times, shape = reading.time_axes.get(i, ()), self._shape(i)
            values = self.samples[i] = self._sample(
                x, [widths[roots[i]] if a in times else n for a, n in enumerate(shape)], i
            )
            inputs[i] = values
            if shape:
                axes = [
                    ROWS,
                    *(Timeline((roots[i],)) if a in times else None for a in range(1, len(shape))),
                ]
                inputs[i] = Padded(batch, axes, values, fill=Fill.ZEROS, sources=frozenset([i]))
                inputs[i].is_input = True
                if rank := x.mask_rank or 2 * (self.needs_mask and bool(times)):
                    kept = (0, *times[:1]) if rank == 2 and times else range(rank)
                    ones = ops.ones([values.shape[a] for a in kept], "bool")
                    inputs[i].keras_mask = Padded(batch, [axes[a] for a in kept], ones)
        try:
            with Sandbox():
                outputs = call_layer(
                    subject.layer,
                    tree.pack_sequence_as(subject.structure, inputs),
                    training,
                    **self._keywords(batch),
                )
        except NoRule as signal:
            if isinstance(signal, Failure):
                raise
            if prober.refusal is not None:
                raise prober.refusal from None
            refusal = Refusal(
                subject.layer, "it has no answer for a row alone", "Apply it outside the wrapper"
            )
            raise Failure(RefusalError(str(refusal))) from None
        findings.work = batch.work
        if not training:
            findings.structure = tree.map_structure(lambda _: 0, outputs)
            findings.outputs = [self._output_of(y, batch) for y in tree.flatten(outputs)]
            if not batch.has_lengthened:
                findings.unpadded = _as_it_is(tree.flatten(outputs))

    def _output_of(self, y: Any, batch: ProbeBatch) -> Output:
        if y is None:
            return Output((), (), "", False)
        axes = y.axes if isinstance(y, Padded) else (ROWS, *[None] * len(y.shape))[: len(y.shape)]
        if tuple(y.shape)[:1] != (self.rows,) or axes[0] != ROWS:
            raise mixing_rows(self.subject.layer)
        batch.note("output", getattr(y, "roots", ()))
        values = np.asarray(
            ops.convert_to_numpy(getattr(y, "values", y) if isinstance(y, Padded) else y), "float64"
        )
        dtype = keras.backend.standardize_dtype(y.dtype)
        is_distribution = (
            keras.backend.is_float_dtype(dtype)
            and values.ndim > 1
            and values.shape[-1] > 1
            and axes[-1] is None
            and bool((values >= 0).all() and np.allclose(values.sum(-1), 1, atol=2e-2))
        )
        is_free = any(
            None in self._shape(i)[2:] and len(a) == 1 == a[0]
            for i, a in self.reading.time_axes.items()
        )
        shape = [
            None if axis or (is_free and 0 < a < len(axes) - 1) else n
            for a, (axis, n) in enumerate(zip(axes, y.shape, strict=True))
        ]
        output = Output(tuple(axes), tuple(shape), dtype, is_distribution)
        if isinstance(y, Padded) and (own := own_mask_of(y)) is not None:
            return output._replace(mask_axes=own.axes, mask_shape=tuple(own.shape))
        if isinstance(y, Padded) and (axis := masked_axis(y)) is not None:
            return output._replace(mask_axes=(ROWS, axes[axis]), mask_shape=(None, None))
        return output


def _as_it_is(outputs: list[Any]) -> Whole:
    """The way for one call of the stock model that returns outputs like these."""
    each = [(y, own_mask_of(y) if isinstance(y, Padded) else None) for y in outputs]
    return Whole([getattr(x, "axes", None) for pair in each for x in pair])
