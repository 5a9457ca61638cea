"""Loops of fixed shapes whose number of trips depends on the data, with all their derivatives.

Each trip gathers rows, applies a function, and adds its results into rows. Both derivatives of such
a loop are such loops again. The backward one recomputes each trip, so nothing else is kept.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
from jax import lax
from jax import numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from keras_prep.internals.on_jax import is_zero, linear, zero_tangent
from keras_prep.typing import Tensor

_LARGE = 2**16

Access = tuple[Any, Tensor]
"""An array, and each trip's rows of it, or None for all of it. A row past the end is zeros."""


class Loop(NamedTuple):
    """`function` takes a part for each of `reads`, and returns one for each of `writes`.

    A write names its array by its position among the results.
    """

    function: Callable[..., Sequence[Tensor]]
    trips: Tensor
    reads: Sequence[Access]
    writes: Sequence[Access]


class Result(NamedTuple):
    """An array that the loops add to."""

    shape: tuple[int, ...]
    dtype: Any
    start: float = 0


def run(loops: Sequence[Loop], results: Sequence[Result]) -> list[Tensor]:
    """Run the loops one after another."""
    sources: dict[int, Tensor] = {}
    pure = []
    for loop in map(_without_closure, loops):
        sources.update((id(array), array) for array, _ in loop.reads)
        reads = [(list(sources).index(id(array)), rows) for array, rows in loop.reads]
        pure.append(loop._replace(reads=reads))
    return _differentiable(pure, list(sources.values()), results)


def _without_closure(loop: Loop) -> Loop:
    """A loop that reads the weights and other tensors which its function has closed over."""
    parts = [
        jax.ShapeDtypeStruct(rows.shape[1:] + array.shape[1:], array.dtype)
        for array, rows in loop.reads
    ]
    traced = jax.make_jaxpr(loop.function)(*parts)
    jaxpr, count = traced.jaxpr, len(parts)
    return loop._replace(
        function=lambda *xs: jaxpr_as_fun(ClosedJaxpr(jaxpr, xs[count:]))(*xs[:count]),
        reads=[*loop.reads, *((array, None) for array in traced.consts)],
    )


def _differentiable(loops: Sequence[Loop], sources: list[Tensor], results: Any) -> list[Tensor]:
    """As `run`, for pure functions, and reads that name their array by its position."""
    # A derivative is traced later, so it may hold on to no tensor of this trace.
    leaves, structure = jax.tree.flatten(list(loops))
    static = [x if isinstance(x, int) or callable(x) else None for x in leaves]
    schedule = [x for x, kept in zip(leaves, static, strict=True) if kept is None]

    def restored(schedule: list[Tensor]) -> Any:
        each = iter(schedule)
        return structure.unflatten([next(each) if x is None else x for x in static])

    @jax.custom_jvp
    def forward(schedule: list[Tensor], sources: list[Tensor]) -> list[Tensor]:
        return _execute(restored(schedule), sources, results)

    @functools.partial(forward.defjvp, symbolic_zeros=True)
    def _(primals: Any, tangents: Any) -> Any:
        values = forward(*primals)
        moving = [i for i, t in enumerate(tangents[1]) if not isinstance(t, SymbolicZero)]
        moving = [i for i in moving if _is_float(primals[1][i])]
        floats = [j for j, result in enumerate(results) if _is_float(result)]

        def push(fixed: Any, tangents: list[Tensor]) -> list[Tensor]:
            given = {i: len(fixed[1]) + n for n, i in enumerate(moving)}
            loops = [_pushed(loop, given, floats) for loop in restored(fixed[0])]
            like = [results[j]._replace(start=0) for j in floats]
            return _differentiable(loops, [*fixed[1], *tangents], like)

        def pull(fixed: Any, cotangents: list[Tensor]) -> list[Tensor]:
            used = {j: c for j, c in zip(floats, cotangents, strict=True) if not is_zero(c)}
            given = {j: len(fixed[1]) + n for n, j in enumerate(used)}
            loops = [_pulled(loop, given, moving) for loop in restored(fixed[0])]
            like = [Result(fixed[1][i].shape, fixed[1][i].dtype) for i in moving]
            return _differentiable(loops, [*fixed[1], *used.values()], like)

        varying, like = [tangents[1][i] for i in moving], [values[j] for j in floats]
        found = iter(linear(push, pull, primals, varying, like))
        return values, [next(found) if _is_float(y) else zero_tangent(y) for y in values]

    return list(forward(schedule, sources))


def _is_float(x: Any) -> bool:
    return bool(jnp.issubdtype(x.dtype, jnp.inexact))


def _among(accesses: Sequence[Access], arrays: Any) -> list[int]:
    return [n for n, (array, _) in enumerate(accesses) if array in arrays]


def _restricted(whole: Any, parts: Any, inputs: list[int], outputs: list[int]) -> Any:
    """A function from some of its parts to some of its results, and those parts."""

    def function(*changed: Tensor) -> list[Tensor]:
        each = dict(enumerate(parts)) | dict(zip(inputs, changed, strict=True))
        results = whole(*each.values())
        return [results[n] for n in outputs]

    return function, tuple(parts[n] for n in inputs)


def _pushed(loop: Loop, tangents: dict[int, int], wanted: list[int]) -> Loop:
    """The loop for the tangents of the `wanted` results. `tangents` says where a source's is."""
    inputs, outputs = _among(loop.reads, tangents), _among(loop.writes, wanted)
    whole, count = loop.function, len(loop.reads)
    return Loop(
        lambda *xs: jax.jvp(*_restricted(whole, xs[:count], inputs, outputs), xs[count:])[1],
        loop.trips,
        [*loop.reads, *((tangents[i], rows) for i, rows in loop.reads if i in tangents)],
        [(wanted.index(j), rows) for j, rows in loop.writes if j in wanted],
    )


def _pulled(loop: Loop, cotangents: dict[int, int], wanted: list[int]) -> Loop:
    """The loop for the gradients of the `wanted` sources. `cotangents` says where a result's is."""
    inputs, outputs = _among(loop.reads, wanted), _among(loop.writes, cotangents)
    whole, count = loop.function, len(loop.reads)

    def backward(*xs: Tensor) -> Any:
        function, primals = _restricted(whole, xs[:count], inputs, outputs)
        return jax.vjp(function, *primals)[1](list(xs[count:]))

    return Loop(
        backward,
        loop.trips,
        [*loop.reads, *((cotangents[j], rows) for j, rows in loop.writes if j in cotangents)],
        [(wanted.index(i), rows) for i, rows in loop.reads if i in wanted],
    )


def _execute(loops: Sequence[Loop], sources: list[Tensor], results: Any) -> list[Tensor]:
    def trip(loop: Loop, i: Tensor, totals: list[Tensor]) -> list[Tensor]:
        def now(rows: Tensor) -> Tensor:
            return lax.dynamic_index_in_dim(rows, i, keepdims=False, allow_negative_indices=False)

        parts = [
            sources[n] if rows is None else _read(sources[n], now(rows)) for n, rows in loop.reads
        ]
        totals = list(totals)
        for (n, rows), part in zip(loop.writes, loop.function(*parts), strict=True):
            part = part.astype(totals[n].dtype)
            totals[n] = totals[n] + part if rows is None else _add(totals[n], now(rows), part)
        return totals

    never = _false_after(sources, loops[0].trips)

    def blank(result: Result) -> Tensor:
        # On a CPU, XLA would convert the whole of a half-precision array on every trip.
        dtype = jnp.promote_types(result.dtype, "float32") if _is_float(result) else result.dtype
        return jnp.full(result.shape, jnp.where(never, 1, result.start), dtype)

    totals = list(map(blank, results))
    for loop in loops:
        totals = lax.fori_loop(0, loop.trips, functools.partial(trip, loop), totals)
    return [total.astype(result.dtype) for total, result in zip(totals, results, strict=True)]


def _false_after(sources: list[Tensor], trips: Tensor) -> Tensor:
    """A flag that waits for `sources`. XLA would make every loop's results at the very start."""
    firsts = [jnp.ravel(x)[0] != 0 for x in sources if jnp.size(x) >= _LARGE]
    return functools.reduce(jnp.logical_and, firsts, trips < 0)


def _read(array: Tensor, rows: Tensor) -> Tensor:
    return jnp.asarray(array).at[rows].get(mode="fill", fill_value=0, wrap_negative_indices=False)


def _add(array: Tensor, rows: Tensor, part: Tensor) -> Tensor:
    add = array.at[rows].max if array.dtype == bool else array.at[rows].add
    return add(part, mode="drop", wrap_negative_indices=False)
