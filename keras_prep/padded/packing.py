"""The real steps of a batch laid end to end, as the rows of one table."""

import functools
import math
from typing import Any

from keras import ops

from keras_prep import masks
from keras_prep.kernels import gather_rows, scatter_rows, select, true_positions
from keras_prep.typing import Tensor


class Packing:
    """Moves tensors between (batch, width, ...) and a (real steps, ...) table.

    Attributes:
        slots: Each real step's position in the flattened batch. A batch with no real step still
            gets one, so that no layer meets an empty tensor.
    """

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask
        self.batch, self.width = ops.shape(mask)
        self.any = ops.any(mask)
        flat = ops.reshape(mask, (-1,))
        self.slots = true_positions(ops.concatenate([flat[:1] | ~self.any, flat[1:]]))

    @functools.cached_property
    def rows(self) -> Tensor:
        """The row of each real step."""
        return self.slots // self.width

    @functools.cached_property
    def positions(self) -> Tensor:
        """The position of each real step in its row."""
        return self.slots - self.rows * self.width

    @functools.cached_property
    def lengths(self) -> Tensor:
        return masks.lengths(self.mask)

    @functools.cached_property
    def starts(self) -> Tensor:
        """Where each row begins in the table."""
        return ops.cumsum(self.lengths) - self.lengths

    def pack(self, x: Tensor) -> Tensor:
        """The table. Unless `x` is finite, follow this with `guarded`."""
        _, _, *features = ops.shape(x)
        return gather_rows(ops.reshape(x, (self.batch * self.width, *features)), self.slots)

    def guarded(self, table: Tensor) -> Tensor:
        """`table` with zeros in the one slot that a batch with no real step has."""
        return select(self.any, table)

    def unpack(self, table: Tensor, fill: float = 0) -> Tensor:
        """The batch, with `fill` at its padded steps."""
        features: Any = ops.shape(table)[1:]
        size = self.batch * self.width
        # With no real step, the one slot goes out of sight.
        slots = ops.where(self.any, self.slots, size)
        flat = ops.reshape(table, (-1, math.prod(features)))
        return ops.reshape(
            scatter_rows(flat, slots, size, fill), (self.batch, self.width, *features)
        )
