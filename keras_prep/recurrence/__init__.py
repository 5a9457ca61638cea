"""Recurrent layers over padded batches."""

from collections.abc import Callable
from typing import Any

import keras

from keras_prep.recurrence import bidirectional, portable
from keras_prep.recurrence.fast import run as run_direction
from keras_prep.typing import Tensor

__all__ = ["run", "run_direction", "run_once"]

run_once = portable.run if keras.backend.backend() == "tensorflow" else run_direction
"""For a batch whose like will not come again, which is not worth TensorFlow's compiling."""


def run(
    layer: keras.layers.RNN | keras.layers.Bidirectional,
    inputs: Tensor,
    mask: Tensor,
    initial_state: Any = None,
    training: bool | None = None,
    direction: Callable[..., Any] = run_direction,
) -> Any:
    """Return what the built `layer` returns for each row's real steps alone.

    `inputs` may hold anything under `mask`. Sequences keep their positions, or are left-aligned
    when the layer goes backwards, with zeros at padded steps. An empty row gives a zero output
    and its initial state. The results are new tensors with no Keras mask; activity losses are
    left to the caller, who may pass a `direction` that wraps `run_direction`.
    """
    if isinstance(layer, keras.layers.Bidirectional):
        return bidirectional.run(direction, layer, inputs, mask, initial_state, training)
    return direction(layer, inputs, mask, initial_state, training)
