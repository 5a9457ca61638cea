"""The fast path on TensorFlow.

XLA compiles once per shape, so it gets only the round, whose shape is one of a few. The loop over
rounds is made of ordinary operations, which take any batch.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from keras_prep.internals.callers import is_exporting
from keras_prep.kernels.on_tensorflow import in_forward_mode
from keras_prep.recurrence.cells import Cell, Operands, Results, Task, Weights
from keras_prep.recurrence.lanes import FEW_STEPS, SMALL_CELL, Recurrence, Step, is_crowded
from keras_prep.typing import Tensor

# The shapes that a round may have, each compiled when first met.
_LANES = (1, 2, 4, 8, 16, 32, 64, 128)
_SPANS = (1, 4, 8, 16, 32, 64)

# Cells by their number of weights. A tiny one spends its time on arranging its steps, and a large
# one on fetching its weights.
_TINY, _SMALL, _LARGE = 2**11, 2**16, 2**19

# XLA never lets go of what it has compiled. Once a process has met this many pairs of features and
# units, as a search over sizes does, further ones are widened to share their code.
_MOST_EXACT_SIZES = 4
_EXACT_SIZES: set[tuple[int, int]] = set()


def accepts(inputs: Tensor, mask: Tensor) -> bool:
    """Whether the fast path can take this batch."""
    on_cpu = all(device.device_type == "CPU" for device in tf.config.get_visible_devices())
    return on_cpu and (tf.executing_eagerly() or not is_exporting())  # Others may lack XLA.


def run(task: Task, operands: Operands, mask: Tensor) -> Results:
    """Run the cell over the real steps."""
    operands = tf.nest.map_structure(tf.convert_to_tensor, operands)
    size = sum(kernel.shape.num_elements() for kernel in operands.weights.kernels)
    if (
        size <= SMALL_CELL
        and (mask.shape.num_elements() or FEW_STEPS + 1) <= FEW_STEPS
        and not tf.executing_eagerly()
    ):
        # Compiling would gain next to nothing.
        plain = Recurrence(_Backend(1, 1), task.cell, task.reverse, task.sequences)
        return plain.define(operands, mask)
    features, units = sizes = operands.inputs.shape[-1], operands.state[0].shape[-1]
    if len(_EXACT_SIZES) < _MOST_EXACT_SIZES:
        _EXACT_SIZES.add(sizes)
    if sizes in _EXACT_SIZES or not task.cell.keeps_units_apart:
        return _compiled(task, operands, mask, size)
    wider = _widened(task.cell, operands, _size_class(features), _size_class(units))
    return Results(
        *tf.nest.map_structure(lambda y: y[..., :units], _compiled(task, wider, mask, size))
    )


def _size_class(size: int) -> int:
    """The next of four sizes in each octave."""
    return size + -size % max(8, 2 ** size.bit_length() // 8)


def _widened(cell: Cell, operands: Operands, features: int, units: int) -> Operands:
    """Operands with more features and units, whose zero weights keep them from the others."""
    inputs, state, (kernels, biases), kept = operands
    own_features, own_units = inputs.shape[-1], state[0].shape[-1]

    def padded(x: Tensor, size: int) -> Tensor:
        return tf.pad(x, [(0, 0)] * (len(x.shape) - 1) + [(0, size - x.shape[-1])])

    def over_sources(each: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return cell.paired(
            [padded(x, features) for x in cell.to_inputs(each, own_features)],
            [padded(h, units) for h in cell.to_state(each, own_units)],
        )

    def over_gates(x: Tensor) -> Tensor:
        return tf.concat([padded(g, units) for g in tf.split(x, x.shape[-1] // own_units, -1)], -1)

    kernels = over_sources([tf.transpose(over_gates(kernel)) for kernel in kernels])
    weights = Weights(tuple(map(tf.transpose, kernels)), tuple(map(over_gates, biases)))
    state = tuple(padded(part, units) for part in state)
    return Operands(padded(inputs, features), state, weights, over_sources(kept))


def _compiled(task: Task, operands: Operands, mask: Tensor, size: int) -> Results:
    passes = functools.partial(_passes, task.cell, task.reverse, task.sequences)
    if size < _TINY:
        narrow = passes(slots=1024, fewest_lanes=32)
    elif size < _LARGE:
        narrow = passes(slots=256 if size < _SMALL else 128, fewest_lanes=8)
    else:
        narrow = passes(slots=64, fewest_lanes=8)

    if in_forward_mode(operands):
        return narrow.define(operands, mask)
    if size < _TINY or mask.shape[0] == 1:
        return narrow(operands, mask)
    if size < _LARGE:
        return _in_halves(narrow, operands, mask)
    return _narrow_or_wide(narrow, passes(slots=256, fewest_lanes=_LANES[-1]), operands, mask)


def _in_halves(passes: "_Passes", operands: Operands, mask: Tensor) -> Results:
    """A step is too short to share between cores, but TensorFlow runs two loops at once."""
    inputs, state, weights, kept = operands
    batch = tf.shape(mask)[0] if mask.shape[0] is None else mask.shape[0]
    whole = inputs, state, kept, mask
    parts = [tf.split(x, [batch // 2, batch - batch // 2]) for x in tf.nest.flatten(whole)]
    each = (tf.nest.pack_sequence_as(whole, half) for half in zip(*parts, strict=True))
    halves = [passes(Operands(x, s, weights, k), m) for x, s, k, m in each]
    return Results(*tf.nest.map_structure(lambda *both: tf.concat(both, 0), *halves))


def _narrow_or_wide(
    narrow: "_Passes", wide: "_Passes", operands: Operands, mask: Tensor
) -> Results:
    """Give all the steps to one of the two. A `cond` would need traces of one shape."""
    crowded = is_crowded(mask)
    first = narrow(operands, mask & ~crowded)
    second = wide(operands._replace(state=first.state), mask & crowded)
    return Results(second.state, tuple(map(tf.add, first.sequences, second.sequences)))


class _Passes:
    """A recurrence that TensorFlow differentiates by the fast backward pass."""

    def __init__(self, recurrence: Recurrence) -> None:
        def second_order(operands: Operands, mask: Tensor, gradients: Results, d: Operands) -> Any:
            def backward(operands: Operands, gradients: Results) -> Any:
                return _vjp(lambda o: recurrence.define(o, mask), [operands], gradients)

            return _vjp(backward, [operands, gradients], d)

        self.define = recurrence.define
        self._forward = _opaque(recurrence.forward)
        self._backward = _opaque(recurrence.backward)
        self._second_order = _trace_once(second_order)

    def __call__(self, operands: Operands, mask: Tensor) -> Results:
        @tf.custom_gradient
        def forward(operands: Operands) -> Any:
            (state, sequences), trace = self._forward(operands, mask)
            shape = operands.inputs.shape[:2] + operands.state[0].shape[1:]
            results = Results(
                _like(operands.state, state), tuple(tf.ensure_shape(y, shape) for y in sequences)
            )

            def differentiate(*cotangents: Tensor) -> Any:
                # This may run in another graph, and a second derivative can reach only that one.
                arguments = operands, _like(results, cotangents), mask
                return tf.nest.flatten(backward(*tf.nest.map_structure(tf.identity, arguments)))

            @tf.custom_gradient
            def backward(operands: Operands, gradients: Results, mask: Tensor) -> Any:
                def differentiate(*cotangents: Tensor) -> Any:
                    d = self._second_order(operands, mask, gradients, _like(operands, cotangents))
                    return [*tf.nest.flatten(_like((operands, gradients), d)), None]

                return _like(operands, self._backward(operands, trace, gradients)), differentiate

            return results, differentiate

        return Results(*forward(operands))


@functools.lru_cache(maxsize=64)
def _passes(cell: Cell, reverse: bool, sequences: bool, slots: int, fewest_lanes: int) -> _Passes:
    return _Passes(Recurrence(_Backend(slots, fewest_lanes), cell, reverse, sequences))


def _like(model: Any, values: Any) -> Any:
    """Give `values` the structure and static shapes of `model`, with zeros for None."""
    leaves = [
        tf.zeros_like(m) if v is None else tf.ensure_shape(tf.convert_to_tensor(v), m.shape)
        for m, v in zip(tf.nest.flatten(model), tf.nest.flatten(values), strict=True)
    ]
    return tf.nest.pack_sequence_as(model, leaves)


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


def _round_down(count: Tensor, choices: Sequence[int]) -> Tensor:
    return tf.reduce_max(tf.where(tf.constant(choices) <= count, choices, choices[0]))


class _Backend:
    vjp = staticmethod(_vjp)

    def __init__(self, slots: int, fewest_lanes: int) -> None:
        """A round has a fixed cost, so it is given `slots` steps if the batch allows."""
        self.slots, self.fewest_lanes = slots, fewest_lanes

    def tile_shape(self, batch: Tensor, time: Tensor) -> tuple[Tensor, Tensor]:
        lanes = _round_down(tf.minimum(batch, tf.maximum(batch // 4, self.fewest_lanes)), _LANES)
        span = tf.minimum(2 * time - 1, tf.maximum(time // 16, self.slots // lanes))
        return _round_down(span, _SPANS), lanes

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
