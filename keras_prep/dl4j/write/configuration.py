"""From the collected vertices to `configuration.json` and the vector of parameters."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from keras_prep.dl4j.describe.config import WRAPPING_FIELDS, Config
from keras_prep.dl4j.describe.parameters import Parameter, parameters_of
from keras_prep.dl4j.read.arrays import Array
from keras_prep.dl4j.write.activations import IDENTITY
from keras_prep.dl4j.write.archive import Vector, values_of
from keras_prep.dl4j.write.builder import Vertex, composed
from keras_prep.dl4j.write.flow import Json, java, kind_of
from keras_prep.dl4j.write.fusion import fuse

_COUNTS = {"iterationCount": 0, "epochCount": 0}
_NETWORK: Json = {
    "backpropType": "Standard",
    "cacheMode": "NONE",
    "inferenceWorkspaceMode": "ENABLED",
    "trainingWorkspaceMode": "ENABLED",
    "tbpttFwdLength": 20,
    "tbpttBackLength": 20,
    "validateOutputLayerConfig": True,
    **_COUNTS,
}
_TRAINING = {
    "cacheMode": "NONE",
    "optimizationAlgo": "STOCHASTIC_GRADIENT_DESCENT",
    "maxNumLineSearchIterations": 5,
    "miniBatch": True,
    "minimize": True,
    "seed": 1,
    "variables": [],
    **_COUNTS,
}


class Network:
    """The vertices that the outputs need, in an order in which each follows its sources."""

    def __init__(
        self, inputs: Sequence[str], vertices: dict[str, Vertex], outputs: Sequence[str]
    ) -> None:
        needed = set(outputs)
        for name in reversed(vertices):
            needed.update(vertices[name].sources if name in needed else ())
        self.inputs, self.outputs = list(inputs), list(outputs)
        self.vertices = {name: vertex for name, vertex in vertices.items() if name in needed}
        self.outputs = fuse(self.vertices, self.outputs)

    @property
    def is_stack(self) -> bool:
        """Whether a MultiLayerNetwork can hold it."""
        first, *others = self.vertices.values()
        # These two can hand on the caller's own array, which DL4J then overwrites or refuses.
        if kind_of(first.config) == "ActivationLayer" or (
            kind_of(first.config) == "DropoutLayer"
            and (others[0].preprocessors or not others[0].weights)
        ):
            return False
        links = zip([*self.inputs, *self.vertices], self.vertices.values(), strict=False)
        return len(self.inputs) == len(self.outputs) == 1 and all(
            vertex.is_layer and vertex.sources == (before,) for before, vertex in links
        )

    def parameters(self) -> Vector:
        slots = [
            (parameter, vertex.weights[parameter.key])
            for vertex in self.vertices.values()
            for parameter in _parameters(vertex)
        ]
        return Vector(sum(parameter.size for parameter, _ in slots), _pieces(slots))

    def configuration(self, as_stack: bool, updating: Json, data_type: str) -> Json:
        """`updating` holds the optimizer's part of each layer."""
        vertices = self.vertices if as_stack else self._sparing_the_inputs()
        settings = {**_TRAINING, "dataType": data_type}
        reached = self._reached_by_gradients(vertices)

        def layer(name: str) -> Json:
            vertex = vertices[name]
            config = _completed(vertex.config, name, updating)
            if name not in reached or (vertex.frozen and not vertex.needs_gradient):
                config = java("layers.misc.FrozenLayer", layer=config, layerName=name)
            elif vertex.frozen:
                config = java(
                    "layers.misc.FrozenLayerWithBackprop", layerName=name, underlying=config
                )
            # DL4J ignores `useLogStd`, and goes by the names in this list.
            names = [each.name for each in _parameters(vertex) if "useLogStd" in vertex.config]
            return {**settings, "layer": config, "variables": names}

        def graph_vertex(name: str) -> Json:
            vertex = vertices[name]
            if vertex.is_layer:
                preprocessor = composed(vertex.preprocessors)
                return java("graph.LayerVertex", layerConf=layer(name), preProcessor=preprocessor)
            frozen = java("graph.FrozenVertex", underlying=vertex.config)
            return vertex.config if name in reached else frozen

        if as_stack:
            before = (composed(vertex.preprocessors) for vertex in vertices.values())
            return {
                "confs": list(map(layer, vertices)),
                **_NETWORK,  # DL4J's setter for the epoch needs the layers to have been read
                "dataType": data_type,
                "inputPreProcessors": {str(i): each for i, each in enumerate(before) if each},
            }
        order = [*self.inputs, *vertices]
        return _NETWORK | {
            "dataType": data_type,
            "defaultConfiguration": settings,
            "networkInputs": self.inputs,
            "networkOutputs": self.outputs,
            "topologicalOrder": list(range(len(order))),
            "topologicalOrderStr": order,
            "vertexInputs": {name: vertex.sources for name, vertex in vertices.items()},
            "vertices": {name: graph_vertex(name) for name in vertices},
        }

    def _reached_by_gradients(self, vertices: dict[str, Vertex]) -> set[str]:
        """DL4J throws at a vertex that gets no gradient, unless that vertex is frozen."""
        reached = set(self.outputs)
        for name, vertex in reversed(vertices.items()):
            stops = vertex.frozen and not vertex.needs_gradient
            if name in reached and not stops and "Embedding" not in kind_of(vertex.config):
                reached.update(vertex.sources)
        return reached

    def _sparing_the_inputs(self) -> dict[str, Vertex]:
        """At inference, an `ActivationLayer` overwrites an input that other vertices still need."""
        borrowed, vertices = set(self.inputs), {}
        for name, vertex in self.vertices.items():
            kind = kind_of(vertex.config)
            if vertex.sources[0] in borrowed and kind == "ActivationLayer":
                copy = f"{name}/copy"  # Keras allows no slash in a name
                vertices[copy] = Vertex(java("graph.ScaleVertex", scaleFactor=1), vertex.sources)
                vertex = replace(vertex, sources=(copy,))
            elif vertex.sources[0] in borrowed and kind in ("DropoutLayer", "PreprocessorVertex"):
                borrowed.add(name)
            vertices[name] = vertex
        return vertices


def _completed(config: Json, name: str, updating: Json) -> Json:
    """A layer with its name, and with the fields without which DL4J takes it for an old one."""
    wrapped = {k: _completed(v, name, updating) for k, v in config.items() if k in WRAPPING_FIELDS}
    config = {**config, **wrapped, "layerName": name}
    if "nin" not in config:
        return config
    lists = ("regularization", "regularizationBias")
    return {
        "@class": config["@class"],
        "activationFn": IDENTITY,
        "weightInitFn": java("org.deeplearning4j.nn.weights.WeightInitXavier"),
        **updating,
        **config,
        **{key: [*config.get(key, ()), *updating.get(key, ())] for key in lists},
    }


def _parameters(vertex: Vertex) -> list[Parameter]:
    return parameters_of(Config.parse(vertex.config, "A layer"))


def _pieces(slots: list[tuple[Parameter, Any]]) -> Iterator[Array]:
    for parameter, weight in slots:
        # The reshape adds the unit axes where a layer has become a convolution of higher rank.
        shape = [parameter.shape[axis] for axis in parameter.axes] or parameter.shape
        yield replace(parameter, dilation=()).in_dl4j_order(values_of(weight).reshape(shape))
