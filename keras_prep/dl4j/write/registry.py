"""The function that writes each Keras class."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

# "kept": the layer works on each step alone, so a mask passes through it if Keras passes it.
# "read": it reads padded steps like any others, and the mask ends. "own": the function decides.
Masks = Literal["kept", "read", "own"]


class Exporter(NamedTuple):
    """`function(builder, layer, *inputs)` returns the flow of the layer's output."""

    function: Callable[..., Any]
    masks: Masks


EXPORTERS: dict[type | str, Exporter] = {}


def exports(*classes: type | str, masks: Masks = "read") -> Callable[[Function], Function]:
    """Register a function for exactly these classes. A string names one of `keras.ops`'s."""

    def register(function: Function) -> Function:
        EXPORTERS.update(dict.fromkeys(classes, Exporter(function, masks)))
        return function

    return register
