"""Which function converts which Java class."""

from collections.abc import Callable
from typing import TypeVar

from keras_prep.dl4j.convert.signal import Signal
from keras_prep.dl4j.describe.config import Config

Converter = Callable[..., Signal]
Function = TypeVar("Function", bound=Converter)

BUILT_IN: dict[str, Converter] = {}
_ADDED: dict[str, Converter] = {}


def converter(*java_classes: str, replace: bool = False) -> Callable[[Function], Function]:
    """Register a function that converts a Java layer, vertex or preprocessor.

    The function is called as `function(node, *inputs)` with a `Node` and one `Signal` for each
    input, and returns a `Signal`. It must take each of the object's parameters from the node.

    Args:
        java_classes: Class names, with or without their package.
        replace: Whether to replace a converter that a class has already.
    """
    return _register(_ADDED, java_classes, replace)


def built_in(*java_classes: str) -> Callable[[Function], Function]:
    """Like `converter`, for DL4J's own classes. The docstring goes into the docs' table."""
    return _register(BUILT_IN, java_classes, replace=False)


def find_converter(config: Config) -> Converter | None:
    added = _ADDED.get(config.java_class) or _ADDED.get(config.kind)
    return added or BUILT_IN.get(config.library_kind or "")


def _register(
    table: dict[str, Converter], java_classes: tuple[str, ...], replace: bool
) -> Callable[[Function], Function]:
    if not java_classes or not all(isinstance(name, str) for name in java_classes):
        raise ValueError('Name the Java class to convert, as in @converter("MyLayer").')

    def register(function: Function) -> Function:
        for name in java_classes:
            if not replace and (name in _ADDED or name in BUILT_IN):
                raise ValueError(f"{name} has a converter already; pass replace=True to change it.")
        table.update(dict.fromkeys(java_classes, function))
        return function

    return register
