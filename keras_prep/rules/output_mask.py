"""The mask of a `MaskZero` output."""

from dataclasses import astuple
from typing import Any

import keras
from keras import ops

from keras_prep import masks, sentinel
from keras_prep.rules.timeline import Resize, Timeline, larger
from keras_prep.serialization import serializable
from keras_prep.typing import Tensor


@serializable
class OutputMask(keras.Operation):
    """Computes the mask from the wrapper's input. Keras 3.15 saves it in the model's graph.

    Args:
        mask_value: The wrapper's, as stored in its config.
        data_format: The wrapper's.
        resizes: (scale, offset, divisor) for each change of length, or None for an output that
            keeps its positions.
        shortest: The least number of steps that the wrapper pads a batch to.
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

    @classmethod
    def of(
        cls, timeline: Timeline, mask_value: float | None, data_format: str, shortest: int
    ) -> "OutputMask":
        resizes = None if timeline.keeps_positions else [astuple(r) for r in timeline.resizes]
        return cls(sentinel.to_json(mask_value), data_format, resizes, shortest)

    def _timeline(self) -> Timeline:
        return Timeline(0, tuple(Resize(*resize) for resize in self.resizes or ()))

    def compute_output_spec(self, inputs: Tensor, mask: Tensor = None) -> Tensor:
        steps = inputs.shape[masks.time_axis(self.data_format, len(inputs.shape))]
        if steps is not None and self.resizes is not None:
            steps = self._timeline().length(max(steps, self.shortest))
        return keras.KerasTensor((inputs.shape[0], steps), "bool")

    def call(self, inputs: Tensor, mask: Tensor = None) -> Tensor:
        inputs = masks.time_second(inputs, self.data_format)
        real = sentinel.real_steps(inputs, sentinel.from_json(self.mask_value), mask)
        if self.resizes is None:
            return real
        return self._timeline().mask(real, larger(ops.shape(real)[1], self.shortest))

    def get_config(self) -> dict[str, Any]:
        return {
            "mask_value": self.mask_value,
            "data_format": self.data_format,
            "resizes": self.resizes,
            "shortest": self.shortest,
            "name": self.name,
        }
