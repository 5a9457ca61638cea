"""The fast path on JAX."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import keras
from jax import lax
from jax import numpy as jnp

from keras_prep.internals.on_jax import dense, is_zero, linear, zero_tangent
from keras_prep.recurrence.cells import Cell, Operands, Results, Task
from keras_prep.recurrence.lanes import FEW_STEPS, SMALL_CELL, Recurrence, Step, Trace, is_crowded
from keras_prep.typing import Tensor

# From this many weights on, a step's time goes to fetching them, so wider steps cost little more.
_LARGE_CELL = 2**19


def accepts(inputs: Tensor, mask: Tensor) -> bool:
    """Whether the fast path can take this batch."""
    # An export's sizes are symbols, and the schedule needs numbers.
    if not all(isinstance(size, int) for size in inputs.shape):
        return False
    distribution = keras.distribution.distribution()
    if distribution is not None and not (
        isinstance(distribution, keras.distribution.DataParallel)
        and inputs.shape[0] % distribution.device_mesh.devices.size == 0
    ):
        return False
    return bool(jax.default_backend() == "cpu")


def run(task: Task, operands: Operands, mask: Tensor) -> Results:
    """Run the cell over the real steps."""
    size = sum(kernel.size for kernel in operands.weights.kernels)
    if mask.size == 0 or (mask.size <= FEW_STEPS and size <= SMALL_CELL):
        return Results(*_plain(task.cell, task.reverse, task.sequences)(operands, mask))
    fewest_lanes = 4 if size < _LARGE_CELL else 16
    function = _differentiable(task.cell, task.reverse, task.sequences, fewest_lanes)
    distribution = keras.distribution.distribution()
    if distribution is not None:
        # Each device schedules its own rows.
        rows, whole = jax.P(distribution.batch_dim_name), jax.P()
        function = jax.shard_map(
            function,
            mesh=distribution.device_mesh.backend_mesh,
            in_specs=(Operands(rows, rows, whole, rows), rows),
            out_specs=rows,
            check_vma=False,
        )
    return function(operands, mask)


@functools.lru_cache(maxsize=32)
def _plain(cell: Cell, reverse: bool, sequences: bool) -> Any:
    return jax.jit(Recurrence(_Backend(), cell, reverse, sequences).define)


@functools.lru_cache(maxsize=32)
def _differentiable(
    cell: Cell, reverse: bool, sequences: bool, fewest_lanes: int
) -> Callable[..., Results]:
    """Join a recurrence's passes into a function that JAX can transform in every way.

    `jax.custom_vjp` would rule out forward mode. So the tangent is a primitive of its own, whose
    transpose is the fast backward pass; all other derivatives are the plain definition's.
    """
    recurrence = Recurrence(_Backend(fewest_lanes), cell, reverse, sequences)

    def defined_jvp(operands: Operands, mask: Tensor, tangents: Operands) -> Any:
        return jax.jvp(lambda o: recurrence.define(o, mask), (operands,), (tangents,))[1]

    def defined_vjp(operands: Operands, mask: Tensor, gradients: Results) -> Any:
        return jax.vjp(lambda o: recurrence.define(o, mask), operands)[1](gradients)[0]

    @jax.custom_jvp
    def traced_forward(operands: Operands, mask: Tensor) -> tuple[Results, Trace]:
        return recurrence.forward(operands, mask)

    @traced_forward.defjvp
    def _(primals: Any, tangents: Any) -> Any:
        results, trace = traced_forward(*primals)
        # The trace only saves work: no derivative is taken through it.
        return (results, trace), (
            defined_jvp(primals[0], primals[1], tangents[0]),
            jax.tree.map(zero_tangent, trace),
        )

    @jax.custom_jvp
    def backward(operands: Operands, mask: Tensor, trace: Trace, gradients: Results) -> Operands:
        return recurrence.backward(operands, trace, gradients)

    @backward.defjvp
    def _(primals: Any, tangents: Any) -> Any:
        operands, mask, _, gradients = primals
        return jax.jvp(
            lambda o, g: defined_vjp(o, mask, g), (operands, gradients), (tangents[0], tangents[3])
        )

    @jax.custom_jvp
    def forward(operands: Operands, mask: Tensor) -> Results:
        return lax.cond(  # type: ignore[no-any-return]
            is_crowded(mask),
            lambda: recurrence.define(operands, mask),
            lambda: recurrence.forward(operands, mask)[0],
        )

    @forward.defjvp
    def _(primals: Any, tangents: Any) -> Any:
        results, trace = traced_forward(*primals)
        return results, linear(
            lambda fixed, tangents: defined_jvp(fixed[0], fixed[1], tangents),
            lambda fixed, gradients: backward(
                *fixed, jax.tree.map(dense, gradients, is_leaf=is_zero)
            ),
            (*primals, trace),
            tangents[0],
            results,
        )

    return jax.jit(forward)  # type: ignore[no-any-return]


class _Backend:
    def __init__(self, fewest_lanes: int = 1) -> None:
        self.fewest_lanes = fewest_lanes

    def tile_shape(self, batch: int, time: int) -> tuple[int, int]:
        lanes = min(batch, max(self.fewest_lanes, min(batch // 4, 256)))
        # Equal tiles, so that a full row wastes almost nothing.
        tiles = -(-time // max(8, min(time // 16, 32), 64 // lanes))
        return -(-time // tiles), lanes

    def scan(
        self,
        step: Step,
        carry: Any,
        xs: Sequence[Any],
        emits: Sequence[Sequence[int]],
        count: Tensor = None,
        reverse: bool = False,
    ) -> tuple[Any, Sequence[Tensor]]:
        if count is None:
            return lax.scan(step, carry, xs, reverse=reverse)  # type: ignore[no-any-return]

        def body(done: Tensor, loop: Any) -> Any:
            index = count - 1 - done if reverse else done
            carry, ys = step(loop[0], [x[index] for x in xs])
            return carry, [
                lax.dynamic_update_index_in_dim(stack, y, index, 0)
                for stack, y in zip(loop[1], ys, strict=True)
            ]

        dtype = jax.tree.leaves(carry)[0].dtype
        stacks = [jnp.zeros((len(xs[0]), *shape), dtype) for shape in emits]
        return lax.fori_loop(0, count, body, (carry, stacks))  # type: ignore[no-any-return]

    def take(self, table: Tensor, indices: Tensor) -> Tensor:
        return table.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)

    def put(self, table: Tensor, indices: Tensor, values: Tensor) -> Tensor:
        return table.at[indices].set(values, mode="promise_in_bounds", wrap_negative_indices=False)

    def vjp(self, function: Callable[..., Any], primals: Sequence[Any], cotangents: Any) -> Any:
        return jax.vjp(function, *primals)[1](cotangents)

    def compile(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return function
