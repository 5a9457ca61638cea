"""A MultiLayerNetwork or ComputationGraph as one list of vertices."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

from keras_prep.dl4j.describe.config import Config
from keras_prep.dl4j.describe.graph_order import parameter_order

MAX_VERTICES = 2000
MAX_PARTS = 5 * MAX_VERTICES


@dataclass(frozen=True)
class Vertex:
    """A layer or graph vertex, with the preprocessor in front of it."""

    name: str
    sources: tuple[str, ...]
    config: Config
    preprocessor: Config | None
    settings: Config  # the NeuralNetConfiguration around a layer
    frozen: bool = False

    @property
    def stops_gradients(self) -> bool:
        return self.frozen or self.config.library_kind in ("FrozenLayer", "FrozenVertex")

    def parts(self) -> Iterator[Config]:
        """Yield each Java object that data passes through, in that order."""
        if self.preprocessor is not None:
            yield from self.preprocessor.walk()
        yield from self.config.walk()


@dataclass(frozen=True)
class Network:
    """A network whose vertices are in the order of their parameters, each after its sources."""

    inputs: tuple[str, ...]
    vertices: tuple[Vertex, ...]
    outputs: tuple[str, ...]
    settings: Config

    @property
    def kind(self) -> str:
        return self.settings.java_class

    @cached_property
    def kinds(self) -> frozenset[str]:
        """The classes of all its parts."""
        return frozenset(part.kind for part in self.parts())

    @cached_property
    def reached_by_gradients(self) -> frozenset[str]:
        """The vertices with a path to an output on which no frozen one stops the gradient."""
        reached = set(self.outputs)
        for vertex in reversed(self.vertices):
            if vertex.name in reached and not vertex.stops_gradients:
                reached.update(vertex.sources)
        return frozenset(reached)

    def vertex(self, name: str) -> Vertex | None:
        """The vertex of that name. An input has none."""
        return next((vertex for vertex in self.vertices if vertex.name == name), None)

    def parts(self) -> Iterator[Config]:
        for vertex in self.vertices:
            yield from vertex.parts()


def parse_network(configuration: Any) -> Network:
    """Describe the network in a parsed `configuration.json`."""
    if isinstance(configuration, dict) and "confs" in configuration:
        network = _describe_stack(Config("MultiLayerNetwork", configuration))
    elif isinstance(configuration, dict) and "vertices" in configuration:
        network = _describe_graph(Config("ComputationGraph", configuration))
    else:
        raise ValueError("configuration.json describes no MultiLayerNetwork or ComputationGraph.")
    if next(islice(network.parts(), MAX_PARTS, None), None) is not None:
        raise ValueError(f"The network has over {MAX_PARTS} layers, wrappers and preprocessors.")
    return network


def _describe_stack(root: Config) -> Network:
    entries = root.fields["confs"]
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        root.reject("confs", "a list of objects")
    _check_count(len(entries))
    preprocessors = root.section("inputPreProcessors")
    if stray := preprocessors.fields.keys() - map(str, range(len(entries))):
        raise ValueError(f"A preprocessor precedes layer {min(stray)!r}, which does not exist.")

    vertices = []
    names = {"input": None}
    for index, entry in enumerate(entries):
        settings = Config("NeuralNetConfiguration", entry)
        layer = settings.child("layer")
        given = (part.text("layerName") for part in layer.walk() if part.has("layerName"))
        name = next(given, f"layer{index}")
        while name in names:  # a MultiLayerNetwork may repeat a name
            name = f"{name}_{index}"
        preprocessor = preprocessors.child(str(index)) if preprocessors.has(str(index)) else None
        vertices.append(Vertex(name, (next(reversed(names)),), layer, preprocessor, settings))
        names[name] = None
    return Network(("input",), tuple(vertices), (vertices[-1].name,), root)


def _describe_graph(root: Config) -> Network:
    entries, connections = root.section("vertices"), root.section("vertexInputs")
    inputs, outputs = root.texts("networkInputs"), root.texts("networkOutputs")
    _check_count(len(entries.fields))
    if not 0 < len(set(inputs) - entries.fields.keys()) == len(inputs) <= MAX_VERTICES:
        root.reject("networkInputs", "a list of names that nothing else has")
    if not 0 < len(set(outputs) & entries.fields.keys()) == len(outputs):
        root.reject("networkOutputs", "a list of different vertices")
    sources = {name: connections.texts(name) for name in entries.fields}
    for name, names in sources.items():
        if not 0 < len(names) <= MAX_VERTICES:
            raise ValueError(f"Vertex {name!r} has {len(names)} inputs.")
    stored = root.texts("topologicalOrderStr") if root.has("topologicalOrderStr") else None
    vertices = tuple(
        _describe_vertex(name, sources[name], entries.child(name))
        for name in parameter_order(inputs, sources, stored)
    )
    return Network(inputs, vertices, outputs, root)


def _describe_vertex(name: str, sources: tuple[str, ...], config: Config) -> Vertex:
    inner = next(part for part in config.walk() if part.library_kind != "FrozenVertex")
    if inner.library_kind != "LayerVertex":
        return Vertex(name, sources, config, None, Config("NeuralNetConfiguration", {}))
    settings = inner.section("layerConf")
    preprocessor = inner.child("preProcessor") if inner.has("preProcessor") else None
    return Vertex(name, sources, settings.child("layer"), preprocessor, settings, inner != config)


def _check_count(count: int) -> None:
    if not 0 < count <= MAX_VERTICES:
        raise ValueError(f"The network has {count} layers; it may have 1 to {MAX_VERTICES}.")
