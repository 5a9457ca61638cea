"""Layers that work on each row alone: dense, output, embedding and element-wise ones."""

from dataclasses import replace
from typing import Any

import keras

from keras_prep.dl4j.convert import takes
from keras_prep.dl4j.convert.converters.preprocessors import flatten
from keras_prep.dl4j.convert.node import Node
from keras_prep.dl4j.convert.registry import built_in
from keras_prep.dl4j.convert.signal import Signal, axis_order
from keras_prep.dl4j.convert.weights import pick
from keras_prep.dl4j.describe.layouts import channel_axis, prelu_shape, spatial_rank
from keras_prep.dl4j.describe.parameters import parameters_of
from keras_prep.dl4j.describe.quirks import Fault
from keras_prep.dl4j.layers.bias import Bias
from keras_prep.dl4j.layers.class_centres import ClassCentres
from keras_prep.dl4j.layers.expect_ids import ExpectIds
from keras_prep.dl4j.read.arrays import Array

# ND4J adds next to nothing to the deviation; this only keeps 0 / 0 away.
_LAYER_NORM_EPSILON = 1e-20


def affine(
    node: Node, x: Signal, weights: list[Array], activation: Any, role: str | None = None
) -> Signal:
    layer = keras.layers.Dense(
        weights[0].shape[-1],
        **((activation == "softmax" and node.scored_softmax()) or {"activation": activation}),
        use_bias=len(weights) > 1,
        kernel_regularizer=node.regularizer(),
        bias_regularizer=node.regularizer(bias=True),
    )
    return node.apply(layer, x, role, weights)


@built_in("DenseLayer", "OutputLayer")
def dense(node: Node, x: Signal) -> Signal:
    """`Dense`, and `LayerNormalization` for `hasLayerNorm`"""
    x, weights = _dense_input(node, x), node.parameters()
    if "gamma" not in weights:
        return node.clear_masked(
            affine(node, x, pick(weights, "kernel", "bias"), node.activation())
        )

    x = affine(node, x, [weights["kernel"]], None)
    normalize = keras.layers.LayerNormalization(
        epsilon=_LAYER_NORM_EPSILON,
        center="bias" in weights,
        beta_regularizer=node.regularizer(bias=True),
        gamma_regularizer=node.regularizer(),
    )
    x = node.apply(normalize, x, "layer_norm", pick(weights, "gamma", "bias"))
    return node.clear_masked(node.activate(x))


def _dense_input(node: Node, x: Signal) -> Signal:
    inputs = node.config.size("nin")
    if x.rank == 4:  # DL4J 0.5 left the flattening out of the file
        x = flatten(node, x, inputs, "flatten")
    return node.dropout(node.rows(x, inputs))


@built_in("CenterLossOutputLayer")
def center_loss_output(node: Node, x: Signal) -> Signal:
    """`Dense`, and our `ClassCentres`"""
    x, weights = _dense_input(node, x), node.parameters()
    used = [weights.pop("kernel")]
    if node.config.flag("hasBias", True):
        used.append(weights.pop("bias"))
    if node.conversion.for_training:
        centres = weights.pop("centers")
        layer = ClassCentres(
            len(centres), node.config.number("lambda"), node.config.number("alpha")
        )
        x = node.apply(layer, x, "centres", [centres])
    x = node.keep(x, weights) if weights else x
    return node.clear_masked(affine(node, x, used, node.activation()))


@built_in("RnnOutputLayer", input_layout=takes.sequence)
def rnn_output(node: Node, x: Signal) -> Signal:
    """`Dense`"""
    config = node.config
    x = node.dropout(node.channels_last(x, 3, channel_axis(config, 3), config.size("nin")))
    x = affine(node, x, pick(node.parameters(), "kernel", "bias"), node.activation())
    return x.with_mask(None)


@built_in("LossLayer", input_layout=takes.same)
def loss(node: Node, x: Signal) -> Signal:
    """`Activation`"""
    return node.clear_masked(node.activate(x, main=True))


@built_in("CnnLossLayer", "Cnn3DLossLayer", input_layout=takes.image)
@built_in("RnnLossLayer", input_layout=takes.any_sequence)
def loss_per_position(node: Node, x: Signal) -> Signal:
    """`Activation`"""
    rank = 3 if node.config.kind == "RnnLossLayer" else spatial_rank(node.config) + 2
    x = node.channels_last(x, rank, channel_axis(node.config, rank))
    return node.activate(x, main=True, axis=x.channel_axis).with_mask(None)


@built_in("IdentityLayer")
def identity(node: Node, x: Signal) -> Signal:
    """nothing"""
    return x


@built_in("ActivationLayer")
def activation(node: Node, x: Signal) -> Signal:
    """`Activation`, or the activation's own layer"""
    return node.activate(node.dropout(x), main=True)


@built_in("DropoutLayer", input_layout=takes.same)
def dropout(node: Node, x: Signal) -> Signal:
    """`Dropout`, `AlphaDropout`, `GaussianDropout` or `GaussianNoise`"""
    x = node.dropout(x, main=True)
    return node.clear_masked(x) if x.rank == 2 else x


@built_in("EmbeddingLayer", input_layout=takes.one_id)
def embedding(node: Node, x: Signal) -> Signal:
    """`Embedding`, and a `Bias` of ours"""
    x = node.rows(x, 1)
    squeeze = keras.layers.Reshape((-1,) if x.folded else (), dtype=x.tensor.dtype)
    ids = node.call(squeeze, x.tensor, "ids")
    return _embed(node, replace(x, tensor=ids))


@built_in("EmbeddingSequenceLayer", input_layout=takes.ids)
def embedding_sequence(node: Node, x: Signal) -> Signal:
    """`Embedding`, and a `Bias` of ours"""
    if x.rank == 3:
        x = node.channels_last(x, 3, 1, 1)
        ids = node.call(keras.layers.Reshape((-1,), dtype=x.tensor.dtype), x.tensor, "ids")
    else:
        ids = (x := node.channels_last(x, 2, 1)).tensor
    axis = channel_axis(node.config, 3)
    sequence = Signal(ids, axis_order(3, axis), axis, x.mask)
    return _embed(node, sequence)


def _embed(node: Node, ids: Signal) -> Signal:
    """Look up `ids`, a signal that already has the axes of the result."""
    count, size = node.config.size("nin"), node.config.size("nout")
    table = keras.layers.Embedding(count, size, embeddings_regularizer=node.regularizer())
    weights = node.parameters()
    x = node.apply(table, ids, weights=[weights["embeddings"]])
    x = node.apply(ExpectIds(count), [x, ids], "known_ids")
    if "bias" in weights:
        x = node.apply(Bias(node.regularizer(bias=True)), x, "bias", [weights["bias"]])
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
    return node.clear_masked(
        node.apply(layer, x, weights=pick(node.parameters(), "kernel", "bias"))
    )


@built_in("PReLULayer", input_layout=takes.slopes)
def prelu(node: Node, x: Signal) -> Signal:
    """`PReLU`"""
    shape = prelu_shape(node.config)
    (described,) = parameters_of(node.config, node.conversion.release)
    if sum(size > 1 for size in described.shape) > 1:
        node.refuse(Fault.MIXED_UP_SLOPES)
    x = node.expect(node.arrange(x, x.axes), shape)
    slopes = node.load(replace(described, axes=tuple(axis - 1 for axis in x.axes[1:])))
    layer = keras.layers.PReLU(
        shared_axes=[x.axes.index(axis) for axis, size in enumerate(shape, 1) if not size] or None,
        alpha_regularizer=node.regularizer(),
    )
    return node.apply(layer, node.dropout(x), weights=[slopes])


@built_in("AutoEncoder")
def autoencoder(node: Node, x: Signal) -> Signal:
    """`Dense`: the encoder"""
    x, weights = node.rows(x, node.config.size("nin")), node.parameters()
    if "visible_bias" in weights:
        x = node.keep(x, {"visible_bias": weights["visible_bias"]})
    node.note("pretraining is left out")
    return affine(node, x, pick(weights, "kernel", "bias"), node.activation())


@built_in("VariationalAutoencoder")
def variational_autoencoder(node: Node, x: Signal) -> Signal:
    """`Dense` layers: the encoder, up to the latent mean"""
    x, weights = node.rows(x, node.config.size("nin")), node.parameters()
    for index in range(len(node.config.integers("encoderLayerSizes"))):
        used = [weights.pop(f"e{index}_kernel"), weights.pop(f"e{index}_bias")]
        x = affine(node, x, used, node.activation(), "encoder")
    used = [weights.pop("pZXMean_kernel"), weights.pop("pZXMean_bias")]
    node.note("pretraining is left out")
    return affine(node, node.keep(x, weights), used, node.activation("pzxActivationFn"))
