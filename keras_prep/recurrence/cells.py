"""The arithmetic of Keras's three stock cells, and what a fast path takes and returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import keras
from keras import ops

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
    """

    kind: type
    activation: Callable[[Tensor], Tensor]
    recurrent_activation: Callable[[Tensor], Tensor]

    @property
    def state_count(self) -> int:
        """How many tensors the state has. The first is also the output."""
        return 2 if self.kind is keras.layers.LSTMCell else 1

    def weights_of(self, cell: keras.Layer) -> Weights:
        """Arrange the values of a stock cell's variables."""
        kernels = cell.kernel.value, cell.recurrent_kernel.value
        zeros = ops.zeros(cell.kernel.shape[1:], "float32") if cell.bias is None else None
        if self.kind is keras.layers.GRUCell:
            biases = [zeros] * 2 if cell.bias is None else ops.unstack(cell.bias.value)
            return Weights(kernels, tuple(biases))
        bias = zeros if cell.bias is None else cell.bias.value
        return Weights((ops.concatenate(kernels),), (bias,))

    def sources(self, x: Tensor, h: Tensor) -> tuple[Tensor, ...]:
        """What the kernels multiply. Only a GRU needs the input and the last output apart."""
        return (x, h) if self.kind is keras.layers.GRUCell else (ops.concatenate([x, h], axis=1),)

    def project(self, weights: Weights, x: Tensor, h: Tensor) -> tuple[Tensor, ...]:
        """Return the gates' inputs."""
        parts = zip(self.sources(x, h), *weights, strict=True)
        return tuple(source @ kernel + bias for source, kernel, bias in parts)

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

    def kernels_apart(self) -> tuple[Tensor, Tensor]:
        """The kernel for the inputs, and the kernel for the last output."""
        kernels = self.weights.kernels
        return kernels[0][: self.inputs.shape[-1]], kernels[-1][-self.state[0].shape[-1] :]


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
