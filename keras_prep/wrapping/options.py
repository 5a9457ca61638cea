"""The wrapper's `mask_value` and `sequences` arguments."""

from collections.abc import Sequence
from typing import Any

from keras_prep import sentinel
from keras_prep.analysis import Input
from keras_prep.running.inputs import MaskValue
from keras_prep.validation import is_integer


def checked_mask_value(owner: str, value: Any) -> Any:
    """`value` with Python numbers, in a list or dict if it has one for each input."""
    if isinstance(value, dict):
        return {key: checked_mask_value(owner, each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [checked_mask_value(owner, each) for each in value]
    is_auto = isinstance(value, str) and value == sentinel.AUTO
    return value if is_auto else sentinel.as_sentinel(owner, value)


def checked_sequences(owner: str, groups: Any) -> list[list[int | str]] | None:
    def is_group(group: Any) -> bool:
        is_list = isinstance(group, list | tuple) and bool(group)
        return is_list and all(isinstance(key, str) or is_integer(key) for key in group)

    if groups is None:
        return None
    if not (isinstance(groups, list | tuple) and groups and all(map(is_group, groups))):
        raise ValueError(
            f"{owner}: `sequences` must be a list of groups, each a list of the names or positions "
            f"of inputs, as in [['words', 'tags'], ['audio']]. Received: sequences={groups!r}"
        )
    return [[key if isinstance(key, str) else int(key) for key in group] for group in groups]


def _position(owner: str, argument: str, key: int | str, inputs: Sequence[Input | None]) -> int:
    names = [x.name if x else None for x in inputs]
    if key in names:
        return names.index(key)
    if isinstance(key, int) and 0 <= key < len(inputs):
        return key
    raise ValueError(
        f"{owner}: `{argument}` names the input {key!r}, but there are {len(inputs)} inputs, "
        f"named {[name for name in names if name]}."
    )


def groups_by_position(
    owner: str, groups: Any, inputs: Sequence[Input | None]
) -> list[list[int]] | None:
    if groups is None:
        return None
    found = [[_position(owner, "sequences", key, inputs) for key in group] for group in groups]
    members = [i for group in found for i in group]
    if len(set(members)) < len(members):
        raise ValueError(f"{owner}: `sequences` names an input twice. Received: sequences={groups}")
    found = [[i for i in group if inputs[i]] for group in found]
    if flat := [i for group in found for i in group if len(inputs[i].shape) < 2]:  # type: ignore[union-attr]
        raise ValueError(f"{owner}: `sequences` names input {flat[0]}, which has no time axis.")
    return [group for group in found if group]


def value_for_each(owner: str, value: Any, inputs: Sequence[Input | None]) -> list[MaskValue]:
    if isinstance(value, dict):
        given = {_position(owner, "mask_value", key, inputs): each for key, each in value.items()}
        return [given.get(i, sentinel.AUTO) for i in range(len(inputs))]
    if not isinstance(value, list):
        return [value] * len(inputs)
    if len(value) != len(inputs):
        raise ValueError(
            f"{owner} has {len(inputs)} inputs, but {len(value)} values in mask_value={value}."
        )
    return value
