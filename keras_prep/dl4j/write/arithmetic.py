"""Arithmetic on flows, from DL4J's vertices and from layers with fixed weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_prep.dl4j.describe.counterparts import CONVOLUTION_MODES, in_dl4j
from keras_prep.dl4j.write.archive import values_of
from keras_prep.dl4j.write.builder import Builder
from keras_prep.dl4j.write.flow import Flow, Json, Refusal, java
from keras_prep.dl4j.write.layout import arrange, channels_first, flatten, fold, reshape, unfold


def combine(out: Builder, operation: str, inputs: Sequence[Flow], role: str | None = None) -> Flow:
    """An `ElementWiseVertex`, which broadcasts between arrays of one rank."""
    inputs = [arrange(x, inputs[0].axes) for x in inputs]
    shape = tuple(
        next((size for size in sizes if size != 1), 1)
        for sizes in zip(*(x.shape for x in inputs), strict=True)
    )
    return out.vertex(
        java("graph.ElementWiseVertex", op=operation), *inputs, shape=shape, role=role
    )


def concatenate(out: Builder, inputs: Sequence[Flow], axis: int) -> Flow:
    first = inputs[0]
    axis %= first.rank
    if not axis:
        raise Refusal("it joins along the batch axis")
    sizes = [x.shape[axis] for x in inputs]
    total = None if None in sizes else sum(size or 0 for size in sizes)
    shape = (*first.shape[:axis], total, *first.shape[axis + 1 :])
    if first.rank > 4 and not any(None in x.shape[1:] for x in inputs):
        # DL4J's gradient throws from rank 5 on.
        order = channels_first(first, axis).axes
        rows = concatenate(out, [flatten(out, x.transposed(order)) for x in inputs], 1)
        return reshape(out, rows, tuple(shape[i] for i in order[1:])).transposed(np.argsort(order))
    if first.rank > 4:
        out.note("DL4J cannot train a concatenation of volumes whose size is open")
    config = java("graph.MergeVertex", mergeAxis=1)
    return out.vertex(config, *(channels_first(x, axis) for x in inputs), shape=shape)


def linear(out: Builder, x: Flow, scale: float = 1, offset: float = 0) -> Flow:
    """`x * scale + offset`."""
    if scale != 1:
        x = out.vertex(java("graph.ScaleVertex", scaleFactor=scale), x, role="scale")
    if offset != 0:
        x = out.vertex(java("graph.ShiftVertex", shiftFactor=offset), x, role="shift")
    return x.then()


def per_channel(
    out: Builder, config: Json, x: Flow, axis: int, weights: dict[str, Any], frozen: bool = False
) -> Flow:
    """Apply a `BatchNormalization`. DL4J's takes only rows and images."""
    if x.rank > 4:
        order = channels_first(x, axis).axes
        x = x.transposed(order)
        y = per_channel(out, config, flatten(out, x, 2), 1, weights, frozen)
        return reshape(out, y, x.shape[1:]).transposed(np.argsort(order))
    if x.rank == 3 and x.batches != 1:
        y = per_channel(out, config, reshape(out, x, (*x.shape[1:], 1)), axis % 3, weights, frozen)
        return reshape(out, y, x.shape[1:])
    if x.rank == 3 and axis % 3 == 1:
        y = per_channel(out, config, x.swapped(1, 2), 2, weights, frozen)
        return y.swapped(1, 2)
    if x.rank == 3:
        return unfold(out, per_channel(out, config, fold(out, x), 1, weights, frozen), x.shape[1])
    if frozen and out.needs_gradient(x):  # DL4J throws on the gradient of a frozen one
        if x.rank == 4 and sorted(x.shape[1:], key=str) == [1, 1, x.shape[axis]]:  # a single cell
            y = per_channel(out, config, flatten(out, x), 1, weights, frozen)
            return reshape(out, y, x.shape[1:])
        keys, size = ("gamma", "beta", "moving_mean", "moving_variance"), config["nin"]
        gamma, beta, mean, variance = (np.float64(values_of(weights[k])) for k in keys)
        scale = gamma / np.sqrt(variance + config["eps"])
        weights = {"kernel": scale, "bias": beta - mean * scale}
        config = java("layers.misc.ElementWiseMultiplicationLayer", nin=size, nout=size)
        if x.rank == 4 and size == 1:  # on which the depthwise gradient throws
            config = convolution(2, 1, 1, [1, 1])
        elif x.rank == 4:
            config = convolution(
                2, size, size, [1, 1], name="DepthwiseConvolution2D", depthMultiplier=1
            )
    return out.layer(config, channels_first(x, axis), weights, frozen=frozen)


def batch_normalization(
    size: int, epsilon: float, decay: float = 0.9, locked: bool = False
) -> Json:
    fields = {"eps": epsilon, "decay": decay, "lockGammaBeta": locked, "useLogStd": False}
    return java("layers.BatchNormalization", nin=size, nout=size, cnn2DFormat="NCHW", **fields)


def standardize(out: Builder, x: Flow, axis: int, centre: Any, scale: Any, offset: Any) -> Flow:
    """`(x - centre) * scale + offset` with numbers for each channel, as a frozen layer."""
    size, epsilon = x.shape[axis], 2.0**-10
    if size is None:
        raise Refusal("its input has no fixed number of channels")
    values = {"gamma": scale, "beta": offset, "moving_mean": centre, "moving_variance": 1 - epsilon}
    weights = {key: np.broadcast_to(np.ravel(each), size) for key, each in values.items()}
    return per_channel(out, batch_normalization(size, epsilon), x, axis, weights, frozen=True)


def convolution(rank: int, inputs: int, filters: int, size: Sequence[int], **fields: Any) -> Json:
    name = fields.pop("name", ("Convolution1DLayer", "ConvolutionLayer", "Convolution3D")[rank - 1])
    return windowed(f"layers.{name}", size, nin=inputs, nout=filters, **fields)


def windowed(
    name: str,
    size: Sequence[int],
    strides: Sequence[int] | None = None,
    dilation: Sequence[int] | None = None,
    mode: str = "valid",
    padding: Sequence[int] | None = None,
    **fields: Any,
) -> Json:
    """A convolution or pooling layer. The 1D ones store a second axis, which they do not use."""
    rank = len(size)
    extra = int(rank == 1)
    formats = ({"rnnDataFormat": "NCW"}, {}, {"dataFormat": "NCDHW"})[rank - 1]
    return java(
        name,
        kernelSize=[*size, *[1] * extra],
        stride=[*(strides or [1] * rank), *[1] * extra],
        dilation=[*(dilation or [1] * rank), *[1] * extra],
        padding=[*(padding or [0] * rank), *[0] * extra],
        convolutionMode=in_dl4j(CONVOLUTION_MODES, mode),
        **formats,
        **fields,
    )


def project(
    out: Builder, x: Flow, weights: dict[str, Any], frozen: bool = False, **fields: Any
) -> Flow:
    """Multiply the last axis by a kernel, and add a bias if there is one."""
    inputs, units = weights["kernel"].shape
    shape, fields = (*x.shape[:-1], units), {**fields, "hasBias": "bias" in weights}
    if x.rank == 2:
        config = java("layers.DenseLayer", nin=inputs, nout=units, **fields)
        return out.layer(config, x, weights, shape=shape, frozen=frozen)
    if x.rows is not None or (x.rank == 3 and x.batches == 1):
        return unfold(out, project(out, fold(out, x), weights, frozen, **fields), x.shape[1])
    if x.rank not in (3, 4, 5):
        raise Refusal(f"DL4J has no such layer for an array of rank {x.rank}")
    config = convolution(x.rank - 2, inputs, units, [1] * (x.rank - 2), **fields)
    return out.layer(config, channels_first(x), weights, shape=shape, frozen=frozen)
