"""Pooling over windows and over whole axes."""

from dataclasses import replace

import keras

from keras_prep.dl4j.convert.node import Node
from keras_prep.dl4j.convert.registry import built_in
from keras_prep.dl4j.convert.signal import Signal
from keras_prep.dl4j.describe.layouts import Window, channel_axis
from keras_prep.dl4j.layers.expect_whole_strides import ExpectWholeStrides
from keras_prep.dl4j.layers.global_pooling import GlobalPooling
from keras_prep.dl4j.layers.window_pooling import WindowPooling

_MODES = {"MAX": "max", "AVG": "average", "SUM": "sum", "PNORM": "pnorm"}


@built_in("Subsampling1DLayer", "Pooling1D", "SubsamplingLayer", "Pooling2D", "Subsampling3DLayer")
def subsampling(node: Node, x: Signal) -> Signal:
    """`MaxPooling` or `AveragePooling`; else our `WindowPooling`"""
    config, window = node.config, Window.of(node.config)
    rank = window.rank + 2
    x = node.dropout(node.channels_last(x, rank, channel_axis(config, rank)))
    if window.rank == 3:  # the only one that never counts padding
        mode = _MODES[config.choice("poolingType", ("MAX", "AVG"))]
        return node.apply(_pooling_layer(mode, window), x)
    mode = _MODES[config.choice("poolingType", ("MAX", "AVG", "PNORM"))]
    x = check_strides(node, x, window)
    padded = window.mode == "same" or any(window.padding)
    if mode == "average" and padded and config.flag("avgPoolIncludePadInDivisor", True):
        mode = "padded_average"
    x = node.apply(_pooling_layer(mode, window, config.size("pnorm") if mode == "pnorm" else 2), x)
    return shrink_mask(node, x, window) if window.rank == 1 else x


def check_strides(node: Node, x: Signal, window: Window) -> Signal:
    """In Strict mode, refuse an image that the window does not cover: now, or else at each call."""
    strict = node.config.text("convolutionMode", "Truncate") == "Strict"
    if not strict or window.rank != 2 or max(window.strides) == 1:
        return x
    spans = [n - 2 * cells for n, cells in zip(window.extent, window.padding, strict=True)]
    check = ExpectWholeStrides(spans, window.strides)
    return node.apply(check, x, "strict") if None in check.check_shapes(x.tensor)[1:-1] else x


def shrink_mask(node: Node, x: Signal, window: Window) -> Signal:
    """Give a 1D layer's output its mask: a step is real if any step in its window was."""
    if x.mask is not None and (window.mode == "valid" or window.strides != (1,)):
        if window.mode == "causal":
            window = replace(window, mode="same")
        x = x.with_mask(node.call(_pooling_layer("max", window), x.mask, "mask"))
    return node.clear_masked(x) if node.mask_forced else x


def _pooling_layer(mode: str, window: Window, p: int = 2) -> keras.Layer:
    if mode in ("max", "average") and not window.dilated and not any(window.padding):
        layer_class = getattr(keras.layers, f"{mode.title()}Pooling{window.rank}D")
        return layer_class(window.size, window.strides, window.mode, data_format="channels_last")
    padding = "same" if window.mode == "same" else window.padding
    return WindowPooling(mode, window.size, window.strides, window.dilation, padding, p)


@built_in("GlobalPoolingLayer")
def global_pooling(node: Node, x: Signal) -> Signal:
    """`GlobalMaxPooling` or `GlobalAveragePooling`; else our `GlobalPooling`"""
    config = node.config
    if x.rank not in (3, 4, 5):
        raise ValueError(f"It takes a sequence, image or volume, but gets shape {x.shape}.")
    mode = _MODES[config.choice("poolingType", _MODES)]
    p = config.size("pnorm") if mode == "pnorm" else 2
    masked = x.mask is not None and x.rank == 3
    pooled = set(range(2, x.rank))
    if config.has("poolingDimensions") and not masked:
        pooled = set(config.integers("poolingDimensions", minimum=1))
    kept = [axis for axis in range(1, x.rank) if axis not in pooled]
    if not pooled or max(pooled) >= x.rank:
        config.reject("poolingDimensions", f"some of the axes 1 to {x.rank - 1}")

    x = node.arrange(x, (0, *sorted(pooled), *kept))
    axes = range(1, len(pooled) + 1)
    if masked:
        tensor = node.call(GlobalPooling(mode, axes, p), [x.tensor, x.mask])
    elif mode in ("max", "average") and len(kept) == 1:
        layer_class = getattr(keras.layers, f"Global{mode.title()}Pooling{len(pooled)}D")
        tensor = node.call(layer_class(data_format="channels_last"), x.tensor)
    else:
        tensor = node.call(GlobalPooling(mode, axes, p), x.tensor)
    if config.flag("collapseDimensions", True):
        return Signal.of(tensor)
    ones = (1,) * (x.rank - 2)
    return Signal.of(node.call(keras.layers.Reshape((*ones, -1)), tensor, "expand"), 1)
