"""This package's layers, as the preprocessors and vertices that they mirror."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from keras.layers import UnitNormalization

from keras_prep import layers as ours
from keras_prep.dl4j.layers.unfold_time import UnfoldTime
from keras_prep.dl4j.write import arithmetic, layout, masking
from keras_prep.dl4j.write.builder import Builder
from keras_prep.dl4j.write.flow import Flow, Mask, Refusal, java
from keras_prep.dl4j.write.registry import exports


def _time_second(layer: Any, x: Flow) -> Flow:
    """Switch a sequence between the layer's format and (batch, time, features), either way."""
    if layer.data_format == "channels_last" or x.rank != 3:
        return x
    if x.mask and x.mask.mirror_of:
        raise Refusal(masking.MIRRORED)
    return replace(x.swapped(1, 2), mask=x.mask)


def _cleared(out: Builder, layer: Any, x: Flow) -> Flow:
    return _time_second(layer, masking.filled(out, _time_second(layer, x)))


def _under_reference(x: Flow, reference: Flow | None) -> Flow:
    if reference is None or reference.mask in (None, x.mask):
        return x
    if x.mask:
        raise Refusal("its two inputs have different masks")
    return x.then(mask=reference.mask)


def without_steps(rows: Flow, x: Flow) -> Flow:
    """`rows`, which are the steps of `x`, with a mask that no layer can use if `x` has one."""
    if x.mask is None:
        return rows
    steps = x.mask.steps.then(obstacle="DL4J has no mask for steps that have become rows")
    return replace(rows, mask=Mask(steps))


@exports(ours.ApplyMask, masks="own")
def apply_mask(out: Builder, layer: Any, x: Flow, reference: Flow | None = None) -> Flow:
    return _cleared(out, layer, _under_reference(x, reference))


@exports(ours.FlattenRnn, masks="own")
def flatten_rnn(out: Builder, layer: Any, x: Flow) -> Flow:
    masking.check_may_read_padding(out, x)
    x = _cleared(out, layer, x)
    given = (layer.ts_length, layer.depth)[:: 1 if layer.data_format == "channels_last" else -1]
    sizes = [known or size for known, size in zip(x.shape[1:], given, strict=True)]
    if None in sizes or x.batches != 1:
        return layout.flatten(out, x)
    # The Java class flattens the array as it lies, and its gradient takes `depth` for axis 1.
    config = java(
        f"{layout.IMPORTED}.KerasFlattenRnnPreprocessor", depth=sizes[0], tsLength=sizes[1]
    )
    return layout.arrange(x).then(config, shape=(None, math.prod(sizes)))


@exports(ours.FlattenChannels)
def flatten_channels(out: Builder, layer: Any, *inputs: Flow) -> Flow:
    if any(x.mask for x in inputs):
        raise Refusal("DL4J has no form of it that takes a mask")
    x = inputs[0]
    if len(inputs) > 1:
        return arithmetic.concatenate(out, inputs, 1)
    return layout.flatten(out, x.transposed(layout.channels_first(x, layer.data_format).axes))


@exports(ours.LastTimeStep, masks="own")
def last_time_step(out: Builder, layer: Any, x: Flow, reference: Flow | None = None) -> Flow:
    if x.rank != 3:
        raise Refusal("DL4J takes the last step only of a sequence of vectors")
    x = _time_second(layer, _under_reference(x, reference))
    if x.mask:
        return masking.last_step(out, x.loose[0] if x.loose else x, x.mask)
    return masking.final_step(out, x)


@exports(ours.ReverseTimeSeries, masks="own")
def reverse_time_series(out: Builder, layer: Any, x: Flow, reference: Flow | None = None) -> Flow:
    x = _time_second(layer, _under_reference(x, reference))
    y, mask = masking.flipped(out, x), x.mask
    if mask and y.mask and (layer.use_mask or out.scope.exact):
        # Flipping also moves the padding. That is kept in mind until the next reversal undoes it.
        steps = y.mask.steps
        y = replace(y, mask=mask.mirror_of or out.once((mask, "mirror"), lambda: Mask(steps, mask)))
    else:
        masking.check_may_read_padding(out, x)
    return _time_second(layer, masking.filled(out, y))


@exports(ours.DuplicateToTimeSeries, masks="own")
def duplicate_to_time_series(out: Builder, layer: Any, x: Flow, reference: Flow) -> Flow:
    reference = _time_second(layer, reference)
    steps = (reference.mask or masking.mask_where(out, reference, None)).steps
    y = arithmetic.combine(out, "Product", [steps, layout.reshape(out, x, (1, *x.shape[1:]))])
    return _time_second(layer, replace(y, mask=reference.mask))


@exports(ours.DuplicateScalarToShape)
def duplicate_scalar_to_shape(out: Builder, layer: Any, t: Flow, *reference: Flow) -> Flow:
    shapes = [x.shape for x in (t, *reference)]
    sizes = layer.compute_output_shape(shapes if reference else shapes[0])[1:]
    if None in sizes or layer.shape[0] != -1 or any(x.mask for x in reference):
        raise Refusal("DL4J repeats a number only to a fixed shape for each example, with no mask")
    ones = {"kernel": np.ones((1, math.prod(sizes)))}
    return layout.reshape(out, arithmetic.project(out, layout.flatten(out, t), ones, True), sizes)


@exports(ours.ConcatZeros, masks="own")
def concat_zeros(out: Builder, layer: Any, x: Flow) -> Flow:
    axis = 1 if layer.data_format == "channels_first" else -1
    y = _cleared(out, layer, x).swapped(axis, -1)
    width = y.shape[-1] or 0
    y = arithmetic.project(out, y, {"kernel": np.eye(width, width + layer.nrof_zeros)}, True)
    return replace(y.swapped(axis, -1), mask=x.mask)


@exports(ours.Subset, masks="own")
def subset(out: Builder, layer: Any, x: Flow) -> Flow:
    if x.rank > 4:
        raise Refusal("DL4J takes a subset of arrays up to rank 4")
    config = java("graph.SubsetVertex", **{"from": layer.from_, "to": layer.last})
    source = layout.channels_first(_cleared(out, layer, x), layer.data_format)
    y = out.vertex(config, source, shape=layer.compute_output_shape(x.shape))
    return replace(y, mask=x.mask)


@exports(ours.Stack, ours.Unstack)
def stacking(out: Builder, layer: Any, *inputs: Flow) -> Flow:
    first = inputs[0]
    if any(x.mask or x.shape != first.shape or None in x.shape[1:] for x in inputs):
        raise Refusal("DL4J stacks only arrays of one fixed shape, with no mask")
    if isinstance(layer, ours.Stack):
        config, batches = java("graph.StackVertex"), sum(x.batches for x in inputs)
    else:
        config = java("graph.UnstackVertex", stackSize=layer.stack_size, **{"from": layer.from_})
        batches = first.batches / layer.stack_size
    y = out.vertex(config, *(layout.arrange(x, first.axes) for x in inputs))
    return y.then(batches=batches)


@exports(ours.L2Normalize, masks="own")
def l2_normalize(out: Builder, layer: Any, x: Flow) -> Flow:
    y = _unit(out, _cleared(out, layer, x), layer.dimension or range(1, x.rank), layer.eps)
    return replace(y, mask=x.mask)


@exports(UnitNormalization, masks="kept")
def unit_normalization(out: Builder, layer: Any, x: Flow) -> Flow:
    axes = np.ravel(layer.axis) % x.rank
    if 0 in axes:
        raise Refusal("it works along the batch axis")
    if 1 in axes:
        masking.check_may_read_padding(out, x)
    return _unit(out, x, axes.tolist(), 1e-12)


def _unit(out: Builder, x: Flow, axes: Any, epsilon: float) -> Flow:
    axes = sorted({axis % x.rank for axis in axes})
    config = java("graph.L2NormalizeVertex", dimension=None, eps=epsilon)
    if x.rank == 3 and axes == [2]:
        return layout.unfold(out, out.vertex(config, layout.fold(out, x)), x.shape[1])
    if axes == list(range(1, x.rank)):
        return out.vertex(config, x)
    out.note("DL4J cannot train a normalization along only some of the axes")
    return out.vertex({**config, "dimension": axes}, layout.arrange(x))


@exports(ours.L2Distance)
def l2_distance(out: Builder, layer: Any, first: Flow, second: Flow) -> Flow:
    inputs = (layout.arrange(_cleared(out, layer, x)) for x in (first, second))
    return out.vertex(java("graph.L2Vertex", eps=layer.eps), *inputs, shape=(None, 1))


@exports(ours.RnnToFeedForward, ours.RnnToCnn, masks="own")
def to_rows(out: Builder, layer: Any, x: Flow) -> Flow:
    masking.check_may_read_padding(out, x)
    rows = layout.fold(out, masking.filled(out, _time_second(layer, x)))
    if isinstance(layer, ours.RnnToCnn):
        fields = {"inputHeight": layer.input_height, "inputWidth": layer.input_width}
        fields["numChannels"] = layer.num_channels
        shape = (None, layer.num_channels, layer.input_height, layer.input_width)
        rows = rows.then(java("preprocessor.FeedForwardToCnnPreProcessor", **fields), shape=shape)
        if layer.image_data_format == "channels_last":
            rows = rows.transposed((0, 2, 3, 1))
    return without_steps(rows, x)


@exports(ours.FeedForwardToRnn, ours.CnnToRnn, UnfoldTime, masks="own")
def to_sequences(out: Builder, layer: Any, rows: Flow, reference: Flow) -> Flow:
    if reference.batches != 1 or (rows.mask and not reference.mask):
        raise Refusal("DL4J takes the number of sequences from the network's input")
    if isinstance(layer, UnfoldTime):
        return layout.unfold(out, rows, None)
    if isinstance(layer, ours.CnnToRnn):
        order = layout.channels_first(rows, layer.image_data_format).axes
        rows = layout.flatten(out, rows.transposed(order))
    y = layout.unfold(out, rows.then(), _time_second(layer, reference).shape[1])
    return _time_second(layer, masking.filled(out, replace(y, mask=reference.mask)))
