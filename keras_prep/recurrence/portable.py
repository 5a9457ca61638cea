"""The definition of a masked recurrence: the stock layer, run on rows with no gaps."""

from typing import Any

import keras
from keras import ops

from keras_prep import masks
from keras_prep.internals.layers import invoke
from keras_prep.typing import Tensor


def run(
    layer: keras.layers.RNN,
    inputs: Tensor,
    mask: Tensor,
    initial_state: Any = None,
    training: bool | None = None,
    in_place: bool = False,
) -> Any:
    """Run one direction. See `keras_prep.recurrence.run` for the contract.

    With `in_place`, a layer that goes backwards leaves each output at its input's position.
    """
    step_mask = masks.front_mask(mask)
    if _loses_last_output(layer):
        padding = ops.shape(mask)[1] - masks.lengths(mask)
        inputs, step_mask = masks.shift(inputs, mask, padding), ops.flip(step_mask, axis=1)
    else:
        inputs = masks.to_front(inputs, mask)

    output, *states = _run_stock(layer, inputs, step_mask, initial_state, training)

    if not layer.return_sequences:
        output = masks.clear(output, ops.any(mask, axis=1))
    elif layer.go_backwards and in_place:
        output = masks.put_back(ops.flip(output, axis=1), mask)
    elif layer.go_backwards:
        output = masks.to_front(output, ops.flip(step_mask, axis=1))
    else:
        output = masks.put_back(output, mask)
    return (output, *states) if layer.return_state else output


def _loses_last_output(layer: keras.layers.RNN) -> bool:
    """Whether trailing padding would overwrite the last output, so that it must go in front."""
    if layer.return_sequences or layer.go_backwards:
        return False
    # LSTM and GRU carry their output over padding, and need it at the end for cuDNN.
    return layer.zero_output_for_mask or type(layer) not in (keras.layers.LSTM, keras.layers.GRU)


def _run_stock(
    layer: keras.layers.RNN, inputs: Tensor, mask: Tensor, initial_state: Any, training: bool | None
) -> list[Any]:
    """The layer's output, then any states."""
    runner = layer
    if _needs_stand_in(layer):
        runner = keras.layers.RNN(
            layer.cell,
            return_sequences=layer.return_sequences,
            return_state=True,
            go_backwards=layer.go_backwards,
            zero_output_for_mask=True,
            dtype=layer.dtype_policy,
            name=layer.name,
        )
        if layer.stateful and initial_state is None:
            initial_state = keras.tree.map_structure(ops.copy, list(layer.states))
    if len(inputs.shape) > 3:
        mask = masks.expand(mask, len(inputs.shape))  # JAX adds only one axis by itself.

    result = invoke(runner, inputs, initial_state=initial_state, mask=mask, training=training)

    output, *states = result if runner.return_state else [result]
    if layer.stateful and runner is not layer:
        flatten = keras.tree.flatten
        for variable, state in zip(flatten(layer.states), flatten(states), strict=True):
            variable.assign(state)
    return [output, *states]


def _needs_stand_in(layer: keras.layers.RNN) -> bool:
    """Whether the backend's masked loop fails on the layer as it is configured."""
    if keras.backend.backend() == "jax":
        # It fills masked outputs from the first state, whose shape may be another.
        return type(layer) is keras.layers.RNN and not layer.zero_output_for_mask
    return bool(keras.backend.backend() == "torch" and layer.unroll and layer.go_backwards)
