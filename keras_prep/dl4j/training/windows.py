"""Truncated backpropagation through time: one step of training for each window of a batch."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import keras
from keras import ops

from keras_prep.typing import Tensor


class Windows(NamedTuple):
    """How a network's sequences are cut.

    Attributes:
        length: The number of time steps in a window.
        input_axes: For each input, its time axis, or None if it is no sequence.
        output_axes: The same for each output.
        restarted: Whether a recurrent layer's gradient is that of a run from zero state, as in
            DL4J since 1.0.0-beta. The values always come from the carried state.
    """

    length: int
    input_axes: Sequence[int | None]
    output_axes: Sequence[int | None]
    restarted: bool


def carry_state(
    layer: keras.layers.RNN, sequences: Tensor, restarted: bool
) -> tuple[Tensor, list[Tensor], list[Tensor]]:
    """Put a layer into a graph with inputs for its first state, and outputs for its last."""
    first = [keras.Input((size,), dtype=layer.compute_dtype) for size in layer.state_size]
    twin = keras.layers.RNN(
        layer.cell, layer.return_sequences, return_state=True, dtype=layer.dtype_policy
    )
    outputs, *last = twin(sequences, initial_state=first)
    if restarted:
        fresh = layer(sequences)
        outputs = fresh + ops.stop_gradient(outputs - fresh)
    return outputs, first, last


def for_each_window(
    step: Callable[[Any, Any], Any], carry: Any, data: Any, axes: Any, length: int
) -> Any:
    """Fold `step(carry, window)` over the windows of `data`, whose time axes are `axes`."""
    arrays = keras.tree.flatten(data)
    timed = [(array, axis) for array, axis in zip(arrays, axes, strict=True) if axis is not None]
    known = {array.shape[axis] for array, axis in timed} - {None}
    if len(known) > 1:
        raise ValueError(
            "Truncated backpropagation needs inputs, labels and masks of one length, but gets "
            f"the lengths {sorted(known)}."
        )
    steps = ops.shape(timed[0][0])[timed[0][1]]

    def window(start: Tensor, size: Tensor) -> Any:
        picked = start + ops.arange(size, dtype="int32")
        cut = [
            array if axis is None else ops.take(array, picked, axis)
            for array, axis in zip(arrays, axes, strict=True)
        ]
        return keras.tree.pack_sequence_as(data, cut)

    def run(carry: Any, start: Tensor, size: Tensor, count: Tensor) -> Any:
        return repeat(lambda carry, i: step(carry, window(start + i * size, size)), carry, count)

    lesser, greater = (min, max) if isinstance(steps, int) else (ops.minimum, ops.maximum)
    first = lesser(steps, length)
    whole, rest = (steps - first) // length, (steps - first) % length
    # The first window stands alone, as it builds the metrics and gives the carry its shapes.
    carry = run(step(carry, window(0, first)), first, length, whole)
    # XLA cannot compile a loop over empty windows, even if it never runs.
    return run(carry, steps - rest, greater(rest, 1), lesser(rest, 1))


def repeat(step: Callable[[Any, Tensor], Any], carry: Any, count: Tensor) -> Any:
    """Fold `step(carry, index)` in the backend's own loop, so that it is compiled only once."""
    if isinstance(count, int) and count <= 1:
        return step(carry, 0) if count else carry

    def body(index: Tensor, *values: Tensor) -> tuple[Tensor, ...]:
        result = step(keras.tree.pack_sequence_as(carry, values), index)
        return index + 1, *keras.tree.flatten(result)

    values = (ops.convert_to_tensor(0, "int32"), *keras.tree.flatten(carry))
    _, *results = ops.while_loop(lambda index, *_: index < count, body, values)
    return keras.tree.pack_sequence_as(carry, results)
