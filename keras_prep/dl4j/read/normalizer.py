"""`normalizer.bin`, as `NormalizerSerializer` writes it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from keras_prep.dl4j.read.arrays import EPS_THRESHOLD, Array, JavaStream, read_array

_NONE, _STANDARDIZE, _MIN_MAX = range(3)

Range = tuple[float, float]


@dataclass(frozen=True)
class Scaling:
    """`(x - centre) * scale + offset`. The arrays run along DL4J's axis 1, or are scalars."""

    centre: Array
    scale: Array
    offset: float


@dataclass(frozen=True)
class Normalizer:
    """The scalings of a network's inputs and labels, by position."""

    kind: str
    features: dict[int, Scaling]
    labels: dict[int, Scaling] = field(default_factory=dict)


def read_normalizer(stream: JavaStream) -> Normalizer:
    # A Java-serialised object starts with these bytes where the marker's length should be.
    length = stream.value("H")
    if length == 0xACED:
        raise ValueError("The normalizer is a serialised Java object, which is never opened.")
    if stream.read(length) != b"NORMALIZER" or stream.value("i") != 1:
        raise ValueError(f"{stream.name} is not a DL4J normalizer.")
    kind = stream.text()
    if kind not in _READERS:
        raise ValueError(f"Normalizers of type {kind[:40]!r} are not supported.")
    normalizer = _READERS[kind](stream, kind)
    stream.expect_end()
    return normalizer


def _read_fitted(stream: JavaStream, kind: str) -> Normalizer:
    has_labels = stream.value("?")
    inputs, outputs = (stream.value("i"), stream.value("i")) if "MULTI" in kind else (1, 1)
    target = _read_range(stream) if "MIN_MAX" in kind else None
    features = {i: _scaling(*_read_statistics(stream), target) for i in range(inputs)}
    labels = {i: _scaling(*_read_statistics(stream), target) for i in range(outputs * has_labels)}
    return Normalizer(kind, features, labels)


def _read_image_scaler(stream: JavaStream, kind: str) -> Normalizer:
    target = _read_range(stream)
    return Normalizer(kind, {0: _scaling(np.array(0.0), np.array(stream.value("d")), target)})


def _read_hybrid(stream: JavaStream, kind: str) -> Normalizer:
    def statistics() -> dict[int, tuple[Array, Array]]:
        found = {}
        for _ in range(stream.value("i")):
            index, _ = stream.value("i"), stream.value("i")
            found[index] = _read_statistics(stream)
        return found

    def strategy() -> tuple[int, Range | None]:
        code = stream.value("i")
        if code not in (_NONE, _STANDARDIZE, _MIN_MAX):
            raise ValueError(f"{stream.name} names an unknown strategy, {code}.")
        return code, _read_range(stream) if code == _MIN_MAX else None

    fitted = statistics(), statistics()
    defaults = strategy(), strategy()
    sides = []
    for side, default in zip(fitted, defaults, strict=True):
        special = {stream.value("i"): strategy() for _ in range(stream.value("i"))}
        chosen = {index: special.get(index, default) for index in side}
        sides.append(
            {i: _scaling(*side[i], target) for i, (code, target) in chosen.items() if code != _NONE}
        )
    return Normalizer(kind, *sides)


def _read_range(stream: JavaStream) -> Range:
    low, high = stream.value("d"), stream.value("d")
    if not np.isfinite([low, high]).all() or low == high:
        raise ValueError(f"The normalizer scales to the range {low} to {high}.")
    return low, high


def _read_statistics(stream: JavaStream) -> tuple[Array, Array]:
    first, second = (read_array(stream).astype("float64").ravel() for _ in range(2))
    if first.size != second.size:
        raise ValueError(f"The normalizer's statistics have sizes {first.size} and {second.size}.")
    return first, second


def _scaling(first: Array, second: Array, target: Range | None) -> Scaling:
    """Make a scaling from a mean and deviation, or with a target from a minimum and maximum."""
    if not (np.isfinite(first).all() and np.isfinite(second).all()):
        raise ValueError("The normalizer's statistics are not finite.")
    spread = second if target is None else second - first
    low, high = target or (0.0, 1.0)
    return Scaling(first, (high - low) / np.maximum(spread, EPS_THRESHOLD), low)


_READERS: dict[str, Callable[[JavaStream, str], Normalizer]] = {
    "STANDARDIZE": _read_fitted,
    "MIN_MAX": _read_fitted,
    "MULTI_STANDARDIZE": _read_fitted,
    "MULTI_MIN_MAX": _read_fitted,
    "IMAGE_MIN_MAX": _read_image_scaler,
    "MULTI_HYBRID": _read_hybrid,
}
