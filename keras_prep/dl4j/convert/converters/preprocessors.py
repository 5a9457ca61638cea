"""Input preprocessors."""

import math
from dataclasses import replace

import keras

from keras_prep import layers
from keras_prep.dl4j.convert import takes
from keras_prep.dl4j.convert.node import Node
from keras_prep.dl4j.convert.registry import built_in
from keras_prep.dl4j.convert.signal import Signal
from keras_prep.dl4j.describe.config import MAX_INTEGER
from keras_prep.dl4j.describe.layouts import channel_axis, image_shape
from keras_prep.dl4j.layers.batch_standardize import BatchStandardize
from keras_prep.dl4j.layers.binomial_sampling import BinomialSampling
from keras_prep.dl4j.layers.permute_batch import PermuteBatch
from keras_prep.dl4j.layers.reshape_batch import ReshapeBatch
from keras_prep.dl4j.layers.unfold_time import UnfoldTime

_BATCH_CHANGERS = (
    "SpaceToBatchLayer",
    "StackVertex",
    "UnstackVertex",
    "ReshapeVertex",
    "ReshapePreProcessor",
)


def flatten(node: Node, x: Signal, size: int | None = None, role: str | None = None) -> Signal:
    """Flatten DL4J's array in its own order. A sequence's mask ends here."""
    x = node.arrange(x)
    mask = x.mask if x.mask is not None and len(x.mask.shape) == 2 else None
    if size is not None and None in x.shape[1:]:
        layer = keras.layers.Reshape((size,))
    else:
        layer = keras.layers.Flatten(data_format="channels_last")
    return node.expect(Signal.of(node.call(layer, x.tensor, role), 1, mask), (size,))


def reshape(node: Node, x: Signal, sizes: tuple[int, ...], axis: int | None = None) -> Signal:
    """Reshape each example of DL4J's array in its own order."""
    x = node.arrange(x)
    if axis is not None and sizes[axis - 1] == 1:  # a single channel can be put last for free
        last = (*sizes[: axis - 1], *sizes[axis:], 1)
        return Signal.of(node.call(keras.layers.Reshape(last), x.tensor), axis, x.mask)
    tensor = node.call(keras.layers.Reshape(sizes), x.tensor)
    return replace(Signal.of(tensor), channel_axis=axis, mask=x.mask)


def fold_time(node: Node, x: Signal, axis: int) -> Signal:
    """Fold time into the batch: in name only, until a layer needs the rows."""
    return replace(node.channels_last(x, 3, axis), axes=(0, 2, 1), channel_axis=1, folded=True)


def unfold_time(node: Node, x: Signal, axis: int, batch: Signal | None = None) -> Signal:
    """Make sequences of rows. Their number is that of `batch`, or of the network's input."""
    x = node.rows(x)
    if batch is None:
        batch = next(iter(node.conversion.inputs.values()))
        if node.conversion.network.kinds.intersection(_BATCH_CHANGERS):
            x = node.arrange(x)
    if x.folded:
        return Signal.of(x.tensor, axis, x.mask)
    tensor = node.call(UnfoldTime(), [x.tensor, batch.tensor], "unfold")
    if x.mask is None:
        return Signal.of(tensor, axis)
    return Signal.of(tensor, axis, node.call(UnfoldTime(), [x.mask, batch.tensor], "mask_unfold"))


def _in_layout(sizes: tuple[int, ...], axis: int) -> tuple[int, ...]:
    return sizes if axis == 1 else (*sizes[1:], sizes[0])


def _expect_image(node: Node, x: Signal, axis: int) -> Signal:
    return node.expect(x, tuple(n or None for n in _in_layout(image_shape(node.config), axis)))


@built_in("CnnToFeedForwardPreProcessor", input_layout=takes.image_to_flatten)
def cnn_to_feed_forward(node: Node, x: Signal) -> Signal:
    """`Flatten`"""
    if x.rank == 2:
        return x
    return flatten(node, _expect_image(node, x, channel_axis(node.config, 4)))


@built_in("Cnn3DToFeedForwardPreProcessor", input_layout=takes.image_to_flatten)
def cnn_3d_to_feed_forward(node: Node, x: Signal) -> Signal:
    """`Flatten`"""
    return x if x.rank == 2 else flatten(node, x, math.prod(image_shape(node.config)) or None)


@built_in("TensorFlowCnnToFeedForwardPreProcessor", input_layout=takes.image_to_flatten)
def tensorflow_cnn_to_feed_forward(node: Node, x: Signal) -> Signal:
    """`Flatten`"""
    if x.rank == 2:
        return x
    x = node.channels_last(x, 4, 1)
    size = math.prod(image_shape(node.config)) or None
    return flatten(node, Signal.of(x.tensor, mask=x.mask), size)


@built_in("KerasFlattenRnnPreprocessor", input_layout=takes.sequence_to_flatten)
def keras_flatten_rnn(node: Node, x: Signal) -> Signal:
    """`Flatten`"""
    steps = node.config.integer("tsLength", minimum=-MAX_INTEGER)
    return flatten(node, x, node.config.size("depth") * abs(steps))


@built_in(
    "FeedForwardToCnnPreProcessor", "FeedForwardToCnn3DPreProcessor", input_layout=takes.flat_image
)
def feed_forward_to_cnn(node: Node, x: Signal) -> Signal:
    """`Reshape`"""
    sizes = image_shape(node.config)
    rank = len(sizes) + 1
    if x.rank == rank:
        return x
    axis = channel_axis(node.config, rank)
    return reshape(node, node.rows(x, math.prod(sizes)), _in_layout(sizes, axis), axis)


@built_in("RnnToFeedForwardPreProcessor", input_layout=takes.sequence_to_fold)
def rnn_to_feed_forward(node: Node, x: Signal) -> Signal:
    """nothing if the layers after it work step by step; else `RnnToFeedForward`"""
    return x if x.rank == 2 else fold_time(node, x, channel_axis(node.config, 3))


@built_in("FeedForwardToRnnPreProcessor", input_layout=takes.one_step)
def feed_forward_to_rnn(node: Node, x: Signal) -> Signal:
    """nothing if time was never folded for real; else our `UnfoldTime`"""
    return unfold_time(node, x, channel_axis(node.config, 3))


@built_in("RnnToCnnPreProcessor", input_layout=takes.flat_frames)
def rnn_to_cnn(node: Node, x: Signal) -> Signal:
    """`RnnToFeedForward`, `Reshape`"""
    sizes = image_shape(node.config)
    rows = node.rows(fold_time(node, x, channel_axis(node.config, 3)), math.prod(sizes))
    return reshape(node, rows, sizes, 1)


@built_in("CnnToRnnPreProcessor", input_layout=takes.frame)
def cnn_to_rnn(node: Node, x: Signal) -> Signal:
    """`Flatten`, our `UnfoldTime`"""
    rows = flatten(node, _expect_image(node, x, 1))
    return unfold_time(node, rows, channel_axis(node.config, 3))


@built_in("ComposableInputPreProcessor")
def composable(node: Node, x: Signal) -> Signal:
    """each preprocessor in turn"""
    for preprocessor in node.config.children("inputPreProcessors"):
        x = node.convert(preprocessor, x)
    return x


@built_in("PermutePreprocessor", input_layout=takes.permuted)
def permute(node: Node, x: Signal) -> Signal:
    """`Permute`, where a later layer needs it; our `PermuteBatch` if the batch axis moves"""
    order = node.config.integers("permutationIndices")
    order = (0, *order) if len(order) < x.rank else order
    if sorted(order) != list(range(x.rank)):
        node.config.reject("permutationIndices", f"an order of the axes 1 to {x.rank - 1}")
    if order[0] != 0:
        return Signal.of(node.call(PermuteBatch(order), node.arrange(x).tensor), mask=x.mask)
    x = node.arrange(x, x.axes)
    return Signal(x.tensor, tuple(map(order.index, x.axes)), mask=x.mask)


@built_in("ReshapePreprocessor", input_layout=takes.stated_shape)
def keras_reshape(node: Node, x: Signal) -> Signal:
    """`Reshape`"""
    sizes = node.config.integers("targetShape", minimum=-1)
    return reshape(
        node, x, sizes[1:] if node.config.flag("hasMiniBatchDimension", False) else sizes
    )


@built_in("ReshapePreProcessor", input_layout=takes.anything)
def legacy_reshape(node: Node, x: Signal) -> Signal:
    """`Reshape`, or our `ReshapeBatch`"""
    shape = node.config.integers("toShape", minimum=-1)
    if len(shape) == x.rank:
        return x
    if node.config.flag("dynamic", True):
        return reshape(node, x, shape[1:])
    return Signal.of(node.call(ReshapeBatch(shape), node.arrange(x).tensor))


@built_in("ZeroMeanPrePreProcessor", "UnitVarianceProcessor", "ZeroMeanAndUnitVariancePreProcessor")
def batch_standardize(node: Node, x: Signal) -> Signal:
    """our `BatchStandardize`"""
    kind = node.config.kind
    layer = BatchStandardize(center="ZeroMean" in kind, scale="UnitVariance" in kind)
    return node.apply(layer, node.channels_last(x, 2, 1))


@built_in("BinomialSamplingPreProcessor")
def binomial_sampling(node: Node, x: Signal) -> Signal:
    """our `BinomialSampling`"""
    return node.apply(BinomialSampling(), x)


@built_in("ConcatZeros", input_layout=takes.other_width)
def concat_zeros(node: Node, x: Signal) -> Signal:
    """`ConcatZeros`"""
    layer = layers.ConcatZeros(node.config.size("nrofZeros"))
    return node.apply(layer, node.channels_last(x, x.rank, 1))


@built_in("DuplicateScalarToShape", input_layout=takes.anything)
def duplicate_scalar_to_shape(node: Node, x: Signal) -> Signal:
    """`DuplicateScalarToShape`"""
    layer = layers.DuplicateScalarToShape(node.config.integers("shape", minimum=-1))
    batch = next(iter(node.conversion.inputs.values()))
    return Signal.of(node.call(layer, [x.tensor, batch.tensor]))
