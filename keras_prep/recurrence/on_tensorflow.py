"""The fast path on TensorFlow.

XLA compiles once per shape, so it gets only the round, whose shape is one of a few. The loop over
rounds is made of ordinary operations that take any batch, and that ONNX and LiteRT can convert.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from keras_prep.recurrence.cells import Cell, Operands, Results, Task, Weights
from keras_prep.recurrence.lanes import Recurrence, Step
from keras_prep.typing import Tensor

SPAN, LANES = 16, 16


def accepts(inputs: Tensor, mask: Tensor) -> bool:
    """Whether the fast path can take this batch."""
    return all(device.device_type == "CPU" for device in tf.config.get_visible_devices())


def run(task: Task, operands: Operands, mask: Tensor) -> Results:
    """Run the cell over the real steps. Outside training, a gradient repeats the forward pass."""
    passes = _passes(task.cell, task.reverse, task.sequences)

    @tf.custom_gradient
    def forward(operands: Operands) -> Any:
        results, trace = (passes.traced_forward if task.training else passes.forward)(
            operands, mask
        )

        @tf.custom_gradient
        def backward(operands: Operands, gradients: Results, mask: Tensor) -> Any:
            def differentiate(*cotangents: Tensor) -> Any:
                found = passes.second_order(operands, mask, gradients, _like(operands, cotangents))
                return [*tf.nest.flatten(_like((operands, gradients), found)), None]

            full_trace = trace if task.training else passes.traced_forward(operands, mask)[1]
            return _like(operands, passes.backward(operands, full_trace, gradients)), differentiate

        def differentiate(*cotangents: Tensor) -> Any:
            # This may run in another graph, and a second derivative can reach only that one.
            arguments = operands, _like(results, cotangents), mask
            return tf.nest.flatten(backward(*tf.nest.map_structure(tf.identity, arguments)))

        units = operands.state[0].shape[-1:]
        results = Results(
            _like(operands.state, results.state),
            tuple(tf.ensure_shape(y, operands.inputs.shape[:2] + units) for y in results.sequences),
        )
        return results, differentiate

    operands = tf.nest.map_structure(tf.convert_to_tensor, operands)
    if not tf.executing_eagerly() and _in_forward_mode(operands):
        # In a graph, forward mode passes over a custom gradient and finds zero.
        return passes.define(operands, mask)
    return forward(operands)  # type: ignore[no-any-return]


def _in_forward_mode(operands: Operands) -> bool:
    """Whether a ForwardAccumulator watches: only that asks for a gradient function at once."""
    asked = []

    def gradient(*cotangents: Tensor) -> Any:
        asked.append(True)
        return cotangents

    tf.custom_gradient(lambda *leaves: (leaves, gradient))(*tf.nest.flatten(operands))
    return bool(asked)


def _like(model: Any, values: Any) -> Any:
    """Give `values` the structure and static shapes of `model`, with zeros for None."""
    leaves = [
        tf.zeros_like(m) if v is None else tf.ensure_shape(tf.convert_to_tensor(v), m.shape)
        for m, v in zip(tf.nest.flatten(model), tf.nest.flatten(values), strict=True)
    ]
    return tf.nest.pack_sequence_as(model, leaves)


class _Passes:
    def __init__(self, recurrence: Recurrence) -> None:
        def second_order(operands: Operands, mask: Tensor, gradients: Results, d: Operands) -> Any:
            def backward(operands: Operands, gradients: Results) -> Any:
                return _vjp(lambda o: recurrence.define(o, mask), [operands], gradients)

            return _vjp(backward, [operands, gradients], d)

        self.define = recurrence.define
        self.second_order = _trace_once(second_order)
        self.forward = _opaque(lambda *args: recurrence.forward(*args, trace=False))
        self.traced_forward = _opaque(lambda *args: recurrence.forward(*args, trace=True))
        self.backward = _opaque(recurrence.backward)


@functools.cache
def _passes(cell: Cell, reverse: bool, sequences: bool) -> _Passes:
    return _Passes(Recurrence(_Backend(), cell, reverse, sequences))


def _trace_once(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make one graph of `function` serve every batch size and length."""

    @functools.lru_cache(maxsize=64)
    def traced(signature: Any) -> Any:
        return tf.function(function, autograph=False).get_concrete_function(*signature)

    def relax(x: Tensor) -> Any:
        width = x.shape[-1:] if x.dtype.is_floating else []
        return tf.TensorSpec([None] * (x.shape.rank - len(width)) + list(width), x.dtype)

    return lambda *args: traced(tf.nest.map_structure(relax, args))(*args)


def _opaque(function: Callable[..., Any]) -> Callable[..., Any]:
    """Trace `function` once, and keep TensorFlow from differentiating it."""
    traced = _trace_once(function)
    stop = functools.partial(tf.nest.map_structure, tf.stop_gradient)
    return lambda *args: stop(traced(*stop(args)))


def _vjp(function: Callable[..., Any], primals: Sequence[Any], cotangents: Any) -> Any:
    # The same tensor may be passed twice, and each use needs its own gradient.
    primals = tf.nest.map_structure(tf.identity, primals)
    # Not a tape: one opened while a ForwardAccumulator is at work records nothing.
    flat = map(tf.nest.flatten, (function(*primals), primals, cotangents))
    return _like(primals, tf.gradients(*flat))


class _Backend:
    vjp = staticmethod(_vjp)

    def tile_shape(self, batch: Tensor, time: Tensor, weights: Weights) -> tuple[Tensor, Tensor]:
        span = tf.where(time <= 4, 4, SPAN)
        lanes = tf.where(batch < 4, 1, tf.where(batch < 32, 4, tf.where(batch < 256, LANES, 64)))
        return span, lanes

    def scan(
        self,
        step: Step,
        carry: Any,
        xs: Sequence[Any],
        emits: Sequence[Sequence[Tensor]],
        count: Tensor = None,
        reverse: bool = False,
    ) -> tuple[Any, Sequence[Tensor]]:
        length = tf.shape(xs[0])[0]
        count = length if count is None else count

        def body(done: Tensor, carry: Any, stacks: Sequence[Tensor]) -> Any:
            index = count - 1 - done if reverse else done
            after, ys = step(carry, tf.nest.map_structure(lambda x: tf.gather(x, index), xs))
            stacks = [
                tf.raw_ops.TensorListSetItem(input_handle=stack, index=index, item=y)
                for stack, y in zip(stacks, ys, strict=True)
            ]
            return done + 1, _like(carry, after), stacks

        dtype = tf.nest.flatten(carry)[0].dtype
        shapes = [tf.stack(shape) for shape in emits]
        stacks = [
            tf.raw_ops.TensorListReserve(element_shape=s, num_elements=length, element_dtype=dtype)
            for s in shapes
        ]
        _, carry, stacks = tf.while_loop(
            lambda done, *_: done < count, body, (0, carry, stacks), maximum_iterations=length
        )
        return carry, [
            tf.raw_ops.TensorListStack(input_handle=stack, element_shape=s, element_dtype=dtype)
            for stack, s in zip(stacks, shapes, strict=True)
        ]

    def take(self, table: Tensor, indices: Tensor) -> Tensor:
        return tf.gather(table, indices)

    def put(self, table: Tensor, indices: Tensor, values: Tensor) -> Tensor:
        return tf.tensor_scatter_nd_update(table, tf.expand_dims(indices, 1), values)

    def compile(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return tf.function(function, jit_compile=True, autograph=False)  # type: ignore[no-any-return]
