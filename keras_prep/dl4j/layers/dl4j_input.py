"""The `DL4JInput` layer."""

from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np

from keras_prep.dl4j.read.arrays import Array
from keras_prep.serialization import serializable


@dataclass
class Origin:
    """What is needed to write a loaded network back as it was.

    Attributes:
        text: JSON with the file's configuration, and the place of each parameter in the model.
        values: The file's values for the parameters that no variable holds exactly.
    """

    text: str = ""
    values: dict[str, Array] = field(default_factory=dict)


@serializable
class DL4JInput(keras.layers.InputLayer):
    """The first input of a loaded network, which remembers the file for `save_model`.

    An input layer is saved with the model but never called, so this costs nothing at run time.
    """

    def __init__(self, origin: str = "", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.origin = Origin(origin)

    def save_own_variables(self, store: Any) -> None:
        for key, values in self.origin.values.items():
            store[key] = values

    def load_own_variables(self, store: Any) -> None:
        self.origin.values.update({key: np.asarray(store[key]) for key in store.keys()})  # noqa: SIM118

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "origin": self.origin.text}
