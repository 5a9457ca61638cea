"""Recurrent layers, in one direction or both."""

from dataclasses import replace

import keras

from keras_prep import layers
from keras_prep.dl4j.convert import takes
from keras_prep.dl4j.convert.node import Node
from keras_prep.dl4j.convert.registry import built_in
from keras_prep.dl4j.convert.signal import Signal
from keras_prep.dl4j.convert.weights import pick
from keras_prep.dl4j.describe.config import Config
from keras_prep.dl4j.describe.counterparts import MERGE_MODES, MERGES
from keras_prep.dl4j.describe.layouts import channel_axis
from keras_prep.dl4j.describe.quirks import Quirk
from keras_prep.dl4j.layers.layer_norm_rnn_cell import LayerNormRNNCell
from keras_prep.dl4j.layers.peephole_lstm_cell import PeepholeLSTMCell
from keras_prep.dl4j.layers.resetting_cell import ResettingCell
from keras_prep.dl4j.layers.resetting_rnn import ResettingRNN
from keras_prep.dl4j.read.arrays import Array
from keras_prep.typing import Tensor

CELLS = ("LSTM", "GravesLSTM", "SimpleRnn")

_WEIGHTS = ("kernel", "recurrent_kernel", "bias", "peephole_kernel", "gain")
_STOCK_LAYERS = {
    keras.layers.LSTMCell: keras.layers.LSTM,
    keras.layers.SimpleRNNCell: keras.layers.SimpleRNN,
}


@built_in(*CELLS, input_layout=takes.sequence)
def recurrent(node: Node, x: Signal, *, return_sequences: bool = True) -> Signal:
    """`LSTM`, `SimpleRNN`, or `RNN` with a cell of ours; our `ResettingRNN` under a mask"""
    masked = _uses_mask(node, x)
    layer = _recurrent_layer(node, masked, return_sequences=return_sequences)
    weights = pick(node.parameters(), *_WEIGHTS)
    return _finish(node, node.apply(layer, _prepare(node, x, masked), weights=weights), masked)


@built_in("GravesBidirectionalLSTM", input_layout=takes.sequence)
def graves_bidirectional(node: Node, x: Signal) -> Signal:
    """`Bidirectional`, with our `PeepholeLSTMCell`"""
    keys = (f"{direction}_{key}" for direction in ("forward", "backward") for key in _WEIGHTS)
    return _both_directions(node, node, x, "sum", pick(node.parameters(), *keys))


@built_in("Bidirectional", input_layout=takes.same)
def bidirectional(node: Node, x: Signal) -> Signal:
    """`Bidirectional`"""
    forward, backward = node.config.child("fwd"), node.config.child("bwd")
    merge_mode = MERGE_MODES[node.config.choice("mode", MERGE_MODES)]
    if forward.library_kind in CELLS and backward.library_kind == forward.library_kind:
        nodes = (
            replace(node, config=forward, prefix=node.prefix + "f"),
            replace(node, config=backward, prefix=node.prefix + "b"),
        )
        weights = [array for each in nodes for array in pick(each.parameters(), *_WEIGHTS)]
        return _both_directions(*nodes, x, merge_mode, weights)

    # Keras wraps only bare recurrent layers, so the two directions are spelled out.
    def flip(tensor: Tensor) -> Tensor:
        return tensor if tensor is None else node.call(layers.ReverseTimeSeries(), tensor, "flip")

    axis = feature_axis(forward)
    x = node.channels_last(x, 3, axis)
    first = node.convert(forward, x, role="forward", prefix=node.prefix + "f")
    second = replace(x, tensor=flip(x.tensor), mask=flip(x.mask))
    second = node.convert(backward, second, role="backward", prefix=node.prefix + "b")
    if second.rank == 3:
        first, second = (node.channels_last(half, 3, axis) for half in (first, second))
        second = replace(second, tensor=flip(second.tensor))
    return node.apply(MERGES[merge_mode](), [first, second])


def feature_axis(config: Config) -> int:
    """Where the recurrent layer in `config`, or inside it, has its features."""
    formats = (part for part in config.walk() if part.has("rnnDataFormat"))
    return channel_axis(next(formats, config), 3)


def keeps_mask(config: Config) -> bool:
    """DL4J's `LSTM` and `GravesLSTM` only pass a mask on, unless a wrapper forces it on them."""
    return config.kind not in ("LSTM", "GravesLSTM")


def _uses_mask(node: Node, x: Signal) -> bool:
    """Whether a masked step resets the state."""
    if x.mask is None or node.has(Quirk.MASK_ENDS_AT_RNN):
        return False
    if node.config.kind == "SimpleRnn":
        return not node.has(Quirk.SIMPLE_RNN_KEEPS_STATE)
    return node.mask_forced or keeps_mask(node.config)


def _finish(node: Node, x: Signal, masked: bool) -> Signal:
    if x.mask is None or masked:
        return x
    if node.has(Quirk.MASK_ENDS_AT_RNN):
        return x.with_mask(None)
    return node.clear_masked(x) if keeps_mask(node.config) else x


def _both_directions(
    forward: Node, backward: Node, x: Signal, merge_mode: str, weights: list[Array]
) -> Signal:
    masked = _uses_mask(forward, x)
    first = _recurrent_layer(forward, masked, return_sequences=True)
    second = _recurrent_layer(backward, masked, return_sequences=True, go_backwards=True)
    layer = keras.layers.Bidirectional(first, merge_mode, backward_layer=second)
    x = _prepare(forward, x, masked)
    return _finish(forward, forward.apply(layer, x, weights=weights), masked)


def _prepare(node: Node, x: Signal, masked: bool) -> Signal:
    x = node.channels_last(x, 3, channel_axis(node.config, 3), node.config.size("nin"))
    x = node.dropout(x)
    if not masked:
        return x
    features = [node.clear_masked(x).tensor, x.mask]
    return replace(x, tensor=node.call(keras.layers.Concatenate(), features, "with_mask"))


def _recurrent_layer(node: Node, masked: bool, **options: bool) -> keras.Layer:
    arguments = {
        "units": node.config.size("nout"),
        "activation": node.activation(),
        "kernel_regularizer": node.regularizer(),
        "recurrent_regularizer": node.regularizer(),
        "bias_regularizer": node.regularizer(bias=True),
    }
    if node.config.kind == "SimpleRnn":
        normalized = node.config.flag("hasLayerNorm", False)
        cell_class = LayerNormRNNCell if normalized else keras.layers.SimpleRNNCell
    else:
        cell_class = keras.layers.LSTMCell if node.config.kind == "LSTM" else PeepholeLSTMCell
        arguments["recurrent_activation"] = node.activation("gateActivationFn")
        arguments["unit_forget_bias"] = False
    if cell_class in _STOCK_LAYERS and not masked:
        return _STOCK_LAYERS[cell_class](**arguments, **options)
    cell = cell_class(**arguments)
    if masked:
        return ResettingRNN(ResettingCell(cell), **options)
    return keras.layers.RNN(cell, **options)
