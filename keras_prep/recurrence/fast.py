"""Skip the padded steps where that is known to equal the portable path, and use it elsewhere."""

import importlib
import inspect
from typing import Any

import keras
from keras import layers, ops

from keras_prep import masks
from keras_prep.recurrence import portable
from keras_prep.recurrence.cells import Cell, Operands, State, Task
from keras_prep.typing import Tensor

_BACKEND = (
    importlib.import_module(f"keras_prep.recurrence.on_{keras.backend.backend()}")
    if keras.backend.backend() in ("jax", "tensorflow", "torch")
    else None
)
# Exact classes: a subclass may compute anything.
_LAYERS = (layers.LSTM, layers.GRU, layers.SimpleRNN, layers.RNN)
_CELLS = (layers.LSTMCell, layers.GRUCell, layers.SimpleRNNCell)
# Keras's own activations are pure and keep rows apart. A user's might do neither.
_ACTIVATIONS = [value for _, value in inspect.getmembers(keras.activations, inspect.isfunction)]


def run(
    layer: layers.RNN,
    inputs: Tensor,
    mask: Tensor,
    initial_state: Any = None,
    training: bool | None = None,
    in_place: bool = False,
) -> Any:
    """Return what `portable.run` does."""
    cell = accepted(layer, inputs, mask, initial_state, training)
    if _BACKEND is None or cell is None:
        return portable.run(layer, inputs, mask, initial_state, training, in_place)

    inputs = ops.cast(inputs, "float32")
    start = _start(layer, inputs, initial_state)
    inputs, kept = _dropout(layer.cell, cell, inputs, start[0]) if training else (inputs, ())
    reverse = layer.go_backwards
    if reverse and layer.return_sequences and not in_place:
        inputs, mask = (
            masks.to_front(ops.flip(inputs, 1), ops.flip(mask, 1)),
            masks.front_mask(mask),
        )
        reverse = False

    whole_state = layer.return_state or layer.stateful
    state, sequences = _BACKEND.run(
        Task(cell, reverse, layer.return_sequences, whole_state),
        Operands(inputs, start, cell.weights_of(layer.cell), kept),
        mask,
    )

    if layer.stateful:
        for variable, value in zip(layer.states, state, strict=True):
            variable.assign(value)
    output = sequences[0] if sequences else masks.clear(state[0], ops.any(mask, axis=1))
    return (output, *state) if layer.return_state else output


def accepted(
    layer: layers.RNN,
    inputs: Tensor,
    mask: Tensor,
    initial_state: Any = None,
    training: bool | None = None,
) -> Cell | None:
    """The layer's arithmetic, if the fast path takes this call."""
    cell = _arithmetic(layer, training)
    if _BACKEND and cell and _fits(layer, cell, inputs, initial_state):
        return cell if _BACKEND.accepts(inputs, mask) else None
    return None


def _arithmetic(layer: layers.RNN, training: bool | None) -> Cell | None:
    """The layer's arithmetic, if `Cell` can express it."""
    cell = layer.cell
    if type(layer) not in _LAYERS or type(cell) not in _CELLS:
        return None
    activations = cell.activation, getattr(cell, "recurrent_activation", cell.activation)
    mask_per_gate = cell.dropout and getattr(cell, "implementation", 2) == 1
    if (
        any(activation not in _ACTIVATIONS for activation in activations)
        or max(cell.dropout, cell.recurrent_dropout) >= 1
        or not getattr(cell, "reset_after", True)
        or getattr(layer, "use_cudnn", "auto") is True
        or {layer.dtype_policy.name, cell.dtype_policy.name} != {"float32"}
        # A mixed-precision caller's scope would round the weights as they are read.
        or keras.backend.standardize_dtype(cell.kernel.value.dtype) != "float32"
    ):
        return None
    return Cell(
        type(cell), *activations, bool(training and (cell.recurrent_dropout or mask_per_gate))
    )


def _fits(layer: layers.RNN, cell: Cell, inputs: Tensor, initial_state: Any) -> bool:
    """Whether the shapes are the plain ones. The stock layer broadcasts or refuses the others."""
    if len(inputs.shape) != 3 or inputs.shape[2] != layer.cell.kernel.shape[0]:
        return False
    given = [] if initial_state is None else keras.tree.flatten(initial_state)
    if initial_state is not None and len(given) != cell.state_count:
        return False
    return all(
        len(part.shape) == 2
        and part.shape[1] == layer.cell.units
        and (part.shape[0] is None or part.shape[0] == inputs.shape[0])
        for part in [*given, *(layer.states if layer.stateful else [])]
    )


def _dropout(stock: keras.Layer, cell: Cell, inputs: Tensor, h: Tensor) -> tuple[Tensor, State]:
    """The inputs, and the factors that are left for the steps. One draw serves a whole row."""
    x = inputs[:, 0]
    for_x, for_h = stock.get_dropout_mask(x), stock.get_recurrent_dropout_mask(h)
    stock.reset_dropout_mask()
    stock.reset_recurrent_dropout_mask()
    if not cell.is_gated:
        return inputs if for_x is None else inputs * ops.expand_dims(for_x, 1), ()
    factors = (
        [ops.ones_like(like)] * cell.parts if drawn is None else keras.tree.flatten(drawn)
        for drawn, like in ((for_x, x), (for_h, h))
    )
    return inputs, cell.paired(*factors)


def _start(layer: layers.RNN, inputs: Tensor, initial_state: Any) -> tuple[Tensor, ...]:
    if initial_state is None and layer.stateful:
        # The variables are overwritten before the gradient reads them.
        initial_state = [ops.copy(variable.value) for variable in layer.states]
    elif initial_state is None:
        initial_state = layer.get_initial_state(ops.shape(inputs)[0])
    return tuple(ops.cast(part, "float32") for part in keras.tree.flatten(initial_state))
