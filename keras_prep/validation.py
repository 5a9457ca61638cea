"""Argument and shape checks. Each error names the layer, what it got and what it expected."""

import numbers
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from keras_prep.typing import Shape

DATA_FORMATS = ("channels_last", "channels_first")

NO_TEXT = (
    "takes padded numbers, but was given text. Turn the text into ids first, with the task's "
    "`preprocessor` or with a `TextVectorization` layer in front of the wrapper."
)


def describe(layer: keras.Operation) -> str:
    """Name a layer in a message, as in `Dense 'head'`."""
    return f"{type(layer).__name__} {layer.name!r}"


def check_data_format(layer: keras.Layer, data_format: str) -> str:
    if data_format not in DATA_FORMATS:
        raise ValueError(
            f"{describe(layer)}: `data_format` must be 'channels_last' or 'channels_first'. "
            f"Received: data_format={data_format!r}"
        )
    return data_format


def check_padded(owner: keras.Layer, x: Any) -> Any:
    """Refuse text, and rows of several lengths that have not been padded into one array."""
    is_list = isinstance(x, list | tuple) or (isinstance(x, np.ndarray) and x.dtype == object)
    parts = list(x) if is_list else list(x.values()) if isinstance(x, dict) else []
    # The inputs of a model have one number of rows, so a list of others is a list of rows.
    rows = [part for part in parts if isinstance(part, list) or getattr(part, "shape", ()) != ()]
    lengths = {len(row) for row in rows if isinstance(row, list | np.ndarray)} if is_list else ()
    for part in parts[:64]:
        if isinstance(part, list) or getattr(part, "dtype", None) is np.dtype(object):
            check_padded(owner, part)
    if any(isinstance(part, str) for part in parts[:1]):
        raise ValueError(f"{describe(owner)} {NO_TEXT}")
    if len(lengths) > 1 or any("Ragged" in type(each).__name__ for each in (x, *parts[:64])):
        raise ValueError(
            f"{describe(owner)} expects a padded batch, but was given rows of several lengths. Pad "
            "them with `keras.utils.pad_sequences(rows, dtype=...)`, or a ragged tensor with "
            "`.to_tensor()`."
        )
    return x


def check_no_dropout(cell: keras.Layer) -> None:
    if cell.dropout or cell.recurrent_dropout:
        raise ValueError(f"{describe(cell)} has no dropout; put a Dropout layer before it.")


def is_integer(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def check_integer(layer: keras.Layer, name: str, value: Any, minimum: int = 1) -> int:
    if not is_integer(value) or value < minimum:
        raise ValueError(
            f"{describe(layer)}: `{name}` must be an integer of at least {minimum}. "
            f"Received: {name}={value!r}"
        )
    return int(value)


def is_shape_list(shape: Sequence[Any]) -> bool:
    """Whether `shape` holds the shapes of several tensors."""
    return any(isinstance(entry, list | tuple) for entry in shape)


def check_rank(layer: keras.Layer, shape: Any, rank: int, *, or_more: bool = False) -> Shape:
    """Require the shape of one tensor of that rank, and return it as a tuple."""
    expected = f"one tensor of rank {rank}{' or more' if or_more else ''}, batch axis included"
    if isinstance(shape, dict) or is_shape_list(shape):
        raise ValueError(f"{describe(layer)} expects {expected}. Received several: {shape}")
    if len(shape) < rank or (len(shape) > rank and not or_more):
        raise ValueError(f"{describe(layer)} expects {expected}. Received shape {tuple(shape)}")
    return tuple(shape)


def differ(first: Any, second: Any) -> bool:
    """Whether two sizes are both known, and unequal."""
    return is_integer(first) and is_integer(second) and first != second


def check_size(layer: keras.Layer, name: str, expected: int | None, actual: int | None) -> None:
    if differ(expected, actual):
        raise ValueError(
            f"{describe(layer)} was created with {name}={expected}, but the input's size there "
            f"is {actual}. Correct `{name}`, or check the input's layout and `data_format`."
        )
