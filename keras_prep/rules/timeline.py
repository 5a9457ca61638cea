"""How many steps a tensor has, as a function of the length of the row that it came from."""

import math
from dataclasses import dataclass, replace
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_prep import masks
from keras_prep.typing import Tensor


def larger(size: Any, other: Any) -> Any:
    """`max` for sizes that may be tensors or, during an export from JAX, symbols."""
    if ops.is_tensor(size) or ops.is_tensor(other):
        # `ops.maximum` would change the dtype of the sizes that torch traces.
        return (size + other + abs(size - other)) // 2
    if keras.backend.backend() == "jax":
        import jax

        return jax.core.max_dim(size, other)
    return max(size, other)


@dataclass(frozen=True)
class Resize:
    """A row of `n` steps becomes one of `(n * scale + offset) // divisor` steps, or is empty."""

    scale: int = 1
    offset: int = 0
    divisor: int = 1

    def __call__(self, length: Any) -> Any:
        return (length * self.scale + self.offset) // self.divisor


@dataclass(frozen=True)
class Timeline:
    """The steps along a tensor's axis 1.

    Attributes:
        source: Which of the wrapper's inputs they come from.
        resizes: What has changed their number since.
        backwards: Whether they were produced last to first.
        flat: Whether they are the single values of a flattened sequence.
    """

    source: int
    resizes: tuple[Resize, ...] = ()
    backwards: bool = False
    flat: bool = False

    @property
    def keeps_positions(self) -> bool:
        return self == Timeline(self.source)

    @property
    def shortest(self) -> int:
        """The length of the shortest row that does not come out empty."""
        needed = 1
        for resize in reversed(self.resizes):
            needed = max(1, -((resize.offset - needed * resize.divisor) // resize.scale))
        return needed

    def length(self, source_length: Any) -> Any:
        """The number of steps, for a source of at least `shortest`."""
        for resize in self.resizes:
            source_length = resize(source_length)
        return source_length

    def mask(self, source_mask: Tensor, steps: Any) -> Tensor:
        """The right-padded mask, when the source is padded to `steps`."""
        lengths = masks.lengths(source_mask)
        resized = self.length(ops.maximum(lengths, self.shortest))
        return masks.from_lengths(
            ops.where(lengths < self.shortest, 0, resized), self.length(steps)
        )

    def fitted(self, x: Tensor, source_steps: Any) -> Tensor:
        """`x`, with a length that an export from JAX can see to be that of its mask.

        There a length is a formula, and `(n - 3) // 2 + 1` is not known to equal `(n - 1) // 2`.
        """
        if keras.backend.backend() != "jax" or isinstance(source_steps, int):
            return x
        steps = self.length(source_steps)
        return x if x.shape[1] == steps else ops.take(x, ops.arange(steps, dtype="int32"), axis=1)

    def disagreement(self, other: "Timeline") -> int | None:
        """A source length for which the two have different numbers of steps, if there is one."""
        # Both are periodic, up to a constant slope.
        period = math.lcm(*(math.prod(r.divisor for r in t.resizes) for t in (self, other)))
        lengths = max(self.shortest, other.shortest) + np.arange(min(2 * period, 100_000))
        found = lengths[self.length(lengths) != other.length(lengths)]
        return int(found[0]) if found.size else None

    def resized(self, resize: Resize) -> "Timeline":
        result, unchanged = (
            replace(self, resizes=(*self.resizes, resize)),
            replace(self, resizes=()),
        )
        if result.shortest == 1 and result.disagreement(unchanged) is None:
            return unchanged
        return result
