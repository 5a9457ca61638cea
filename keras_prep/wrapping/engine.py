"""One call of a wrapper: from its analysis and its padding to its finished outputs."""

import contextlib
from dataclasses import dataclass, replace
from typing import Any

import keras
from keras import ops, tree

from keras_prep import masks, sentinel
from keras_prep.analysis import Input, Subject, analyse
from keras_prep.analysis.reading import first_reading, layer_shape
from keras_prep.analysis.subject import (
    arranged,
    call_layer,
    declared_inputs,
    inputs_of,
    static_size,
)
from keras_prep.internals.interception import intercepting
from keras_prep.internals.layers import sublayers
from keras_prep.kernels import uncompiled
from keras_prep.padded.batch import Batch
from keras_prep.padded.signals import NoRule, Refusal, RefusalError
from keras_prep.padded.timeline import Accepted, Timeline
from keras_prep.running.by_length import ByLength
from keras_prep.running.findings import Findings, Output
from keras_prep.running.inputs import (
    is_stock_work,
    padded_inputs,
    real_steps,
    static_input,
    tests_for,
)
from keras_prep.running.outputs import extent_of, finished, keeps_positions
from keras_prep.running.runner import Runner
from keras_prep.typing import Tensor
from keras_prep.validation import NO_TEXT, differ
from keras_prep.wrapping.options import groups_by_position, value_for_each

_MOST_KINDS = 16


@dataclass
class Request:
    """The arguments of one call, flattened, and what has been found for calls of its kind."""

    subject: Subject
    tensors: list[Tensor]
    incoming: list[Tensor]
    findings: Findings
    tests: dict[int, dict[int, float | None]]


class Engine:
    """The state of one wrapper.

    Attributes:
        is_called: Whether the wrapper has been called, rather than only built.
        time_axes: Those of each output, in the last real call.
        mask_shapes: The shape of each output's mask, or None, for the last symbolic call.
    """

    def __init__(
        self,
        layer: keras.Layer,
        owner: str,
        mask_value: Any,
        data_format: str,
        sequences: Any,
        takes_time_last: bool = False,
    ) -> None:
        self.layer, self.owner = layer, owner
        self.mask_value, self.data_format, self.sequences = mask_value, data_format, sequences
        self.takes_time_last, self.is_called = takes_time_last, False
        self.time_axes: list[tuple[int, ...]] = []
        self.mask_shapes: list[Any] = []
        self._known: list[tuple[Subject, Findings]] = []
        self._forced: set[int] = set()

    def forget(self) -> None:
        self._known.clear()

    @property
    def by_length(self) -> list[keras.Operation]:
        parts = [part for _, findings in self._known for part in findings.by_length]
        return list(
            {
                part.name if isinstance(part, keras.Layer) else type(part): part for part in parts
            }.values()
        )

    def unruled_operations(self, part: keras.Operation) -> list[str]:
        """The operations for which one of the parts in `by_length` runs so."""
        ways = (way for _, findings in self._known for way in findings.decisions.values())
        own = (way for way in ways if isinstance(way, ByLength) and way.holder is part)
        return sorted({way.operation for way in own if way.operation})

    def shortest_lengths(self) -> list[int]:
        if not self._known:
            raise ValueError(f"{self.owner} has not been built yet. Call it on a batch first.")
        findings = self._known[-1][1]
        roots = [group.members[0] for group in findings.reading.groups]
        return [int(findings.accepted.get(root, Accepted()).lengthen(1)) for root in roots]

    def specs_for(self, input_shape: Any) -> Any:
        """Symbolic inputs of these shapes, in the dtypes that the layer was last seen to take."""
        specs = arranged(self.layer, tree.map_shape_structure(keras.KerasTensor, input_shape))
        known = self._known[-1][0].inputs if self._known else declared_inputs(self.layer)
        flat = tree.flatten(specs)
        if known and len(known) == len(flat):
            flat = [
                keras.KerasTensor(x.shape, (x if like is None else like).dtype)
                for x, like in zip(flat, known, strict=True)
            ]
        return tree.pack_sequence_as(specs, flat)

    def prepare(self, inputs: Any, mask: Any, keywords: dict[str, Any]) -> Request:
        """Check the arguments, and analyse the layer if it has not met their kind."""
        is_for_each = (
            tree.is_nested(inputs)
            and tree.is_nested(mask)
            and len(tree.flatten(mask)) == len(tree.flatten(inputs))
        )
        given = tree.flatten(arranged(self.layer, mask)) if is_for_each else None
        inputs = arranged(self.layer, inputs)
        tensors = tree.flatten(inputs)
        if any(
            keras.backend.standardize_dtype(x.dtype) == "string" for x in tensors if x is not None
        ):
            raise ValueError(f"{self.owner} {NO_TEXT}")
        if given is None:
            mask = (
                mask
                if mask is None or keras.backend.is_keras_tensor(mask)
                else ops.convert_to_tensor(mask)
            )
            given = [
                mask if len(tensors) == 1 or self._may_have(x, mask) else None for x in tensors
            ]
        subject = Subject(
            self.layer,
            tree.map_structure(lambda _: 0, inputs),
            described := inputs_of(self.layer, inputs, given),
            tree.map_structure(_symbolic, keywords),
            self.data_format,
            groups_by_position(self.owner, self.sequences, described),
            self.takes_time_last,
        )
        for name, value in keywords.items():
            if name.endswith("mask") and any(hasattr(x, "shape") for x in tree.flatten(value)):
                raise ValueError(
                    f"{self.owner} cannot move `{name}` with the steps. Make it an input of a "
                    "model around the layer, and wrap that model."
                )
        findings = next((f for known, f in self._known if _is_like(subject, known, f)), None)
        incoming = self._checked_masks(
            subject, findings.reading if findings else first_reading(subject), tensors, given
        )
        findings = findings or self._analyse(subject)

        values = value_for_each(self.owner, self.mask_value, described)
        has_mask, dtypes = (
            [m is not None for m in incoming],
            [x.dtype if x else "" for x in described],
        )
        tests = {
            g.members[0]: tests_for(g, findings.reading, values, has_mask, dtypes)
            for g in findings.reading.groups
        }
        for i, value in (item for each in tests.values() for item in each.items()):
            sentinel.check_fits(self.owner, value, dtypes[i])
        self._check_widths(subject, findings)
        return Request(subject, tensors, incoming, findings, tests)

    def _may_have(self, x: Tensor, mask: Tensor) -> bool:
        """Whether one mask that is given for several inputs can be this one's."""
        if mask is None or x is None or len(x.shape) < 2:
            return False
        return not differ(x.shape[masks.time_axis(self.data_format, len(x.shape))], mask.shape[-1])

    def _checked_masks(
        self, subject: Subject, reading: Any, tensors: list[Tensor], given: list[Tensor]
    ) -> list[Tensor]:
        checked = []
        for i, (x, mask) in enumerate(zip(tensors, given, strict=True)):
            if i in reading.time_axes:
                axis = len(x.shape) - 1 if i in reading.transposed else reading.time_axes[i][0]
                if subject.given[i].shape[axis] == 0:
                    raise ValueError(
                        f"{self.owner} expects at least one step, which may be padding. "
                        f"Received shape {tuple(x.shape)}"
                    )
                mask = masks.as_mask(
                    self.owner,
                    mask,
                    x.shape,
                    axis,
                    any_rank=axis == 1 and mask is not None and len(mask.shape) > 2,
                )
            checked.append(mask)
        return checked

    def _check_widths(self, subject: Subject, findings: Findings) -> None:
        reading = findings.reading
        for group in reading.groups:
            shapes = [subject.given[i].shape for i in group.members]
            widths = {
                _own_shape(subject.given[i], i, findings)[reading.time_axes[i][0]]
                for i in group.members
            }
            if len(widths - {None}) > 1:
                raise ValueError(
                    f"{self.owner}: the inputs {list(group.members)} share their steps, so they "
                    f"must be padded to one length. Received shapes {shapes}"
                )

    def _analyse(self, subject: Subject) -> Findings:
        self._build_layer(subject)
        findings = analyse(subject, self._forced)
        self._known = [*self._known[1 - _MOST_KINDS :], (subject, findings)]
        return findings

    def _build_layer(self, subject: Subject) -> None:
        """Have the layer make its weights here, under the caller's name scope and policy."""
        reading = first_reading(subject)
        for i, x in subject.given.items():
            shape, times = layer_shape(x, i, reading), reading.time_axes.get(i, ())
            if x.declared and any(
                differ(n, d)
                for a, (n, d) in enumerate(zip(shape, x.declared, strict=True))
                if a and a not in times
            ):
                raise ValueError(
                    f"The model {self.layer.name!r} expects shape {x.declared}, but MaskZero "
                    f"would give it {shape}. Check the input and `data_format`."
                )
        if all(part.built for part in sublayers(self.layer)) or declared_inputs(self.layer):
            return
        for is_free in (False, True):  # The batch may be too short for the layer.

            def spec(i: int, x: Input | None, is_free: bool = is_free) -> Any:
                if x is None:
                    return None
                times = reading.time_axes.get(i, ()) if is_free else ()
                return keras.KerasTensor(
                    [None if a in times else n for a, n in enumerate(layer_shape(x, i, reading))],
                    x.dtype,
                )

            specs = tree.pack_sequence_as(
                subject.structure, [spec(i, x) for i, x in enumerate(subject.inputs)]
            )
            with contextlib.suppress(Exception):  # The analysis meets any error that is real.
                call_layer(self.layer, specs, **subject.keywords)
                return

    def real_steps(self, call: Request) -> dict[int, Tensor]:
        """The mask of each group of inputs, by its root."""
        reading = call.findings.reading
        return {
            g.members[0]: real_steps(
                g, reading, call.tests[g.members[0]], call.tensors, call.incoming
            )
            for g in reading.groups
        }

    def input_masks(self, inputs: Any, is_last: bool) -> list[Tensor]:
        """The mask of each leaf of `inputs` that has time last, or else second; None for others."""
        call = self.prepare(inputs, None, {})
        reading, real = call.findings.reading, self.real_steps(call)
        found = {}
        for group in reading.groups:
            for i in group.members:
                last = len(call.tensors[i].shape) - 1
                axes = (last,) if i in reading.transposed else reading.time_axes[i]
                if axes == (last if is_last else 1,):
                    found[id(call.tensors[i])] = real[group.members[0]]
        return [found.get(id(x)) for x in tree.flatten(inputs)]

    @uncompiled
    def run(
        self,
        inputs: Any,
        mask: Any,
        keywords: dict[str, Any],
        training: bool | None,
        within: Any = None,
    ) -> Any:
        """The wrapper's outputs. `within` has a mask for each root; all else is padding."""
        has_changed = False
        while True:
            call = self.prepare(inputs, mask, keywords)
            real = self.real_steps(call)
            if within is not None:
                real = {root: masks.both(each, within[root]) for root, each in real.items()}
            try:
                return self._run(call, real, keywords, training)
            except Refusal as refusal:
                raise RefusalError(str(refusal)) from None
            except NoRule as signal:  # This call has gone another way than the analysis did.
                culprit = id(signal.layer or self.layer)
                if has_changed and id(self.layer) in self._forced:
                    raise RefusalError(f"{self.owner} cannot run this call of its layer.") from None
                if has_changed:
                    self._forced.add(id(self.layer) if culprit in self._forced else culprit)
                has_changed = True
                self._known = [entry for entry in self._known if entry[1] is not call.findings]

    def _run(
        self,
        call: Request,
        real: dict[int, Tensor],
        keywords: dict[str, Any],
        training: bool | None,
    ) -> Any:
        findings = call.findings
        batch, inputs = padded_inputs(findings, call.tensors, call.incoming, real, call.tests)
        runner = Runner(batch, findings, training)
        if is_stock_work(findings, batch, real):
            runner.chosen[id(self.layer)] = findings.unpadded
        keywords = tree.map_structure(
            lambda x: static_input(batch, x) if ops.is_tensor(x) else x, keywords
        )
        with contextlib.closing(batch), intercepting():
            results = call_layer(
                self.layer,
                tree.pack_sequence_as(call.subject.structure, inputs),
                training,
                **keywords,
            )
            flat, data_format = tree.flatten(results), self._output_format(findings)
            known = (
                findings.outputs
                if len(flat) == len(findings.outputs)
                else [Output((), (), "", False)] * len(flat)
            )
            outputs = [
                finished(y, each, real, data_format) for y, each in zip(flat, known, strict=True)
            ]
        self.time_axes = [getattr(extent_of(y), "time_axes", ()) for y in outputs]
        return tree.pack_sequence_as(results, outputs)

    def _output_format(self, findings: Findings) -> str:
        return (
            "channels_first"
            if self.data_format == "channels_first"
            and not any(axes[0] > 1 for axes in findings.reading.time_axes.values())
            else "channels_last"
        )

    def output_specs(self, inputs: Any, mask: Any, keywords: dict[str, Any]) -> Any:
        """The wrapper's symbolic outputs."""
        call = self.prepare(inputs, mask, keywords)
        findings, given = call.findings, call.subject.given
        widths = {
            g.members[0]: _own_shape(given[g.members[0]], g.members[0], findings)[
                findings.reading.time_axes[g.members[0]][0]
            ]
            for g in findings.reading.groups
        }
        rows, batch = given[next(iter(widths))].shape[0], Batch(None, {}, findings.accepted)

        def size(axis: Any, features: int | None) -> Any:
            if not isinstance(axis, Timeline):
                return features if axis is None else rows
            if any(widths.get(root) is None for root in axis.roots):
                return None
            if keeps_positions(batch, axis):
                return widths[axis.roots[0]]
            return int(
                axis.length(
                    {
                        r: findings.accepted.get(r, Accepted()).lengthen(widths[r])
                        for r in axis.roots
                    }
                )
            )

        specs, self.mask_shapes = [], []
        for output in findings.outputs:
            shape = list(map(size, output.axes, output.shape))
            self.mask_shapes.append(
                output.mask_axes and tuple(map(size, output.mask_axes, output.mask_shape))
            )
            if output.is_sequence and self._output_format(findings) == "channels_first":
                shape.append(shape.pop(1))
            specs.append(keras.KerasTensor(shape, output.dtype) if output.dtype else None)
        return tree.pack_sequence_as(findings.structure, specs)


def _own_shape(x: Input, i: int, findings: Findings) -> Any:
    """The shape that the layer gets, whatever its `Input` says."""
    return layer_shape(replace(x, declared=None), i, findings.reading)


def _symbolic(x: Any) -> Any:
    if not (ops.is_tensor(x) or keras.backend.is_keras_tensor(x)):
        return x
    return keras.KerasTensor([None, *map(static_size, x.shape[1:])][: len(x.shape)], x.dtype)


def _is_like(subject: Subject, known: Subject, findings: Findings) -> bool:
    """Whether two calls differ only in the sizes of batch and time."""

    def kind(each: Subject) -> Any:
        inputs = []
        for i, x in each.given.items():
            times = findings.reading.time_axes.get(i, ())
            shape = [
                n for axis, n in enumerate(_own_shape(x, i, findings)) if axis and axis not in times
            ]
            inputs.append((i, x.name, x.dtype, x.mask_rank, len(x.shape), shape))
        leaves = tree.flatten_with_path(each.keywords)
        return inputs, [
            (path, (x.shape, x.dtype) if keras.backend.is_keras_tensor(x) else x)
            for path, x in leaves
        ]

    return bool(kind(subject) == kind(known))
