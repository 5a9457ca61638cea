"""Convolutions."""

import math
import operator
from dataclasses import replace
from typing import Any

import keras

from keras_prep.dl4j.convert import takes
from keras_prep.dl4j.convert.converters.pooling import check_strides, pad, shrink_mask
from keras_prep.dl4j.convert.converters.resizing import stock_layer
from keras_prep.dl4j.convert.node import Node
from keras_prep.dl4j.convert.registry import built_in
from keras_prep.dl4j.convert.signal import Signal
from keras_prep.dl4j.convert.weights import pick
from keras_prep.dl4j.describe.layouts import Window, channel_axis, spatial_rank
from keras_prep.dl4j.describe.quirks import Fault, Quirk
from keras_prep.dl4j.layers.patches import Patches
from keras_prep.dl4j.read.arrays import Array


@built_in(
    "Convolution1DLayer",
    "Convolution1D",
    "ConvolutionLayer",
    "Convolution2D",
    "Convolution3D",
    input_layout=takes.image,
)
def convolution(node: Node, x: Signal) -> Signal:
    """`Conv1D`, `Conv2D`, `Conv3D`"""
    window, weights = Window.of(node.config), pick(node.parameters(), "kernel", "bias")
    arguments = {"filters": node.config.size("nout"), "kernel_regularizer": node.regularizer()}
    if window.rank < 3 and window.dilated and window.mode == "same":
        node.refuse(Fault.UNSURE_SAME_DILATION)
    return _convolve(node, x, window, f"Conv{window.rank}D", weights, arguments)


@built_in("DepthwiseConvolution2D", input_layout=takes.image)
def depthwise(node: Node, x: Signal) -> Signal:
    """`DepthwiseConv2D`"""
    return _depthwise(node, x, pick(node.parameters(), "kernel", "bias"))


def _depthwise(node: Node, x: Signal, weights: list[Array]) -> Signal:
    arguments = {
        "depth_multiplier": node.config.size("depthMultiplier"),
        "depthwise_regularizer": node.regularizer(),
    }
    return _convolve(node, x, Window.of(node.config), "DepthwiseConv2D", weights, arguments)


@built_in("SeparableConvolution2D", input_layout=takes.image)
def separable(node: Node, x: Signal) -> Signal:
    """`SeparableConv2D`; `DepthwiseConv2D` on one channel, as DL4J skips the second kernel"""
    config, stored = node.config, node.parameters()
    if config.size("nin") == 1 and config.size("depthMultiplier") == config.size("nout"):
        node.note("the pointwise kernel, which DL4J skips on one channel, gets no gradient")
        x = node.keep(x, {"pointwise_kernel": stored["pointwise_kernel"]})
        return _depthwise(node, x, pick(stored, "depthwise_kernel", "bias"))
    weights = pick(stored, "depthwise_kernel", "pointwise_kernel", "bias")
    arguments = {
        "filters": node.config.size("nout"),
        "depth_multiplier": node.config.size("depthMultiplier"),
        "depthwise_regularizer": node.regularizer(),
        "pointwise_regularizer": node.regularizer(),
    }
    return _convolve(node, x, Window.of(node.config), "SeparableConv2D", weights, arguments)


@built_in("Deconvolution2D", "Deconvolution3D", input_layout=takes.image)
def deconvolution(node: Node, x: Signal) -> Signal:
    """`Conv2DTranspose`, `Conv3DTranspose`"""
    window, weights = Window.of(node.config), pick(node.parameters(), "kernel", "bias")
    if window.mode == "same" and max(window.strides) > 1:
        node.refuse(Fault.SHIFTED_DECONVOLUTION)

    # Keras would add cells where a stride exceeds the kernel, and ONNX export gets those wrong.
    # "same" needs them, so there they come from further input cells, of zeros.
    pads, cuts = [], []
    for extent, stride, padding in zip(window.extent, window.strides, window.padding, strict=True):
        excess = extent - stride
        if window.mode != "same":
            added, cut = (0, 0), (padding, padding)
        elif excess >= 0:
            added, cut = (0, 0), (excess // 2, excess - excess // 2)
        elif shift := -excess // 2:  # DL4J puts half of those cells in front
            added, cut = (1, 1), (stride - shift, extent + shift)
        else:
            added, cut = (0, 1), (0, extent)
        pads.append(added)
        cuts.append(cut)
    x = _prepare(node, x, window)
    if any(map(sum, pads)):
        x = node.apply(stock_layer("ZeroPadding", pads), x, "pad")
    layer = getattr(keras.layers, f"Conv{window.rank}DTranspose")(
        node.config.size("nout"),
        window.extent,
        window.strides,
        output_padding=0 if any(map(operator.gt, window.strides, window.extent)) else None,
        kernel_regularizer=node.regularizer(),
        bias_regularizer=node.regularizer(bias=True),
        data_format="channels_last",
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
    given = check_strides(node, _prepare(node, x, window), window)
    x = convolve(node, given, window, name, weights, arguments | _shared_arguments(node))
    return shrink_mask(node, given, _late_softmax(node, x), window)


def convolve(
    node: Node,
    x: Signal,
    window: Window,
    name: str,
    weights: list[Array],
    arguments: dict[str, Any],
) -> Signal:
    """Apply the Keras convolution of that name, with what it needs to move as `window` does."""
    mode, strides = window.mode, window.strides

    # Keras takes no stride with dilation, and TensorFlow no unequal ones for depthwise kernels.
    stride_later = max(strides) > 1 and (
        window.dilated or ("depth_multiplier" in arguments and len(set(strides)) > 1)
    )
    if any(window.padding) or window.has_slack or (stride_later and mode == "same"):
        x, mode = pad(node, x, window), "valid"
    layer = getattr(keras.layers, name)(
        kernel_size=window.size,
        strides=1 if stride_later else strides,
        padding=mode,
        dilation_rate=window.dilation if window.dilated else 1,
        bias_regularizer=node.regularizer(bias=True),
        data_format="channels_last",
        **arguments,
    )
    x = node.apply(layer, x, weights=weights)
    if stride_later:
        pooling = getattr(keras.layers, f"MaxPooling{window.rank}D")
        x = node.apply(pooling(1, strides, data_format="channels_last"), x, "stride")
    return x


def _prepare(node: Node, x: Signal, window: Window) -> Signal:
    rank = window.rank + 2
    axis = channel_axis(node.config, rank)
    return node.dropout(node.channels_last(x, rank, axis, node.config.size("nin")))


def _shared_arguments(node: Node) -> dict[str, Any]:
    activation = node.activation()
    return {
        "activation": None if activation == "softmax" else activation,
        "use_bias": node.config.flag("hasBias", True),
    }


def _late_softmax(node: Node, x: Signal) -> Signal:
    """A softmax runs along DL4J's last axis, which need not be the channels."""
    return node.activate(x) if node.activation() == "softmax" else x


@built_in("LocallyConnected1D", "LocallyConnected2D", input_layout=takes.sized_image)
def locally_connected(node: Node, x: Signal) -> Signal:
    """our `Patches`, and `EinsumDense`"""
    config, weights = node.config, pick(node.parameters(), "kernel", "bias")
    if len(weights) > 1:
        node.refuse(Fault.MISPLACED_BIAS)
    rank, filters = spatial_rank(config), config.size("nout")
    axis, sizes = channel_axis(config, rank + 2), config.integers("inputSize", rank, minimum=1)
    x = node.channels_last(x, rank + 2, axis, config.size("nin"))
    x = node.expect(x, (None, *sizes) if axis == 1 else (*sizes, None))
    # DL4J has worked out the padding of the Same mode, and the output's size. It does not dilate.
    before = after = config.integers("padding", rank)
    if config.text("cm", "Truncate") == "Same":
        after = config.integers("paddingR" if rank == 1 else "paddingBr", rank, 0)
    if any(before + after):
        x = node.apply(stock_layer("ZeroPadding", list(zip(before, after, strict=True))), x, "pad")
    window, strides, counts = (
        config.integers(key, rank, minimum=1) for key in ("kernel", "stride", "outputSize")
    )
    by_column = rank == 2 and not node.has(Quirk.ROW_MAJOR_PATCHES)
    tensor = node.call(Patches(window, strides, counts, by_column), x.tensor, "patches")
    layer = keras.layers.EinsumDense(
        "awf,wfo->awo",
        (math.prod(counts), filters),
        bias_axes="o" if len(weights) > 1 else None,
        kernel_regularizer=node.regularizer(),
        bias_regularizer=node.regularizer(bias=True),
    )
    tensor = node.call(layer, tensor, weights=weights)
    tensor = node.call(keras.layers.Reshape((*counts, filters)), tensor, "grid")
    return node.activate(replace(x, tensor=tensor), "activation")
