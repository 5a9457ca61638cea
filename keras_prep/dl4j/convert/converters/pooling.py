"""Pooling over windows and over whole axes."""

from dataclasses import replace

import keras

from keras_prep.dl4j.convert import takes
from keras_prep.dl4j.convert.converters.resizing import stock_layer
from keras_prep.dl4j.convert.node import Node
from keras_prep.dl4j.convert.registry import built_in
from keras_prep.dl4j.convert.signal import Signal
from keras_prep.dl4j.describe.counterparts import POOLING_TYPES
from keras_prep.dl4j.describe.layouts import Window, channel_axis
from keras_prep.dl4j.describe.quirks import Fault, Quirk
from keras_prep.dl4j.layers.expect_whole_strides import ExpectWholeStrides
from keras_prep.dl4j.layers.global_pooling import GlobalPooling
from keras_prep.dl4j.layers.image_mask_pooling import ImageMaskPooling
from keras_prep.dl4j.layers.same_padding import SamePadding
from keras_prep.dl4j.layers.window_pooling import WindowPooling


@built_in(
    "Subsampling1DLayer",
    "Pooling1D",
    "SubsamplingLayer",
    "Pooling2D",
    "Subsampling3DLayer",
    input_layout=takes.image,
)
def subsampling(node: Node, x: Signal) -> Signal:
    """`MaxPooling` or `AveragePooling`; else our `WindowPooling`"""
    config, window = node.config, Window.of(node.config)
    rank = window.rank + 2
    x = node.dropout(node.channels_last(x, rank, channel_axis(config, rank)))
    types = ("MAX", "AVG", "PNORM") if window.rank < 3 else ("MAX", "AVG")
    mode = POOLING_TYPES[config.choice("poolingType", types)]
    padded = window.mode == "same" or any(window.padding)
    if window.dilated and window.rank < 3 and mode != "pnorm":
        node.refuse(Fault.UNSURE_POOL_DILATION)
    if mode == "average" and padded and _counts_padding(node, window):
        mode = "padded_average"
    x = given = check_strides(node, x, window)
    moving = window
    if mode == "max" and padded and node.has(Quirk.ZERO_PADDED_MAX):
        x, moving = pad(node, x, window), window.unpadded()
    x = node.apply(_pooling_layer(mode, moving, config.size("pnorm") if mode == "pnorm" else 2), x)
    return shrink_mask(node, given, x, window)


def _counts_padding(node: Node, window: Window) -> bool:
    if window.rank == 3:
        return window.mode == "valid" and node.has(Quirk.PADDED_3D_AVERAGE)
    if counts := node.config.flag("avgPoolIncludePadInDivisor", True):
        node.refuse(Fault.UNSURE_AVERAGE)
    return counts


def pad(node: Node, x: Signal, window: Window) -> Signal:
    """Write out the zeros that a window's padding or its Same mode stands for."""
    if window.mode == "same":
        return node.apply(SamePadding(window.extent, window.strides), x, "pad")
    pairs = [(cells, cells) for cells in window.padding]
    return node.apply(stock_layer("ZeroPadding", pairs), x, "pad") if any(window.padding) else x


def check_strides(node: Node, x: Signal, window: Window) -> Signal:
    """In Strict mode, refuse an image that the window does not cover: now, or else at each call."""
    strict = node.config.text("convolutionMode", "Truncate") == "Strict"
    if not strict or window.rank != 2 or max(window.strides) == 1:
        return x
    spans = [n - 2 * cells for n, cells in zip(window.extent, window.padding, strict=True)]
    check = ExpectWholeStrides(spans, window.strides)
    return node.apply(check, x, "strict") if None in check.check_shapes(x.tensor)[1:-1] else x


def shrink_mask(node: Node, given: Signal, x: Signal, window: Window) -> Signal:
    """Give `x`, made from `given`, its mask: a cell is real if any cell in its window was."""
    if x.mask is not None and (window.mode == "valid" or max(window.strides) > 1):
        if window.mode == "causal":
            window = replace(window, mode="same")
        if window.rank == 1:
            x = x.with_mask(node.call(_pooling_layer("max", window), x.mask, "mask"))
            lost = window.extent[0] - 1 - 2 * window.padding[0]
            if (lost or window.strides != (1,)) and node.has(Fault.UNSHRUNK_MASK):
                node.conversion.unfit_masks.add(x.mask.name)
        elif len(x.mask.shape) == 4:
            padding = _padding(window)
            if padding == "same" and node.has(Quirk.UNCENTRED_MASK_WINDOW):
                padding = "after"
            layer = ImageMaskPooling("max", window.size, window.strides, window.dilation, padding)
            x = x.with_mask(node.call(layer, [x.mask, given.tensor], "mask"))
    return node.clear_masked(x) if node.mask_forced and window.rank == 1 else x


def _pooling_layer(mode: str, window: Window, p: int = 2) -> keras.Layer:
    if mode in ("max", "average") and not (
        window.dilated or any(window.padding) or window.has_slack
    ):
        layer_class = getattr(keras.layers, f"{mode.title()}Pooling{window.rank}D")
        return layer_class(window.size, window.strides, window.mode, data_format="channels_last")
    return WindowPooling(mode, window.size, window.strides, window.dilation, _padding(window), p)


def _padding(window: Window) -> tuple[int, ...] | str:
    return "same" if window.mode == "same" else window.padding


@built_in("GlobalPoolingLayer", input_layout=takes.pooled)
def global_pooling(node: Node, x: Signal) -> Signal:
    """`GlobalMaxPooling` or `GlobalAveragePooling`; else our `GlobalPooling`"""
    config = node.config
    if x.rank not in (3, 4, 5):
        raise ValueError(f"It takes a sequence, image or volume, but gets shape {x.shape}.")
    mode = POOLING_TYPES[config.choice("poolingType", POOLING_TYPES)]
    p = config.size("pnorm") if mode == "pnorm" else 2
    # A mask of rows, where time is folded into the batch, removes no cell from an image.
    masked = x.mask is not None and len(x.mask.shape) > 2 and x.rank < 5
    pooled = set(range(2, x.rank))
    if config.has("poolingDimensions") and not masked:
        pooled = set(config.integers("poolingDimensions", minimum=1))
    kept = [axis for axis in range(1, x.rank) if axis not in pooled]
    if not pooled or max(pooled) >= x.rank:
        config.reject("poolingDimensions", f"some of the axes 1 to {x.rank - 1}")

    x = node.arrange(x, (0, *sorted(pooled), *kept))
    axes = range(1, len(pooled) + 1)
    if masked:
        if x.rank > len(x.mask.shape):  # an image that is one cell wide or high, as a sequence
            steps = keras.layers.Reshape((-1, x.tensor.shape[-1]))
            x, axes = replace(x, tensor=node.call(steps, x.tensor, "steps")), range(1, 2)
        tensor = node.call(GlobalPooling(mode, axes, p), [x.tensor, x.mask])
    elif mode in ("max", "average") and len(kept) == 1:
        layer_class = getattr(keras.layers, f"Global{mode.title()}Pooling{len(pooled)}D")
        tensor = node.call(layer_class(data_format="channels_last"), x.tensor)
    else:
        tensor = node.call(GlobalPooling(mode, axes, p), x.tensor)
    if config.flag("collapseDimensions", True):
        return Signal.of(tensor)
    ones = (1,) * (len(pooled) + len(kept) - 1)
    return Signal.of(node.call(keras.layers.Reshape((*ones, -1)), tensor, "expand"), 1)
