"""Run a cell over a schedule, forwards and backwards, for the backends that compile loops."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from keras import ops, tree

from keras_prep.recurrence.cells import Cell, Operands, Results, State, Weights
from keras_prep.recurrence.schedule import Schedule, plan
from keras_prep.typing import Tensor

Step = Callable[[Any, Any], tuple[Any, Sequence[Tensor]]]
# Up to this many steps in a batch and weights in a cell, a schedule costs more than it can save.
FEW_STEPS, SMALL_CELL = 256, 2**13


class Backend(Protocol):
    """What `keras.ops` lacks, or does too slowly for an inner loop."""

    def tile_shape(self, batch: Tensor, time: Tensor) -> tuple[Tensor, Tensor]:
        """Choose a schedule's span and lanes from the shapes alone."""

    def scan(
        self,
        step: Step,
        carry: Any,
        xs: Sequence[Tensor],
        emits: Sequence[Sequence[Tensor]],
        count: Tensor = None,
        reverse: bool = False,
    ) -> tuple[Any, Sequence[Tensor]]:
        """Scan the first `count` entries of `xs`; `step` emits tensors of the shapes `emits`.

        The stacked results are as long as `xs`, and zero after `count`.
        """

    def take(self, table: Tensor, indices: Tensor) -> Tensor:
        """`table[indices]`, for indices in range."""

    def put(self, table: Tensor, indices: Tensor, values: Tensor) -> Tensor:
        """A copy of `table` with `table[indices] = values`, for indices in range."""

    def vjp(self, function: Callable[..., Any], primals: Sequence[Any], cotangents: Any) -> Any:
        """The gradients of `function` for its arguments."""

    def compile(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Compile a function whose shapes depend on the tile's alone, not on the batch's."""


class Trace(NamedTuple):
    """What the backward pass needs of the forward pass."""

    schedule: Schedule
    starts: State
    """The state before every round."""


class Recurrence:
    """One cell, run in one direction over the real steps of a batch.

    The forward pass keeps only each round's first state. The backward pass runs the round again
    and differentiates it while it is in cache, which is as fast as storing and fetching the gates.
    """

    def __init__(self, backend: Backend, cell: Cell, reverse: bool, sequences: bool) -> None:
        self.backend = backend
        self.cell = cell
        self.reverse = reverse
        self.sequences = sequences
        self._forward_round = backend.compile(self._run_round)
        self._backward_round = backend.compile(self._differentiate_round)

    def define(self, operands: Operands, mask: Tensor) -> Results:
        """Compute what `forward` does, step by step, in a way that any derivative can follow."""
        inputs, state, weights, kept = operands

        def order(x: Tensor) -> Tensor:
            return ops.flip(x, axis=0) if self.reverse else x

        real = ops.transpose(mask)
        state, emitted = self._run_round(
            weights, kept, order(ops.transpose(inputs, (1, 0, 2))), order(real), state
        )
        outputs = [ops.where(ops.expand_dims(real, 2), order(y), 0.0) for y in emitted]
        return Results(state, tuple(ops.transpose(y, (1, 0, 2)) for y in outputs))

    def forward(self, operands: Operands, mask: Tensor) -> tuple[Results, Trace]:
        """Return the results, and what `backward` needs."""
        inputs, state, weights, kept = operands
        backend = self.backend
        span, lanes = backend.tile_shape(*ops.shape(mask))
        schedule = plan(mask, self.reverse, span, lanes, backend.put)
        inputs, units, kept = _as_table(inputs), state[0].shape[-1], _with_idle_row(kept)

        def run(tables: State, tiles: Sequence[Tensor]) -> tuple[State, Sequence[Tensor]]:
            steps, busy, rows = tiles
            before = self._load(tables, rows)
            after, outputs = self._forward_round(
                weights, self._load(kept, rows), backend.take(inputs, steps), busy, before
            )
            return self._store(tables, rows, after), [*outputs, *before]

        tables, emitted = backend.scan(
            run,
            _with_idle_row(state),
            (schedule.steps, schedule.busy, schedule.rows),
            [(span, lanes, units)] * self.sequences + [(lanes, units)] * len(state),
            schedule.rounds,
        )
        outputs, starts = emitted[: self.sequences], emitted[self.sequences :]
        sequences = tuple(backend.take(_as_table(y), schedule.slots) for y in outputs)
        return Results(_without_idle_row(tables), sequences), Trace(schedule, tuple(starts))

    def backward(self, operands: Operands, trace: Trace, gradients: Results) -> Operands:
        """Return the operands' gradients, given the results'."""
        inputs, state, weights, kept = operands
        backend, schedule = self.backend, trace.schedule
        _, span, lanes = ops.shape(schedule.steps)
        inputs = _as_table(inputs)
        d_outputs = [_as_table(d) for d in gradients.sequences]
        features, kept = inputs.shape[-1], _with_idle_row(kept)
        transposed = [ops.transpose(kernel) for kernel in weights.kernels]
        to_inputs = self.cell.to_inputs(transposed, features)
        to_state = self.cell.to_state(transposed, state[0].shape[-1])

        def run(carry: Any, tiles: Sequence[Tensor]) -> tuple[Any, Sequence[Tensor]]:
            tables, d_weights = carry
            steps, busy, rows, *start = tiles
            own = self._load(kept, rows)
            d_gates, d_state, d_weights = self._backward_round(
                weights,
                own,
                to_state,
                backend.take(inputs, steps),
                busy,
                tuple(start),
                tuple(backend.take(d, steps) for d in d_outputs),
                self._load(tables, rows),
                d_weights,
            )
            # Outside the compiled round, this is pruned where the inputs need no gradient.
            factors = [ops.tile(k, (span, 1)) for k in self.cell.to_inputs(own, features)]
            d_inputs = _through(d_gates[: len(to_inputs)], to_inputs, factors)
            return (self._store(tables, rows, d_state), d_weights), [d_inputs]

        (tables, d_weights), (d_inputs,) = backend.scan(
            run,
            (_with_idle_row(gradients.state), tree.map_structure(ops.zeros_like, weights)),
            (schedule.steps, schedule.busy, schedule.rows, *trace.starts),
            [(span * lanes, features)],
            schedule.rounds,
            reverse=True,
        )
        d_inputs = backend.take(_as_table(d_inputs), schedule.slots)
        return Operands(
            d_inputs,
            _without_idle_row(tables),
            d_weights,
            tuple(map(ops.zeros_like, operands.kept)),
        )

    def _run_round(
        self,
        weights: Weights,
        kept: State,
        inputs: Tensor,
        busy: Tensor,
        state: State,
        details: bool = False,
    ) -> tuple[State, Sequence[Tensor]]:
        """Return the last state and the outputs, or for `details` every step's state and gates."""
        busy = ops.expand_dims(busy, 2)

        def step(before: State, slots: Sequence[Tensor]) -> tuple[State, Sequence[Tensor]]:
            x, busy = slots
            gates = self.cell.project(weights, x, before[0], kept)
            after = self.cell.update(gates, before)
            after = tuple(ops.where(busy, new, old) for new, old in zip(after, before, strict=True))
            return after, before + gates if details else after[: self.sequences]

        emits = [ops.shape(state[0])] * (len(state) if details else self.sequences)
        if details:
            emits += [(ops.shape(busy)[1], bias.shape[0]) for bias in weights.biases]
        return self.backend.scan(step, state, (ops.where(busy, inputs, 0.0), busy), emits)

    def _differentiate_round(
        self,
        weights: Weights,
        kept: State,
        to_state: list[Tensor],
        inputs: Tensor,
        busy: Tensor,
        start: State,
        d_outputs: tuple[Tensor, ...],
        d_state: State,
        d_weights: Weights,
    ) -> tuple[list[Tensor], State, Weights]:
        _, details = self._run_round(weights, kept, inputs, busy, start, details=True)
        states, gates = tuple(details[: len(start)]), details[len(start) :]
        busy = ops.expand_dims(busy, 2)
        sources = map(_as_table, self.cell.sources(ops.where(busy, inputs, 0.0), states[0], kept))
        factors = self.cell.to_state(kept, start[0].shape[-1])

        def step(d_after: State, slots: Sequence[Any]) -> tuple[State, Sequence[Tensor]]:
            busy, gates, before, d_outputs = slots
            d_new = [*d_after]
            for d_output in d_outputs:
                d_new[0] = d_new[0] + d_output
            d_gates, d_before = self.backend.vjp(self.cell.update, (gates, before), tuple(d_new))
            d_gates = [ops.where(busy, d, 0.0) for d in d_gates]
            d_output = d_before[0] + _through(d_gates[-len(to_state) :], to_state, factors)
            d_before = (d_output, *d_before[1:])
            pairs = zip(d_before, d_after, strict=True)
            return tuple(ops.where(busy, new, old) for new, old in pairs), d_gates

        d_state, d_gates = self.backend.scan(
            step,
            d_state,
            (busy, gates, states, d_outputs),
            [ops.shape(part)[1:] for part in gates],
            reverse=True,
        )
        d_gates = [_as_table(d) for d in d_gates]
        d_round = Weights(
            tuple(ops.transpose(s) @ d for s, d in zip(sources, d_gates, strict=True)),
            tuple(ops.sum(d, axis=0) for d in d_gates),
        )
        return d_gates, d_state, tree.map_structure(ops.add, d_weights, d_round)

    def _load(self, tables: State, rows: Tensor) -> State:
        return tuple(self.backend.take(table, rows) for table in tables)

    def _store(self, tables: State, rows: Tensor, state: State) -> State:
        return tuple(self.backend.put(t, rows, s) for t, s in zip(tables, state, strict=True))


def _through(gradients: Any, transposed: list[Tensor], factors: list[Tensor]) -> Tensor:
    """The gradient of a source, from those of the gates that it feeds."""
    each = [d @ kernel for d, kernel in zip(gradients, transposed, strict=True)]
    first, *others = map(ops.multiply, each, factors) if factors else each
    return sum(others, first)


def is_crowded(mask: Tensor) -> Tensor:
    """Whether so little is padding that wide steps gain more than narrow ones would skip."""
    return ops.mean(ops.cast(mask, "float32")) > 2 / 3


def _as_table(x: Tensor) -> Tensor:
    return ops.reshape(x, (-1, x.shape[-1]))


def _with_idle_row(state: State) -> State:
    return tuple(ops.pad(part, ((0, 1), (0, 0))) for part in state)


def _without_idle_row(tables: State) -> State:
    return tuple(table[:-1] for table in tables)
