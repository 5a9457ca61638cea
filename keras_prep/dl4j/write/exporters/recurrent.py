"""Recurrent layers, in one direction or both."""

from dataclasses import replace
from typing import Any

import numpy as np
from keras import layers

from keras_prep.dl4j.describe.counterparts import MERGE_MODES, MERGES, OPERATIONS, in_dl4j
from keras_prep.dl4j.layers.peephole_lstm_cell import PeepholeLSTMCell
from keras_prep.dl4j.write import arithmetic
from keras_prep.dl4j.write.activations import dl4j_activation
from keras_prep.dl4j.write.builder import Builder, weights_of
from keras_prep.dl4j.write.exporters.stepwise import RANDOM
from keras_prep.dl4j.write.flow import Flow, Json, Refusal, java
from keras_prep.dl4j.write.masking import check_may_read_padding, flipped, held, under_mask
from keras_prep.dl4j.write.registry import exports
from keras_prep.dl4j.write.training import penalties

_CELLS = {
    layers.LSTMCell: "layers.LSTM",
    layers.SimpleRNNCell: "layers.recurrent.SimpleRnn",
    PeepholeLSTMCell: "layers.GravesLSTM",
}
_LAYERS = (layers.LSTM, layers.SimpleRNN, layers.RNN)


def _cell(out: Builder, layer: Any, x: Flow) -> tuple[Json, dict[str, Any]]:
    if type(layer) not in _LAYERS or type(cell := layer.cell) not in _CELLS:
        inner = layer.cell if type(layer) is layers.RNN else layer
        raise Refusal(f"DL4J has no {type(inner).__name__}")
    if layer.stateful or layer.return_state:
        raise Refusal("DL4J's output() neither keeps nor returns a state")
    if x.mask:
        out.gap_sensitive.append(out.scope.name)
    config = java(
        _CELLS[type(cell)],
        nin=x.shape[2],
        nout=cell.units,
        rnnDataFormat="NCW",
        activationFn=dl4j_activation(cell.activation),
        **penalties(out, cell, "kernel", "recurrent"),
    )
    if type(cell) is not layers.SimpleRNNCell:
        config["gateActivationFn"] = dl4j_activation(cell.recurrent_activation)
        if x.mask and layer.trainable:
            out.note("DL4J lets padded steps into the gradient of an LSTM")
    if cell.dropout or cell.recurrent_dropout:
        if out.scope.training:
            raise Refusal(RANDOM)
        out.note("dropout in a recurrent layer is drawn anew at each step, and spares the state")
    if cell.dropout and out.scope.training is None:
        if x.mask is None:  # it would wipe out the value by which the layer knows the padding
            config["idropout"] = java("dropout.Dropout", p=round(1 - cell.dropout, 12))
        else:
            out.note("dropout in a masked recurrent layer is left out")
    if not cell.use_bias:
        out.note("a recurrent layer gains a bias, which starts at zero")
    weights = weights_of(cell, "kernel", "recurrent_kernel", "peephole_kernel", "bias")
    return config, {"bias": np.zeros(cell.kernel.shape[1]), **weights}


def _one_direction(out: Builder, layer: Any, x: Flow) -> Flow:
    x = flipped(out, x) if getattr(layer, "go_backwards", False) else x
    config, weights = _cell(out, layer, x)
    config, source = under_mask(out, config, x)
    units, mask = layer.cell.units, None if out.scope.exact else x.mask
    if layer.return_sequences:
        y = out.layer(config, source, weights, shape=(*x.shape[:2], units))
        return held(out, y, mask) if mask and not layer.zero_output_for_mask else y
    if mask and layer.zero_output_for_mask:
        raise Refusal("with zero_output_for_mask, Keras returns zeros for a padded row")
    config = java("layers.recurrent.LastTimeStep", underlying=config)
    return out.layer(config, source, weights, shape=(None, units))


@exports(*_LAYERS, masks="own")
def recurrent(out: Builder, layer: Any, x: Flow) -> Flow:
    y = _one_direction(out, layer, x)
    if not layer.return_sequences:
        return y
    if layer.go_backwards:  # Keras reverses the steps, but not their mask
        check_may_read_padding(out, x)
        return y.then(mask=x.mask)
    return replace(y, mask=x.mask)


@exports(layers.Bidirectional, masks="own")
def bidirectional(out: Builder, layer: Any, x: Flow) -> Any:
    halves, mode = (layer.forward_layer, layer.backward_layer), layer.merge_mode
    (first, forward), (second, backward) = (_cell(out, half, x) for half in halves)
    mask = x.mask if layer.return_sequences else None
    if halves[0].go_backwards and layer.return_sequences:
        check_may_read_padding(out, x)
    elif layer.return_sequences and mode and first == second:
        name = in_dl4j(MERGE_MODES, mode)
        config = java("layers.recurrent.Bidirectional", fwd=first, bwd=second, mode=name)
        weights = {f"forward_{key}": each for key, each in forward.items()}
        weights |= {f"backward_{key}": each for key, each in backward.items()}
        config, source = under_mask(out, config, x)
        y = out.layer(config, source, weights, shape=layer.compute_output_shape(x.shape))
        return replace(y, mask=mask)

    # DL4J's own class cannot be trained on last steps, so the directions are spelled out.
    ahead, back = (_one_direction(out, half, x).then() for half in halves)
    both = [ahead, flipped(out, back) if layer.return_sequences else back]
    if mode is None:
        return tuple(replace(y, mask=mask) for y in both)
    if mode == "concat":
        return replace(arithmetic.concatenate(out, both, -1), mask=mask)
    operation = in_dl4j(OPERATIONS, MERGES[mode])
    return replace(arithmetic.combine(out, operation, both, "merge"), mask=mask)
