"""Capsule layers, whose arrays are (batch, capsules, size)."""

from typing import Any

import keras

from keras_prep.dl4j.convert import takes
from keras_prep.dl4j.convert.converters.convolution import convolve
from keras_prep.dl4j.convert.node import Node
from keras_prep.dl4j.convert.registry import built_in
from keras_prep.dl4j.convert.signal import Signal
from keras_prep.dl4j.convert.weights import pick
from keras_prep.dl4j.describe.layouts import Window
from keras_prep.dl4j.describe.quirks import Quirk
from keras_prep.dl4j.layers.activations import squash
from keras_prep.dl4j.layers.global_pooling import GlobalPooling
from keras_prep.dl4j.layers.routed_capsules import RoutedCapsules

MAX_ROUTINGS = 100


@built_in("PrimaryCapsules", input_layout=takes.image_for_capsules)
def primary_capsules(node: Node, x: Signal) -> Signal:
    """`Conv2D`, `Reshape`, and a squashing `Activation`"""
    config, weights = node.config, pick(node.parameters(), "kernel", "bias")
    x = node.channels_last(x, 4, 1, config.size("inputChannels"))
    arguments = {
        "filters": weights[0].shape[-1],
        "kernel_regularizer": node.regularizer(),
        "use_bias": len(weights) > 1,
        "activation": keras.layers.LeakyReLU(config.number("leak", 0))
        if config.flag("useRelu", False)
        else None,
    }
    x = node.arrange(convolve(node, x, Window.of(config), "Conv2D", weights, arguments))
    shape = config.size("capsules"), config.size("capsuleDimensions")
    tensor = node.call(keras.layers.Reshape(shape), x.tensor, "capsules")
    return _capsules(node.call(keras.layers.Activation(squash), tensor, "squash"))


@built_in("CapsuleLayer", input_layout=takes.capsules)
def capsules(node: Node, x: Signal) -> Signal:
    """our `RoutedCapsules`"""
    config, weights = node.config, pick(node.parameters(), "kernel", "bias")
    count, capsules, size, inputs = weights[0].shape
    if config.size("routings") > MAX_ROUTINGS:
        config.reject("routings", f"at most {MAX_ROUTINGS}")
    routings = 0 if node.has(Quirk.UNROUTED_CAPSULES) else config.size("routings")
    penalties = node.regularizer(), node.regularizer(bias=True)
    layer = RoutedCapsules(capsules, size, routings, len(weights) > 1, *penalties)
    x = node.expect(node.arrange(x), (count, inputs))
    return _capsules(node.call(layer, x.tensor, weights=weights))


@built_in("CapsuleStrengthLayer", input_layout=takes.any_sequence)
def capsule_strength(node: Node, x: Signal) -> Signal:
    """our `GlobalPooling`"""
    x = node.expect(node.arrange(x), (None, None))
    return Signal.of(node.call(GlobalPooling("pnorm", [2], 2), x.tensor), 1)


def _capsules(tensor: Any) -> Signal:
    return Signal(tensor, (0, 1, 2))
