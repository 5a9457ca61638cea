"""Which function converts which Java class."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from keras_prep.dl4j.convert import takes
from keras_prep.dl4j.convert.signal import Signal
from keras_prep.dl4j.describe.config import Config

Converter = Callable[..., Signal]
Function = TypeVar("Function", bound=Converter)


class Entry(NamedTuple):
    convert: Converter
    input_layout: takes.Takes


BUILT_IN: dict[str, Entry] = {}
_ADDED: dict[str, Entry] = {}


def converter(
    *java_classes: str, input_layout: takes.Takes | None = None, replace: bool = False
) -> Callable[[Function], Function]:
    """Register a function that converts a Java layer, vertex or preprocessor.

    The function is called as `function(node, *inputs)` with a `Node` and one `Signal` for each
    input, and returns a `Signal`. It must take each of the object's parameters from the node.

    Args:
        java_classes: Class names, with or without their package.
        input_layout: A function that says what the class needs of its input, so that the
            network loads without `input_shape`. It gets the `Config` and the `InputLayout` that
            later layers need, or None, and returns an `InputLayout` or None. By default the class
            takes a matrix with `nin` columns, or without that field keeps its input's shape.
        replace: Whether to replace a converter that a class has already.
    """
    return _register(_ADDED, java_classes, input_layout, replace)


def built_in(
    *java_classes: str, input_layout: takes.Takes | None = None
) -> Callable[[Function], Function]:
    """Like `converter`, for DL4J's own classes. The docstring goes into the docs' table."""
    return _register(BUILT_IN, java_classes, input_layout, replace=False)


def find_converter(config: Config) -> Converter | None:
    entry = _find(config)
    return None if entry is None else entry.convert


def find_input_layout(config: Config) -> takes.Takes:
    entry = _find(config)
    return takes.rows if entry is None else entry.input_layout


def _find(config: Config) -> Entry | None:
    added = _ADDED.get(config.java_class) or _ADDED.get(config.kind)
    return added or BUILT_IN.get(config.library_kind or "")


def _register(
    table: dict[str, Entry],
    java_classes: tuple[str, ...],
    input_layout: takes.Takes | None,
    replace: bool,
) -> Callable[[Function], Function]:
    if not java_classes or not all(isinstance(name, str) for name in java_classes):
        raise ValueError('Name the Java class to convert, as in @converter("MyLayer").')

    def register(function: Function) -> Function:
        for name in java_classes:
            if not replace and (name in _ADDED or name in BUILT_IN):
                raise ValueError(f"{name} has a converter already; pass replace=True to change it.")
        for name in java_classes:
            # A replacement for one of DL4J's classes takes what that class takes.
            replaced = BUILT_IN.get(
                name.rpartition(".")[2] if name.startswith("org.deeplearning4j.") else name
            )
            default = takes.rows if replaced is None else replaced.input_layout
            table[name] = Entry(function, input_layout or default)
        return function

    return register
