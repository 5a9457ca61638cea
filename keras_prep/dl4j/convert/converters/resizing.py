"""Padding, cropping and upsampling."""

from dataclasses import replace
from typing import Any

import keras

from keras_prep.dl4j.convert import takes
from keras_prep.dl4j.convert.node import Node
from keras_prep.dl4j.convert.registry import built_in
from keras_prep.dl4j.convert.signal import Signal
from keras_prep.dl4j.describe.config import Config
from keras_prep.dl4j.describe.layouts import channel_axis, spatial_rank
from keras_prep.dl4j.describe.quirks import Fault
from keras_prep.dl4j.layers.fold_blocks import FoldBlocks


def stock_layer(family: str, amounts: Any) -> keras.Layer:
    """A `ZeroPadding`, `Cropping` or `UpSampling` layer, given one amount per spatial axis."""
    layer_class = getattr(keras.layers, f"{family}{len(amounts)}D")
    if len(amounts) > 1:
        return layer_class(tuple(amounts), data_format="channels_last")
    if family == "ZeroPadding":
        return layer_class(amounts[0], data_format="channels_last")
    return layer_class(amounts[0])


@built_in("ZeroPadding1DLayer", "ZeroPaddingLayer", "ZeroPadding3DLayer", input_layout=takes.image)
def zero_padding(node: Node, x: Signal) -> Signal:
    """`ZeroPadding1D`, `2D`, `3D`"""
    return _resize(node, x, "ZeroPadding", _pairs(node.config, "padding"))


@built_in("Cropping1D", "Cropping2D", "Cropping3D", input_layout=takes.image)
def cropping(node: Node, x: Signal) -> Signal:
    """`Cropping1D`, `2D`, `3D`"""
    return _resize(node, x, "Cropping", _pairs(node.config, "cropping"))


@built_in("Upsampling1D", "Upsampling2D", "Upsampling3D", input_layout=takes.image)
def upsampling(node: Node, x: Signal) -> Signal:
    """`UpSampling1D`, `2D`, `3D`"""
    factors = node.config.integers("size", spatial_rank(node.config), minimum=1)
    return _resize(node, x, "UpSampling", factors)


@built_in("PoolHelperVertex", input_layout=takes.image)
def pool_helper(node: Node, x: Signal) -> Signal:
    """`Cropping2D`"""
    return _resize(node, x, "Cropping", [(1, 0), (1, 0)])


def _pairs(config: Config, key: str) -> list[tuple[int, int]]:
    amounts = config.integers(key, 2 * spatial_rank(config))
    return list(zip(amounts[::2], amounts[1::2], strict=True))


def _resize(node: Node, x: Signal, family: str, amounts: Any) -> Signal:
    rank = len(amounts) + 2
    given = node.channels_last(x, rank, channel_axis(node.config, rank))
    given = node.dropout(given) if family == "UpSampling" else given
    resized = node.apply(stock_layer(family, amounts), given)
    # Some of these classes have no format field, and say nothing about where the channels are.
    return replace(resized, channel_axis=x.channel_axis or resized.channel_axis)


@built_in("SpaceToDepthLayer", input_layout=takes.image_to_deepen)
def space_to_depth(node: Node, x: Signal) -> Signal:
    """our `FoldBlocks`"""
    x = node.dropout(node.channels_last(x, 4, channel_axis(node.config, 4)))
    return node.apply(FoldBlocks([node.config.size("blockSize")] * 2), x)


@built_in("SpaceToBatchLayer", input_layout=takes.image)
def space_to_batch(node: Node, x: Signal) -> Signal:
    """`ZeroPadding2D`, and our `FoldBlocks`"""
    config = node.config
    x = node.dropout(node.channels_last(x, 4, channel_axis(config, 4)))
    node.refuse(Fault.MIXED_UP_BLOCKS)
    sides = config.fields.get("padding")
    if not isinstance(sides, list) or len(sides) != 2:
        config.reject("padding", "two pairs of integers")
    pairs = [Config("", {"padding": pair}).integers("padding", 2) for pair in sides]
    if any(map(sum, pairs)):
        x = node.apply(stock_layer("ZeroPadding", pairs), x, "pad")
    return node.apply(FoldBlocks(config.integers("blocks", 2, minimum=1), to_batch=True), x)
