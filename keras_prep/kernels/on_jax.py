"""JAX's gather can fill, which saves a pass in each direction."""

import jax.numpy as jnp

from keras_prep.typing import Tensor


def copy_rows(table: Tensor, sources: Tensor, keep: Tensor, fill: float = 0) -> Tensor:
    sources = jnp.where(keep, sources, jnp.iinfo(sources.dtype).max)
    return jnp.take(table, sources, axis=0, mode="fill", fill_value=fill)
