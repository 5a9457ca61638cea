"""Attention layers."""

from dataclasses import replace
from typing import Any

import keras

from keras_prep.dl4j.convert import takes
from keras_prep.dl4j.convert.converters.dense import affine
from keras_prep.dl4j.convert.node import Node
from keras_prep.dl4j.convert.registry import built_in
from keras_prep.dl4j.convert.signal import Signal
from keras_prep.dl4j.convert.weights import pick
from keras_prep.dl4j.layers.attention import Attention, RecurrentAttention
from keras_prep.dl4j.read.arrays import Array

_WEIGHTS = ("queries", "query_kernel", "key_kernel", "value_kernel", "output_kernel")


@built_in("SelfAttentionLayer", "LearnedSelfAttentionLayer", input_layout=takes.sequence)
def self_attention(node: Node, x: Signal) -> Signal:
    """our `Attention`"""
    x = node.channels_last(x, 3, 1, node.config.size("nin"))
    learned = node.config.size("nqueries") if node.config.kind.startswith("Learned") else 0
    layer = Attention(learned_queries=learned, **_arguments(node))
    result = _attend(node, layer, [x, x, x], x.mask, pick(node.parameters(), *_WEIGHTS))
    return result.with_mask(None) if learned else result


@built_in("RecurrentAttentionLayer", input_layout=takes.sequence)
def recurrent_attention(node: Node, x: Signal) -> Signal:
    """`Dense`, and our `RecurrentAttention`"""
    x, weights = node.channels_last(x, 3, 1, node.config.size("nin")), node.parameters()
    terms = affine(node, x, pick(weights, "kernel", "bias"), None, "terms")
    layer = RecurrentAttention(node.activation("activation"), **_arguments(node))
    return _attend(node, layer, [terms, x, x], x.mask, pick(weights, *_WEIGHTS, "recurrent_kernel"))


@built_in("AttentionVertex", input_layout=takes.attended)
def attention_vertex(node: Node, queries: Signal, keys: Signal, values: Signal) -> Signal:
    """our `Attention`"""
    inputs = [
        node.channels_last(x, 3, 1, node.config.size(f"nin{name}"))
        for name, x in (("Queries", queries), ("Keys", keys), ("Values", values))
    ]
    mask = values.mask if keys.mask is None else keys.mask
    if values.mask is not None and values.mask is not mask:
        mask = node.call(keras.layers.Minimum(), [mask, values.mask], "mask")
    layer, weights = Attention(**_arguments(node)), pick(node.parameters(), *_WEIGHTS)
    return node.clear_masked(_attend(node, layer, inputs, mask, weights))


def _arguments(node: Node) -> dict[str, Any]:
    projected = node.config.flag("projectInput")
    sizes = [node.config.size(key) for key in ("nheads", "headSize", "nout") if projected]
    return {"projection": sizes or None, "regularizer": node.regularizer()}


def _attend(
    node: Node, layer: Attention, inputs: list[Signal], mask: Any, weights: list[Array]
) -> Signal:
    tensors = [x.tensor for x in inputs] + ([] if mask is None else [mask])
    return replace(inputs[0], tensor=node.call(layer, tensors, weights=weights))
