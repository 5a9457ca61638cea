"""What the conversion of one network shares, and what it leaves behind."""

from dataclasses import dataclass, field
from typing import Any

import keras

from keras_prep.dl4j.convert.names import Names
from keras_prep.dl4j.convert.signal import Signal
from keras_prep.dl4j.describe.config import Config
from keras_prep.dl4j.describe.network import Network
from keras_prep.dl4j.describe.parameters import Parameter
from keras_prep.dl4j.describe.release import Release
from keras_prep.dl4j.errors import Notes
from keras_prep.dl4j.read.arrays import Array, Parameters
from keras_prep.typing import Tensor


@dataclass
class Conversion:
    """The state that all the nodes of one network share."""

    network: Network
    parameters: Parameters
    release: Release
    names: Names
    for_training: bool = False
    inputs: dict[str, Signal] = field(default_factory=dict)
    trained: dict[keras.Layer, "Part"] = field(default_factory=dict)
    slots: list["Slot"] = field(default_factory=list)  # the whole flat vector, front to back
    unplaced: list[tuple[Array, "Slot"]] = field(default_factory=list)  # taken, not yet in a layer
    notes: Notes = field(default_factory=Notes)
    transposed: dict[tuple[Any, ...], Tensor] = field(default_factory=dict)
    layers: dict[str, keras.Layer] = field(default_factory=dict)  # by name
    time_in_batch: set[str] = field(default_factory=set)  # the names of such tensors
    unfit_masks: set[str] = field(default_factory=set)  # the names of masks of the wrong length

    def note(self, text: str, layer: str | None = None) -> None:
        """Record a training setting that does not carry over."""
        self.notes.add(text, layer)


@dataclass(frozen=True)
class Part:
    """One Java object, and where it stands in the network."""

    conversion: Conversion = field(repr=False)
    name: str
    config: Config
    settings: Config  # the NeuralNetConfiguration around a layer
    frozen: bool = False
    cut_off: bool = False  # a frozen layer further on keeps every gradient from this one
    prefix: str = ""  # what the Bidirectional layers around it put before a parameter's name

    def note(self, text: str) -> None:
        """Record a training setting of this layer that does not carry over."""
        self.conversion.note(text, self.name)


@dataclass(eq=False)
class Slot:
    """A stretch of the flat vector, and the Keras variable that holds it.

    Attributes:
        owner: The innermost layer. Its `name` is the vertex's.
        parameter: The layout, under the name that it has in the vertex's parameter table.
        offset: Where the stretch starts.
        layer: The Keras layer, or None if a user's converter skipped the values or changed them.
        index: The variable's place in `layer.weights`.
    """

    owner: Part
    parameter: Parameter
    offset: int
    layer: keras.Layer | None = None
    index: int = 0

    @property
    def variable(self) -> keras.Variable | None:
        return None if self.layer is None else self.layer.weights[self.index]
