"""Graph vertices."""

import math
from collections.abc import Sequence
from dataclasses import replace

import keras

from keras_prep import layers
from keras_prep.dl4j.convert import takes
from keras_prep.dl4j.convert.converters.preprocessors import reshape
from keras_prep.dl4j.convert.converters.wrappers import last_step
from keras_prep.dl4j.convert.node import Node
from keras_prep.dl4j.convert.registry import built_in
from keras_prep.dl4j.convert.signal import Signal, axis_order
from keras_prep.dl4j.describe.counterparts import OPERATIONS
from keras_prep.dl4j.describe.quirks import Fault, Quirk
from keras_prep.dl4j.layers.attach_mask import AttachMask
from keras_prep.dl4j.layers.drop_mask import DropMask
from keras_prep.dl4j.layers.reshape_batch import ReshapeBatch
from keras_prep.typing import Tensor


def _align(node: Node, inputs: Sequence[Signal]) -> list[Signal]:
    """Bring signals to the axis order of the first."""
    if len({x.rank for x in inputs}) > 1:
        raise ValueError(f"Its inputs differ in rank: {[x.shape for x in inputs]}.")
    if all(x.folded for x in inputs):
        return list(inputs)
    first = node.arrange(inputs[0], inputs[0].axes)
    return [first, *(node.arrange(x, first.axes) for x in inputs[1:])]


def _position(x: Signal, axis: int) -> int:
    """The tensor's axis for one of DL4J's."""
    if not 0 <= axis < x.rank:
        raise ValueError(f"It works on axis {axis}, but gets shape {x.shape}.")
    return x.axes.index(axis)


def _join(node: Node, layer: keras.Layer, inputs: list[Signal]) -> Signal:
    """Apply a merging layer. A step is real if it is in any input; no mask means all are."""
    x = node.apply(layer, inputs)
    masks = list({id(each.mask): each.mask for each in inputs}.values())
    if len(masks) > 1 and any(mask is None for mask in masks):
        if not node.has(Quirk.MASK_ENDS_AT_RNN):
            return x.with_mask(None)
        masks = [mask for mask in masks if mask is not None]
    return x.with_mask(node.call(keras.layers.Maximum(), masks, "mask") if masks[1:] else masks[0])


@built_in("MergeVertex", input_layout=takes.other_width)
def merge(node: Node, *inputs: Signal) -> Signal:
    """`Concatenate`"""
    if len(inputs) == 1:
        return inputs[0]
    aligned = _align(node, inputs)
    axis = _position(aligned[0], node.config.size("mergeAxis", 1))
    return _join(node, keras.layers.Concatenate(axis), aligned)


@built_in("ElementWiseVertex")
def element_wise(node: Node, *inputs: Signal) -> Signal:
    """`Add`, `Subtract`, `Multiply`, `Average` or `Maximum`"""
    operation = OPERATIONS[node.config.choice("op", OPERATIONS)]
    return inputs[0] if len(inputs) == 1 else _join(node, operation(), _align(node, inputs))


@built_in("SubsetVertex", input_layout=takes.other_width)
def subset(node: Node, x: Signal) -> Signal:
    """`Subset`"""
    layer = layers.Subset(node.config.integer("from"), node.config.integer("to"))
    return node.apply(layer, x if x.folded else node.arrange(x, axis_order(x.rank, 1)))


@built_in("StackVertex")
def stack(node: Node, *inputs: Signal) -> Signal:
    """`Stack`"""

    def stacked(tensors: list[Tensor], role: str | None = None) -> Tensor:
        tensor = node.call(layers.Stack(), tensors, role)
        # Sequences of different lengths come back with a Keras mask.
        return node.call(DropMask(), tensor, "drop_mask") if len(tensor.shape) == 3 else tensor

    order = axis_order(inputs[0].rank, inputs[0].channel_axis)
    aligned = _align(node, [node.arrange(inputs[0], order), *inputs[1:]])
    masks = [x.mask for x in aligned if x.mask is not None]
    if 0 < len(masks) < len(inputs):
        raise ValueError("Only some of its inputs have a mask.")
    tensor = stacked([x.tensor for x in aligned])
    return replace(aligned[0], tensor=tensor, mask=stacked(masks, "mask") if masks else None)


@built_in("UnstackVertex")
def unstack(node: Node, x: Signal) -> Signal:
    """`Unstack`"""
    part = node.config.integer("from"), node.config.size("stackSize")
    x = node.apply(layers.Unstack(*part), node.arrange(x, x.axes))
    return x if x.mask is None else x.with_mask(node.call(layers.Unstack(*part), x.mask, "mask"))


@built_in("ScaleVertex")
def scale(node: Node, x: Signal) -> Signal:
    """`Rescaling`"""
    return _rescale(node, x, node.config.number("scaleFactor"), 0.0)


@built_in("ShiftVertex")
def shift(node: Node, x: Signal) -> Signal:
    """`Rescaling`"""
    return _rescale(node, x, 1.0, node.config.number("shiftFactor"))


def _rescale(node: Node, x: Signal, factor: float, offset: float) -> Signal:
    network = node.conversion.network
    vertex = network.vertex(node.name)
    kinds: set[str] = set()
    # A convolution leaves its result transposed in memory, and these layers work in place.
    while vertex and kinds <= {"ActivationLayer", "DropoutLayer", "FrozenLayer"}:
        vertex = network.vertex(vertex.sources[0])
        kinds = {part.kind for part in vertex.parts()} if vertex else set()
    if "ConvolutionLayer" in kinds:
        node.refuse(Fault.MIXED_UP_SCALING)
    return node.apply(keras.layers.Rescaling(factor, offset), x)


@built_in("L2NormalizeVertex")
def l2_normalize(node: Node, x: Signal) -> Signal:
    """`L2Normalize`"""
    config = node.config
    x = node.arrange(x, x.axes)
    given = config.integers("dimension", minimum=1 - x.rank) if config.has("dimension") else ()
    if 0 in given:
        config.reject("dimension", "a list of axes other than the batch axis")
    axes = [axis + x.rank if axis < 0 else axis for axis in given]
    if 0 < len(set(axes)) < x.rank - 1:
        node.refuse(Fault.MISPLACED_NORMS)
    positions = [_position(x, axis) for axis in axes] or None
    return node.apply(layers.L2Normalize(positions, config.number("eps", 1e-8)), x)


@built_in("L2Vertex", input_layout=takes.anything)
def l2_distance(node: Node, first: Signal, second: Signal) -> Signal:
    """`L2Distance`"""
    aligned = _align(node, [node.arrange(first, first.axes), second])
    return node.apply(layers.L2Distance(node.config.number("eps", 1e-8) or 1e-8), aligned)


@built_in("ReshapeVertex", input_layout=takes.anything)
def reshape_vertex(node: Node, x: Signal) -> Signal:
    """`Reshape`; our `ReshapeBatch` if the batch axis takes part"""
    config = node.config
    shape = config.integers("newShape", minimum=-1)
    order = config.choice("reshapeOrder", ("c", "f"), "c").upper()
    if len(shape) < 2 or 0 in shape or shape.count(-1) > 1:
        config.reject("newShape", "two or more sizes, at most one of them -1")
    if x.rank < 4 and not config.has("reshapeOrder"):
        node.refuse(Fault.RESHAPE_BY_MEMORY)
    x = node.arrange(x)
    same_rows = math.prod(size or 0 for size in x.shape[1:]) == math.prod(shape[1:])
    if order == "C" and same_rows:
        result = reshape(node, x, shape[1:])
    else:
        result = Signal.of(node.call(ReshapeBatch(shape, order), x.tensor), mask=x.mask)
    if x.mask is None:
        return result
    if config.has("maskShape"):
        mask_shape = config.integers("maskShape", 2, minimum=-1)
    elif (len(shape) == 3) == (len(x.mask.shape) == 3):
        return result
    else:
        mask_shape = (shape[0], shape[2]) if len(shape) == 3 else (-1, 1)
    layer = ReshapeBatch((*mask_shape, 1) if len(shape) == 3 else (-1, 1), order)
    return result.with_mask(node.call(layer, x.mask, "mask"))


@built_in("PreprocessorVertex")
def preprocessor(node: Node, x: Signal) -> Signal:
    """its preprocessor"""
    return node.convert(node.config.child("preProcessor"), x)


def _named_input(node: Node, key: str) -> Signal:
    return node.conversion.inputs[node.config.choice(key, node.conversion.inputs)]


def _under_named_mask(node: Node, x: Signal) -> Signal:
    """These vertices assume NCW, and use a network input's mask instead of their own input's."""
    named = node.config.has("maskArrayInputName")
    mask = _named_input(node, "maskArrayInputName").mask if named else None
    return node.channels_last(x, 3, 1).with_mask(mask)


@built_in("LastTimeStepVertex", input_layout=takes.any_sequence)
def last_time_step(node: Node, x: Signal) -> Signal:
    """`LastTimeStep`"""
    return last_step(node, _under_named_mask(node, x))


@built_in("ReverseTimeSeriesVertex", input_layout=takes.any_sequence)
def reverse_time_series(node: Node, x: Signal) -> Signal:
    """`ReverseTimeSeries`"""
    sequence = _under_named_mask(node, x)
    if sequence.mask is None:
        return node.apply(layers.ReverseTimeSeries(), sequence).with_mask(x.mask)
    tensor = node.call(AttachMask(), [sequence.tensor, sequence.mask], "attach_mask")
    tensor = node.call(layers.ReverseTimeSeries(), tensor)
    result = replace(sequence, tensor=node.call(DropMask(), tensor, "drop_mask"), mask=x.mask)
    if not node.has(Quirk.REVERSAL_KEEPS_PADDING):
        return result
    padding = node.apply(
        keras.layers.Subtract(), [sequence, node.clear_masked(sequence)], "padding"
    )
    return node.apply(keras.layers.Add(), [result, padding], "padded")


@built_in("DuplicateToTimeSeriesVertex", input_layout=takes.one_step)
def duplicate_to_time_series(node: Node, x: Signal) -> Signal:
    """`DuplicateToTimeSeries`"""
    reference = _named_input(node, "inputName")
    if reference.rank != 2:  # rank 2 is a sequence of ids
        reference = node.channels_last(reference, 3, 1)
    tensors = [node.channels_last(x, 2, 1).tensor, reference.tensor]
    return Signal.of(node.call(layers.DuplicateToTimeSeries(), tensors), 1, reference.mask)


@built_in("ShapeMatchVertex", input_layout=takes.other_width)
def shape_match(node: Node, first: Signal, *others: Signal) -> Signal:
    """`DuplicateScalarToShape`, then the wrapped vertex"""
    if not others:
        raise ValueError("It takes at least two inputs.")
    sizes = node.config.section("overrideSizeDims")
    first = node.arrange(first, first.axes)
    layer = layers.DuplicateScalarToShape(
        [sizes.size(str(axis)) if sizes.has(str(axis)) else -1 for axis in first.axes]
    )
    scalar = replace(first, tensor=node.call(layer, [others[-1].tensor, first.tensor], "scalar"))
    inputs = (first, *others[:-1], scalar)
    return node.convert(node.config.child("graphVertex"), *inputs).with_mask(None)
