"""Building a layer with given weights."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import keras
import numpy as np

from keras_prep.dl4j.read.arrays import Array
from keras_prep.typing import Tensor


def pick(weights: Mapping[str, Array], *keys: str) -> list[Array]:
    """Those of the named weights that the layer has, in the given order."""
    return [weights[key] for key in keys if key in weights]


def call_with_weights(layer: keras.Layer, inputs: Any, weights: Sequence[Array]) -> Tensor:
    """Call an unbuilt layer, leaving it with `weights`, in the order of `layer.weights`.

    Drawing random weights only to overwrite them would take most of the loading time, and double
    the memory. So while the layer builds, its initializers hand out the weights themselves.
    """
    counts = Counter(array.shape for array in weights)
    waiting = {array.shape: array for array in weights if counts[array.shape] == 1}
    unambiguous = set(waiting)

    def initialize(shape: Sequence[int], dtype: Any = None) -> Array:
        return waiting.pop(tuple(shape)) if tuple(shape) in waiting else np.zeros(shape, "float32")

    originals = list(_initializers(layer)) if weights else []
    for owner, name, _ in originals:
        setattr(owner, name, initialize)
    outputs = layer(inputs)
    for owner, name, original in originals:
        setattr(owner, name, original)

    shapes = [tuple(variable.shape) for variable in layer.weights]
    if shapes != [array.shape for array in weights]:
        raise ValueError(
            f"Its {type(layer).__name__} has weights of shapes {shapes}, but was given "
            f"{[array.shape for array in weights]}."
        )
    for variable, array in zip(layer.weights, weights, strict=True):
        if array.shape in waiting or array.shape not in unambiguous:
            variable.assign(array)
    return outputs


def _initializers(layer: keras.Layer) -> Iterator[tuple[keras.Layer, str, Any]]:
    for name, value in vars(layer).items():
        if isinstance(value, keras.Initializer):
            yield layer, name, value
        elif isinstance(value, keras.Layer):
            yield from _initializers(value)
