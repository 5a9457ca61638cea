"""What the weightless layers share."""

import math
from typing import Any

import keras

from keras_prep.typing import Shape, Tensor


def shapes_of(tensors: Any) -> Any:
    return keras.tree.map_structure(lambda tensor: tuple(tensor.shape), tensors)


def product(*sizes: Any) -> Any:
    """The product of sizes, or None if one is unknown."""
    return None if any(size is None for size in sizes) else math.prod(sizes)


def sliced(x: Tensor, axis: int, start: Any, stop: Any = None, step: int | None = None) -> Tensor:
    return x[(*[slice(None)] * axis, slice(start, stop, step))]


class WeightlessLayer(keras.Layer):
    """A layer with no weights, whose output has the dtype of its first input.

    Subclasses validate shapes in `compute_output_shape`. It runs at build, and again at each call
    that starts with `check_shapes`, because a layer with no weights may meet new shapes later.
    """

    def build(self, input_shape: Any) -> None:
        self.compute_output_shape(input_shape)

    def check_shapes(self, inputs: Any) -> Shape:
        """Validate the inputs, and return what is statically known of the output's shape."""
        shape: Shape = self.compute_output_shape(shapes_of(inputs))
        return shape

    def compute_output_spec(self, inputs: Any, mask: Any = None) -> Tensor:
        # Keras would declare the compute dtype even for integers, which it does not cast.
        dtype = keras.tree.flatten(inputs)[0].dtype
        return keras.KerasTensor(self.check_shapes(inputs), dtype=dtype)
