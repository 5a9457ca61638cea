"""A `Bidirectional` layer as two masked recurrences."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from keras_prep import masks
from keras_prep.typing import Tensor

_MERGES: dict[str | None, Callable[[Tensor, Tensor], list[Tensor]]] = {
    "concat": lambda a, b: [ops.concatenate([a, b], axis=-1)],
    "sum": lambda a, b: [a + b],
    "ave": lambda a, b: [(a + b) / 2],
    "mul": lambda a, b: [a * b],
    None: lambda a, b: [a, b],
}


def run(
    run_one: Callable[..., Any],
    layer: keras.layers.Bidirectional,
    inputs: Tensor,
    mask: Tensor,
    initial_state: Any = None,
    training: bool | None = None,
) -> Any:
    """Run each direction with `run_one`, and merge them as the stock layer does."""
    starts = [None, None]
    if initial_state is not None:
        half = len(initial_state) // 2
        starts = [initial_state[:half], initial_state[half:]]
    swapped = layer.forward_layer.go_backwards
    outputs: list[Tensor] = []
    states: list[Tensor] = []
    for direction, start in zip((layer.forward_layer, layer.backward_layer), starts, strict=True):
        result = run_one(direction, inputs, mask, start, training, in_place=not swapped)
        output, *final = result if layer.return_state else [result]
        outputs.append(ops.cast(output, layer.compute_dtype))
        states += final

    if layer.return_sequences and swapped:
        outputs[1] = masks.reverse(masks.to_front(outputs[1], mask), masks.front_mask(mask))
    results = (*_MERGES[layer.merge_mode](*outputs), *states)
    return results if len(results) > 1 else results[0]
