"""Row by row, so that XLA sees that no step leaves its row, and keeps each on its device.

JAX's gather can also fill, which saves a pass in each direction.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from keras_prep.kernels import portable
from keras_prep.typing import Tensor


@jax.jit
@jax.vmap
def take_steps(row: Tensor, sources: Tensor) -> Tensor:
    return jnp.take(row, sources, axis=0, mode="clip")


@functools.partial(jax.jit, static_argnames="fill")
def move_steps(x: Tensor, sources: Tensor, mask: Tensor, fill: float = 0) -> Tensor:
    def move(row: Tensor, sources: Tensor) -> Tensor:
        return jnp.take(row, sources, axis=0, mode="fill", fill_value=fill)

    return jax.vmap(move)(x, jnp.where(mask, sources, jnp.iinfo(sources.dtype).max))


@jax.jit
@jax.vmap
def invert(permutation: Tensor) -> Tensor:
    positions = jnp.arange(permutation.shape[0], dtype=permutation.dtype)
    return jnp.zeros_like(permutation).at[permutation].set(positions, unique_indices=True)


def larger(size: Any, other: Any) -> Any:
    if jax.export.is_symbolic_dim(size) or jax.export.is_symbolic_dim(other):
        return jax.core.max_dim(size, other)
    return portable.larger(size, other)


def with_width(x: Tensor, axis: int, width: Any) -> Tensor:
    """An export's sizes are formulas: `(n - 3) // 2 + 1` is not known to be `(n - 1) // 2`."""
    if isinstance(width, int) or x.shape[axis] == width:
        return x
    return jnp.take(x, jnp.arange(width), axis=axis, mode="clip")


def is_readable(x: Tensor) -> bool:
    return not isinstance(x, jax.core.Tracer)


attention = functools.partial(portable.attention, softmax=jax.nn.softmax)
