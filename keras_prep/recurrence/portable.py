"""The definition of a masked recurrence: the stock layer, run on rows with no gaps."""

from typing import Any

import keras
from keras import ops, tree

from keras_prep import masks
from keras_prep.internals.layers import altered, invoke
from keras_prep.internals.quirks import UNROLLS_BACKWARDS
from keras_prep.typing import Tensor

_CARRY_THEIR_OUTPUT = keras.layers.LSTM, keras.layers.GRU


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
    step_mask, live = masks.front_mask(mask), ops.any(mask, axis=1)
    if _loses_last_output(layer):
        padding = ops.shape(mask)[1] - masks.lengths(mask)
        inputs, given = masks.shift(inputs, mask, padding), ops.flip(step_mask, axis=1)
    else:  # cuDNN takes right-padded rows only, and none that is empty.
        inputs, given = masks.to_front(inputs, mask), masks.with_a_first_step(step_mask)

    if initial_state is None and layer.stateful:
        initial_state = tree.map_structure(ops.copy, list(layer.states))
    output, *states = _run_stock(layer, inputs, given, initial_state, training)
    if layer.return_state or layer.stateful:
        before = (
            tree.map_structure(ops.zeros_like, states) if initial_state is None else initial_state
        )
        if (
            initial_state is None
            and hasattr(layer.cell, "get_initial_state")
            and len(inputs.shape) == 3
        ):
            before = layer.get_initial_state(ops.shape(inputs)[0])
        kept = [
            ops.cast(
                ops.where(masks.expand(live, len(new.shape)), new, ops.cast(old, new.dtype)),
                new.dtype,
            )
            for new, old in zip(tree.flatten(states), tree.flatten(before), strict=True)
        ]
        states = tree.pack_sequence_as(states, kept)
        for variable, state in (
            zip(tree.flatten(layer.states), kept, strict=True) if layer.stateful else ()
        ):
            variable.assign(state)

    if not layer.return_sequences:
        output = masks.clear(output, live)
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
    return type(layer) not in _CARRY_THEIR_OUTPUT


def _run_stock(
    layer: keras.layers.RNN, inputs: Tensor, mask: Tensor, initial_state: Any, training: bool | None
) -> list[Any]:
    """The layer's output, then its states, which it does not keep."""
    runner = altered(
        layer,
        stateful=False,
        return_state=True,
        # Otherwise JAX fills masked outputs from the first state, whose shape may be another.
        zero_output_for_mask=layer.return_sequences or type(layer) not in _CARRY_THEIR_OUTPUT,
        unroll=layer.unroll and (UNROLLS_BACKWARDS or not layer.go_backwards),
    )
    if len(inputs.shape) > 3:
        mask = masks.expand(mask, len(inputs.shape))  # JAX adds only one axis by itself.
    return list(invoke(runner, inputs, initial_state=initial_state, mask=mask, training=training))
