"""The network that is being written."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import keras

from keras_prep.dl4j.convert.names import unused_name
from keras_prep.dl4j.errors import Notes
from keras_prep.dl4j.write.flow import Flow, Json, Refusal, java, kind_of
from keras_prep.typing import Shape

_SLICING = ("ReverseTimeSeriesVertex", "SubsetVertex", "UnstackVertex")
_HANDING_ON = ("ActivationLayer", "Cropping1D", "DropoutLayer")


@dataclass
class Vertex:
    """A layer, with its preprocessors and its weights by their keys, or a graph vertex."""

    config: Json
    sources: tuple[str, ...]
    preprocessors: tuple[Json, ...] = ()
    weights: Mapping[str, Any] = field(default_factory=dict)
    frozen: bool = False
    helper: bool = False  # it stands for no Keras layer of its own
    needs_gradient: bool = False  # it, or something before it, acts differently in training

    @property
    def is_layer(self) -> bool:
        return ".layers." in self.config["@class"]


@dataclass
class Scope:
    """The current layer, and what the layers around it have settled for it."""

    name: str = ""
    frozen: bool = False
    exact: bool = False  # inside a MaskZero
    training: bool | None = None


class Builder:
    """Collects vertices. Those that no output needs are dropped later, so a spare one is free."""

    def __init__(self) -> None:
        self.inputs: dict[str, Flow] = {}
        self.vertices: dict[str, Vertex] = {}
        self.notes = Notes()
        self.gap_sensitive: list[str] = []  # the layers that need the real steps side by side
        self.scope = Scope()
        self._made: dict[Any, Any] = {}

    def note(self, text: str) -> None:
        """Record a training setting of the current layer that does not carry over."""
        self.notes.add(text, self.scope.name or None)

    def once(self, key: Any, make: Callable[[], Any]) -> Any:
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def layer(
        self,
        config: Json,
        x: Flow,
        weights: Mapping[str, Any] | None = None,
        *,
        shape: Shape | None = None,
        role: str | None = None,
        frozen: bool = False,
    ) -> Flow:
        """Add a layer. One that has a `role` is a helper, and gets it as a suffix to its name."""
        frozen = bool(weights) and (frozen or self.scope.frozen)
        vertex = Vertex(config, (x.vertex,), x.pending, weights or {}, frozen, role is not None)
        return self._add(vertex, [x], shape, role)

    def vertex(
        self, config: Json, *inputs: Flow, shape: Shape | None = None, role: str | None = None
    ) -> Flow:
        """Add a graph vertex. As for `layer`, the axes stay in their order if the rank stays."""
        if kind_of(config) in _SLICING and self._has_holes(inputs[0].vertex):
            copy = java("graph.ScaleVertex", scaleFactor=1.0)
            inputs = (self.vertex(copy, inputs[0], role="copy"),)
        return self._add(Vertex(config, tuple(map(self.settle, inputs))), inputs, shape, role)

    def _has_holes(self, name: str) -> bool:
        """`Upsampling1D` returns a part of a larger array. ND4J's later slices of it are empty."""
        vertex = self.vertices.get(name)
        if vertex is not None and kind_of(vertex.config) in _HANDING_ON:
            return self._has_holes(vertex.sources[0])
        return vertex is not None and kind_of(vertex.config) == "Upsampling1D"

    def needs_gradient(self, x: Flow) -> bool:
        return x.vertex in self.vertices and self.vertices[x.vertex].needs_gradient

    def settle(self, x: Flow) -> str:
        """The name of a vertex that has applied the pending preprocessors."""
        if not x.pending:
            return x.vertex
        config = java("graph.PreprocessorVertex", preProcessor=composed(x.pending))
        vertex = Vertex(config, (x.vertex,))
        return str(self.once(repr(vertex), lambda: self._add(vertex, [x], None, "layout").vertex))

    def _add(
        self, vertex: Vertex, inputs: Sequence[Flow], shape: Shape | None, role: str | None
    ) -> Flow:
        for x in inputs:
            if x.obstacle:
                raise Refusal(x.obstacle)
        trains = (vertex.weights and not vertex.frozen) or "idropout" in vertex.config
        vertex.needs_gradient = trains or any(map(self.needs_gradient, inputs))
        base = self.scope.name if role is None else f"{self.scope.name}_{role}"
        name = unused_name(base, self.vertices, self.inputs)
        self.vertices[name], first = vertex, inputs[0]
        shape = tuple(shape or first.shape)
        axes = first.axes if len(shape) == first.rank else tuple(range(len(shape)))
        return Flow(name, shape, axes, batches=first.batches)


def composed(preprocessors: Sequence[Json]) -> Json | None:
    # Alone, the one that unfolds time throws on the gradient of a single step.
    if len(preprocessors) < 2 and "FeedForwardToRnn" not in repr(preprocessors):
        return preprocessors[0] if preprocessors else None
    return java("preprocessor.ComposableInputPreProcessor", inputPreProcessors=list(preprocessors))


def weights_of(layer: keras.Layer, *keys: str) -> dict[str, Any]:
    """Those of the named weights that a layer has. A kernel includes what LoRA has added."""
    return {key: value for key in keys if (value := getattr(layer, key, None)) is not None}
