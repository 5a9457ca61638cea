"""How many steps an axis has, as a function of the lengths of the rows that it came from."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from keras import ops

from keras_prep.kernels import larger

_LONGEST_PERIOD = 2**16


@dataclass(frozen=True)
class Resize:
    """A row of `n` steps becomes one of `(n * scale + offset) // divisor` steps."""

    scale: int = 1
    offset: int = 0
    divisor: int = 1

    def __call__(self, length: Any) -> Any:
        resized = (length * self.scale + self.offset) // self.divisor
        return larger(resized, 0) if self.offset < 0 else resized


@dataclass(frozen=True)
class Clamp:
    """A row is lengthened to `least` steps, or cut to `most`."""

    least: int | None = None
    most: int | None = None

    def __call__(self, length: Any) -> Any:
        if self.least is not None:
            return larger(length, self.least)
        return length + self.most - larger(length, self.most)


@dataclass(frozen=True)
class Timeline:
    """The steps along an axis.

    Attributes:
        parts: What it joins end to end: other timelines, or one root. A root is the position of an
            input, or is negative for steps whose number only running a layer can tell.
        resizes: What has changed their number since.
        backwards: Whether they were produced last to first.
        flat: Whether they are the single values of a flattened sequence.
    """

    parts: "tuple[int | Timeline, ...]"
    resizes: tuple[Resize | Clamp, ...] = ()
    backwards: bool = False
    flat: bool = False

    @functools.cached_property
    def roots(self) -> tuple[int, ...]:
        found = [p.roots if isinstance(p, Timeline) else (p,) for p in self.parts]
        return tuple(sorted({root for roots in found for root in roots}))

    @property
    def source(self) -> int | None:
        """The input whose length alone decides this one, if there is such an input."""
        return self.roots[0] if len(self.roots) == 1 and self.roots[0] >= 0 else None

    @property
    def period(self) -> int:
        """After how many more steps at the root the rounding repeats."""
        inner = math.lcm(*(p.period for p in self.parts if isinstance(p, Timeline)))
        own = math.prod(r.divisor for r in self.resizes if isinstance(r, Resize))
        return min(inner * own, _LONGEST_PERIOD)

    def length(self, roots: Mapping[int, Any]) -> Any:
        """The number of steps, given that of each root: as numbers, arrays or tensors."""
        first, *rest = (
            p.length(roots) if isinstance(p, Timeline) else roots[p] for p in self.parts
        )
        length = sum(rest, first)
        for resize in self.resizes:
            length = resize(length)
        return length

    def resized(self, resize: Resize | Clamp) -> "Timeline":
        if isinstance(resize, Resize) and resize.scale == resize.divisor > resize.offset >= 0:
            return self
        return replace(self, resizes=(*self.resizes, resize))


@dataclass(frozen=True)
class Accepted:
    """The lengths that a model takes for one of its inputs.

    Attributes:
        shortest: No shorter row has an answer.
        missing: By the remainder of a length, how many steps it lacks to one that has an answer.
    """

    shortest: int = 1
    missing: tuple[int, ...] = (0,)

    def lengthen(self, length: Any) -> Any:
        """The next length that has an answer."""
        if self.shortest > 1:
            length = larger(length, self.shortest)
        period = len(self.missing)
        if period == 1:
            return length
        if ops.is_tensor(length):
            return length + ops.take(ops.array(self.missing, "int32"), length % period)
        if isinstance(length, int | np.ndarray):
            lengthened = length + np.array(self.missing)[length % period]
            return int(lengthened) if isinstance(length, int) else lengthened
        first = self.missing.index(0)  # An export's sizes are formulas, which index no table.
        return (length - first + period - 1) // period * period + first

    def examples(self, period: int) -> Any:
        """Enough of the accepted lengths to tell apart any two timelines of that period."""
        count = min(2 * math.lcm(period, len(self.missing)), 2 * _LONGEST_PERIOD)
        near = np.arange(count + 64)
        return np.unique(self.lengthen(self.shortest + np.concatenate([near, near + 2**20])))

    def reaching(self, timeline: Timeline, steps: int) -> "Accepted | None":
        """These lengths, from where `timeline` has that many steps, if it ever does."""
        (root,), low, high = timeline.roots, self.shortest, 2**31
        if timeline.length({root: high}) < steps:
            return None
        while low < high:
            middle = (low + high) // 2
            low, high = (
                (low, middle) if timeline.length({root: middle}) >= steps else (middle + 1, high)
            )
        return replace(self, shortest=low)

    def agreeing(self, first: Timeline, second: Timeline) -> "Accepted | None":
        """These lengths, less those for which two timelines differ, if some remain for ever."""
        period = min(math.lcm(first.period, second.period, len(self.missing)), _LONGEST_PERIOD)
        far = dict.fromkeys(first.roots, (lengths := np.arange(period) + period * 2**12))
        good = np.flatnonzero(
            (first.length(far) == second.length(far)) & (self.lengthen(lengths) == lengths)
        )
        if not good.size:
            return None
        following = np.append(good, good[0] + period)[np.searchsorted(good, np.arange(period))]
        periodic = replace(self, missing=tuple((following - np.arange(period)).tolist()))
        near = dict.fromkeys(first.roots, (lengths := periodic.examples(period)))
        bad = lengths[first.length(near) != second.length(near)]
        return replace(periodic, shortest=int(bad.max()) + 1) if bad.size else periodic


@functools.lru_cache(maxsize=4096)
def always_agree(first: Timeline, second: Timeline, accepted: tuple[Accepted, ...]) -> bool:
    """Whether two timelines have one length, if their roots have these lengths."""
    if first.roots != second.roots:
        return False
    examples = [each.examples(math.lcm(first.period, second.period)) for each in accepted]
    count, shuffle = max(map(len, examples)), np.random.default_rng(0).permutation
    roots = {r: np.resize(shuffle(e), count) for r, e in zip(first.roots, examples, strict=True)}
    return bool(np.all(first.length(roots) == second.length(roots)))
