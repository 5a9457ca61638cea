"""A stored normalizer as layers."""

from dataclasses import replace
from typing import Any

import keras
import numpy as np

from keras_prep.dl4j.convert.node import Node
from keras_prep.dl4j.convert.signal import Signal, axis_order
from keras_prep.dl4j.read.normalizer import Scaling


def normalize(node: Node, x: Signal, scaling: Scaling) -> Signal:
    """Scale raw features."""
    low, high = scaling.target
    if scaling.centre.ndim == 0:
        factor = float((high - low) / scaling.spread)
        return node.apply(keras.layers.Rescaling(factor, low), x, "normalize")
    x = _normalization(node, x, scaling, "normalize")
    if scaling.target != (0, 1):
        x = node.apply(keras.layers.Rescaling(high - low, low), x, "rescale")
    if x.mask is None:
        return x
    return node.clear_masked(node.arrange(x, axis_order(x.rank, x.channel_axis)))


def denormalize(node: Node, x: Signal, scaling: Scaling) -> Signal:
    """Turn outputs back into the units of the raw labels."""
    low, high = scaling.target
    if scaling.target != (0, 1):
        x = node.apply(keras.layers.Rescaling(1 / (high - low), low / (low - high)), x, "rescale")
    return _normalization(node, x, scaling, "denormalize", invert=True)


def loss_scaling(x: Signal, scaling: Scaling) -> dict[str, Any]:
    """The arguments that make a `DL4JLoss` on raw labels equal DL4J's on normalized ones."""
    low, high = scaling.target
    shape = [-1 if axis == 1 else 1 for axis in x.axes]
    scale = np.reshape((high - low) / scaling.spread, shape)
    offset = low - np.reshape(scaling.centre, shape) * scale
    return {"scale": scale.tolist(), "offset": offset.tolist()}


def _normalization(
    node: Node, x: Signal, scaling: Scaling, role: str, invert: bool = False
) -> Signal:
    sizes = (scaling.centre.size, *[None] * (x.rank - 2))
    x = node.expect(node.arrange(x, x.axes), sizes)
    layer = keras.layers.Normalization(
        x.axes.index(1), scaling.centre.tolist(), np.square(scaling.spread).tolist(), invert
    )
    return replace(x, tensor=node.call(layer, x.tensor, role))
