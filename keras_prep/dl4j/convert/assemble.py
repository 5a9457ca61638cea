"""Running the converters over a network, and joining what they make into a model."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import keras

from keras_prep.dl4j.convert import converters  # noqa: F401 - registers them
from keras_prep.dl4j.convert.activations import unknown_activations
from keras_prep.dl4j.convert.conversion import Conversion
from keras_prep.dl4j.convert.input_layout import infer_input_layouts
from keras_prep.dl4j.convert.inputs import (
    InputShape,
    add_image_mask_input,
    add_mask_input,
    make_input,
    shape_conflict,
    shapes_by_input,
)
from keras_prep.dl4j.convert.names import Names
from keras_prep.dl4j.convert.node import Node
from keras_prep.dl4j.convert.registry import find_converter
from keras_prep.dl4j.convert.scaling import denormalize, normalize
from keras_prep.dl4j.convert.signal import Signal, axis_order
from keras_prep.dl4j.describe.config import Config
from keras_prep.dl4j.describe.network import Network, Vertex
from keras_prep.dl4j.describe.release import Release
from keras_prep.dl4j.errors import MissingFactError, Unsupported, blaming
from keras_prep.dl4j.read.arrays import Parameters
from keras_prep.dl4j.read.normalizer import Normalizer, Scaling
from keras_prep.typing import Tensor


@dataclass(frozen=True)
class Output:
    """One output of the model, as the model returns it."""

    vertex: Vertex
    signal: Signal
    scaling: Scaling | None


def find_unsupported(network: Network) -> list[Unsupported]:
    """List every part of the network that has no converter."""
    found = []
    for vertex in network.vertices:
        with blaming(vertex.name, vertex.config.kind):
            for part in vertex.parts():
                missing = unknown_activations(part) if find_converter(part) else [part]
                found += [Unsupported(vertex.name, config.java_class) for config in missing]
    return list(dict.fromkeys(found))


class Assembly:
    """Converts a network in steps: `add_inputs`, `add_vertex` for each in order, `finish`."""

    def __init__(
        self,
        network: Network,
        parameters: Parameters,
        normalizer: Normalizer | None,
        *,
        channels_last: bool = False,
        dl4j_version: str | None = None,
        for_training: bool = False,
    ) -> None:
        names = Names([*network.inputs, *(vertex.name for vertex in network.vertices)])
        release = Release.of(network, parameters.header, dl4j_version)
        self.conversion = Conversion(network, parameters, release, names, for_training)
        self.signals: dict[str, Signal] = {}
        self.given: list[Signal] = []  # the data inputs, as the model takes them
        self.outputs: list[Output] = []
        self._network = network
        self._normalizer = normalizer or Normalizer("none", {})
        self._channels_last = channels_last
        self._inputs: list[Tensor] = []
        self._shape_conflict: str | None = None
        sides = (
            (self._normalizer.features, network.inputs),
            (self._normalizer.labels, network.outputs),
        )
        if any(not 0 <= index < len(names) for scalings, names in sides for index in scalings):
            raise ValueError("The normalizer is for more inputs or outputs than the network has.")

    def add_inputs(self, input_shape: InputShape | None, masks: bool = False) -> None:
        given = shapes_by_input(input_shape, self._network.inputs)
        layouts = infer_input_layouts(self._network)
        mask_inputs = []
        for index, name in enumerate(self._network.inputs):
            node, layout = self._plain_node(name), layouts[name]
            scaling = self._normalizer.features.get(index)
            if layout and layout.shape[:1] == (None,) and scaling and scaling.centre.ndim:
                layout = replace(layout, shape=(scaling.centre.size, *layout.shape[1:]))
            conflict = shape_conflict(name, layout, given.get(name), self._channels_last)
            self._shape_conflict = self._shape_conflict or conflict
            with self._blaming(name, "input"):
                x = make_input(node, layout, given.get(name), self._channels_last)
                self._inputs.append(x.tensor)
                self.given.append(x)
                if masks:
                    x, mask = add_mask_input(node, x, layout)
                    mask_inputs += [] if mask is None else [mask]
                self.signals[name] = x if scaling is None else normalize(node, x, scaling)
            self.conversion.inputs[name] = self.signals[name]
        if masks and not mask_inputs and "GlobalPoolingLayer" in self._network.kinds:
            for name in self._network.inputs:
                x, mask = add_image_mask_input(self._plain_node(name), self.signals[name])
                self.signals[name] = self.conversion.inputs[name] = x
                mask_inputs += [] if mask is None else [mask]
        if masks and not mask_inputs:
            raise ValueError(
                "masks=True is for sequences, or for images before global pooling, and this "
                "network has no such input."
            )
        self._inputs += mask_inputs

    def add_vertex(self, vertex: Vertex) -> None:
        node = Node(
            self.conversion,
            vertex.name,
            vertex.config,
            vertex.settings,
            vertex.frozen,
            cut_off=vertex.name not in self._network.reached_by_gradients,
        )
        inputs = [self.signals[source] for source in vertex.sources]
        with self._blaming(vertex.name, vertex.config.kind):
            if vertex.preprocessor is not None:
                inputs = [node.convert(vertex.preprocessor, *inputs, role="preprocess")]
            self.signals[vertex.name] = node.convert(vertex.config, *inputs)
        self.conversion.unplaced.clear()

    def finish(self) -> keras.Model:
        self.conversion.parameters.expect_end()
        vertices = {vertex.name: vertex for vertex in self._network.vertices}
        inputs = {tensor.name for tensor in self._inputs}
        for index, name in enumerate(self._network.outputs):
            node, x = self._plain_node(name), self.signals[name]
            scaling = self._normalizer.labels.get(index)
            with blaming(name, "output"):
                if scaling is not None:
                    x = denormalize(node, x, scaling)
                last = x.channel_axis if self._channels_last else None
                x = node.arrange(x, axis_order(x.rank, last))
                if len(self._network.outputs) > 1:
                    x = self._name_output(name, x)
                elif x.tensor.name in inputs:  # a vertex that does nothing still needs an output
                    x = node.apply(keras.layers.Identity(), x)
            self.outputs.append(Output(vertices[name], x, scaling))
        outputs = [output.signal.tensor for output in self.outputs]
        try:
            return keras.Model(_unwrap(self._inputs), _unwrap(outputs), name=self._network.kind)
        except RecursionError:
            raise ValueError(
                "The network is too deep for Keras at Python's recursion limit; raise that with "
                "sys.setrecursionlimit."
            ) from None

    def _name_output(self, name: str, x: Signal) -> Signal:
        """End in a layer with DL4J's name: Keras matches a dict of labels to those layers."""
        names = self.conversion.names
        bearer = self.conversion.layers.get(names.own(name))
        if bearer is not None:
            if bearer.output is x.tensor:
                return x
            bearer.name = names.fresh(f"{bearer.name}_layer")
        last = keras.layers.Identity(dtype=x.tensor.dtype)
        x = self._plain_node(name).apply(last, x, "output")
        last.name = names.own(name)
        return x

    @contextmanager
    def _blaming(self, name: str, kind: str) -> Iterator[None]:
        """Like `blaming`, but an `input_shape` that the file did not lead us to expect is first."""
        try:
            with blaming(name, kind):
                yield
        except ValueError as error:
            if self._shape_conflict is None or isinstance(error, MissingFactError):
                raise
            raise ValueError(f"{self._shape_conflict} In DL4J's layout, at {error}") from error

    def _plain_node(self, name: str) -> Node:
        nothing = Config("", {})
        return Node(self.conversion, name, nothing, nothing)


def _unwrap(tensors: list[Tensor]) -> Tensor:
    return tensors[0] if len(tensors) == 1 else tensors
