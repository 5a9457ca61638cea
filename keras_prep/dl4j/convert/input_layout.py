"""The shape of a network's input, worked out from the layers that read it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from keras_prep.dl4j.describe.config import MAX_INTEGER, Config
from keras_prep.dl4j.describe.layouts import channel_axis, image_shape, spatial_rank
from keras_prep.dl4j.describe.network import Network, Vertex
from keras_prep.dl4j.errors import blaming
from keras_prep.typing import Shape

_RECURRENT = ("LSTM", "GravesLSTM", "GravesBidirectionalLSTM", "SimpleRnn", "RnnOutputLayer")
_TIME_FOLDING = ("RnnToFeedForwardPreProcessor", "TimeDistributed")
_SEQUENCE_READING = (
    "RnnLossLayer",
    "LastTimeStepVertex",
    "ReverseTimeSeriesVertex",
    "MaskZeroLayer",
)
_SPATIAL = (
    *("Convolution", "Deconvolution", "Separable", "Depthwise", "LocalResponse"),
    *("Subsampling", "Pooling1D", "Pooling2D", "PoolHelper"),
    *("Upsampling", "ZeroPadding", "Cropping", "CnnLossLayer", "Cnn3DLossLayer"),
)
_FLATTENING = ("CnnTo", "Cnn3DTo", "TensorFlowCnnTo")
# These keep the rank, and so let the layers after them speak.
_RESIZING = ("MergeVertex", "SubsetVertex", "ConcatZeros", "ShapeMatchVertex")
_RANK_CHANGING = ("Reshape", "Permute", "L2Vertex", "Duplicate")


@dataclass(frozen=True)
class InputLayout:
    """What is known of an array in DL4J's layout."""

    shape: Shape  # after the batch axis
    channel_axis: int | None = 1
    token_ids: bool = False
    any_rank: bool = False  # only the number of channels is known

    @classmethod
    def with_channels(cls, rank: int, axis: int, size: int | None) -> "InputLayout":
        return cls(tuple(size if i == axis else None for i in range(1, rank)), axis)

    @property
    def channels(self) -> int | None:
        return None if self.channel_axis is None else self.shape[self.channel_axis - 1]

    def resized(self, channels: int | None) -> "InputLayout":
        resized = InputLayout.with_channels(len(self.shape) + 1, self.channel_axis or 1, channels)
        return replace(resized, any_rank=self.any_rank)


def infer_input_layouts(network: Network) -> dict[str, InputLayout | None]:
    """Pass what each vertex needs of its input back to its sources, last vertex first."""
    vertices = {vertex.name: vertex for vertex in network.vertices}
    needs: dict[str, InputLayout | None] = dict.fromkeys([*network.inputs, *vertices])
    for vertex in reversed(network.vertices):
        layout = needs[vertex.name]
        merged = None if layout is None else layout.channels
        with blaming(vertex.name, vertex.config.kind):
            for config in reversed(list(_path(vertex))):
                layout = _needed_before(config, layout)
        if layout is not None and merged and vertex.config.kind == "MergeVertex":
            # If all its inputs but one state their width, that one has the rest.
            widths = [_width(vertices.get(name)) for name in vertex.sources]
            if widths.count(0) == 1 and merged > sum(widths):
                source = vertex.sources[widths.index(0)]
                needs[source] = _combine(layout.resized(merged - sum(widths)), needs[source])
        for source in vertex.sources:
            needs[source] = _combine(layout, needs[source])
        if vertex.config.kind == "DuplicateToTimeSeriesVertex":
            name = vertex.config.text("inputName")
            needs[name] = needs.get(name) or InputLayout((None, None))
    found = {name: needs[name] for name in network.inputs}
    return {name: None if need and need.any_rank else need for name, need in found.items()}


def _path(vertex: Vertex) -> Iterator[Config]:
    """A vertex's parts, up to the first layer with weights."""
    for config in vertex.parts():
        yield config
        if config.kind in _RECURRENT:
            return


def _width(vertex: Vertex | None) -> int:
    """The number of features that a vertex puts out, or zero if it does not say."""
    parts = [] if vertex is None else list(vertex.config.walk())
    width = parts[-1].fields.get("nout") if parts else None
    joined = sum(part.fields.get("mode") == "CONCAT" for part in parts)
    return width << joined if isinstance(width, int) else 0


def _combine(first: InputLayout | None, second: InputLayout | None) -> InputLayout | None:
    if first is None or second is None:
        return first or second
    if len(first.shape) != len(second.shape):
        return second if first.any_rank else first
    shape = tuple(a or b for a, b in zip(first.shape, second.shape, strict=True))
    return replace(first, shape=shape, token_ids=first.token_ids or second.token_ids)


def _needed_before(config: Config, after: InputLayout | None) -> InputLayout | None:
    """The input that an object needs, given what is needed of its output."""
    kind = config.library_kind or ""
    passed_on = None if after is None else after.channels
    size = config.integer("nin", 0) or None

    if kind == "EmbeddingSequenceLayer":
        fixed = not config.flag("inferInputLength", False)
        return InputLayout((config.size("inputLength") if fixed else None,), None, token_ids=True)
    if kind == "EmbeddingLayer":
        return InputLayout((1,))
    if kind == "PReLULayer":
        shared = config.integers("sharedAxes") if config.has("sharedAxes") else ()
        sizes = enumerate(config.integers("inputShape", minimum=1), 1)
        own = InputLayout(tuple(None if axis in shared else n for axis, n in sizes))
        return _combine(after, own) if own.shape else None
    if kind in _RECURRENT:
        return InputLayout.with_channels(3, channel_axis(config, 3), size)
    if kind in _TIME_FOLDING:
        return InputLayout.with_channels(3, channel_axis(config, 3), passed_on)
    if kind in _SEQUENCE_READING:
        if after is not None and len(after.shape) == 2:
            return after
        return InputLayout.with_channels(3, channel_axis(config, 3), passed_on)
    if kind.startswith(_SPATIAL):
        rank = spatial_rank(config) + 2
        if not size and after is not None and len(after.shape) == rank - 1:
            return after.resized(passed_on)
        if not size and after is not None and after.any_rank:
            # Global pooling keeps axis 1, which is the channels only if they come first.
            size = passed_on if channel_axis(config, rank) == 1 else None
        return InputLayout.with_channels(rank, channel_axis(config, rank), size)
    if kind.startswith(_FLATTENING):
        channels, *space = (n or None for n in image_shape(config))
        last = kind != "CnnToRnnPreProcessor" and channel_axis(config, 3) != 1
        return (
            InputLayout((*space, channels), len(space) + 1)
            if last
            else InputLayout((channels, *space))
        )
    if kind.startswith("FeedForwardToCnn"):
        return InputLayout((math.prod(image_shape(config)) or None,))
    if kind == "RnnToCnnPreProcessor":
        size = math.prod(image_shape(config)) or None
        return InputLayout.with_channels(3, channel_axis(config, 3), size)
    if kind in ("FeedForwardToRnnPreProcessor", "RepeatVector", "DuplicateToTimeSeriesVertex"):
        return InputLayout((passed_on,))
    if kind == "KerasFlattenRnnPreprocessor":
        steps = abs(config.integer("tsLength", minimum=-MAX_INTEGER))
        return InputLayout((config.size("depth"), steps or None))
    if kind == "ReshapePreprocessor":
        shape = config.integers("inputShape", minimum=-1)
        shape = shape[1:] if config.flag("hasMiniBatchDimension", False) else shape
        return InputLayout(tuple(n if n > 0 else None for n in shape), None) if shape else None
    if kind == "GlobalPoolingLayer":
        if not config.has("poolingDimensions"):
            return InputLayout((passed_on,), any_rank=True)
        pooled = config.integers("poolingDimensions")
        layouts = {(2,): (3, 1), (2, 3): (4, 1), (1, 2): (4, 3), (2, 3, 4): (5, 1)}
        return InputLayout.with_channels(*layouts[pooled], passed_on) if pooled in layouts else None
    if kind.startswith(_RANK_CHANGING):
        return None
    if kind in _RESIZING:
        return None if after is None else after.resized(None)
    if kind == "BatchNormalization" and after is not None:
        return _combine(after, after.resized(size))
    if kind in ("BatchNormalization", "DropoutLayer", "LossLayer", "Bidirectional") or not size:
        return after
    return InputLayout((size,))
