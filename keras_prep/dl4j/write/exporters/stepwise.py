"""Layers that work on each step or position alone."""

from dataclasses import replace
from typing import Any

import keras
import numpy as np
from keras import activations, layers, ops

from keras_prep.dl4j.layers.activations import floored_softmax
from keras_prep.dl4j.layers.bias import Bias
from keras_prep.dl4j.layers.feature_scaling import FeatureScaling
from keras_prep.dl4j.layers.randomized_relu import RandomizedReLU
from keras_prep.dl4j.layers.rectifier import Rectifier
from keras_prep.dl4j.write import arithmetic
from keras_prep.dl4j.write.activations import SOFTMAX, activate, dl4j_activation, named
from keras_prep.dl4j.write.builder import Builder, weights_of
from keras_prep.dl4j.write.flow import Flow, Refusal, java
from keras_prep.dl4j.write.layout import arrange, channels_first, flatten, reshape
from keras_prep.dl4j.write.masking import check_may_read_padding, filled, mask_where
from keras_prep.dl4j.write.registry import exports
from keras_prep.dl4j.write.training import penalties

RANDOM = "it is called with training=True, so it is random at inference too"


def apply_activation(out: Builder, x: Flow, function: Any, role: str | None = "activation") -> Flow:
    """Apply a Keras activation, which may be a function or a layer."""
    if function in (activations.hard_sigmoid, activations.hard_silu):  # DL4J's has a slope of 1/5
        gate = activate(out, arithmetic.linear(out, x, 5 / 6), named("HardSigmoid"))
        silu = function is activations.hard_silu
        return arithmetic.combine(out, "Product", [x, gate], role) if silu else gate
    softmax = function is floored_softmax
    return activate(out, x, SOFTMAX if softmax else dl4j_activation(function), role)


def _along(out: Builder, x: Flow, axis: Any) -> int:
    """The one axis that a layer works along. If that is time, the layer reads the padding."""
    axes = np.ravel(axis).tolist()
    if len(axes) != 1 or not axes[0] % x.rank:
        raise Refusal("DL4J's works along one axis, which is not the batch")
    if axes[0] % x.rank == 1:
        check_may_read_padding(out, x)
    return int(axes[0] % x.rank)


@exports(layers.Dense, masks="kept")
def dense(out: Builder, layer: Any, x: Flow) -> Flow:
    weights = weights_of(layer, "kernel", "bias")
    y = arithmetic.project(out, x, weights, **penalties(out, layer, "kernel"))
    return apply_activation(out, y, layer.activation)


@exports(layers.Embedding, masks="own")
def embedding(out: Builder, layer: Any, ids: Flow) -> Flow:
    config = java(
        "layers.EmbeddingSequenceLayer",
        nin=layer.input_dim,
        nout=layer.output_dim,
        hasBias=False,
        inferInputLength=True,
        outputFormat="NCW",
        **penalties(out, layer, "embeddings"),
    )
    flat = arrange(flatten(out, ids))
    # In a vertex of its own, because a preprocessor throws when no gradient comes back to it.
    flat = replace(flat, vertex=out.settle(flat), pending=())
    shape = (*flat.shape, layer.output_dim)
    y = out.layer(config, flat, weights_of(layer, "embeddings"), shape=shape).then(axes=(0, 2, 1))
    y = reshape(out, y, (*ids.shape[1:], layer.output_dim))
    if out.scope.exact and ids.mask:
        if layer.mask_zero and (not ids.loose or ids.loose[1] != 0):
            raise Refusal("it masks the id 0, and MaskZero takes another for padding")
        if ids.loose and not 0 <= (ids.loose[1] or 0) < layer.input_dim:
            raise Refusal("DL4J throws on a padding id that is outside the vocabulary")
        return replace(y, mask=ids.mask)
    if layer.mask_zero and ids.rank != 2:
        raise Refusal("DL4J finds padding only in ids of shape (batch, time)")
    return replace(y, mask=mask_where(out, ids, 0)) if layer.mask_zero else y


@exports(layers.Masking, masks="own")
def masking(out: Builder, layer: Any, x: Flow) -> Flow:
    value = float(layer.mask_value)
    if out.scope.exact and x.mask:
        if not x.loose or x.loose[1] != value:
            raise Refusal("inside MaskZero, it has to read the input and look for the same value")
        return x
    check_may_read_padding(out, x)
    if x.rank != 3:
        raise Refusal("DL4J finds padding only in a sequence of vectors")
    return filled(out, x.then(mask=mask_where(out, x, value), loose=(x.then(), value)))


@exports(layers.Activation, masks="kept")
def activation(out: Builder, layer: Any, x: Flow) -> Flow:
    return apply_activation(out, x, layer.activation, None)


@exports(layers.ReLU, layers.LeakyReLU, layers.ELU, Rectifier, RandomizedReLU, masks="kept")
def rectifier(out: Builder, layer: Any, x: Flow) -> Flow:
    return apply_activation(out, x, layer, None)


@exports(layers.Softmax, masks="kept")
def softmax(out: Builder, layer: Any, x: Flow) -> Flow:
    if x.mask:
        raise Refusal('it applies its mask to the last axes. Use Activation("softmax")')
    return softmax_along(out, x, layer.axis)


def softmax_along(out: Builder, x: Flow, axis: Any) -> Flow:
    axis = _along(out, x, axis)
    if axis == x.rank - 1:
        return activate(out, x, SOFTMAX, None)
    return activate(out, x.swapped(axis, -1), SOFTMAX, None).swapped(axis, -1)


@exports(layers.PReLU, masks="kept")
def prelu(out: Builder, layer: Any, x: Flow) -> Flow:
    shared = list(layer.shared_axes or ())
    out.note("DL4J trains a PReLU only while a batch has at most 64 values for each slope")
    if 1 not in shared:
        check_may_read_padding(out, x)
    config = java(
        "layers.PReLULayer",
        nin=0,
        nout=0,
        inputShape=list(layer.alpha.shape),
        sharedAxes=shared or None,
        **penalties(out, layer, "alpha"),
    )
    return out.layer(config, arrange(x), weights_of(layer, "alpha"))


@exports(layers.BatchNormalization, masks="kept")
def batch_normalization(out: Builder, layer: Any, x: Flow) -> Flow:
    if out.scope.training and not out.scope.frozen:
        raise Refusal("it is called with training=True, so it always uses the batch's statistics")
    axis, (size,) = _along(out, x, layer.axis), layer.moving_mean.shape
    weights = weights_of(layer, "gamma", "beta", "moving_mean", "moving_variance")
    frozen = out.scope.frozen or out.scope.training is False
    if not frozen:
        penalties(out, layer)
        if layer.center != layer.scale:
            out.note("batch normalization learns both a scale and an offset")
        if x.mask or getattr(layer, "renorm", False):
            out.note("batch normalization takes plain statistics over all steps, padded ones too")
    elif not out.scope.frozen:
        out.note("batch normalization that is called with training=False is frozen")
    locked = not (layer.center or layer.scale)
    config = arithmetic.batch_normalization(size, layer.epsilon, layer.momentum, locked)
    weights = {"gamma": np.ones(size), "beta": np.zeros(size), **weights}
    return arithmetic.per_channel(out, config, x, axis, weights, frozen)


@exports(layers.Rescaling, masks="kept")
def rescaling(out: Builder, layer: Any, x: Flow) -> Flow:
    scale, offset = (np.asarray(each, "float64") for each in (layer.scale, layer.offset))
    if scale.size == offset.size == 1 and (x.rank not in (2, 4) or x.shape[-1] is None):
        return arithmetic.linear(out, x, scale.item(), offset.item())
    # As a layer, not as vertices, so that a Sequential model stays a MultiLayerNetwork.
    if any(each.size not in (1, *each.shape[-1:]) for each in (scale, offset)) or (
        scale.size + offset.size > 2 and keras.config.image_data_format() != "channels_last"
    ):
        raise Refusal("DL4J scales along the last axis only")
    return arithmetic.standardize(out, x, -1, 0, scale, offset)


@exports(layers.Normalization, masks="kept")
def normalization(out: Builder, layer: Any, x: Flow) -> Flow:
    mean, variance = (ops.convert_to_numpy(each) for each in (layer.mean, layer.variance))
    spread = np.maximum(np.sqrt(variance.astype("float64")), keras.config.epsilon())
    axis = _along(out, x, layer.axis or -1)
    if layer.invert:
        return arithmetic.standardize(out, x, axis, 0, spread, mean)
    return arithmetic.standardize(out, x, axis, mean, 1 / spread, 0)


@exports(FeatureScaling, masks="kept")
def feature_scaling(out: Builder, layer: Any, x: Flow) -> Flow:
    axis, scale = _along(out, x, layer.axis), np.array(layer.scale)
    if layer.invert:
        return arithmetic.standardize(out, x, axis, layer.offset, 1 / scale, layer.centre)
    return arithmetic.standardize(out, x, axis, layer.centre, scale, layer.offset)


@exports(Bias, masks="kept")
def bias(out: Builder, layer: Any, x: Flow) -> Flow:
    out.note("an embedding's bias is frozen")
    return arithmetic.standardize(out, x, -1, 0, 1, ops.convert_to_numpy(layer.bias))


@exports(
    *(layers.Dropout, layers.SpatialDropout1D, layers.SpatialDropout2D, layers.SpatialDropout3D),
    *(layers.AlphaDropout, layers.GaussianDropout, layers.GaussianNoise),
    masks="kept",
)
def dropout(out: Builder, layer: Any, x: Flow) -> Flow:
    if out.scope.training:
        raise Refusal(RANDOM)
    kind = type(layer).__name__.rstrip("123D")
    if out.scope.training is False or not getattr(layer, "rate", getattr(layer, "stddev", 0)):
        return x
    if kind == "SpatialDropout":
        x = channels_first(x, getattr(layer, "data_format", "channels_last"))
    elif getattr(layer, "noise_shape", None):
        out.note("dropout draws a number for every value, whatever its noise_shape")
    if kind == "GaussianNoise":
        fields = {"stddev": layer.stddev}
    elif kind == "GaussianDropout":
        fields = {"rate": layer.rate}
    else:  # DL4J stores the probability of keeping a value.
        fields = {"p": round(1 - layer.rate, 12)}
        if kind == "AlphaDropout":
            fields |= {"alpha": 1.6732632423543772, "lambda": 1.0507009873554805}
    noise = java(f"dropout.{kind}", **fields)
    return out.layer(java("layers.DropoutLayer", nin=0, nout=0, idropout=noise), x)


@exports(
    *(layers.RandomBrightness, layers.RandomContrast, layers.RandomFlip),
    *(layers.RandomRotation, layers.RandomTranslation, layers.RandomZoom),
)
def augmentation(out: Builder, layer: Any, x: Flow) -> Flow:
    if out.scope.training:
        raise Refusal(RANDOM)
    out.note("augmentation is left out")
    return x
