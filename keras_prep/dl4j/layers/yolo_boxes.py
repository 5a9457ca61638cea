"""The `YoloBoxes` layer."""

from collections.abc import Sequence
from typing import Any

from keras import ops

from keras_prep.layers.base import WeightlessLayer
from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor
from keras_prep.validation import describe


@serializable
class YoloBoxes(WeightlessLayer):
    """The activation of DL4J's `Yolo2OutputLayer`, channels last.

    For each prior box in turn, the channels hold the centre within the cell, the width and the
    height in cells, the confidence, and the probability of each class.

    Args:
        priors: The width and the height of each prior box.
    """

    def __init__(self, priors: Sequence[Sequence[float]], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.priors = tuple(map(tuple, priors))

    def call(self, inputs: Tensor) -> Tensor:
        parts = []
        for box, prior in zip(ops.split(inputs, len(self.priors), -1), self.priors, strict=True):
            size = ops.exp(box[..., 2:4]) * ops.convert_to_tensor(prior, self.compute_dtype)
            parts += [ops.sigmoid(box[..., :2]), size, ops.sigmoid(box[..., 4:5])]
            parts.append(ops.exp(ops.log_softmax(box[..., 5:])))  # softmax warns of a single class
        return ops.concatenate(parts, axis=-1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        channels, boxes = input_shape[-1], len(self.priors)
        if channels is not None and (channels % boxes or channels < 6 * boxes):
            raise ValueError(
                f"{describe(self)} needs 5 channels and at least one class for each of its "
                f"{boxes} boxes, but gets {channels} channels."
            )
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "priors": self.priors}
