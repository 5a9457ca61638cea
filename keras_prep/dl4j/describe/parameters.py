"""Each class's parameters: their order in DL4J's flat vector, and their layout on both sides.

Reading weights, reading an updater's state and writing a file all go by these descriptions.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

import numpy as np

from keras_prep.dl4j.describe.config import Config, wrapped_by
from keras_prep.dl4j.describe.layouts import Window, prelu_shape, spatial_rank
from keras_prep.dl4j.describe.quirks import Quirk
from keras_prep.dl4j.describe.release import LATEST, Release
from keras_prep.dl4j.read.arrays import Array

MAX_DILATED_KERNEL = 2**26

# DL4J has candidate, forget, output, input; Keras has input, forget, candidate, output.
_GATES = (3, 1, 0, 2)
# DL4J has forget, output, input; our cell has input, forget, output.
_PEEPHOLES = (2, 0, 1)


@dataclass(frozen=True)
class Parameter:
    """A stretch of the flat vector that becomes one Keras variable.

    `to_keras` and `to_dl4j` only move values, so they serve gradients and an updater's state too.
    `decode` and `encode` change the values, and do nothing except for a batch's variance.

    Attributes:
        name: DL4J's name. A `GravesLSTM`'s `RW` is two stretches with that one name.
        key: The name of the Keras variable, which is unique within the layer.
        shape: The shape in DL4J.
        order: Whether DL4J stores that shape row by row (`"C"`) or column by column (`"F"`).
        kind: A `"weight"` gets the layer's penalty and updater, a `"bias"` those for biases, a
            `"plain"` parameter the updater alone, and a `"statistic"` neither.
        axes: For each axis in Keras, the axis of `shape`; empty if they are the same.
        blocks: For each equal block along `block_axis` in Keras, its place in DL4J.
        dilation: The distance in Keras between the cells of the leading axes, with zeros between.
        log_std: Whether DL4J holds this variance as the base-10 logarithm of its root.
        added: What DL4J has added to each value.
    """

    name: str
    key: str
    shape: tuple[int, ...]
    order: Literal["C", "F"] = "C"
    kind: Literal["weight", "bias", "plain", "statistic"] = "weight"
    axes: tuple[int, ...] = ()
    blocks: tuple[int, ...] = ()
    block_axis: int = -1
    dilation: tuple[int, ...] = ()
    log_std: bool = False
    added: float = 0.0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def encoded(self) -> bool:
        """Whether `decode` rounds, so that `encode` may not give the same bits back."""
        return self.log_std or bool(self.added)

    def to_keras(self, stored: Array) -> Array:
        """Lay out a flat stretch, or an array of `shape`, as the Keras variable is."""
        array = stored.reshape(self.shape, order=self.order)
        array = self._reorder(array.transpose(self.axes) if self.axes else array, self.blocks)
        if not self.dilation:
            return np.ascontiguousarray(array)
        gaps = (*self.dilation, *(1,) * (array.ndim - len(self.dilation)))
        shape = [(size - 1) * gap + 1 for size, gap in zip(array.shape, gaps, strict=True)]
        if math.prod(shape) > MAX_DILATED_KERNEL:
            raise ValueError(
                f"Its dilated kernel is over the limit of {MAX_DILATED_KERNEL} values."
            )
        spread = np.zeros(shape, array.dtype)
        spread[self._cells] = array
        return spread

    def to_dl4j(self, array: Array) -> Array:
        """The inverse of `to_keras`: the flat stretch."""
        return self.in_dl4j_order(array).ravel()

    def in_dl4j_order(self, array: Array) -> Array:
        """An array whose C order is the flat stretch; where possible, a view of `array`."""
        array = self._reorder(array[self._cells], tuple(np.argsort(self.blocks)))
        array = array.transpose(np.argsort(self.axes)) if self.axes else array
        return array.T if self.order == "F" else array

    def decode(self, stored: Array) -> Array:
        """DL4J's values as Keras's."""
        if not self.encoded:
            return stored
        values = stored.astype("float64")
        with np.errstate(over="ignore"):
            return np.asarray((100**values if self.log_std else values) - self.added, stored.dtype)

    def encode(self, array: Array) -> Array:
        """Keras's values as DL4J's."""
        if not self.encoded:
            return array
        values = array.astype("float64") + self.added
        with np.errstate(divide="ignore"):
            return np.asarray(np.log10(values) / 2 if self.log_std else values, array.dtype)

    @property
    def _cells(self) -> tuple[slice, ...]:
        return tuple(slice(None, None, gap) for gap in self.dilation)

    def _reorder(self, array: Array, blocks: tuple[int, ...]) -> Array:
        if not blocks:
            return array
        parts = np.split(array, len(blocks), self.block_axis)
        return np.concatenate([parts[place] for place in blocks], self.block_axis)


Description = Callable[[Config, Release], Iterator[Parameter]]
_DESCRIPTIONS: dict[str, Description] = {}


def parameters_of(config: Config, release: Release = LATEST) -> list[Parameter]:
    """The parameters of one of DL4J's own layers, wrapped ones included, in the vector's order."""
    description = _DESCRIPTIONS.get(config.library_kind or "")
    return [] if description is None else list(description(config, release))


def _describes(*kinds: str) -> Callable[[Description], Description]:
    def register(description: Description) -> Description:
        _DESCRIPTIONS.update(dict.fromkeys(kinds, description))
        return description

    return register


def _sizes(config: Config) -> tuple[int, int]:
    return config.size("nin"), config.size("nout")


def _bias(config: Config, size: int, default: bool = True) -> Iterator[Parameter]:
    if config.flag("hasBias", default):
        yield Parameter("b", "bias", (size,), kind="bias")


def _affine(name: str, inputs: int, units: int) -> Iterator[Parameter]:
    yield Parameter(f"{name}W", f"{name}_kernel", (inputs, units), "F")
    yield Parameter(f"{name}b", f"{name}_bias", (units,), kind="bias")


def _space_first(name: str, key: str, *shape: int) -> Parameter:
    """A kernel that is (a, b, *space) in DL4J and (*space, b, a) in Keras."""
    return Parameter(name, key, shape, axes=(*range(2, len(shape)), 1, 0))


@_describes("DenseLayer", "OutputLayer", "RnnOutputLayer")
def _dense(config: Config, release: Release) -> Iterator[Parameter]:
    inputs, units = _sizes(config)
    yield Parameter("W", "kernel", (inputs, units), "F")
    yield from _bias(config, units)
    if config.flag("hasLayerNorm", False):
        yield Parameter("g", "gamma", (units,))


@_describes("CenterLossOutputLayer")
def _center_loss(config: Config, release: Release) -> Iterator[Parameter]:
    inputs, units = _sizes(config)
    yield Parameter("W", "kernel", (inputs, units), "F")
    yield Parameter("b", "bias", (units,), kind="bias")  # stored even without hasBias
    yield Parameter("cL", "centers", (units, inputs), kind="statistic")


@_describes("AutoEncoder")
def _autoencoder(config: Config, release: Release) -> Iterator[Parameter]:
    yield from _dense(config, release)
    if not release.has(Quirk.NO_VISIBLE_BIAS):
        yield Parameter("vb", "visible_bias", (config.size("nin"),), kind="plain")


@_describes("VariationalAutoencoder")
def _variational_autoencoder(config: Config, release: Release) -> Iterator[Parameter]:
    inputs, latent = _sizes(config)
    encoder = [inputs, *config.integers("encoderLayerSizes", minimum=1)]
    decoder = [latent, *config.integers("decoderLayerSizes", minimum=1)]
    for index, sizes in enumerate(pairwise(encoder)):
        yield from _affine(f"e{index}", *sizes)
    yield from _affine("pZXMean", encoder[-1], latent)
    yield from _affine("pZXLogStd2", encoder[-1], latent)
    for index, sizes in enumerate(pairwise(decoder)):
        yield from _affine(f"d{index}", *sizes)
    yield from _affine(
        "pXZ", decoder[-1], distribution_size(config.child("outputDistribution"), inputs)
    )


def distribution_size(distribution: Config, size: int) -> int:
    """The number of values that describe a reconstruction of `size` values."""
    kind = (distribution.library_kind or "").removesuffix("ReconstructionDistribution")
    if kind == "Composite":
        parts = distribution.children("reconstructionDistributions")
        return sum(map(distribution_size, parts, distribution.integers("distributionSizes")))
    if kind not in ("Gaussian", "Bernoulli", "Exponential", "LossFunctionWrapper", "LossWrapper"):
        raise ValueError(f"The distribution {distribution.java_class!r} is not supported.")
    return 2 * size if kind == "Gaussian" else size


@_describes("EmbeddingLayer", "EmbeddingSequenceLayer")
def _embedding(config: Config, release: Release) -> Iterator[Parameter]:
    count, size = _sizes(config)
    yield Parameter("W", "embeddings", (count, size), "F")
    yield from _bias(config, size, default=config.kind == "EmbeddingLayer")


@_describes("ElementWiseMultiplicationLayer")
def _element_wise(config: Config, release: Release) -> Iterator[Parameter]:
    yield Parameter("W", "kernel", (config.size("nin"),))
    yield Parameter("b", "bias", (config.size("nin"),), kind="bias")


@_describes("PReLULayer")
def _prelu(config: Config, release: Release) -> Iterator[Parameter]:
    yield Parameter("W", "alpha", tuple(size or 1 for size in prelu_shape(config)), "F")


@_describes(
    "Convolution1DLayer", "Convolution1D", "ConvolutionLayer", "Convolution2D", "Convolution3D"
)
def _convolution(config: Config, release: Release) -> Iterator[Parameter]:
    window, (inputs, filters) = Window.of(config), _sizes(config)
    yield from _bias(config, filters)
    if window.rank == 1 and not release.has(Quirk.OLD_1D_KERNEL):
        yield Parameter("W", "kernel", (*window.size, inputs, filters))
    else:
        yield _space_first("W", "kernel", filters, inputs, *window.size)


@_describes("DepthwiseConvolution2D")
def _depthwise(config: Config, release: Release) -> Iterator[Parameter]:
    size, inputs = Window.of(config).size, config.size("nin")
    multiplier = config.size("depthMultiplier")
    yield from _bias(config, inputs * multiplier)
    if release.has(Quirk.OLD_DEPTHWISE_KERNEL):
        yield _space_first("W", "kernel", multiplier, inputs, *size)
    else:
        yield Parameter("W", "kernel", (*size, inputs, multiplier))


@_describes("SeparableConvolution2D")
def _separable(config: Config, release: Release) -> Iterator[Parameter]:
    size, (inputs, filters) = Window.of(config).size, _sizes(config)
    multiplier = config.size("depthMultiplier")
    yield from _bias(config, filters)
    yield _space_first("W", "depthwise_kernel", multiplier, inputs, *size)
    yield _space_first("pW", "pointwise_kernel", filters, multiplier * inputs, 1, 1)


@_describes("Deconvolution2D", "Deconvolution3D")
def _deconvolution(config: Config, release: Release) -> Iterator[Parameter]:
    window, (inputs, filters) = Window.of(config), _sizes(config)
    yield from _bias(config, filters)
    if window.rank == 2:
        kernel = _space_first("W", "kernel", inputs, filters, *window.size)
    else:
        kernel = Parameter("W", "kernel", (*window.size, filters, inputs))
    # Keras cannot dilate a transposed convolution on every backend.
    yield replace(kernel, dilation=window.dilation) if window.dilated else kernel


@_describes("LocallyConnected1D", "LocallyConnected2D")
def _locally_connected(config: Config, release: Release) -> Iterator[Parameter]:
    (inputs, filters), rank = _sizes(config), spatial_rank(config)
    windows, cells = (math.prod(config.integers(key, rank)) for key in ("outputSize", "kernel"))
    yield Parameter("W", "kernel", (windows, inputs * cells, filters))
    yield from _bias(config, filters)


@_describes("PrimaryCapsules")
def _primary_capsules(config: Config, release: Release) -> Iterator[Parameter]:
    filters = config.size("channels") * config.size("capsuleDimensions")
    yield Parameter(
        "weight", "kernel", (*Window.of(config).size, config.size("inputChannels"), filters)
    )
    yield from (replace(bias, name="bias") for bias in _bias(config, filters))


@_describes("CapsuleLayer")
def _capsules(config: Config, release: Release) -> Iterator[Parameter]:
    shape = config.size("capsules"), config.size("capsuleDimensions")
    count, size = config.size("inputCapsules"), config.size("inputCapsuleDimensions")
    yield Parameter("weight", "kernel", (count, *shape, size))
    if config.flag("hasBias", False):
        yield Parameter("bias", "bias", shape, kind="bias")


def _projections(config: Config, *widths: int) -> Iterator[Parameter]:
    if config.flag("projectInput"):
        heads, size = config.size("nheads"), config.size("headSize")
        for name, width in zip(("query", "key", "value"), widths, strict=True):
            yield Parameter(f"W{name[0]}", f"{name}_kernel", (heads, size, width), axes=(2, 0, 1))
        yield Parameter("Wo", "output_kernel", (heads * size, config.size("nout")))


@_describes("SelfAttentionLayer", "LearnedSelfAttentionLayer")
def _self_attention(config: Config, release: Release) -> Iterator[Parameter]:
    inputs = config.size("nin")
    if config.kind.startswith("Learned"):
        yield Parameter("Q", "queries", (1, inputs, config.size("nqueries")), axes=(0, 2, 1))
    yield from _projections(config, inputs, inputs, inputs)


@_describes("RecurrentAttentionLayer")
def _recurrent_attention(config: Config, release: Release) -> Iterator[Parameter]:
    inputs, units = _sizes(config)
    yield Parameter("W", "kernel", (inputs, units))
    yield Parameter("RW", "recurrent_kernel", (units, units))
    yield from _projections(config, units, inputs, inputs)
    yield from _bias(config, units)


@_describes("AttentionVertex")
def _attention_vertex(config: Config, release: Release) -> Iterator[Parameter]:
    yield from _projections(
        config, *(config.size(f"nin{n}") for n in ("Queries", "Keys", "Values"))
    )


@_describes("OCNNOutputLayer")
def _one_class(config: Config, release: Release) -> Iterator[Parameter]:
    hidden = config.size("hiddenSize")
    yield Parameter("w", "kernel", (hidden, 1))
    yield Parameter("v", "hidden_kernel", (config.size("nin"), hidden), "F")
    yield Parameter("r", "radius", (1,), kind="plain")


@_describes("BatchNormalization")
def _batch_normalization(config: Config, release: Release) -> Iterator[Parameter]:
    shape, log_std = (config.size("nout"),), config.flag("useLogStd", False)
    if not config.flag("lockGammaBeta", False):
        yield Parameter("gamma", "gamma", shape, kind="plain")
        yield Parameter("beta", "beta", shape, kind="plain")
    yield Parameter("mean", "moving_mean", shape, kind="statistic")
    name = "log10stdev" if log_std else "var"
    added = config.number("eps") if not log_std and release.has(Quirk.EPSILON_IN_VARIANCE) else 0.0
    yield Parameter(name, "moving_variance", shape, kind="statistic", log_std=log_std, added=added)


@_describes("SimpleRnn")
def _simple_rnn(config: Config, release: Release) -> Iterator[Parameter]:
    inputs, units = _sizes(config)
    yield Parameter("W", "kernel", (inputs, units), "F")
    yield Parameter("RW", "recurrent_kernel", (units, units), "F")
    yield Parameter("b", "bias", (units,), kind="bias")
    if config.flag("hasLayerNorm", False):
        yield Parameter("g", "gain", (2, units))


@_describes("LSTM", "GravesLSTM")
def _lstm(config: Config, release: Release) -> Iterator[Parameter]:
    inputs, units = _sizes(config)
    yield Parameter("W", "kernel", (inputs, 4 * units), "F", blocks=_GATES)
    yield Parameter("RW", "recurrent_kernel", (units, 4 * units), "F", blocks=_GATES)
    if config.kind != "LSTM":
        yield Parameter("RW", "peephole_kernel", (3, units), blocks=_PEEPHOLES, block_axis=0)
    yield Parameter("b", "bias", (4 * units,), kind="bias", blocks=_GATES)


@_describes("GravesBidirectionalLSTM")
def _graves_bidirectional(config: Config, release: Release) -> Iterator[Parameter]:
    for suffix, direction in (("F", "forward"), ("B", "backward")):
        for each in _lstm(config, release):
            yield replace(each, name=each.name + suffix, key=f"{direction}_{each.key}")


@_describes("Bidirectional")
def _bidirectional(config: Config, release: Release) -> Iterator[Parameter]:
    for field, direction in (("fwd", "forward"), ("bwd", "backward")):
        for each in parameters_of(config.child(field), release):
            yield replace(each, name=field[0] + each.name, key=f"{direction}_{each.key}")


@_describes(
    *("FrozenLayer", "FrozenLayerWithBackprop", "FrozenVertex"),
    *("LastTimeStep", "MaskZeroLayer", "TimeDistributed"),
)
def _wrapper(config: Config, release: Release) -> Iterator[Parameter]:
    yield from parameters_of(wrapped_by(config), release)
