"""The operations that give a `MaskZero` output's mask. Keras 3.15 saves them in the graph."""

from typing import Any

import keras

from keras_prep import masks, sentinel
from keras_prep.padded.batch import Batch
from keras_prep.padded.timeline import Accepted, Resize, Timeline
from keras_prep.running.inputs import lengthened
from keras_prep.running.outputs import extent_of, placement
from keras_prep.serialization import serializable
from keras_prep.typing import Tensor


@serializable
class MaskOf(keras.Operation):
    """The mask that a wrapper has given one of its outputs.

    Args:
        shape: The mask's shape.
    """

    def __init__(self, shape: Any, name: str | None = None) -> None:
        super().__init__(name=name)
        self.shape = tuple(shape)

    def compute_output_spec(self, output: Tensor) -> Tensor:
        return keras.KerasTensor(self.shape, "bool")

    def call(self, output: Tensor) -> Tensor:
        return extent_of(output).mask  # type: ignore[union-attr]

    def get_config(self) -> dict[str, Any]:
        return {"shape": self.shape, "name": self.name}


@serializable
class OutputMask(keras.Operation):
    """What files of format version 1 hold in place of `MaskOf`. It reads the wrapper's input.

    Args:
        mask_value: The wrapper's, as stored in its config.
        data_format: The wrapper's.
        resizes: (scale, offset, divisor) for each change of length, or None for an output that
            keeps its positions.
        shortest: The least number of steps that the wrapped layer takes.
    """

    def __init__(
        self,
        mask_value: float | str | None,
        data_format: str,
        resizes: Any,
        shortest: int,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self.mask_value = mask_value
        self.data_format = data_format
        self.resizes = resizes
        self.shortest = shortest

    def _timeline(self) -> Timeline:
        resizes = tuple(Resize(*resize) for resize in self.resizes or ())
        return Timeline((0,), resizes, backwards=not resizes)

    def compute_output_spec(self, inputs: Tensor, mask: Tensor = None) -> Tensor:
        steps = inputs.shape[masks.time_axis(self.data_format, len(inputs.shape))]
        if steps is not None and self.resizes is not None:
            steps = self._timeline().length({0: max(steps, self.shortest)})
        return keras.KerasTensor((inputs.shape[0], steps), "bool")

    def call(self, inputs: Tensor, mask: Tensor = None) -> Tensor:
        inputs = masks.time_second(inputs, self.data_format)
        real = sentinel.real_steps(inputs, sentinel.from_json(self.mask_value), mask)
        if self.resizes is None:
            return real
        accepted = Accepted(self.shortest)
        batch = Batch(None, {0: lengthened(real, accepted)}, {0: accepted})
        return placement(batch, self._timeline(), {0: real})[0]

    def get_config(self) -> dict[str, Any]:
        return {
            "mask_value": self.mask_value,
            "data_format": self.data_format,
            "resizes": self.resizes,
            "shortest": self.shortest,
            "name": self.name,
        }
