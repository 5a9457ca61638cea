"""Reading from a model which of its inputs are sequences, and which of them mark the padding."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import keras
import numpy as np
from keras import ops, tree

from keras_prep import sentinel
from keras_prep.analysis.prober import Facts
from keras_prep.analysis.subject import Input, Subject
from keras_prep.internals.layers import sublayers
from keras_prep.padded.signals import RefusalError
from keras_prep.running.findings import Group, Reading
from keras_prep.typing import Shape
from keras_prep.validation import describe

# Other masks, such as one for an entity's span, hide steps that still count as context.
_PADDING_NAME = re.compile(
    r"^masks?(_\d+)?$|(pad|attention|attn|input|seq|valid|frame).*mask", re.I
)


def takes_time_last(layer: keras.Layer, data_format: str, x: Input) -> bool:
    """Whether the wrapped layer itself has time on its last axis, as networks from DL4J do."""
    if len(x.shape) < 3:
        return False
    if x.declared is not None and (x.declared[1] is None) != (x.declared[-1] is None):
        is_only_free = None not in x.declared[1:-1] or data_format == "channels_first"
        return x.declared[-1] is None and is_only_free
    if data_format != "channels_first":
        return False
    if x.declared is not None and None not in x.shape[1:] and x.shape[1] != x.shape[-1]:
        return x.declared[1] == x.shape[1]
    return any(getattr(part, "data_format", None) == "channels_first" for part in sublayers(layer))


def layer_shape(x: Input, i: int, reading: Reading) -> Shape:
    """The shape that the wrapped layer gets, with the sizes that its `Input` fixes."""
    shape = (x.shape[0], x.shape[-1], *x.shape[1:-1]) if i in reading.transposed else x.shape
    return tuple(d if n is None else n for n, d in zip(shape, x.declared or shape, strict=True))


def _alone(subject: Subject, members: list[list[int]]) -> Reading:
    reading = Reading([Group(tuple(each), tuple(each)) for each in members], {}, set())
    for i in (i for each in members for i in each):
        x = subject.given[i]
        is_last = subject.takes_time_last or takes_time_last(subject.layer, subject.data_format, x)
        reading.time_axes[i] = (len(x.shape) - 1 if is_last else 1,)
        if subject.data_format == "channels_first" and not is_last and len(x.shape) > 2:
            reading.transposed.add(i)
    return reading


def first_reading(subject: Subject) -> Reading:
    """The groups that the user has named, or else a group for each input that may be a sequence."""
    if subject.sequences is not None:
        reading = _alone(subject, subject.sequences)
        reading.groups = [Group(g.members, g.members[:1], is_fixed=True) for g in reading.groups]
        return reading
    inputs = {i: x for i, x in subject.given.items() if len(x.shape) > 1}
    every = _alone(subject, [[i] for i in inputs])

    def width(i: int) -> int | None:
        x, (axis,) = inputs[i], every.time_axes[i]
        return x.declared[axis] if x.declared else layer_shape(x, i, every)[axis]

    chosen = [i for i in inputs if width(i) is None or inputs[i].mask_rank > 1]
    if not any(width(i) is None for i in inputs):
        chosen = [
            i for i, x in inputs.items() if len(inputs) == 1 or width(i) != 1 or len(x.shape) > 2
        ]
    return _alone(subject, [[i] for i in chosen or inputs])


def joined(subject: Subject, reading: Reading, roots: tuple[int, int]) -> Reading:
    """The reading once two groups are seen to meet step by step."""
    pair = [group for group in reading.groups if group.members[0] in roots]
    members = tuple(sorted(i for group in pair for i in group.members))
    if subject.sequences is not None:
        raise RefusalError(
            f"{describe(subject.layer)} pairs the steps of the inputs {_names(subject, members)}, "
            "which `sequences` puts in different groups. Put them in one."
        )
    others = [group for group in reading.groups if group not in pair]
    return replace(
        reading, groups=sorted([*others, Group(members, members)], key=lambda g: g.members)
    )


def without(reading: Reading, dropped: list[Group]) -> Reading:
    gone = {i for group in dropped for i in group.members}
    return Reading(
        [group for group in reading.groups if group not in dropped],
        {i: axes for i, axes in reading.time_axes.items() if i not in gone},
        reading.transposed - gone,
    )


def _names(subject: Subject, members: Any) -> list[str | int]:
    return [subject.given[i].name or i for i in members]


def side_inputs(subject: Subject, reading: Reading, facts: Facts) -> list[Group]:
    """The groups of a fixed width that the model turns out not to treat as sequences."""
    if subject.sequences is not None or len(reading.groups) == 1:
        return []

    def is_free(i: int) -> bool:
        x = subject.given[i]
        return (
            x.mask_rank > 1
            or (x.declared or layer_shape(x, i, reading))[reading.time_axes[i][0]] is None
        )

    def shows(group: Group, *kinds: str) -> bool:
        return any(i in facts.get(kind, ()) for kind in kinds for i in group.members)

    certain = [
        g for g in reading.groups if shows(g, "sequence", "masks") or any(map(is_free, g.members))
    ]
    # A model with no `Input` fixes no width, so ids that index a sequence's table are words too.
    tables = {i: t for i, t in facts.get("table", {}).items() if not subject.given[i].declared}
    of_sequences = {tables[i] for g in certain for i in g.members if i in tables}
    certain = [
        g
        for g in reading.groups
        if g in certain or (shows(g, "pooled") and of_sequences & set(map(tables.get, g.members)))
    ]
    likely = [g for g in reading.groups if g not in certain and shows(g, "pooled", "output")]
    for group in likely if certain else ():
        if all(len(subject.given[i].shape) != 3 for i in group.members):
            sure = [_names(subject, g.members) for g in certain]
            raise RefusalError(
                f"It is not clear whether {describe(subject.layer)} takes the input "
                f"{_names(subject, group.members)[0]!r} as a padded sequence. If it is one, pass "
                f"sequences={[*sure, _names(subject, group.members)]}; "
                f"if not, pass sequences={sure}."
            )
    kept = certain + likely or [
        g for g in reading.groups if len(subject.given[g.members[0]].shape) > 2
    ]
    return [group for group in reading.groups if kept and group not in kept]


def with_deciders(
    subject: Subject,
    reading: Reading,
    facts: Facts,
    samples: list[Any],
    call: Callable[[list[Any]], Any],
) -> Reading:
    """The reading, with the inputs that say where each group's padding is.

    Args:
        samples: An array for each input.
        call: Runs the stock model on such arrays.
    """
    own = {i: sentinel.as_sentinel("Masking", value) for i, value in facts.get("masks", {}).items()}
    reading = replace(reading, own_values=own, mask_inputs=set(), vocabularies=facts.get("ids", {}))  # type: ignore[arg-type]
    reading.positions = facts.get("positions", {}).keys() - own.keys()
    reading.positions |= facts.get("picks", {}).keys() - reading.time_axes.keys()
    groups = []
    for group in reading.groups:
        flat = tuple(i for i in group.members if len(reading.time_axes[i]) == 1) or group.members
        for i in group.deciders if len(group.members) > 1 else ():
            value = _padding_value_as_a_mask(subject, reading, facts, group, i, samples, call)
            if value is not None:
                reading.own_values[i] = value
                reading.mask_inputs.add(i)
        given = tuple(i for i in group.deciders if i in reading.mask_inputs)
        if group.is_fixed or given:
            groups.append(Group(group.members, given or group.deciders, is_fixed=True))
        else:
            groups.append(Group(group.members, tuple(i for i in flat if i in own) or flat))
    return replace(reading, groups=groups)


def _padding_value_as_a_mask(
    subject: Subject,
    reading: Reading,
    facts: Facts,
    group: Group,
    i: int,
    samples: list[Any],
    call: Callable[[list[Any]], Any],
) -> int | None:
    """0 or 1 if an input is a mask: the other inputs count for less where it holds that."""
    x = subject.given[i]
    is_named, is_passed = x.is_named_mask, i in facts.get("mask", ())
    is_flag = len(x.shape) == 2 or (len(x.shape) == 3 and x.shape[2] == 1)
    if not is_flag or i in facts.get("ids", ()) or i in facts.get("masks", ()):
        return None
    is_for_padding = group.is_fixed or bool(_PADDING_NAME.search(x.name))
    masks_itself = any(j in facts.get("masks", ()) for j in group.members)
    has_another = any(_PADDING_NAME.search(subject.given[j].name) for j in group.members)
    if not (is_named or is_passed) or ((masks_itself or has_another) and not is_for_padding):
        return None
    if not (is_for_padding or is_passed):
        raise _unclear_mask(subject, group, i)

    def influence(head: int, tail: int) -> float:
        """How much the other inputs' last step changes the outputs, given the flag's two halves."""
        given: Any = [
            None if each is None else np.array(ops.convert_to_numpy(each)) for each in samples
        ]
        half = given[i].shape[1] // 2
        given[i][:, :half], given[i][:, half:] = head, tail
        before = call(given)
        for other in set(group.members) - {i}:
            values = np.moveaxis(given[other], reading.time_axes[other][0], 0)
            values[-1] = (
                -values[-1]
                if values.dtype.kind == "f" and other not in facts.get("ids", ())
                else values[-1].max() + values[-1].min() - values[-1]
            )
        change = 0.0
        for a, b in zip(tree.flatten(before), tree.flatten(call(given)), strict=True):
            difference = np.abs(
                np.asarray(ops.convert_to_numpy(a), "float64")
                - np.asarray(ops.convert_to_numpy(b), "float64")
            )
            is_sequence = difference.ndim > 1 and difference.shape[1] == given[i].shape[1]
            change += float(np.nansum(difference[:, :half] if is_sequence else difference))
        return change

    ones, zeros = influence(1, 1), influence(0, 0)
    if influence(1, 0) < 0.3 * ones:
        return 0
    if influence(0, 1) < 0.3 * zeros:
        return 1
    # A mean that takes no mask reads the masked steps too, and a causal model shows no influence.
    if is_named or ones == 0:
        return int(i in facts.get("hides all", ()))  # The made-up mask is all ones.
    return None


def _unclear_mask(subject: Subject, group: Group, i: int) -> RefusalError:
    others = [j for j in group.members if j != i]
    return RefusalError(
        f"It is not clear whether the input {subject.given[i].name!r} of "
        f"{describe(subject.layer)} marks padding. "
        f"If its zeros do, pass sequences={[_names(subject, [i, *others])]}; if not, pass "
        f"sequences={[_names(subject, [*others, i])]}, and if a real step can be all zeros, "
        "pad with another value and give it as `mask_value`."
    )
