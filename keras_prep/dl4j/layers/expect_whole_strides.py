"""The `ExpectWholeStrides` layer."""

from collections.abc import Sequence
from typing import Any

from keras import ops

from keras_prep.layers.base import WeightlessLayer
from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor


@serializable
class ExpectWholeStrides(WeightlessLayer):
    """Refuses an image of which a window would leave cells over, as DL4J's `Strict` mode does.

    Args:
        window: The window's extent on each spatial axis, less the padding on both sides.
        strides: The window's stride on each. Channels are last.
    """

    def __init__(self, window: Sequence[int], strides: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.window = tuple(window)
        self.strides = tuple(strides)

    def call(self, inputs: Tensor) -> Tensor:
        if None not in self.check_shapes(inputs)[1:-1]:
            return inputs
        # TensorFlow traces with unknown sizes. This fails if any cell is left over.
        batch, *sizes, channels = ops.shape(inputs)
        axes = zip(sizes, self.window, self.strides, strict=True)
        covered = [size - (size - window) % stride for size, window, stride in axes]
        return ops.reshape(inputs, (batch, *covered, channels))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        sizes = tuple(input_shape[1:-1])
        for size, window, stride in zip(sizes, self.window, self.strides, strict=True):
            if isinstance(size, int) and (size - window) % stride:
                raise ValueError(
                    f"The convolution mode is Strict, and strides of {self.strides} do not end at "
                    f"the edge of an image of size {sizes}. Check the size of the model's input."
                )
        return tuple(input_shape)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "window": self.window, "strides": self.strides}
