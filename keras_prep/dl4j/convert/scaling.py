"""A stored normalizer as layers."""

from typing import Any

import keras
import numpy as np

from keras_prep.dl4j.convert.node import Node
from keras_prep.dl4j.convert.signal import Signal, axis_order
from keras_prep.dl4j.layers.feature_scaling import FeatureScaling
from keras_prep.dl4j.read.normalizer import Scaling


def normalize(node: Node, x: Signal, scaling: Scaling) -> Signal:
    """Scale raw features."""
    if scaling.centre.ndim == 0:  # the image scaler, which divides by the largest pixel value
        layer = keras.layers.Rescaling(float(scaling.scale), scaling.offset)
        return node.apply(layer, x, "normalize")
    x = _scale_features(node, x, scaling, invert=False)
    if x.mask is None:
        return x
    return node.clear_masked(node.arrange(x, axis_order(x.rank, x.channel_axis)))


def denormalize(node: Node, x: Signal, scaling: Scaling) -> Signal:
    """Turn outputs back into the units of the raw data."""
    if scaling.centre.ndim == 0:
        factor = 1 / float(scaling.scale)
        return node.apply(
            keras.layers.Rescaling(factor, -scaling.offset * factor), x, "denormalize"
        )
    return _scale_features(node, x, scaling, invert=True)


def loss_scaling(x: Signal, scaling: Scaling) -> dict[str, Any]:
    """The arguments that make a `DL4JLoss` on raw labels equal DL4J's on normalized ones."""
    shape = [-1 if axis == 1 else 1 for axis in x.axes]
    scale = np.reshape(scaling.scale, shape)
    offset = scaling.offset - np.reshape(scaling.centre, shape) * scale
    return {"scale": scale.tolist(), "offset": offset.tolist()}


def _scale_features(node: Node, x: Signal, scaling: Scaling, invert: bool) -> Signal:
    x = node.expect(node.arrange(x, x.axes), (scaling.centre.size, *[None] * (x.rank - 2)))
    centre, scale = scaling.centre.tolist(), scaling.scale.tolist()
    layer = FeatureScaling(x.axes.index(1), centre, scale, scaling.offset, invert)
    return node.apply(layer, x, "denormalize" if invert else "normalize")
