"""Convolutions and poolings."""

from dataclasses import replace
from typing import Any

import numpy as np
from keras import layers

from keras_prep.dl4j.describe.counterparts import POOLING_TYPES, in_dl4j
from keras_prep.dl4j.layers.local_response_normalization import LocalResponseNormalization
from keras_prep.dl4j.layers.window_pooling import WindowPooling
from keras_prep.dl4j.write import arithmetic
from keras_prep.dl4j.write.builder import Builder, weights_of
from keras_prep.dl4j.write.exporters.reshaping import resize
from keras_prep.dl4j.write.exporters.stepwise import apply_activation
from keras_prep.dl4j.write.flow import Flow, Json, Refusal, java
from keras_prep.dl4j.write.layout import channels_first, reshape
from keras_prep.dl4j.write.masking import check_may_read_padding, filled, global_pooling, under_mask
from keras_prep.dl4j.write.registry import exports
from keras_prep.dl4j.write.training import penalties
from keras_prep.typing import Shape


def _in_ranks(pattern: str, ranks: str = "123") -> list[type]:
    return [getattr(layers, pattern.format(rank)) for rank in ranks]


@exports(
    *_in_ranks("Conv{}D"),
    *_in_ranks("Conv{}DTranspose"),
    *_in_ranks("DepthwiseConv{}D", "12"),
    *_in_ranks("SeparableConv{}D", "12"),
    masks="own",
)
def convolution(out: Builder, layer: Any, x: Flow) -> Flow:
    kind, rank, mask = type(layer).__name__, x.rank - 2, None
    shape = tuple(layer.compute_output_shape(x.shape))
    if getattr(layer, "groups", 1) != 1:
        raise Refusal("DL4J has no grouped convolution")
    keeps_steps = rank == 1 and layer.data_format == "channels_last" and layer.strides == (1,)
    keeps_steps &= layer.padding != "valid" or layer.kernel_size == (1,)
    if out.scope.exact and x.mask and keeps_steps:  # the padding then acts as the layer's own zeros
        out.gap_sensitive.append(out.scope.name)
        x, mask = filled(out, x), x.mask
    else:
        check_may_read_padding(out, x)

    window = [layer.kernel_size, layer.strides, layer.dilation_rate]
    if rank == 1 and kind != "Conv1D":  # DL4J has the others in 2D only
        axis = 2 if layer.data_format == "channels_last" else 3
        x = reshape(out, x, (*x.shape[1:axis], 1, *x.shape[axis:]))
        y = _convolve(out, layer, x, (*shape[:axis], 1, *shape[axis:]), [(*w, 1) for w in window])
        y = reshape(out, y, shape[1:])
    else:
        y = _convolve(out, layer, x, shape, window)
    return replace(apply_activation(out, y, layer.activation), mask=mask)


def _convolve(out: Builder, layer: Any, x: Flow, shape: Shape, window: list[Any]) -> Flow:
    kind, rank, (size, strides, dilation) = type(layer).__name__, x.rank - 2, window
    x = channels_first(x, layer.data_format)
    inputs, filters = x.shape[x.axes[1]] or 0, shape[x.axes[1]] or 0
    if layer.padding == "same" and "Transpose" not in kind:
        x, strides = _without_slack(out, x, size, strides, dilation)
    weights = weights_of(layer, "kernel", "depthwise_kernel", "pointwise_kernel", "bias")
    fields: Json = {"strides": strides, "dilation": dilation, "hasBias": layer.use_bias}
    fields |= penalties(out, layer, *("depthwise", "pointwise", "kernel"))
    if "Transpose" not in kind:
        if inputs == 1 and kind.startswith("Separable"):  # DL4J's own throws on one channel
            first = {**fields, "hasBias": False, "mode": layer.padding}
            config = arithmetic.convolution(2, 1, layer.depth_multiplier, size, **first)
            x = out.layer(config, x, {"kernel": weights["depthwise_kernel"]}, role="depthwise")
            inputs, size = layer.depth_multiplier, (1, 1)
            weights["kernel"] = weights["pointwise_kernel"]
            fields |= {"strides": None, "dilation": None}
        elif inputs > 1 and not kind.startswith("Conv"):
            if {*size, layer.depth_multiplier, *(shape[axis] for axis in x.axes[2:])} == {1}:
                raise Refusal(
                    "DL4J throws on a depthwise kernel of size 1 that makes a single cell"
                )
            name = f"{kind.partition('Conv')[0]}Convolution2D"
            fields |= {"name": name, "depthMultiplier": layer.depth_multiplier}
        config = arithmetic.convolution(rank, inputs, filters, size, mode=layer.padding, **fields)
        return out.layer(config, x, weights, shape=shape)

    # Keras's output is a part of DL4J's, once that has grown by an input cell of zeros if need be.
    if layer.output_padding is not None and layer.padding == "same":
        raise Refusal('the backends of Keras disagree on output_padding with padding="same"')
    pads, cuts = [], []
    for index, stride in enumerate(strides):
        excess = (size[index] - 1) * dilation[index] + 1 - stride
        wanted = 0 if layer.padding == "same" else max(excess, 0)
        if layer.output_padding is not None:
            wanted = excess + (*layer.output_padding, 0)[index]
        front = max(excess, 0) // 2 if layer.padding == "same" else 0
        cells = int(front + wanted > excess)
        pads.append((0, cells))
        cuts.append((front, excess + cells * stride - front - wanted))
    config = arithmetic.convolution(
        rank, inputs, filters, size, name=f"Deconvolution{rank}D", **fields
    )
    y = out.layer(config, resize(out, "ZeroPadding", x, pads, x.shape, "pad"), weights, shape=shape)
    return resize(out, "Cropping", y, cuts, shape, "crop")


def _without_slack(
    out: Builder, x: Flow, size: Any, strides: Any, dilation: Any
) -> tuple[Flow, list[int]]:
    """Drop the cells that a "same" window strides past: DL4J takes them for negative padding."""
    cuts, steps, strides = [], [1] * len(size), list(strides)
    for index, axis in enumerate(x.axes[2:]):
        length, extent = x.shape[axis], (size[index] - 1) * dilation[index] + 1
        cuts.append(
            (0, 0 if length is None else max((length - 1) % strides[index] + 1 - extent, 0))
        )
        if length is None and strides[index] > extent + 1:
            if extent > 1:
                raise Refusal(
                    'for "same" with a stride so far above the window, DL4J needs a fixed size'
                )
            steps[index], strides[index] = strides[index], 1
    x = resize(out, "Cropping", x, cuts if np.max(cuts) > 1 else 0, x.shape, "crop")
    if max(steps) > 1:
        x = out.layer(_pooling([1] * len(size), steps, poolingType="MAX"), x, role="stride")
    return x, strides


def _pooling(size: Any, strides: Any, **fields: Any) -> Json:
    name = f"layers.Subsampling{('1D', '', '3D')[len(size) - 1]}Layer"
    return arithmetic.windowed(name, size, strides, eps=1e-8, **fields)


@exports(*_in_ranks("MaxPooling{}D"), *_in_ranks("AveragePooling{}D"), WindowPooling)
def pooling(out: Builder, layer: Any, x: Flow) -> Flow:
    fields: Json = {"mode": layer.padding}
    mode = "max" if type(layer).__name__.startswith("Max") else "average"
    if isinstance(layer, WindowPooling):
        mode, fields = layer.mode, {"dilation": layer.dilation_rate, "pnorm": layer.p}
        fields["mode" if isinstance(layer.padding, str) else "padding"] = layer.padding
    fields["poolingType"] = in_dl4j(POOLING_TYPES, mode.removeprefix("padded_"))
    fields["avgPoolIncludePadInDivisor"] = mode == "padded_average"
    shape, size, strides = layer.compute_output_shape(x.shape), layer.pool_size, layer.strides
    x = channels_first(x, getattr(layer, "data_format", -1))
    if layer.padding == "same" and not isinstance(layer, WindowPooling):  # that one is DL4J's
        x, strides = _without_slack(out, x, size, strides, [1] * len(size))
    return out.layer(_pooling(size, strides, **fields), x, shape=shape)


@exports(*_in_ranks("GlobalMaxPooling{}D"), *_in_ranks("GlobalAveragePooling{}D"), masks="own")
def pooling_over_all(out: Builder, layer: Any, x: Flow) -> Flow:
    config = global_pooling("MAX" if "Max" in type(layer).__name__ else "AVG", layer.keepdims)
    shape = layer.compute_output_shape(x.shape)
    if x.mask and x.rank == 3 and (out.scope.exact or layer.supports_masking):
        if layer.data_format != "channels_last":
            raise Refusal("a mask reaches it, and it takes its channels first")
        config, x = under_mask(out, config, x)
        return out.layer(config, x, shape=shape)
    check_may_read_padding(out, x)
    return out.layer(config, channels_first(x, layer.data_format), shape=shape)


@exports(LocalResponseNormalization)
def local_response_normalization(out: Builder, layer: Any, x: Flow) -> Flow:
    fields = {"n": 2 * layer.radius + 1, "k": layer.k, "alpha": layer.alpha, "beta": layer.beta}
    config = java("layers.LocalResponseNormalization", dataFormat="NCHW", **fields)
    return out.layer(config, channels_first(x))
