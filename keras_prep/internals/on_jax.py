"""A linear function with a transpose of its own. `jax.custom_vjp` would rule out forward mode."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from keras_prep.typing import Tensor

dense = ad.instantiate_zeros
"""A tangent or cotangent as an array."""


def is_zero(cotangent: Any) -> bool:
    """Whether nothing depends on the result that this cotangent is for."""
    return isinstance(cotangent, ad.Zero)


def zero_tangent(x: Tensor) -> Any:
    return dense(ad.Zero(jax.typeof(x).to_tangent_aval()))


def linear(
    apply: Callable[[Any, Any], Any],
    transpose: Callable[[Any, Any], Any],
    fixed: Any,
    varying: Any,
    like: Any,
) -> Any:
    """Return `apply(fixed, varying)`, which is linear in `varying` and is shaped `like`.

    `transpose(fixed, cotangents)` gives the gradients of `varying`. A cotangent may be `is_zero`.
    """
    leaves, structure = jax.tree.flatten((fixed, varying))
    like, result_structure = jax.tree.flatten(like)
    fixed_count = len(jax.tree.leaves(fixed))

    def flat_apply(*leaves: Tensor) -> Any:
        return jax.tree.leaves(apply(*structure.unflatten(leaves)))

    def flat_transpose(cotangents: Sequence[Tensor], *leaves: Tensor) -> Any:
        gradients = transpose(
            structure.unflatten(leaves)[0], result_structure.unflatten(cotangents)
        )
        return [None] * fixed_count + [
            gradient if ad.is_undefined_primal(leaf) else None
            for gradient, leaf in zip(jax.tree.leaves(gradients), leaves[fixed_count:], strict=True)
        ]

    results = _linear_p.bind(
        *leaves, apply=flat_apply, transpose=flat_transpose, types=tuple(map(jax.typeof, like))
    )
    return result_structure.unflatten(results)


def _apply(*leaves: Tensor, apply: Any, **_: Any) -> Any:
    return apply(*leaves)


def _apply_jvp(leaves: Any, tangents: Any, *, apply: Any, **_: Any) -> Any:
    return jax.jvp(apply, tuple(leaves), tuple(map(dense, tangents)))


def _apply_batched(leaves: Any, axes: Any, *, apply: Any, **_: Any) -> Any:
    results = jax.vmap(apply, tuple(axes))(*leaves)
    return results, [0] * len(results)


_linear_p = Primitive("keras_prep_linear")
_linear_p.multiple_results = True
_linear_p.def_impl(_apply)
_linear_p.def_abstract_eval(lambda *_, types, **__: types)
mlir.register_lowering(_linear_p, mlir.lower_fun(_apply))
ad.primitive_jvps[_linear_p] = _apply_jvp
ad.primitive_transposes[_linear_p] = lambda *args, transpose, **_: transpose(*args)
batching.primitive_batchers[_linear_p] = _apply_batched
