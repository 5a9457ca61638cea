"""What the loader raises and warns."""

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


class MissingFactError(ValueError):
    """The file leaves something open. `argument` names the argument that settles it."""

    def __init__(self, message: str, argument: str) -> None:
        super().__init__(message, argument)
        self.argument = argument

    def __str__(self) -> str:
        return str(self.args[0])


class TrainingWarning(UserWarning):
    """The loaded model predicts as DL4J did, but will not train exactly as it did."""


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
