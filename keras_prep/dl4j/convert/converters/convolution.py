"""Convolutions."""

import operator
from typing import Any

import keras

from keras_prep.dl4j.convert.converters.pooling import check_strides, shrink_mask
from keras_prep.dl4j.convert.converters.resizing import stock_layer
from keras_prep.dl4j.convert.node import Node
from keras_prep.dl4j.convert.registry import built_in
from keras_prep.dl4j.convert.signal import Signal
from keras_prep.dl4j.convert.weights import pick
from keras_prep.dl4j.describe.layouts import Window, channel_axis
from keras_prep.dl4j.layers.same_padding import SamePadding
from keras_prep.dl4j.read.arrays import Array


@built_in(
    "Convolution1DLayer", "Convolution1D", "ConvolutionLayer", "Convolution2D", "Convolution3D"
)
def convolution(node: Node, x: Signal) -> Signal:
    """`Conv1D`, `Conv2D`, `Conv3D`"""
    window, weights = Window.of(node.config), pick(node.parameters(), "kernel", "bias")
    arguments = {"filters": node.config.size("nout"), "kernel_regularizer": node.regularizer()}
    x = _convolve(node, x, window, f"Conv{window.rank}D", weights, arguments)
    return shrink_mask(node, x, window) if window.rank == 1 else x


@built_in("DepthwiseConvolution2D")
def depthwise(node: Node, x: Signal) -> Signal:
    """`DepthwiseConv2D`"""
    weights = pick(node.parameters(), "kernel", "bias")
    arguments = {
        "depth_multiplier": node.config.size("depthMultiplier"),
        "depthwise_regularizer": node.regularizer(),
    }
    return _convolve(node, x, Window.of(node.config), "DepthwiseConv2D", weights, arguments)


@built_in("SeparableConvolution2D")
def separable(node: Node, x: Signal) -> Signal:
    """`SeparableConv2D`"""
    weights = pick(node.parameters(), "depthwise_kernel", "pointwise_kernel", "bias")
    arguments = {
        "filters": node.config.size("nout"),
        "depth_multiplier": node.config.size("depthMultiplier"),
        "depthwise_regularizer": node.regularizer(),
        "pointwise_regularizer": node.regularizer(),
    }
    return _convolve(node, x, Window.of(node.config), "SeparableConv2D", weights, arguments)


@built_in("Deconvolution2D", "Deconvolution3D")
def deconvolution(node: Node, x: Signal) -> Signal:
    """`Conv2DTranspose`, `Conv3DTranspose`"""
    window, weights = Window.of(node.config), pick(node.parameters(), "kernel", "bias")

    # Keras would add cells where a stride exceeds the kernel, and ONNX export gets those wrong.
    # "same" needs them, so there they come from one more input cell, of zeros.
    pads, cuts = [], []
    for extent, stride, padding in zip(window.extent, window.strides, window.padding, strict=True):
        excess = extent - stride
        pads.append((0, int(window.mode == "same" and excess < 0)))
        if window.mode != "same":
            cuts.append((padding, padding))
        else:
            cuts.append((0, extent) if excess < 0 else (excess // 2, excess - excess // 2))
    x = _prepare(node, x, window)
    if any(map(sum, pads)):
        x = node.apply(stock_layer("ZeroPadding", pads), x, "pad")
    layer = getattr(keras.layers, f"Conv{window.rank}DTranspose")(
        node.config.size("nout"),
        window.extent,
        window.strides,
        output_padding=0 if any(map(operator.gt, window.strides, window.extent)) else None,
        kernel_regularizer=node.regularizer(),
        **_shared_arguments(node),
    )
    x = node.apply(layer, x, weights=weights)
    if any(map(sum, cuts)):
        x = node.apply(stock_layer("Cropping", cuts), x, "crop")
    return _late_softmax(node, x)


def _convolve(
    node: Node,
    x: Signal,
    window: Window,
    name: str,
    weights: list[Array],
    arguments: dict[str, Any],
) -> Signal:
    x = check_strides(node, _prepare(node, x, window), window)
    mode, strides = window.mode, window.strides
    if any(window.padding):
        pairs = [(cells, cells) for cells in window.padding]
        x = node.apply(stock_layer("ZeroPadding", pairs), x, "pad")

    # Keras takes no stride with dilation, and TensorFlow no unequal ones for depthwise kernels.
    stride_later = max(strides) > 1 and (
        window.dilated or ("depth_multiplier" in arguments and len(set(strides)) > 1)
    )
    if stride_later and mode == "same":
        x, mode = node.apply(SamePadding(window.extent, strides), x, "pad"), "valid"
    layer = getattr(keras.layers, name)(
        kernel_size=window.size,
        strides=1 if stride_later else strides,
        padding=mode,
        dilation_rate=window.dilation if window.dilated else 1,
        **arguments,
        **_shared_arguments(node),
    )
    x = node.apply(layer, x, weights=weights)
    if stride_later:
        pooling = getattr(keras.layers, f"MaxPooling{window.rank}D")
        x = node.apply(pooling(1, strides, data_format="channels_last"), x, "stride")
    return _late_softmax(node, x)


def _prepare(node: Node, x: Signal, window: Window) -> Signal:
    rank = window.rank + 2
    axis = channel_axis(node.config, rank)
    return node.dropout(node.channels_last(x, rank, axis, node.config.size("nin")))


def _shared_arguments(node: Node) -> dict[str, Any]:
    activation = node.activation()
    return {
        "activation": None if activation == "softmax" else activation,
        "use_bias": node.config.flag("hasBias", True),
        "bias_regularizer": node.regularizer(bias=True),
        "data_format": "channels_last",
    }


def _late_softmax(node: Node, x: Signal) -> Signal:
    """A softmax runs along DL4J's last axis, which need not be the channels."""
    return node.activate(x) if node.activation() == "softmax" else x
