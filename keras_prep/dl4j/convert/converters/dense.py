"""Layers that work on each row alone: dense, output, embedding and element-wise ones."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import keras

from keras_prep.dl4j.convert.converters.preprocessors import flatten
from keras_prep.dl4j.convert.layouts import channel_axis, spatial_rank
from keras_prep.dl4j.convert.node import Node
from keras_prep.dl4j.convert.registry import built_in
from keras_prep.dl4j.convert.signal import Signal, axis_order
from keras_prep.dl4j.describe.config import Config
from keras_prep.dl4j.layers.bias import Bias

# ND4J adds next to nothing to the deviation; this only keeps 0 / 0 away.
_LAYER_NORM_EPSILON = 1e-20


def _dense(
    node: Node, x: Signal, units: int, activation: Any, bias: bool = True, role: str | None = None
) -> Signal:
    weights = [node.take(x.tensor.shape[-1], units, order="F")]
    if bias:
        weights.append(node.take(units))
    layer = keras.layers.Dense(
        units,
        **((activation == "softmax" and node.scored_softmax()) or {"activation": activation}),
        use_bias=bias,
        kernel_regularizer=node.regularizer(),
        bias_regularizer=node.regularizer(bias=True),
    )
    return node.apply(layer, x, role, weights)


@built_in("DenseLayer", "OutputLayer")
def dense(node: Node, x: Signal) -> Signal:
    """`Dense`, and `LayerNormalization` for `hasLayerNorm`"""
    config = node.config
    inputs, units, bias = config.size("nin"), config.size("nout"), config.flag("hasBias", True)
    if x.rank == 4:  # DL4J 0.5 left the flattening out of the file
        x = flatten(node, x, inputs, "flatten")
    x = node.dropout(node.rows(x, inputs))
    if not config.flag("hasLayerNorm", False):
        return node.clear_masked(_dense(node, x, units, node.activation(), bias))

    x = _dense(node, x, units, None, bias=False)
    offset = [node.take(units)] if bias else []
    normalize = keras.layers.LayerNormalization(
        epsilon=_LAYER_NORM_EPSILON, center=bias, beta_regularizer=node.regularizer(bias=True)
    )
    x = node.apply(normalize, x, "layer_norm", [node.take(units), *offset])
    return node.clear_masked(node.activate(x))


@built_in("CenterLossOutputLayer")
def center_loss_output(node: Node, x: Signal) -> Signal:
    """`Dense`; the class centres are left out"""
    x = dense(node, x)
    node.skip(node.config.size("nin") * node.config.size("nout"))
    node.note("the centre loss is left out")
    return x


@built_in("RnnOutputLayer")
def rnn_output(node: Node, x: Signal) -> Signal:
    """`Dense`"""
    config = node.config
    x = node.dropout(node.channels_last(x, 3, channel_axis(config, 3), config.size("nin")))
    x = _dense(node, x, config.size("nout"), node.activation(), config.flag("hasBias", True))
    return x.with_mask(None)


@built_in("LossLayer")
def loss(node: Node, x: Signal) -> Signal:
    """`Activation`"""
    return node.clear_masked(activation(node, x))


@built_in("RnnLossLayer", "CnnLossLayer", "Cnn3DLossLayer")
def loss_per_position(node: Node, x: Signal) -> Signal:
    """`Activation`"""
    rank = 3 if node.config.kind == "RnnLossLayer" else spatial_rank(node.config) + 2
    x = node.channels_last(x, rank, channel_axis(node.config, rank))
    return node.activate(x, main=True, axis=x.channel_axis).with_mask(None)


@built_in("ActivationLayer")
def activation(node: Node, x: Signal) -> Signal:
    """`Activation`, or the activation's own layer"""
    return node.activate(x, main=True)


@built_in("DropoutLayer")
def dropout(node: Node, x: Signal) -> Signal:
    """`Dropout`, `AlphaDropout`, `GaussianDropout` or `GaussianNoise`"""
    x = node.dropout(x, main=True)
    return node.clear_masked(x) if x.rank == 2 else x


@built_in("EmbeddingLayer")
def embedding(node: Node, x: Signal) -> Signal:
    """`Embedding`, and a `Bias` of ours"""
    x = node.rows(x, 1)
    squeeze = keras.layers.Reshape((-1,) if x.folded else (), dtype=x.tensor.dtype)
    ids = node.call(squeeze, x.tensor, "ids")
    return _embed(node, replace(x, tensor=ids), node.config.flag("hasBias", True))


@built_in("EmbeddingSequenceLayer")
def embedding_sequence(node: Node, x: Signal) -> Signal:
    """`Embedding`, and a `Bias` of ours"""
    if x.rank == 3:
        x = node.channels_last(x, 3, 1, 1)
        ids = node.call(keras.layers.Reshape((-1,), dtype=x.tensor.dtype), x.tensor, "ids")
    else:
        ids = (x := node.channels_last(x, 2, 1)).tensor
    axis = channel_axis(node.config, 3)
    sequence = Signal(ids, axis_order(3, axis), axis, x.mask)
    return _embed(node, sequence, node.config.flag("hasBias", False))


def _embed(node: Node, ids: Signal, bias: bool) -> Signal:
    """Look up `ids`, a signal that already has the axes of the result."""
    count, size = node.config.size("nin"), node.config.size("nout")
    table = keras.layers.Embedding(count, size, embeddings_regularizer=node.regularizer())
    x = node.apply(table, ids, weights=[node.take(count, size, order="F")])
    if bias:
        x = node.apply(Bias(node.regularizer(bias=True)), x, "bias", [node.take(size)])
    return node.clear_masked(node.activate(x))


@built_in("ElementWiseMultiplicationLayer")
def element_wise_multiplication(node: Node, x: Signal) -> Signal:
    """`EinsumDense`"""
    size = node.config.size("nin")
    x = node.dropout(node.rows(x, size))
    layer = keras.layers.EinsumDense(
        "atb,b->atb" if x.folded else "ab,b->ab",
        x.tensor.shape[1:],
        node.activation(),
        bias_axes="b",
        kernel_regularizer=node.regularizer(),
        bias_regularizer=node.regularizer(bias=True),
    )
    return node.clear_masked(node.apply(layer, x, weights=[node.take(size), node.take(size)]))


@built_in("PReLULayer")
def prelu(node: Node, x: Signal) -> Signal:
    """`PReLU`"""
    config = node.config
    shared = config.integers("sharedAxes", minimum=1) if config.has("sharedAxes") else ()
    sizes = dict(enumerate(config.integers("inputShape", minimum=1), 1))
    if not sizes.keys() >= set(shared):
        config.reject("sharedAxes", "a list of the input's axes")
    x = node.arrange(x, x.axes)
    x = node.expect(x, tuple(None if axis in shared else size for axis, size in sizes.items()))
    slopes = node.take(*(1 if axis in shared else size for axis, size in sizes.items()), order="F")
    layer = keras.layers.PReLU(
        shared_axes=[x.axes.index(axis) for axis in shared] or None,
        alpha_regularizer=node.regularizer(),
    )
    slopes = slopes.transpose([axis - 1 for axis in x.axes[1:]])
    return node.apply(layer, node.dropout(x), weights=[slopes])


@built_in("AutoEncoder")
def autoencoder(node: Node, x: Signal) -> Signal:
    """`Dense`: the encoder"""
    inputs = node.config.size("nin")
    x = _dense(node, node.rows(x, inputs), node.config.size("nout"), node.activation())
    node.skip(inputs)
    node.note("pretraining is left out")
    return x


@built_in("VariationalAutoencoder")
def variational_autoencoder(node: Node, x: Signal) -> Signal:
    """`Dense` layers: the encoder, up to the latent mean"""
    config = node.config
    inputs, latent = config.size("nin"), config.size("nout")
    x = node.rows(x, inputs)
    for units in config.integers("encoderLayerSizes", minimum=1):
        x = _dense(node, x, units, node.activation(), role="encoder")
    log_variance = (x.tensor.shape[-1] + 1) * latent
    x = _dense(node, x, latent, node.activation("pzxActivationFn"))
    reconstruction = _distribution_size(config.child("outputDistribution"), inputs)
    decoder = [latent, *config.integers("decoderLayerSizes", minimum=1), reconstruction]
    node.skip(log_variance + sum((before + 1) * after for before, after in pairwise(decoder)))
    node.note("pretraining is left out")
    return x


def _distribution_size(distribution: Config, size: int) -> int:
    """The number of values that describe a reconstruction of `size` values."""
    kind = (distribution.library_kind or "").removesuffix("ReconstructionDistribution")
    if kind == "Composite":
        parts = distribution.children("reconstructionDistributions")
        return sum(map(_distribution_size, parts, distribution.integers("distributionSizes")))
    if kind not in ("Gaussian", "Bernoulli", "Exponential", "LossFunctionWrapper", "LossWrapper"):
        raise ValueError(f"The distribution {distribution.java_class!r} is not supported.")
    return 2 * size if kind == "Gaussian" else size
