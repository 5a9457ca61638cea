"""Layers that only move, add or drop values."""

from typing import Any

import numpy as np
from keras import layers

from keras_prep.dl4j.layers.expect_ids import ExpectIds
from keras_prep.dl4j.layers.expect_shape import ExpectShape
from keras_prep.dl4j.layers.expect_whole_strides import ExpectWholeStrides
from keras_prep.dl4j.layers.spare_weights import SpareWeights
from keras_prep.dl4j.write import layout
from keras_prep.dl4j.write.builder import Builder
from keras_prep.dl4j.write.flow import Flow, Refusal, java
from keras_prep.dl4j.write.registry import exports
from keras_prep.typing import Shape

# The Java classes for one, two and three axes, and their field.
_RESIZING = {
    "ZeroPadding": (("ZeroPadding1DLayer", "ZeroPaddingLayer", "ZeroPadding3DLayer"), "padding"),
    "Cropping": ([f"convolutional.Cropping{rank}D" for rank in "123"], "cropping"),
    "UpSampling": ([f"Upsampling{rank}D" for rank in "123"], "size"),
}


@exports(layers.Identity, layers.ActivityRegularization, SpareWeights, ExpectIds, masks="kept")
def identity(out: Builder, layer: Any, x: Flow, *_: Flow) -> Flow:
    return x


@exports(ExpectShape, ExpectWholeStrides, masks="kept")
def expectation(out: Builder, layer: Any, x: Flow) -> Flow:
    return x.then(shape=layer.compute_output_shape(x.shape), axes=x.axes)


@exports(layers.Reshape)
def reshape(out: Builder, layer: Any, x: Flow) -> Flow:
    return layout.reshape(out, x, layer.compute_output_shape(x.shape)[1:])


@exports(layers.Flatten)
def flatten(out: Builder, layer: Any, x: Flow) -> Flow:
    if layer.data_format == "channels_first" and x.rank > 1:
        x = x.transposed((0, *range(2, x.rank), 1))
    return layout.flatten(out, x)


@exports(layers.Permute)
def permute(out: Builder, layer: Any, x: Flow) -> Flow:
    return x.transposed((0, *layer.dims))


@exports(layers.RepeatVector)
def repeat_vector(out: Builder, layer: Any, x: Flow) -> Flow:
    width = x.shape[1]
    config = java("layers.misc.RepeatVector", n=layer.n, nin=width, nout=0, dataFormat="NCW")
    return out.layer(config, x, shape=(None, layer.n, width)).then(axes=(0, 2, 1))


@exports(*(getattr(layers, f"{family}{rank}D") for family in _RESIZING for rank in "123"))
def resizing(out: Builder, layer: Any, x: Flow) -> Flow:
    if getattr(layer, "interpolation", "nearest") != "nearest":
        raise Refusal("DL4J upsamples only by repeating cells")
    family, shape = type(layer).__name__[:-2], layer.compute_output_shape(x.shape)
    x = layout.channels_first(x, getattr(layer, "data_format", -1))
    return resize(out, family, x, getattr(layer, _RESIZING[family][1]), shape)


def resize(
    out: Builder, family: str, x: Flow, amounts: Any, shape: Shape, role: str | None = None
) -> Flow:
    """Pad, crop or upsample a flow whose channels are first."""
    (names, field), amounts = _RESIZING[family], np.ravel(amounts).tolist()
    if not any(amounts):
        return x
    config = java(
        f"layers.{names[x.rank - 3]}", **{field: amounts * (2 if amounts[1:] == [] else 1)}
    )
    return out.layer(config, x, shape=shape, role=role)
