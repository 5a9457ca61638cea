"""The arithmetic of Keras's three stock cells, and what a fast path takes and returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import keras
from keras import ops

from keras_prep.internals.layers import reads_last_axis
from keras_prep.typing import Tensor

State = tuple[Tensor, ...]


class Weights(NamedTuple):
    """A kernel and a bias for each of `Cell.sources`."""

    kernels: tuple[Tensor, ...]
    biases: tuple[Tensor, ...]


@dataclass(frozen=True)
class Cell:
    """What a stock cell computes, without its weights. Hashable, so it can key compiled code.

    A step has a linear half, `project`, and a half that needs no weights, `update`.

    Attributes:
        is_gated: Whether dropout gives each gate a source of its own.
    """

    kind: type
    activation: Callable[[Tensor], Tensor]
    recurrent_activation: Callable[[Tensor], Tensor]
    is_gated: bool = False

    @property
    def state_count(self) -> int:
        """How many tensors the state has. The first is also the output."""
        return 2 if self.kind is keras.layers.LSTMCell else 1

    @property
    def keeps_units_apart(self) -> bool:
        """Whether a unit reaches the others through the weights alone, unlike under a softmax."""
        return not any(map(reads_last_axis, (self.activation, self.recurrent_activation)))

    @property
    def parts(self) -> int:
        """Into how many parts each kernel is split."""
        gates = {keras.layers.LSTMCell: 4, keras.layers.GRUCell: 3}.get(self.kind, 1)
        return gates if self.is_gated else 1

    def weights_of(self, cell: keras.Layer) -> Weights:
        """Arrange the values of a stock cell's variables."""
        kernels = [cell.kernel.value, cell.recurrent_kernel.value]
        zeros = ops.zeros(cell.kernel.shape[1:], "float32") if cell.bias is None else None
        if self.kind is keras.layers.GRUCell:
            biases = [zeros] * 2 if cell.bias is None else ops.unstack(cell.bias.value)
        else:
            kernels, biases = (
                [ops.concatenate(kernels)],
                [zeros if cell.bias is None else cell.bias.value],
            )
        if self.is_gated:
            kernels, biases = (
                [part for whole in each for part in ops.split(whole, self.parts, axis=-1)]
                for each in (kernels, biases)
            )
        return Weights(tuple(kernels), tuple(biases))

    def paired(self, xs: Sequence[Tensor], hs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """Join what goes with the input and with the last output. Only a GRU needs them apart."""
        if self.kind is keras.layers.GRUCell:
            return (*xs, *hs)
        return tuple(ops.concatenate(pair, axis=-1) for pair in zip(xs, hs, strict=True))

    def sources(self, x: Tensor, h: Tensor, kept: State) -> tuple[Tensor, ...]:
        """What the kernels multiply."""
        whole = [source for source in self.paired([x], [h]) for _ in range(self.parts)]
        return tuple(map(ops.multiply, whole, kept) if kept else whole)

    def project(self, weights: Weights, x: Tensor, h: Tensor, kept: State) -> tuple[Tensor, ...]:
        """Return the gates' inputs."""
        parts = zip(self.sources(x, h, kept), *weights, strict=True)
        return tuple(source @ kernel + bias for source, kernel, bias in parts)

    def to_inputs(self, each: Sequence[Tensor], features: int) -> list[Tensor]:
        """Of tensors that go with the sources, the input's share of their last axis."""
        return [part[..., :features] for part in each[: self.parts]]

    def to_state(self, each: Sequence[Tensor], units: int) -> list[Tensor]:
        """As `to_inputs`, for the last output."""
        return [part[..., -units:] for part in each[-self.parts :]]

    def update(self, gates: Sequence[Tensor], state: State) -> State:
        """Return the state after one step."""
        squash, gate = self.activation, self.recurrent_activation
        if self.kind is keras.layers.LSTMCell:
            write, keep, candidate, read = (
                gates if self.is_gated else ops.split(gates[0], 4, axis=1)
            )
            memory = gate(keep) * state[1] + gate(write) * squash(candidate)
            return gate(read) * squash(memory), memory
        if self.kind is keras.layers.GRUCell:
            apart = gates if self.is_gated else [g for both in gates for g in ops.split(both, 3, 1)]
            x_keep, x_reset, x_candidate, h_keep, h_reset, h_candidate = apart
            keep = gate(x_keep + h_keep)
            candidate = squash(x_candidate + gate(x_reset + h_reset) * h_candidate)
            return (keep * state[0] + (1 - keep) * candidate,)
        return (squash(gates[0]),)


class Operands(NamedTuple):
    """Everything that a recurrence is differentiated for."""

    inputs: Tensor
    state: State
    weights: Weights
    kept: State = ()
    """Dropout's factors for each of `Cell.sources`, which are the same for all steps of a row."""


class Results(NamedTuple):
    """The last state, and the outputs at their inputs' positions if they were asked for."""

    state: State
    sequences: tuple[Tensor, ...]


class Task(NamedTuple):
    """What to compute."""

    cell: Cell
    reverse: bool
    """Whether each row runs from its end."""
    sequences: bool
    """Whether every step's output is wanted."""
    whole_state: bool
    """Whether more of the last state is wanted than the output."""
