"""The definitions, on `keras.ops`.

Steps move as the rows of one matrix: unlike `take_along_axis`, that exports to ONNX from torch.
"""

import itertools
import math
from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from keras_prep.typing import Tensor

HIDDEN = -1e30
"""The logit of a hidden key. It is finite, so that a row with no key gives no NaN."""
reshape = ops.reshape


def select(keep: Tensor, x: Tensor, fill: float = 0) -> Tensor:
    """`x` where `keep` is true, and `fill` elsewhere, even in place of NaN."""
    return ops.where(keep, x, ops.full((), fill, dtype=x.dtype))


def take_steps(x: Tensor, sources: Tensor) -> Tensor:
    """`x[row, sources[row]]` for every row. `sources` is (batch,) or (batch, new time)."""
    _, steps, *features = ops.shape(x)
    rows = ops.take(_as_table(x), _flat(sources, steps), axis=0)
    return ops.reshape(rows, (*ops.shape(sources), *features))


def copy_rows(table: Tensor, sources: Tensor, keep: Tensor, fill: float = 0) -> Tensor:
    """A matrix's `table[sources]` where `keep` is true, and `fill` elsewhere."""
    return select(ops.expand_dims(keep, 1), ops.take(table, sources, axis=0), fill)


def move_steps(
    x: Tensor, sources: Tensor, mask: Tensor, fill: float = 0, copy: Callable[..., Any] = copy_rows
) -> Tensor:
    """`take_steps` where the output's `mask` is true, and `fill` elsewhere. No step goes twice."""
    _, steps, *features = ops.shape(x)
    rows = copy(_as_table(x), _flat(sources, steps), ops.reshape(mask, (-1,)), fill)
    return ops.reshape(rows, (*ops.shape(mask), *features))


def add_at(targets: Tensor, values: Tensor, size: Any) -> Tensor:
    """Add integer `values` into `size` zeros at `targets`."""
    return ops.scatter(ops.expand_dims(targets, 1), values, (size,))


def invert(permutations: Tensor, scatter: Callable[..., Any] = add_at) -> Tensor:
    """The inverse of the permutation in each row."""
    batch, steps = shape = ops.shape(permutations)
    positions = ops.reshape(ops.broadcast_to(ops.arange(steps, dtype="int32"), shape), (-1,))
    return ops.reshape(scatter(_flat(permutations, steps), positions, batch * steps), shape)


def known_right_padded(mask: Tensor) -> bool:
    """Whether the mask can be read now, for next to nothing, and has all its real steps first."""
    return False


def rows_differ(x: Tensor, value: float) -> Tensor:
    """Whether anything past the first two axes is other than `value`."""
    if keras.backend.standardize_dtype(x.dtype) == "bool":  # Torch cannot trace a boolean `full`.
        differs = ops.logical_not(x) if value else x
    else:
        differs = ops.not_equal(x, ops.full((), value, dtype=x.dtype))
    return ops.any(differs, axis=tuple(range(2, len(x.shape)))) if len(x.shape) > 2 else differs


def larger(size: Any, other: Any) -> Any:
    """`max` for sizes that may be arrays or tensors."""
    if isinstance(size, int) and isinstance(other, int):
        return max(size, other)
    # `ops.maximum` would change the dtype of the sizes that torch traces.
    return (size + other + abs(size - other)) // 2


def with_width(x: Tensor, axis: int, width: Any) -> Tensor:
    """`x`, whose axis has this size, in a form that shows the backend so."""
    return x


def takes_any_shape(mask: Tensor) -> bool:
    """Whether the shapes of what is computed now may depend on the values in this mask."""
    return False


def is_readable(x: Tensor) -> bool:
    """Whether the tensor has values that Python may read now."""
    return True


def uncompiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, hidden from a compiler that reads Python's bytecode."""
    return function


def run_eagerly(function: Callable[..., Any], tensors: list[Tensor], dtypes: list[str]) -> Any:
    """Have the graph that is being traced call `function` on real tensors. None if it cannot."""
    return None


def is_differentiating() -> bool:
    """False inside a function that has a gradient of its own, where the backend shows that."""
    return True


def compiles_by_default() -> bool:
    """Whether Keras would compile a model with XLA here, were it not told otherwise."""
    return bool(keras.backend.backend() == "jax")


def true_positions(flags: Tensor) -> Tensor:
    """Where a vector is true."""
    return ops.cast(ops.nonzero(flags)[0], "int32")


def gather_rows(table: Tensor, sources: Tensor) -> Tensor:
    """`table[sources]`, for sources in range."""
    return ops.take(table, sources, axis=0)


def scatter_rows(table: Tensor, targets: Tensor, size: Any, fill: float = 0) -> Tensor:
    """A matrix of `size` rows that has `table` at the distinct `targets`; `size` drops a row."""
    start = ops.full((size + 1, table.shape[1]), fill, dtype=table.dtype)
    return ops.scatter_update(start, ops.expand_dims(targets, 1), table)[:-1]


def pool_rows(table: Tensor, rows: Tensor, count: Any, takes_largest: bool) -> Tensor:
    """The sum, or the maximum, of the entries for each of `count` rows. `rows` is sorted."""
    pool = ops.segment_max if takes_largest else ops.segment_sum
    return pool(table, rows, count)


def split_rows(table: Tensor, counts: list[Any]) -> Any:
    """Cut a matrix into runs of these numbers of rows."""
    return ops.split(table, list(itertools.accumulate(counts[:-1])))


def attention(
    projected: list[Tensor],
    keys: Tensor,
    is_causal: bool,
    drop: Callable[..., Any] | None,
    softmax: Callable[..., Any] = ops.softmax,
) -> Tensor:
    """Scaled attention of (rows, steps, heads, size) queries, keys and values.

    `keys` is the (rows, keys) mask or None, and `drop` is the dropout of the weights or None.
    Unlike Keras's, this adds the mask and keeps the heads in front, which takes fewer passes.
    Backends pass their own `softmax`, as Keras's warns about a single key.
    """
    query, key, value = projected
    query = ops.transpose(query * query.shape[-1] ** -0.5, (0, 2, 1, 3))
    logits = ops.matmul(query, ops.transpose(key, (0, 2, 3, 1)))
    allowed = None if keys is None else ops.expand_dims(keys, (1, 2))
    if is_causal:
        queries, steps = (ops.arange(ops.shape(x)[1], dtype="int32") for x in projected[:2])
        earlier = ops.expand_dims(queries, 1) >= steps
        allowed = earlier if allowed is None else allowed & earlier
    weights = softmax(logits if allowed is None else logits + ops.where(allowed, 0.0, HIDDEN))
    y = ops.matmul(drop(weights) if drop else weights, ops.transpose(value, (0, 2, 1, 3)))
    return ops.transpose(y, (0, 2, 1, 3))


def as_size(x: Tensor) -> Any:
    """A scalar in the form that the backend takes as a size."""
    return int(x)


def _as_table(x: Tensor) -> Tensor:
    batch, steps, *features = ops.shape(x)
    return ops.reshape(x, (batch * steps, math.prod(features)))


def _flat(sources: Tensor, steps: Any) -> Tensor:
    """Turn positions within rows into one list of positions within the whole batch."""
    row_starts = ops.arange(ops.shape(sources)[0], dtype="int32") * steps
    if len(sources.shape) == 1:
        return sources + row_starts
    return ops.reshape(sources + ops.expand_dims(row_starts, 1), (-1,))
