"""Checked access to the JSON of one Java object."""

import math
import reprlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, NoReturn, TypeGuard

from keras_prep.dl4j.describe.legacy_names import class_name

MAX_NESTING = 16
MAX_INTEGER = 2**31 - 1
MAX_LIST_LENGTH = 256

# The fields in which a layer, vertex or preprocessor holds another.
WRAPPING_FIELDS = ("underlying", "layer", "fwd", "bwd", "preProcessor", "graphVertex")
_LIBRARY_PACKAGES = ("org.deeplearning4j.", "org.nd4j.", "util.preproc.", "ode.vertex.")


@dataclass(frozen=True)
class Config:
    """The saved fields of a Java object, such as a layer.

    Each method reads one field and raises a `ValueError` that names it when the value is not of
    the kind asked for. A field that is missing or null gives `default`, and is an error without.

    Attributes:
        java_class: The class name; older files leave out the package.
        fields: The JSON as it was saved.
    """

    java_class: str
    fields: dict[str, Any]

    @classmethod
    def parse(cls, value: Any, what: str) -> "Config":
        """Read `{"@class": name, ...}`, or the older `{tag: {...}}`."""
        if isinstance(value, dict):
            if isinstance(value.get("@class"), str):
                return cls(value["@class"], value)
            if len(value) == 1:
                ((tag, fields),) = value.items()
                if isinstance(fields, dict):
                    return cls(class_name(tag), fields)
        raise ValueError(f"{what} should be an object with a class, not {reprlib.repr(value)}.")

    @property
    def kind(self) -> str:
        """The class name without its package."""
        return self.java_class.replace("$", ".").rpartition(".")[2]

    @property
    def library_kind(self) -> str | None:
        """Like `kind`, but None for a user's class, which may share a name with one of DL4J's."""
        known = self.java_class == self.kind or self.java_class.startswith(_LIBRARY_PACKAGES)
        return self.kind if known else None

    def has(self, key: str) -> bool:
        """Whether the field is set. DL4J writes an unset number as "NaN"."""
        return self.fields.get(key) not in (None, "NaN")

    def integer(self, key: str, default: int | None = None, *, minimum: int = 0) -> int:
        """Read an integer of at least `minimum`."""
        value = self._get(key, default)
        if not _is_integer(value, minimum):
            self.reject(key, f"an integer from {minimum} to {MAX_INTEGER}")
        return value

    def size(self, key: str, default: int | None = None) -> int:
        """Read a positive integer."""
        return self.integer(key, default, minimum=1)

    def integers(
        self, key: str, count: int | None = None, default: int | None = None, *, minimum: int = 0
    ) -> tuple[int, ...]:
        """Read a list of integers: its first `count`, with a lone number standing for all."""
        values = self._get(key, default)
        if count is not None and isinstance(values, int):
            values = [values] * count
        if not (
            isinstance(values, list)
            and (count or 0) <= len(values) <= MAX_LIST_LENGTH
            and all(_is_integer(value, minimum) for value in values[:count])
        ):
            self.reject(key, f"a list of {count or 'some'} integers of at least {minimum}")
        return tuple(values[:count])

    def number(self, key: str, default: float | None = None) -> float:
        """Read a finite number."""
        value = self._get(key, default)
        if not _is_number(value):
            self.reject(key, "a finite number")
        return float(value)

    def numbers(self, key: str) -> list[float]:
        """Read a list of finite numbers."""
        values = self.fields.get(key)
        if not isinstance(values, list) or not all(map(_is_number, values)):
            self.reject(key, "a list of finite numbers")
        return [float(value) for value in values]

    def flag(self, key: str, default: bool | None = None) -> bool:
        """Read a boolean."""
        value = self._get(key, default)
        if not isinstance(value, bool):
            self.reject(key, "true or false")
        return value

    def text(self, key: str, default: str | None = None) -> str:
        """Read a string."""
        value = self._get(key, default)
        if not isinstance(value, str):
            self.reject(key, "a string")
        return value

    def texts(self, key: str) -> tuple[str, ...]:
        """Read a list of strings."""
        values = self.fields.get(key)
        if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
            self.reject(key, "a list of strings")
        return tuple(values)

    def choice(self, key: str, choices: Collection[str], default: str | None = None) -> str:
        """Read a string that is one of `choices`."""
        value = self.text(key, default)
        if value not in choices:
            self.reject(key, f"one of {', '.join(choices)}")
        return value

    def child(self, key: str) -> "Config":
        """Read an object that states its class."""
        return Config.parse(self.fields.get(key), f"The field {key!r}")

    def children(self, key: str) -> list["Config"]:
        """Read a list of objects that state their classes. A missing list is empty."""
        values = self._get(key, [])
        if not isinstance(values, list) or len(values) > MAX_LIST_LENGTH:
            self.reject(key, f"a list of at most {MAX_LIST_LENGTH} objects")
        return [Config.parse(value, f"Each entry of {key!r}") for value in values]

    def section(self, key: str) -> "Config":
        """Read an object that states no class. A missing one is empty."""
        value = self._get(key, {})
        if not isinstance(value, dict):
            self.reject(key, "an object")
        return Config(key, value)

    def walk(self, depth: int = 0) -> Iterator["Config"]:
        """Yield this object and the layers, vertices and preprocessors that it wraps."""
        if depth > MAX_NESTING:
            raise ValueError(f"Wrappers are nested more than {MAX_NESTING} deep.")
        yield self
        if self.library_kind is None:
            return
        wrapped = [self.child(key) for key in WRAPPING_FIELDS if self.has(key)]
        if self.has("layerConf"):
            wrapped.append(self.section("layerConf").child("layer"))
        for config in wrapped + self.children("inputPreProcessors"):
            yield from config.walk(depth + 1)

    def reject(self, key: str, expected: str) -> NoReturn:
        """Raise the `ValueError` for a field that is not what was `expected`."""
        got = reprlib.repr(self.fields[key]) if key in self.fields else "missing"
        raise ValueError(f"The field {key!r} should be {expected}, but is {got}.")

    def _get(self, key: str, default: Any) -> Any:
        return self.fields[key] if self.has(key) else default


def wrapped_by(wrapper: Config) -> Config:
    """The one layer or vertex inside a wrapper."""
    return wrapper.child("layer" if wrapper.has("layer") else "underlying")


def _is_integer(value: Any, minimum: int) -> TypeGuard[int]:
    return type(value) is int and minimum <= value <= MAX_INTEGER


def _is_number(value: Any) -> TypeGuard[float]:
    return _is_integer(value, -MAX_INTEGER) or (type(value) is float and math.isfinite(value))
