"""From the wrapper's inputs to `Padded` tensors: finding the padding, and moving it to the end."""

import functools
from collections.abc import Sequence
from typing import Any

from keras import ops

from keras_prep import masks, sentinel
from keras_prep.internals.attachments import detach_mask
from keras_prep.kernels import is_readable
from keras_prep.packing import can_pack
from keras_prep.padded.batch import Batch
from keras_prep.padded.tensor import ROWS, Fill, Padded, Truth
from keras_prep.padded.timeline import Accepted, Timeline
from keras_prep.running.findings import Findings, Group, Reading
from keras_prep.typing import Tensor

MaskValue = float | str | None
# Below this many multiplications in a batch, or above this share of real steps, a table costs more
# than it saves.
_LEAST_WORK, _FULLEST = 2**25, 0.85
_TYPICAL_STEPS = 2**11


def tests_for(
    group: Group,
    reading: Reading,
    values: Sequence[MaskValue],
    has_mask: Sequence[bool],
    dtypes: Sequence[str],
) -> dict[int, float | None]:
    """The inputs that say where a group's padding is, each with the value to look for, if any."""
    masked = [i for i in group.members if has_mask[i]]
    deciders = masked if masked and not group.is_fixed else group.deciders

    def value(i: int) -> Any:
        if i in reading.mask_inputs:
            return reading.own_values[i]
        if values[i] == sentinel.AUTO:
            return None if has_mask[i] or i in reading.positions else reading.own_values.get(i, 0)
        return values[i]

    tests = {i: value(i) for i in deciders if has_mask[i] or value(i) is not None}
    fitting = {i: v for i, v in tests.items() if v is None or sentinel.fits(v, dtypes[i])}
    return fitting or tests


def time_second(x: Tensor, i: int, reading: Reading) -> Tensor:
    """A sequence as it arrived, with time on axis 1."""
    is_last = i in reading.transposed or reading.time_axes[i][0] > 1
    return masks.time_second(x, "channels_first" if is_last else "channels_last")


def real_steps(
    group: Group,
    reading: Reading,
    tests: dict[int, float | None],
    tensors: Sequence[Tensor],
    incoming: Sequence[Tensor],
) -> Tensor:
    """(batch, time): the steps of a group that any of its deciders counts as real."""

    def real(i: int, value: float | None) -> Tensor:
        mask = incoming[i]
        if mask is not None and len(mask.shape) > 2:
            mask = ops.any(mask, axis=tuple(range(2, len(mask.shape))))
        return sentinel.real_steps(time_second(tensors[i], i, reading), value, mask)

    each = [real(i, value) for i, value in (tests or {group.members[0]: None}).items()]
    return functools.reduce(ops.logical_or, each)


def lengthened(real: Tensor, accepted: Accepted) -> Tensor:
    """The right-padded mask of these rows, once they have lengths that the model takes."""
    if accepted == Accepted():
        return masks.front_mask(real)
    lengths = masks.lengths(real)
    lengths = ops.where(lengths > 0, accepted.lengthen(lengths), 0)
    return masks.from_lengths(lengths, accepted.lengthen(ops.shape(real)[1]))


def new_batch(findings: Findings, real: dict[int, Tensor]) -> Batch:
    """The batch for inputs whose groups have these masks."""
    at_front = findings.needs_front or bool(findings.accepted)
    roots = {
        root: lengthened(mask, findings.accepted.get(root, Accepted())) if at_front else mask
        for root, mask in real.items()
    }
    batch = Batch(ops.shape(next(iter(real.values())))[0], roots, findings.accepted, at_front)
    batch.packs = _is_worth_packing(findings.work, list(roots.values()))
    return batch


def _is_worth_packing(work: int, real: list[Tensor]) -> bool:
    sizes = [[n if isinstance(n, int) else None for n in mask.shape] for mask in real]
    steps = max(_TYPICAL_STEPS if None in size else size[0] * size[1] for size in sizes)  # type: ignore[operator]
    if work * steps < _LEAST_WORK or not can_pack(real[0]):
        return False
    if not is_readable(real[0]):
        return True
    return any(float(ops.mean(ops.cast(mask, "float32"))) < _FULLEST for mask in real)


def is_stock_work(findings: Findings, batch: Batch, real: dict[int, Tensor]) -> bool:
    """Whether this batch is seen to have no padding, so that one stock call is the quickest way."""
    if findings.unpadded is None or findings.by_length or findings.is_recurrent or batch.packs:
        return False
    return all(
        is_readable(mask) and batch.widths[root] == mask.shape[1] and bool(ops.all(mask))
        for root, mask in real.items()
    ) and all(batch.width(timeline) == n for timeline, n in findings.fixed_widths.items())


def static_input(batch: Batch, x: Tensor, sources: frozenset[int] = frozenset()) -> Any:
    """An input that is no sequence."""
    if not len(x.shape):
        return x
    padded = Padded(
        batch,
        (ROWS, *[None] * (len(x.shape) - 1)),
        detach_mask(x),
        fill=Fill.ZEROS,
        sources=sources,
    )
    padded.is_input = True
    return padded


def sequence_input(
    batch: Batch, findings: Findings, i: int, root: int, x: Tensor, real: Tensor
) -> Padded:
    """A sequence, in the layout that the wrapped layer takes, on its group's timeline."""
    reading, timeline = findings.reading, Timeline((root,))
    x = time_second(x, i, reading) if i in reading.transposed else detach_mask(x)
    axes = [timeline if axis in reading.time_axes[i] else None for axis in range(len(x.shape))]
    padded = Padded(batch, (ROWS, *axes[1:]), x, sources=frozenset([i]))
    for axis in padded.time_axes if batch.at_front else ():
        front = padded.along(axis, lambda values: masks.to_front(values, real))
        if root in findings.accepted:
            front = masks.to_width(front, batch.width(timeline), axis)
        padded = padded.derive(front, fill=Fill.ZEROS)
    padded.is_input = True
    return padded


def own_mask(x: Padded, incoming: Tensor, real: Tensor, hides_nothing: bool) -> Padded:
    """The Keras mask that came with an input, as the wrapped layer gets it."""
    timeline = x.timeline(x.time_axes[0])
    if hides_nothing:
        mask = Padded(x.batch, (ROWS, timeline), x.batch.mask(timeline), fill=Fill.ZEROS)
        mask.truth = Truth.EVERYWHERE
        return mask
    if x.batch.at_front:
        incoming = masks.to_width(masks.to_front(incoming, real), x.batch.width(timeline))
    return Padded(x.batch, (ROWS, timeline, *[None] * (len(incoming.shape) - 2)), incoming)


def padded_inputs(
    findings: Findings,
    tensors: Sequence[Tensor],
    incoming: Sequence[Tensor],
    real: dict[int, Tensor],
    tests: dict[int, dict[int, float | None]],
) -> tuple[Batch, list[Any]]:
    """The batch, and a stand-in for each input. `real` and `tests` go by each group's root."""
    batch = new_batch(findings, real)
    roots = {i: group.members[0] for group in findings.reading.groups for i in group.members}
    inputs: list[Any] = []
    for i, (x, mask) in enumerate(zip(tensors, incoming, strict=True)):
        if i not in roots:
            inputs.append(None if x is None else static_input(batch, x, frozenset([i])))
            if mask is not None:
                inputs[-1].keras_mask = static_input(batch, mask)
            continue
        root = roots[i]
        padded = sequence_input(batch, findings, i, root, x, real[root])
        decides = list(tests[root]) == [i]
        if decides and root not in findings.accepted:
            padded.padding_value = tests[root][i]
            if i in findings.reading.mask_inputs and padded.padding_value == 0 and padded.ndim == 2:
                padded.truth = Truth.EVERYWHERE
        if mask is not None or findings.needs_mask:
            hides_nothing = mask is None or (decides and len(mask.shape) == 2)
            padded.keras_mask = own_mask(padded, mask, real[root], hides_nothing)
        inputs.append(padded)
    return batch, inputs
