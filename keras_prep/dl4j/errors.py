"""What the loader and the writer raise and warn."""

import reprlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from keras_prep.text import printable


class Unsupported(NamedTuple):
    """A part of a network that has no converter."""

    name: str
    java_class: str

    def __str__(self) -> str:
        return f"{self.name!r} ({printable(self.java_class)})"


class UnsupportedError(ValueError):
    """The network uses Java classes that have no converter. `unsupported` lists them all."""

    def __init__(self, unsupported: Sequence[Unsupported]) -> None:
        super().__init__(unsupported)
        self.unsupported = tuple(unsupported)

    def __str__(self) -> str:
        listing = "".join(f"\n  {part}" for part in self.unsupported)
        return (
            f"These parts of the network have no converter:{listing}\n"
            "Add one for a layer, vertex or preprocessor with @keras_prep.dl4j.converter."
        )


class Unwritable(NamedTuple):
    """A part of a Keras model that DL4J cannot compute the same way."""

    name: str
    keras_class: str
    reason: str

    def __str__(self) -> str:
        return f"{self.name!r} ({printable(self.keras_class)}): {printable(self.reason)}."


class UnwritableError(ValueError):
    """DL4J cannot compute the model the same way. `unwritable` lists all the parts at fault."""

    def __init__(self, unwritable: Sequence[Unwritable], advice: str = "") -> None:
        super().__init__(unwritable, advice)
        self.unwritable = tuple(unwritable)

    def __str__(self) -> str:
        listing = "".join(f"\n  {part}" for part in self.unwritable)
        return (
            f"DL4J cannot compute these parts of the model the same way:{listing}\n"
            f"{self.args[1]}"
            "To run the model on the JVM as it is, use ONNX Runtime on the file from "
            'model.export("model.onnx", format="onnx").'
        )


class MissingFactError(ValueError):
    """The file leaves something open. `argument` names the argument that settles it."""

    def __init__(self, message: str, argument: str) -> None:
        super().__init__(message, argument)
        self.argument = argument

    def __str__(self) -> str:
        return str(self.args[0])


class TrainingWarning(UserWarning):
    """The network predicts the same in Keras and in DL4J, but will not train exactly the same."""


class Notes(dict[str, list[str]]):
    """The lines of a `TrainingWarning`: each difference, with the layers that it concerns."""

    def add(self, text: str, layer: str | None) -> None:
        layers = self.setdefault(text, [])
        if layer is not None and layer not in layers:
            layers.append(layer)

    def __str__(self) -> str:
        return "".join(
            f"\n  {printable(text)}" + (f": {reprlib.repr(layers)[1:-1]}" if layers else "")
            for text, layers in self.items()
        )


@contextmanager
def blaming(name: str, kind: str) -> Iterator[None]:
    """Say which layer an error is about."""
    place = f"{name!r} ({printable(kind)}): "
    try:
        yield
    except MissingFactError as error:
        raise MissingFactError(f"{place}{error}", error.argument) from None
    except ValueError as error:
        raise ValueError(f"{place}{error}") from error
