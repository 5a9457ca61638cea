"""The output layers that detect objects and anomalies."""

import keras
import numpy as np

from keras_prep.dl4j.convert import takes
from keras_prep.dl4j.convert.converters.dense import affine
from keras_prep.dl4j.convert.node import Node
from keras_prep.dl4j.convert.registry import built_in
from keras_prep.dl4j.convert.signal import Signal
from keras_prep.dl4j.describe.config import Config
from keras_prep.dl4j.describe.layouts import channel_axis
from keras_prep.dl4j.layers.yolo_boxes import YoloBoxes


@built_in("Yolo2OutputLayer", input_layout=takes.image)
def yolo(node: Node, x: Signal) -> Signal:
    """our `YoloBoxes`"""
    x = node.channels_last(x, 4, channel_axis(node.config, 4))
    dtype = keras.config.dtype_policy().variable_dtype  # a size's exponential overflows a half
    return node.apply(YoloBoxes(_priors(node.config), dtype=dtype), x)


def _priors(config: Config) -> list[list[float]]:
    """Read an array that ND4J wrote as JSON, in the newer form or the older."""
    boxes = config.section("boundingBoxes")
    old = boxes.has("dataBuffer")
    values = np.array(boxes.numbers("dataBuffer" if old else "data"))
    shape = boxes.integers("shapeField" if old else "shape", minimum=1)
    if shape != (len(values) / 2, 2):
        config.reject("boundingBoxes", "an array with a width and a height for each box")
    by_column = old and boxes.integers("strideField", 2)[0] == 1
    priors: list[list[float]] = values.reshape(shape, order="F" if by_column else "C").tolist()
    return priors


@built_in("OCNNOutputLayer")
def one_class(node: Node, x: Signal) -> Signal:
    """two `Dense` layers"""
    x = node.dropout(node.channels_last(x, 2, 1, node.config.size("nin")))
    weights = node.parameters()
    x = affine(node, x, [weights["hidden_kernel"]], node.activation(), "hidden")
    x = affine(node, node.keep(x, {"radius": weights["radius"]}), [weights["kernel"]], None)
    return Signal.of(node.call(keras.layers.Reshape(()), x.tensor, "scores"))
