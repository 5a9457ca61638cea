"""Row by row, so that XLA sees that no step leaves its row, and keeps each on its device.

JAX's gather can also fill, which saves a pass in each direction.
"""

import functools

import jax
import jax.numpy as jnp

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
