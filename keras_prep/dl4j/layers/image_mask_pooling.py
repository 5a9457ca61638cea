"""The `ImageMaskPooling` layer."""

from typing import Any

from keras import ops

from keras_prep.dl4j.layers.window_pooling import WindowPooling
from keras_prep.serialization import serializable
from keras_prep.typing import Tensor


@serializable
class ImageMaskPooling(WindowPooling):
    """Takes `[mask, images]`, and returns the mask for what a window makes of those images.

    The mask is (batch, height, width, 1), and an axis of size one stands for all its cells. A cell
    of the result is real if any cell in its window was. Takes the arguments of `WindowPooling`.
    """

    def call(self, inputs: list[Tensor]) -> Tensor:
        mask, images = inputs
        pooled = super().call(ops.broadcast_to(mask, (*ops.shape(images)[:3], 1)))
        # One cell where the mask had one, and otherwise at least as many as there are.
        height, width = ((ops.shape(mask)[i] - 1) * ops.shape(pooled)[i] + 1 for i in (1, 2))
        return pooled[:, :height, :width]

    def compute_output_shape(self, input_shape: Any) -> Any:
        return (input_shape[0][0], None, None, 1)
