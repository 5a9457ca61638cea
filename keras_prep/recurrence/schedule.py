"""Fit the real steps of a padded batch into a dense grid of fixed width.

Each row's real steps are cut into tiles of `span` steps. The tiles are laid end to end along
`lanes` lanes, and one round runs one tile of every lane. A row that overflows its lane wraps into
the next, where it takes the earliest rounds for its first tiles (McNaughton's rule):

    rows  a0 a1 a2 a3        round   0  1  2  3
          b0 b1 b2           lane 0  a0 a1 a2 a3
          c0 c1              lane 1  b0 b1 b2 c1
          d0                 lane 2  c0 d0 .  .

No schedule has fewer rounds, and nothing is sorted. Only the number of rounds depends on the
lengths, so compiled code serves every mask of a given shape.
"""

from collections.abc import Callable
from typing import NamedTuple

from keras import ops

from keras_prep.typing import Tensor


class Schedule(NamedTuple):
    """Which step runs where.

    The grid is (rounds, span, lanes), with room for a batch that has no padding and for one round
    more. That last round never runs, so whatever is stored by round is zero there.
    """

    rounds: Tensor
    """How many rounds hold work."""
    slots: Tensor
    """(batch, time): each step's flat index in the grid. Padding points into the last round."""
    steps: Tensor
    """The grid: each slot's flat index in (batch, time), or 0 where the slot is idle."""
    busy: Tensor
    """The grid: whether each slot holds a step."""
    rows: Tensor
    """(rounds, lanes): each tile's row, or `batch` where the tile is idle."""


def plan(
    mask: Tensor,
    reverse: bool,
    span: Tensor,
    lanes: Tensor,
    put: Callable[[Tensor, Tensor, Tensor], Tensor],
) -> Schedule:
    """Schedule the true entries of `mask`.

    Args:
        mask: Boolean, (batch, time).
        reverse: Whether each row runs from its end.
        span: Steps in a tile.
        lanes: Tiles in a round: at least 1, and no more than the batch has rows.
        put: The backend's `table[indices] = values`.
    """
    batch, time = ops.shape(mask)
    capacity = _divide_up(batch * _divide_up(time, span), lanes)

    real = ops.cast(mask, "int32")
    lengths = ops.sum(real, axis=1, keepdims=True)
    seen = ops.cumsum(real, axis=1)
    rank = lengths - seen if reverse else seen - 1

    tiles = _divide_up(lengths, span)
    rounds = ops.maximum(ops.max(tiles), _divide_up(ops.sum(tiles), lanes))
    period = ops.maximum(rounds, 1)
    start = ops.cumsum(tiles, axis=0) - tiles
    lane = start // period
    first_round = start - lane * period
    wrapped = ops.maximum(first_round + tiles - period, 0) * span

    in_next_lane = rank * lanes + (lane + 1)
    in_own_lane = rank * lanes + ((first_round * span - wrapped) * lanes + lane)
    slots = ops.where(rank < wrapped, in_next_lane, in_own_lane)
    slots = ops.where(mask, slots, capacity * span * lanes)

    # Counting from 1 leaves 0 to mean an idle slot.
    numbers = put(
        ops.zeros(((capacity + 1) * span * lanes,), "int32"),
        ops.reshape(slots, (-1,)),
        ops.arange(1, batch * time + 1, dtype="int32"),
    )
    numbers = ops.reshape(numbers, (capacity + 1, span, lanes))
    busy = numbers > 0
    steps = ops.maximum(numbers - 1, 0)
    rows = ops.where(busy[:, 0], steps[:, 0] // ops.maximum(time, 1), batch)
    return Schedule(rounds, slots, steps, busy, rows)


def _divide_up(count: Tensor, size: Tensor) -> Tensor:
    return (count + size - 1) // size
