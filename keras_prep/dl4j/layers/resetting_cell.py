"""The `ResettingCell` cell."""

from typing import Any

import keras

from keras_prep.dl4j.layers.direct_cell import DirectCell
from keras_prep.serialization import serializable
from keras_prep.typing import Tensor


@serializable
class ResettingCell(DirectCell):
    """Runs a cell as DL4J does under a mask: a masked step zeroes the output and the state.

    Keras would carry the state across the gap. The step mask arrives as the last input feature,
    because `keras.layers.RNN` shows a cell nothing but its input.

    Args:
        cell: The cell to run on the other features.
    """

    def __init__(self, cell: keras.Layer, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.cell = cell
        self.state_size = cell.state_size
        self.output_size = cell.output_size

    def build(self, input_shape: Any) -> None:
        if not self.cell.built:
            self.cell.build((*input_shape[:-1], input_shape[-1] - 1))

    def call(self, inputs: Tensor, states: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        _, states = self.cell(inputs[:, :-1], states)
        states = [state * inputs[:, -1:] for state in states]
        return states[0], states

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "cell": keras.saving.serialize_keras_object(self.cell)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "ResettingCell":
        return cls(**{**config, "cell": keras.saving.deserialize_keras_object(config["cell"])})
