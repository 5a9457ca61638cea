"""What a model takes, and which of it is padded, as the wrapper reads that."""

import contextlib
import math
from dataclasses import replace
from typing import Any

import keras
import numpy as np
from keras import ops, tree

from keras_prep import sentinel
from keras_prep.analysis import Subject
from keras_prep.analysis.reading import first_reading
from keras_prep.analysis.subject import arranged, declared_inputs, inputs_of, is_stateful
from keras_prep.check.comparison import Array
from keras_prep.check.recording import visible
from keras_prep.internals.layers import sublayers
from keras_prep.layers import MaskZero
from keras_prep.model import WrappedModel
from keras_prep.padded.timeline import Accepted
from keras_prep.running.findings import Group, Reading
from keras_prep.running.inputs import real_steps, tests_for
from keras_prep.validation import differ
from keras_prep.wrapping.engine import Engine
from keras_prep.wrapping.options import groups_by_position, value_for_each

OWNER = "check_padding"


class UntestableError(Exception):
    """The model cannot be tried. The message says why, and what to do."""


class Inputs:
    """The flattened inputs of a model. Make it inside `sandbox`.

    Attributes:
        data: The caller's array for each, or None.
        groups: Those that are sequences.
        roots: For each sequence, the first input of its group.
        time_axes: For each sequence, where it has time.
        pad_values: What each holds at padded steps.
        masks: Those that are masks.
        vocabularies: The number of ids, for those that reach an `Embedding`.
        positions: Those that name steps of another.
        options: What `wrap` needs in order to read them in the same way.
    """

    def __init__(self, model: Any, x: Any, mask_value: Any, sequences: Any) -> None:
        if not (model.masked.layer if isinstance(model, WrappedModel) else model).built:
            raise UntestableError(
                "The model is not built. Give it a keras.Input, or call it once on some data."
            )
        self.structure, self.data = _specs_and_data(model, x)
        if not model.built:
            model(self.structure)
        specs = tree.flatten(self.structure)
        described = inputs_of(model, self.structure, [None] * len(specs))
        self.each = [each for each in described if each]
        for each in self.each:
            if not each.shape or each.dtype == "string":
                raise UntestableError(f"Input '{each.name}' is not a batch of numbers.")
        values = value_for_each(OWNER, mask_value, described)
        self.options: dict[str, Any] = {}
        reading, self.accepted = self._read(model, sequences)
        self.vocabularies, self.positions = reading.vocabularies, reading.positions
        self.time_axes = {
            i: (len(specs[i].shape) - 1,) if i in reading.transposed else axes
            for i, axes in reading.time_axes.items()
            if values[i] is not None and i not in reading.positions
        }
        self.groups = [
            Group(members, tuple(i for i in g.deciders if i in members) or members)
            for g in reading.groups
            if (members := tuple(i for i in g.members if i in self.time_axes))
        ]
        self.roots = {i: group.members[0] for group in self.groups for i in group.members}
        self.masks = reading.mask_inputs | {i for i in self.roots if self._looks_like_a_mask(i)}
        if not self.groups:
            shapes = ", ".join(str(each.shape) for each in self.each)
            raise UntestableError(f"No input is a sequence. The input shapes are {shapes}.")
        self._reading = reading
        self.pad_values = [self._pad_value(i, value) for i, value in enumerate(values)]
        if sequences is None and None in values:
            sequences = self.sequences
        if sequences is not None:
            self.options["sequences"] = sequences

    @property
    def sequences(self) -> list[list[int]]:
        """The groups, as the argument `sequences` states them."""
        return [list(dict.fromkeys(group.deciders + group.members)) for group in self.groups]

    def real_steps(self, data: list[Array]) -> dict[int, Array]:
        """The (batch, time) mask of each group, by its root."""
        tensors, none = [ops.convert_to_tensor(array) for array in data], [None] * len(data)
        dtypes, real = [each.dtype for each in self.each], {}
        for group in self.groups:
            tests = tests_for(group, self._reading, self.pad_values, [False] * len(data), dtypes)
            mask = real_steps(group, self._reading, tests, tensors, none)
            real[group.members[0]] = ops.convert_to_numpy(mask)
        return real

    def _looks_like_a_mask(self, i: int) -> bool:
        each = self.each[i]
        return len(each.shape) == 2 and (each.dtype == "bool" or each.is_named_mask)

    def _pad_value(self, i: int, value: Any) -> float:
        if i in self.masks or value == sentinel.AUTO:
            return self._reading.own_values.get(i, 0)
        is_possible = value is not None and sentinel.fits(value, self.each[i].dtype)
        return value if is_possible and (math.isfinite(value) or i not in self.vocabularies) else 0

    def _read(self, model: Any, sequences: Any) -> tuple[Reading, dict[int, Accepted]]:
        wrapper = whole_wrapper(model)
        if wrapper:
            model, data_format = wrapper.layer, wrapper.data_format
            sequences = sequences or wrapper.sequences
        else:
            formats = (getattr(layer, "data_format", None) for layer in sublayers(model))
            is_unclear = any(len(x.shape) == 3 and None not in x.shape[1:] for x in self.each)
            data_format = next(filter(None, formats if is_unclear else ()), "channels_last")
        is_last = not wrapper and data_format == "channels_first"
        if is_last:
            self.options["data_format"] = data_format
        groups = groups_by_position(OWNER, sequences, self.each)
        engine = Engine(model, OWNER, sentinel.AUTO, data_format, groups, is_last)
        with contextlib.suppress(Exception):  # The trial meets any error that is the model's own.
            findings = engine.prepare(self.structure, None, {}).findings
            return findings.reading, findings.accepted

        # The wrapper refuses the model, so whatever may be a sequence is padded.
        subject = Subject(model, self.structure, [*self.each], {}, data_format, groups, is_last)
        reading = first_reading(subject)
        if groups is None:
            has_ids = any(isinstance(x, keras.layers.Embedding) for x in sublayers(model))
            by_width: dict[Any, list[int]] = {}
            for i, (axis,) in reading.time_axes.items():
                x = self.each[i]
                is_vector = x.shape[1:2] == x.shape[1:] != (None,) and "float" in x.dtype
                if not is_vector or has_ids or self._looks_like_a_mask(i):
                    by_width.setdefault(x.shape[axis], []).append(i)
            reading.groups = [Group(tuple(each), tuple(each)) for each in by_width.values()]
        kept = {i: reading.time_axes[i] for group in reading.groups for i in group.members}
        return replace(reading, time_axes=kept), {}


def wrappers_in(model: Any) -> list[MaskZero]:
    return [part for part in visible(model) if isinstance(part, MaskZero)]


def whole_wrapper(model: Any) -> MaskZero | None:
    """The wrapper that is all there is to a model, if there is one."""
    parts = [p for p in visible(model) if not isinstance(p, keras.Model | keras.layers.InputLayer)]
    return parts[0] if len(parts) == 1 and isinstance(parts[0], MaskZero) else None


def _specs_and_data(model: Any, x: Any) -> tuple[Any, list[Array] | None]:
    """A `KerasTensor` for each input, nested as the model takes them, and the caller's data."""
    x = None if x is None else arranged(model, _arrays(x))
    stock = model.masked.layer if isinstance(model, WrappedModel) else model

    def spec(shape: Any, dtype: str = "float32") -> Any:
        shape = (shape[0] if is_stateful(model) else None, *shape[1:])
        return keras.KerasTensor(shape, dtype.replace("float64", "float32"))

    if declared := declared_inputs(model):
        structure = arranged(model, declared)
    elif x is not None:  # A subclassed model declares nothing.
        structure = tree.map_structure(lambda array: spec(array.shape, array.dtype.name), x)
    elif shapes := (stock.get_build_config() or {}).get("input_shape"):
        structure = tree.map_shape_structure(spec, shapes)
    else:
        raise UntestableError("The model does not say what inputs it takes. Pass some as `x`.")
    if x is None:
        return structure, None
    specs = tree.flatten(structure)
    data = [  # Like Keras, take (batch, time) for (batch, time, 1).
        (array[..., None] if like.shape[array.ndim :] == (1,) else array).astype(like.dtype)
        for array, like in zip(tree.flatten(x), specs, strict=True)
    ]
    for array, like in zip(data, specs, strict=True):
        expected = (len(data[0]), *like.shape[1:])
        if array.ndim != len(expected) or any(map(differ, array.shape, expected)):
            raise ValueError(
                "`x` must hold one batch for each input of the model, in the shapes "
                f"{[like.shape for like in specs]}. Received: {[array.shape for array in data]}"
            )
    return structure, data


def _arrays(x: Any) -> Any:
    """`x` with NumPy arrays for leaves. Nested lists of numbers are one array."""
    if isinstance(x, dict):
        return {key: _arrays(value) for key, value in x.items()}
    if isinstance(x, list | tuple) and not all(map(np.isscalar, tree.flatten(x))):
        return [_arrays(value) for value in x]
    try:
        array = ops.convert_to_numpy(x) if ops.is_tensor(x) else np.asarray(x)
    except ValueError as error:
        raise ValueError("The sequences in `x` must be padded to one length.") from error
    if array.dtype == object or not array.size or not array.ndim:
        raise ValueError(
            "`x` must be a batch of padded sequences, as an array for each input. "
            f"Received: a {type(x).__name__} of shape {array.shape}"
        )
    return array
