"""The arithmetic of Keras's three stock cells, and what a fast path takes and returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import keras
from keras import ops

from keras_prep.typing import Tensor

State = tuple[Tensor, ...]


class Weights(NamedTuple):
    """A cell's weights. A bias that the cell lacks is zeros."""

    kernel: Tensor
    recurrent_kernel: Tensor
    bias: Tensor
    recurrent_bias: Tensor


@dataclass(frozen=True)
class Cell:
    """What a stock cell computes, without its weights. Hashable, so it can key compiled code.

    A step has a linear half, `project`, which can be done for many steps in one matrix product
    once their states are known, and a half that needs no weights, `update`.
    """

    kind: type
    activation: Callable[[Tensor], Tensor]
    recurrent_activation: Callable[[Tensor], Tensor]

    @property
    def state_count(self) -> int:
        """How many tensors the state has. The first is also the output."""
        return 2 if self.kind is keras.layers.LSTMCell else 1

    @property
    def gate_parts(self) -> int:
        """How many tensors `project` returns."""
        return 2 if self.kind is keras.layers.GRUCell else 1

    def project(self, weights: Weights) -> Callable[[Tensor, Tensor], State]:
        """Return the map from a step's input and the previous output to the gates' inputs.

        A GRU needs the two products apart; the other cells take their sum.
        """
        if self.kind is keras.layers.GRUCell:
            return lambda x, h: (
                x @ weights.kernel + weights.bias,
                h @ weights.recurrent_kernel + weights.recurrent_bias,
            )
        joined = ops.concatenate([weights.kernel, weights.recurrent_kernel])
        return lambda x, h: (ops.concatenate([x, h], axis=1) @ joined + weights.bias,)

    def update(self, gates: Sequence[Tensor], state: State) -> State:
        """Return the state after one step."""
        squash, gate = self.activation, self.recurrent_activation
        if self.kind is keras.layers.LSTMCell:
            write, keep, candidate, read = ops.split(gates[0], 4, axis=1)
            memory = gate(keep) * state[1] + gate(write) * squash(candidate)
            return gate(read) * squash(memory), memory
        if self.kind is keras.layers.GRUCell:
            x_keep, x_reset, x_candidate = ops.split(gates[0], 3, axis=1)
            h_keep, h_reset, h_candidate = ops.split(gates[1], 3, axis=1)
            keep = gate(x_keep + h_keep)
            candidate = squash(x_candidate + gate(x_reset + h_reset) * h_candidate)
            return (keep * state[0] + (1 - keep) * candidate,)
        return (squash(gates[0]),)


class Operands(NamedTuple):
    """Everything that a recurrence is differentiated for."""

    inputs: Tensor
    state: State
    weights: Weights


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
