"""The definition: the stock part, called in the ordinary way, on the rows of each length."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from keras_prep import masks
from keras_prep.internals.callers import is_exporting, is_inferring_shapes
from keras_prep.internals.layers import forward, in_precision
from keras_prep.internals.scopes import Sandbox
from keras_prep.internals.shapes import declare_shape
from keras_prep.kernels import is_readable, run_eagerly
from keras_prep.padded.signals import Refusal, RefusalError
from keras_prep.padded.tensor import Axis, Fill, Padded, Rows, combined, padded_in, replacing
from keras_prep.padded.timeline import Timeline
from keras_prep.running.whole import assembled, real_arguments, with_masks
from keras_prep.typing import Tensor
from keras_prep.validation import describe


@dataclass(frozen=True)
class NewSteps:
    """An axis whose size follows the row's length by no known formula. Equal ones have one size."""

    number: int


class Result(NamedTuple):
    """What is known of one of a part's outputs, or of its mask."""

    axes: tuple[Axis | NewSteps, ...]
    features: tuple[int | None, ...]
    """The size of each axis that is neither rows nor time."""
    dtype: str


def operands_of(arguments: Any) -> list[Padded]:
    """The `Padded` tensors in the arguments, and their own masks."""
    given = padded_in(arguments)
    return list({id(x): x for x in given + padded_in([x.keras_mask for x in given])}.values())


def call_apart(part: keras.Operation, arguments: Any, values: Any, training: bool | None) -> Any:
    """Call a part on `values(x)` for each `Padded`, in whatever thread this is."""
    args, kwargs = real_arguments(arguments, values)
    mode = kwargs.get("training", training)
    return in_precision(part, lambda: [forward(part, *args, **kwargs)], [], mode)[0]


def batch_statistics(part: keras.Operation) -> Refusal:
    return Refusal(
        part,
        "it takes statistics of the batch, and cannot be followed to where it takes them",
        "Write its `call` with `keras.ops` and Keras layers, or freeze it",
    )


@dataclass(frozen=True)
class ByLength:
    """The way for a part that no faster way is known to be right for.

    Attributes:
        structure: That of its outputs.
        results: One for each of `with_masks(outputs)` that is not None.
        shortest: The least number of steps that it takes, by timeline.
        losses: For each call of `add_loss`, whether that is a sum over the rows and not a mean.
        holder: What the user knows it as: itself, or the layer whose `call` has this operation.
        operation: Its name, if it is one of `keras.ops`.
    """

    structure: Any
    results: list[Result | None]
    shortest: dict[Timeline, int]
    losses: tuple[bool, ...]
    holder: keras.Operation = None
    operation: str | None = None

    def run(self, part: keras.Operation, args: Any, kwargs: Any, training: bool | None) -> Any:
        arguments = replacing((args, kwargs), self._lengthened)
        call = _GroupedCall(self, part, arguments, training)
        operands, batch = call.operands, call.operands[0].batch
        leader = operands[0]
        lengths = leader.per_row(ops.stack([batch.lengths(t) for t in call.timelines], axis=1))
        if (live := leader.mask_over([leader.rows_axis])) is not None:
            lengths = masks.clear(lengths, ops.reshape(live, (-1,)))
        weights = list(getattr(part, "trainable_weights", ()))
        tensors = [lengths, *(x.values for x in operands)]
        if is_readable(lengths):
            loss, *found = call(*tensors)
        else:
            loss, *found = self._outside_the_graph(call, tensors, weights)
        if self.losses:
            part.add_loss(loss)
        return self._annotated(call, found)

    def _lengthened(self, x: Padded) -> Padded:
        mask = x.keras_mask
        for axis in x.time_axes:
            x = x.at_least(self.shortest.get(x.timeline(axis), 1), axis)
        x.keras_mask = self._lengthened(mask) if isinstance(mask, Padded) else mask
        return x

    def _outside_the_graph(
        self, call: "_GroupedCall", tensors: list[Tensor], weights: list[Any]
    ) -> Any:
        def eager(*given: Tensor) -> list[Tensor]:
            return call(
                *given[: len(tensors)],
                weights=list(zip(weights, given[len(tensors) :], strict=True)),
            )

        dtypes = ["float32", *(r.dtype for r in self.results if r), *["int32"] * 2 * len(call.new)]
        is_for_shapes = is_inferring_shapes()
        is_export = is_exporting() and not is_for_shapes
        found = (
            None if is_export else run_eagerly(eager, tensors + [w.value for w in weights], dtypes)
        )
        if found is None and is_for_shapes:
            return call(None, *tensors[1:])
        if found is None:
            limit = "an export cannot hold" if is_export else "needs jit_compile=False"
            raise RefusalError(
                f"{describe(self.holder)} runs by length inside MaskZero, one call for the rows of "
                f"each length, which {limit}. To have it followed, write it with `keras.ops`, or "
                "register a rule for it with `keras_prep.rules`."
            )
        return found

    def _annotated(self, call: "_GroupedCall", found: list[Tensor]) -> Any:
        operands, batch = call.operands, call.operands[0].batch
        count = len(found) - 2 * len(call.new)
        values, meanings = iter(found[:count]), {}
        for new, lengths, width in zip(
            call.new, found[count::2], found[count + 1 :: 2], strict=True
        ):
            mask = masks.from_lengths(
                ops.reshape(lengths, (batch.rows,)), ops.shape(ops.reshape(width, (-1,)))[0]
            )
            meanings[new] = batch.new_root(mask, call.timelines[0])
        flat: list[Any] = []
        for result in self.results:
            if result is None:
                flat.append(None)
                continue
            axes = tuple(meanings.get(axis, axis) for axis in result.axes)  # type: ignore[arg-type]
            sizes = zip(axes, result.features, strict=True)
            shape = tuple(self._static_size(axis, size, operands[0]) for axis, size in sizes)
            y = declare_shape(next(values), shape)
            flat.append(combined(operands, axes, y, fill=Fill.ZEROS))
        return assembled(self.structure, flat)

    def _static_size(self, axis: Any, features: int | None, x: Padded) -> int | None:
        if axis is None:
            return features
        size = x.shape[x.rows_axis] if isinstance(axis, Rows) else x.batch.width(axis)
        return size if isinstance(size, int) else None


class _GroupedCall:
    """One call of a part that runs by length, on tensors whose values can be read."""

    def __init__(
        self, way: ByLength, part: keras.Operation, arguments: Any, training: bool | None
    ) -> None:
        self.way, self.part, self.arguments, self.training = way, part, arguments, training
        self.operands = operands_of(arguments)
        self.timelines = list(
            dict.fromkeys(x.timeline(axis) for x in self.operands for axis in x.time_axes)
        )
        self.results = [result for result in way.results if result]
        self.new = list(
            dict.fromkeys(a for r in self.results for a in r.axes if isinstance(a, NewSteps))
        )
        self.own_weights = set(map(id, getattr(part, "weights", ())))

    def __call__(
        self, lengths: Tensor, *values: Tensor, weights: Sequence[Any] = ()
    ) -> list[Tensor]:
        """The loss, the results, and for each new axis its lengths and a vector of its width."""
        tensors = dict(zip(map(id, self.operands), values, strict=True))
        widths = {
            x.timeline(a): tensors[id(x)].shape[a] for x in self.operands for a in x.time_axes
        }
        full = tuple(widths[timeline] for timeline in self.timelines)
        count = values[0].shape[self.operands[0].rows_axis]
        table = np.tile(full, (count, 1)) if lengths is None else ops.convert_to_numpy(lengths)
        groups = {
            tuple(key.tolist()): np.flatnonzero((table == key).all(1))
            for key in np.unique(table[table.all(1)], axis=0)
        }
        outputs, loss = self._run_groups(groups, tensors, weights)
        if not groups or (self.new and full not in groups):
            outputs += self._at_full_width(full, tensors, weights, is_needed=not groups)

        order = np.concatenate([np.zeros(0, int), *groups.values()])
        sources = np.zeros(count, "int32")
        sources[order] = np.arange(len(order))
        is_live = table.all(1)
        new = {}
        for i, result in enumerate(self.results):
            for axis, meaning in enumerate(result.axes):
                if isinstance(meaning, NewSteps):
                    sizes = [group[i].shape[axis] for group in outputs]
                    each = np.repeat(
                        sizes[: len(groups)] or [0], [len(rows) for rows in groups.values()] or [1]
                    )
                    widths[meaning] = max(sizes)  # type: ignore[index]
                    new[meaning] = [
                        ops.array(each[sources] * is_live, "int32"),
                        ops.zeros((max(sizes),), "int32"),
                    ]
        joined = [
            self._joined(result, [group[i] for group in outputs], widths, sources, is_live)
            for i, result in enumerate(self.results)
        ]
        return [loss, *joined, *(tensor for key in self.new for tensor in new[key])]

    def _run_groups(
        self, groups: dict[Any, Any], tensors: dict[int, Tensor], weights: Sequence[Any]
    ) -> tuple[list[Any], Tensor]:
        outputs, loss, updates = [], ops.zeros((), "float32"), None
        for lengths, rows in groups.items():
            with Sandbox(weights) as sandbox:
                outputs.append(self._run(lengths, rows, tensors))
            share = len(rows) / sum(map(len, groups.values()))
            for i, each in enumerate(sandbox.losses):
                is_sum = any(self.way.losses[i : i + 1])
                loss = loss + ops.cast(ops.sum(each), "float32") * (1 if is_sum else share)
            # Seeds and metrics go on from group to group. Weights change once for the batch.
            own = {
                key: update for key, update in sandbox.updates.items() if key in self.own_weights
            }
            for key in sandbox.updates.keys() - own.keys():
                variable, value = sandbox.updates[key]
                variable.assign(value)
            if updates is not None and not all(
                ops.all(ops.isclose(own[k][1], v)) for k, (_, v) in updates.items()
            ):
                raise RefusalError(str(batch_statistics(self.part)))
            updates = own
        for variable, value in (updates or {}).values():
            variable.assign(value)
        return outputs, loss

    def _at_full_width(
        self, full: Any, tensors: dict[int, Tensor], weights: Sequence[Any], is_needed: bool
    ) -> list[Any]:
        """The outputs for a row with no padding, so that their widths are those of any batch."""
        ones = {key: ops.ones([max(n, 1) for n in x.shape], x.dtype) for key, x in tensors.items()}
        try:
            with Sandbox(weights):
                return [self._run(full, np.zeros(1, int), ones)]
        except RefusalError:
            if is_needed:
                raise
            return []

    def _run(self, lengths: tuple[int, ...], rows: Any, tensors: dict[int, Tensor]) -> list[Tensor]:
        steps = dict(zip(self.timelines, lengths, strict=True))

        @functools.cache
        def cut(key: int) -> Tensor:
            x, values = next(x for x in self.operands if id(x) == key), tensors[key]
            if len(rows) < values.shape[x.rows_axis]:
                values = ops.take(values, rows.astype("int32"), axis=x.rows_axis)
            return values[tuple(slice(steps.get(axis)) for axis in x.axes)]  # type: ignore[arg-type]

        try:
            found = with_masks(
                call_apart(self.part, self.arguments, lambda x: cut(id(x)), self.training)
            )
        except Exception as error:  # Users' code fails in every way.
            raise RefusalError(
                f"{describe(self.way.holder)} has no answer for a row of "
                f"{' and '.join(map(str, lengths))} steps (row {rows[0]}). It raised: {error}"
            ) from error
        found = [y for y, result in zip(found, self.way.results, strict=True) if result]
        for y, result in zip(found, self.results, strict=True):
            if any(steps.get(axis, n) != n for axis, n in zip(result.axes, y.shape, strict=True)):  # type: ignore[arg-type]
                raise RefusalError(
                    f"{describe(self.part)} returned shape {tuple(y.shape)} for a row of {lengths} "
                    "steps, though it keeps the number of steps of other rows."
                )
        return found

    def _joined(
        self, result: Result, parts: list[Tensor], widths: Any, sources: Any, is_live: Any
    ) -> Tensor:
        rows_axis = next(i for i, axis in enumerate(result.axes) if isinstance(axis, Rows))
        for axis, meaning in enumerate(result.axes):
            if meaning in widths:
                parts = [masks.to_width(part, widths[meaning], axis) for part in parts]
        y = ops.take(ops.concatenate(parts, rows_axis), sources, axis=rows_axis)
        shape = [-1 if axis == rows_axis else 1 for axis in range(len(result.axes))]
        return y if is_live.all() else ops.where(is_live.reshape(shape), y, ops.zeros((), y.dtype))
