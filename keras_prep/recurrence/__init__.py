"""Recurrent layers over padded batches."""

from typing import Any

import keras

from keras_prep.recurrence import bidirectional, fast
from keras_prep.typing import Tensor


def run(
    layer: keras.layers.RNN | keras.layers.Bidirectional,
    inputs: Tensor,
    mask: Tensor,
    initial_state: Any = None,
    training: bool | None = None,
) -> Any:
    """Return what the built `layer` returns for each row's real steps alone.

    `inputs` may hold anything under `mask`. Sequences keep their positions, or are left-aligned
    when the layer goes backwards, with zeros at padded steps. An empty row gives a zero output
    and its initial state. The results are new tensors with no Keras mask; activity losses are
    left to the caller.
    """
    if isinstance(layer, keras.layers.Bidirectional):
        return bidirectional.run(fast.run, layer, inputs, mask, initial_state, training)
    return fast.run(layer, inputs, mask, initial_state, training)
