"""The sequences that a model is tried on, and the ways of padding them."""

import contextlib
import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from keras_prep.check.recording import Array, overridden, record
from keras_prep.internals.layers import sublayers

LAYOUTS = ("right", "left", "gaps")
# Real steps of the two made-up sequences: odd and even, for strides. Longer ones are tried when
# a model's windows do not fit.
MADE_UP_LENGTHS = ((5, 8), (37, 48), (301, 400))
LONGEST_AT_FIRST = 128
PAIRS = 3

# One unpadded example: an array for each input, without the batch axis and with time first.
Example = list[Array]


class UntestableError(Exception):
    """The model cannot be tried. The message says why, and what to do."""


@dataclass
class Input:
    """What one input takes. `shape` has the batch axis, and `time_axis` counts it."""

    name: str
    shape: tuple[int | None, ...]
    dtype: str
    pad_value: float = 0.0
    time_axis: int | None = None
    vocabulary: int | None = None

    @property
    def is_mask(self) -> bool:
        return len(self.shape) == 2 and (self.dtype == "bool" or "mask" in self.name.lower())

    @property
    def steps(self) -> int | None:
        return None if self.time_axis is None else self.shape[self.time_axis]


class Feed:
    """Makes batches for a model, from the caller's data or from random numbers."""

    def __init__(self, model: Any, x: Any, mask_value: float | Sequence[float | None]) -> None:
        self.structure, self.inputs, self.data = _describe_inputs(model, x)
        self.batch_size = self.inputs[0].shape[0]
        for spec in self.inputs:
            if not spec.shape or spec.dtype == "string":
                raise UntestableError(f"Input '{spec.name}' is not a batch of numbers.")
        self._find_token_ids(model)
        pad_values = keras.tree.flatten(mask_value)
        if len(pad_values) not in (1, len(self.inputs)) or all(v is None for v in pad_values):
            raise ValueError(
                "`mask_value` must be the number that padded steps hold, or one for each of the "
                f"model's {len(self.inputs)} inputs. Received: mask_value={mask_value}"
            )
        candidates = []
        for spec, value in zip(self.inputs, itertools.cycle(pad_values)):
            if value is None:
                continue
            candidates.append(spec)
            takes_integers = spec.vocabulary or "int" in spec.dtype
            if not spec.is_mask and (np.isfinite(value) or not takes_integers):
                spec.pad_value = float(value)
        self._find_time_axes(model, candidates)

    def examples(self) -> Iterator[list[Example]]:
        """Yield sets of examples, the best first, since a model may fail to run on some.

        In a set, short and long examples take turns, and there are only those two lengths.
        """
        if self.data is not None:
            yield self._pick(self.data, longest=False)
            yield self._pick(self.data, longest=True)
            return
        for attempt, lengths in enumerate(MADE_UP_LENGTHS):
            rng = np.random.default_rng(attempt)
            yield [
                [
                    _make_up(spec, _made_up_length(spec, length, long, attempt), number, rng)
                    for spec in self.inputs
                ]
                for number, (long, length) in enumerate([*enumerate(lengths)] * PAIRS)
            ]

    def padded_lengths(self, examples: list[Example]) -> list[int]:
        """Return the number of steps that each input is padded to, 0 where it has no time."""
        lengths = []
        for index, spec in enumerate(self.inputs):
            longest = max(len(example[index]) for example in examples) if spec.time_axis else 0
            lengths.append(longest and (spec.steps or longest + max(4, longest // 2)))
        return lengths

    def pad(self, example: Example, lengths: list[int], layout: str) -> Example:
        padded = list(example)
        for index, (spec, steps) in enumerate(zip(self.inputs, lengths, strict=True)):
            if steps:
                real = example[index]
                padded[index] = np.full((steps, *real.shape[1:]), spec.pad_value).astype(real.dtype)
                padded[index][positions(len(real), steps, layout)] = real
        return padded

    def batch(self, rows: Sequence[Example]) -> Any:
        arrays = [
            np.moveaxis(np.stack(column), 1, spec.time_axis) if spec.time_axis else np.stack(column)
            for spec, column in zip(self.inputs, zip(*rows, strict=True), strict=True)
        ]
        return keras.tree.pack_sequence_as(self.structure, arrays)

    def _pick(self, data: list[Array], longest: bool) -> list[Example]:
        """Take the shortest and the longest rows of the caller's data, or only the longest."""
        real: dict[int, Any] = {}
        columns = list(data)
        for index, spec in enumerate(self.inputs):
            if spec.time_axis:
                column = columns[index] = np.moveaxis(data[index], spec.time_axis, 1)
                value = np.asarray(spec.pad_value).astype(column.dtype)
                padding = np.isnan(column) if np.isnan(spec.pad_value) else column == value
                real[index] = ~padding.all(axis=tuple(range(2, column.ndim)))
        if longest:  # An input may hold zeros at real steps, as segment ids do.
            real = {
                index: np.any([other for other in real.values() if other.shape == own.shape], 0)
                for index, own in real.items()
            }
        counts = np.min([mask.sum(axis=1) for mask in real.values()], axis=0)
        if counts.max() < 2:
            raise UntestableError(
                "No sequence in `x` has two real steps. Check `mask_value`, or pass longer ones."
            )
        order = np.argsort(counts, kind="stable")
        order = order[counts[order] >= (counts.max() if longest else 2)]
        groups = []
        for long, rows in enumerate((order[: (len(order) + 1) // 2], order[len(order) // 2 :])):
            rows = np.resize(rows[::-1] if long else rows, PAIRS)
            group = [[column[row] for column in columns] for row in rows]
            for index, mask in real.items():
                length = mask[rows].sum(axis=1).min()
                if length == self.inputs[index].steps:  # Make room for padding.
                    length = _length(self.inputs[index], length, long, nearly_full=longest)
                elif len(order) == 1 and not long:
                    length -= 1
                if not longest:
                    length = min(length, LONGEST_AT_FIRST - 1 + long)
                for example, row in zip(group, rows, strict=True):
                    example[index] = example[index][mask[row]][:length]
            groups.append(group)
        return [example for pair in zip(*groups, strict=True) for example in pair]

    def _find_token_ids(self, model: Any) -> None:
        """Fill each input with its own number, and see which numbers reach an Embedding."""
        marked = dict(enumerate(self.inputs, start=2))

        def look_up(embedding: Any, call: Any, ids: Any) -> Any:
            seen = np.unique(keras.ops.convert_to_numpy(ids))
            if len(seen) == 1 and (spec := marked.get(seen.item())):
                spec.vocabulary = min(spec.vocabulary or embedding.input_dim, embedding.input_dim)
            return call(keras.ops.zeros_like(ids))

        embeddings = [part for part in sublayers(model) if isinstance(part, keras.layers.Embedding)]
        if not embeddings:
            return
        arrays = [
            np.full([spec.shape[0] or 1] + [n or 8 for n in spec.shape[1:]], mark, spec.dtype)
            for mark, spec in marked.items()
        ]
        with contextlib.ExitStack() as stack:
            for layer in embeddings:
                spy = functools.wraps(layer.call)(functools.partial(look_up, layer, layer.call))
                stack.enter_context(overridden(layer, "call", spy))
            record(model, keras.tree.pack_sequence_as(self.structure, arrays))

    def _find_time_axes(self, model: Any, candidates: list[Input]) -> None:
        formats = (getattr(layer, "data_format", None) for layer in sublayers(model))
        channels_first = next(filter(None, formats), None) == "channels_first"
        for spec in candidates:
            rank = len(spec.shape)
            if None in spec.shape[1:]:
                spec.time_axis = spec.shape.index(None, 1)
            elif rank == 3:
                spec.time_axis = 2 if channels_first else 1
            elif rank == 2 and (spec.vocabulary or spec.is_mask or "int" in spec.dtype):
                spec.time_axis = 1
            if (spec.steps or 2) < 2:
                spec.time_axis = None
        if not any(spec.time_axis for spec in self.inputs):
            # Beside a sequence, an input of rank 4 is a picture. Alone, it may be a film.
            for spec in candidates:
                if len(spec.shape) > 3 and (spec.shape[1] or 0) > 1:
                    spec.time_axis = 1
        if not any(spec.time_axis for spec in self.inputs):
            shapes = ", ".join(str(spec.shape) for spec in self.inputs)
            raise UntestableError(f"No input is a sequence. The input shapes are {shapes}.")


def positions(real: int, steps: int, layout: str) -> Array:
    """Return where `real` steps stand among `steps`. With gaps, both ends are real."""
    if layout == "gaps" and real > 1:
        inner = np.random.default_rng(0).choice(np.arange(1, steps - 1), real - 2, replace=False)
        return np.concatenate([[0], np.sort(inner), [steps - 1]])
    return np.arange(real) + (0 if layout == "right" else steps - real)


def _length(spec: Input, free: int, long: int, nearly_full: bool) -> int:
    """Return the length of a short or a long example: `free`, unless the input's is fixed."""
    if spec.steps is None:
        return free
    longer = spec.steps - 1 if nearly_full else max(spec.steps * 2 // 3, 1)
    return longer if long else max(longer - (1 if nearly_full or longer < 6 else 3), 1)


def _made_up_length(spec: Input, free: int, long: int, attempt: int) -> int:
    """Start short at any fixed length too: a recurrent layer forgets padding that is far back."""
    length = _length(spec, free, long, nearly_full=attempt == len(MADE_UP_LENGTHS) - 1)
    if attempt or long:
        return length
    return min(length, free + (length - free) % 2)  # One length is still odd, and one even.


def _make_up(spec: Input, length: int, number: int, rng: np.random.Generator) -> Array:
    """Make up one input of example `number`.

    Padding wins a maximum only when it lies beyond all real steps. So the steps of a sequence
    stay on one side of zero, and a short sequence of ids uses just two.
    """
    shape = [
        size or length for axis, size in enumerate(spec.shape) if axis not in (0, spec.time_axis)
    ]
    if spec.time_axis:
        shape.insert(0, length)
    if spec.vocabulary:
        ids = np.arange(spec.vocabulary)
        ids = rng.permutation(ids[ids != spec.pad_value] if len(ids) > 1 else ids)
        values = np.resize(ids if number % 2 else ids[:2], shape)
    elif spec.is_mask or "float" not in spec.dtype:
        values = np.full(shape, 0 if spec.pad_value == 1 else 1)
    else:
        sides = (-1) ** (number + 1 + np.arange(np.prod(shape[1:], dtype=int)).reshape(shape[1:]))
        sides = rng.choice([-1, 1], shape[1:]) if number > 1 else sides
        values = sides * rng.uniform(0.2, 1.8, shape)
    return np.asarray(values).astype(spec.dtype)


def _describe_inputs(model: Any, x: Any) -> tuple[Any, list[Input], list[Array] | None]:
    """Return how the inputs are nested, what each takes, and the caller's data in that order."""
    declared = getattr(model, "inputs", None)
    if declared:
        structure = model.input if isinstance(model, keras.Function) else declared[0]
        inputs = [Input(tensor.name, tuple(tensor.shape), tensor.dtype) for tensor in declared]
        return structure, inputs, None if x is None else _match(x, structure, inputs)

    # A subclassed model declares nothing: go by the data, or by the shapes it was built on.
    data = None
    if x is not None:
        structure = x = _arrays(x)
        data = keras.tree.flatten(x)
        data = [array.astype("float32") if array.dtype == "float64" else array for array in data]
        described = [(array.shape, array.dtype.name) for array in data]
    elif shapes := (model.get_build_config() or {}).get("input_shape"):
        structure = keras.tree.map_shape_structure(keras.KerasTensor, shapes)
        described = [(tensor.shape, "float32") for tensor in keras.tree.flatten(structure)]
    else:
        raise UntestableError("The model does not say what inputs it takes. Pass some as `x`.")
    stateful = any(getattr(layer, "stateful", False) for layer in sublayers(model))
    inputs = [
        Input(
            "/".join(map(str, path)) or "x",
            (shape[0] if stateful else None, *shape[1:]) if shape else (),
            dtype,
        )
        for (path, _), (shape, dtype) in zip(
            keras.tree.flatten_with_path(structure), described, strict=True
        )
    ]
    return structure, inputs, data


def _arrays(x: Any) -> Any:
    """Return `x` with NumPy arrays for leaves. Nested lists of numbers are one array."""
    if isinstance(x, dict):
        return {key: _arrays(value) for key, value in x.items()}
    if isinstance(x, list | tuple) and not all(map(np.isscalar, keras.tree.flatten(x))):
        return [_arrays(value) for value in x]
    try:
        array = keras.ops.convert_to_numpy(x) if keras.ops.is_tensor(x) else np.asarray(x)
    except ValueError as error:
        raise ValueError("The sequences in `x` must be padded to one length.") from error
    if array.dtype == object or not array.size or not array.ndim:
        raise ValueError(
            "`x` must be a batch of padded sequences, as an array for each input. "
            f"Received: a {type(x).__name__} of shape {array.shape}"
        )
    return array


def _match(x: Any, structure: Any, inputs: list[Input]) -> list[Array]:
    x = _arrays(x)
    if isinstance(x, dict) and not isinstance(structure, dict):
        x = [x[spec.name] for spec in inputs if spec.name in x]
    data = keras.tree.flatten(x)
    # Like Keras, take (batch, time) for (batch, time, 1).
    data[: len(inputs)] = [
        array[..., None] if spec.shape[array.ndim :] == (1,) else array
        for array, spec in zip(data, inputs, strict=False)
    ]
    if len(data) != len(inputs) or not all(
        array.ndim == len(spec.shape)
        and array.shape[:1] == data[0].shape[:1]
        and all(
            size in (None, got) for size, got in zip(spec.shape[1:], array.shape[1:], strict=True)
        )
        for array, spec in zip(data, inputs, strict=True)
    ):
        raise ValueError(
            "`x` must hold one batch for each input of the model, in the shapes "
            f"{[spec.shape for spec in inputs]}. Received: {[array.shape for array in data]}"
        )
    return [array.astype(spec.dtype, copy=False) for array, spec in zip(data, inputs, strict=True)]
