"""Layers that wrap another, or that only handle masks and time."""

import warnings
from dataclasses import replace

import keras

from keras_prep import layers
from keras_prep.dl4j.convert import takes
from keras_prep.dl4j.convert.converters.preprocessors import fold_time, unfold_time
from keras_prep.dl4j.convert.converters.recurrent import CELLS, feature_axis, keeps_mask, recurrent
from keras_prep.dl4j.convert.node import Node
from keras_prep.dl4j.convert.registry import built_in
from keras_prep.dl4j.convert.signal import Signal
from keras_prep.dl4j.describe.config import Config, wrapped_by
from keras_prep.dl4j.describe.layouts import channel_axis
from keras_prep.dl4j.describe.quirks import Quirk
from keras_prep.dl4j.layers.attach_mask import AttachMask
from keras_prep.dl4j.layers.step_mask import StepMask


@built_in("FrozenLayer", "FrozenLayerWithBackprop", "FrozenVertex")
def frozen(node: Node, *inputs: Signal) -> Signal:
    """the wrapped layer with `trainable=False`, and without its dropout or penalty"""
    return node.convert(wrapped_by(node.config), *inputs, frozen=True)


@built_in("MaskLayer")
def mask(node: Node, x: Signal) -> Signal:
    """our `ClearSteps`"""
    return node.clear_masked(
        node.channels_last(x, 3, 1) if x.rank == 3 and x.mask is not None else x
    )


@built_in("MaskZeroLayer", input_layout=takes.any_sequence)
def mask_zero(node: Node, x: Signal) -> Signal:
    """our `StepMask`, then the wrapped layer under that mask"""
    x = _mask_from_values(node, node.config, x)
    return node.convert(node.config.child("underlying"), x, mask_forced=True).with_mask(None)


def _mask_from_values(node: Node, config: Config, x: Signal) -> Signal:
    x = node.channels_last(x, 3, feature_axis(config))
    saved = config.fields.get("maskingValue")
    # Nothing equals NaN, so DL4J masks no step for it.
    special = isinstance(saved, str) and saved in ("NaN", "Infinity", "-Infinity")
    value = float(str(saved)) if special else config.number("maskingValue", 0)
    return x.with_mask(node.call(StepMask(value), x.tensor, "mask"))


@built_in("LastTimeStep")
def last_time_step(node: Node, x: Signal) -> Signal:
    """`return_sequences=False`, or `LastTimeStep`"""
    wrapped = node.config.child("underlying")
    parts = list(wrapped.walk())
    if x.mask is not None and not keeps_mask(parts[-1]) and node.has(Quirk.LAST_STEP_IGNORES_MASK):
        x = x.with_mask(None)
    if x.mask is None and wrapped.library_kind in CELLS:
        return recurrent(replace(node, config=wrapped), x, return_sequences=False)
    # DL4J asks the wrapped layer for its mask, so it sees one that a MaskZeroLayer makes.
    inner = [part for part in parts if part.library_kind == "MaskZeroLayer"]
    step_mask = _mask_from_values(node, inner[0], x).mask if inner else x.mask
    x = node.channels_last(node.convert(wrapped, x, mask_forced=True), 3, feature_axis(wrapped))
    return last_step(node, x.with_mask(step_mask), "last_step")


def last_step(node: Node, x: Signal, role: str | None = None) -> Signal:
    if x.mask is not None:
        attach = AttachMask(keep_first_step=True)
        x = replace(x, tensor=node.call(attach, [x.tensor, x.mask], "attach_mask"))
    return node.apply(layers.LastTimeStep(), x, role)


@built_in("TimeDistributed", input_layout=takes.sequence_to_fold)
def time_distributed(node: Node, x: Signal) -> Signal:
    """the wrapped layer, applied to each step"""
    config = node.config
    axis = 2 if config.integer("timeAxis", 2) == 1 else channel_axis(config, 3)
    if x.mask is not None:
        warnings.warn(
            f"DL4J applies a mask to the wrong steps inside the TimeDistributed layer "
            f"{node.name!r}. The loaded model masks the right ones, so its results differ.",
            stacklevel=2,
        )
    rows = node.convert(config.child("underlying"), fold_time(node, x, axis))
    return unfold_time(node, rows, axis, x)


@built_in("RepeatVector", input_layout=takes.one_step)
def repeat_vector(node: Node, x: Signal) -> Signal:
    """`RepeatVector`"""
    x = node.dropout(node.channels_last(x, 2, 1))
    tensor = node.call(keras.layers.RepeatVector(node.config.size("n")), x.tensor)
    return Signal.of(tensor, channel_axis(node.config, 3))
