"""`load_decoder`."""

from dataclasses import replace

import keras

from keras_prep import layers
from keras_prep.dl4j.convert.assemble import Assembly
from keras_prep.dl4j.convert.converters.dense import affine
from keras_prep.dl4j.convert.inputs import InputShape
from keras_prep.dl4j.convert.node import Node
from keras_prep.dl4j.convert.scaling import denormalize
from keras_prep.dl4j.convert.signal import Signal
from keras_prep.dl4j.convert.weights import pick
from keras_prep.dl4j.describe.config import Config
from keras_prep.dl4j.describe.network import parse_network
from keras_prep.dl4j.describe.parameters import distribution_size
from keras_prep.dl4j.errors import blaming
from keras_prep.dl4j.read.archive import Source, open_archive

_KIND = "VariationalAutoencoder"


def load_decoder(
    path: Source,
    layer: str | None = None,
    *,
    input_shape: InputShape | None = None,
    normalize: bool = True,
    dl4j_version: str | None = None,
) -> keras.Model:
    """Load the decoder of a `VariationalAutoencoder` layer, whose encoder `load_model` gives.

    The model takes latent values and returns the mean of the reconstruction, as DL4J's
    `generateAtMeanGivenZ` does. It is not compiled. The other arguments are those of `load_model`.

    Args:
        layer: The layer's name, which is needed only if the network has several such layers.
        normalize: Whether a reconstruction of the network's input is in the units of the raw
            features, if the file holds a normalizer.
    """
    with open_archive(path) as archive:
        network = parse_network(archive.configuration())
        found = [v for v in network.vertices if any(p.library_kind == _KIND for p in v.parts())]
        chosen = [vertex for vertex in found if layer in (None, vertex.name)]
        if len(chosen) != 1:
            raise ValueError(
                f"`layer` should name one of the network's {_KIND} layers, which are "
                f"{[vertex.name for vertex in found]}. Received: {layer!r}"
            )
        (vertex,), normalizer = chosen, archive.normalizer() if normalize else None
        assembly = Assembly(network, archive.parameters(), normalizer, dl4j_version=dl4j_version)
        assembly.add_inputs(input_shape)
        for each in network.vertices[: network.vertices.index(vertex) + 1]:
            assembly.add_vertex(each)
    slots = [slot for slot in assembly.conversion.slots if slot.owner.name == vertex.name]
    weights = {slot.parameter.key: keras.ops.convert_to_numpy(slot.variable) for slot in slots}
    config = slots[0].owner.config
    node = Node(assembly.conversion, vertex.name, config, vertex.settings, role="decoder")
    latent = keras.Input((config.size("nout"),), name=node.conversion.names.fresh("latent"))
    x = Signal.of(latent, 1)
    with blaming(vertex.name, _KIND):
        for index in range(len(config.integers("decoderLayerSizes"))):
            x = affine(
                node, x, pick(weights, f"d{index}_kernel", f"d{index}_bias"), node.activation()
            )
        x = affine(node, x, pick(weights, "pXZ_kernel", "pXZ_bias"), None)
        x = _mean(node, x, config.child("outputDistribution"), config.size("nin"), 0)
        scalings = normalizer.features if normalizer and vertex.preprocessor is None else {}
        for index, scaling in scalings.items():
            if vertex.sources == (network.inputs[index],):
                x = denormalize(node, x, scaling)
    return keras.Model(latent, x.tensor, name="decoder")


def _mean(node: Node, x: Signal, distribution: Config, size: int, start: int) -> Signal:
    """The mean of `size` values, whose distribution's parameters start at column `start`."""
    if distribution.kind.startswith("Composite"):
        parts, sizes = [], distribution.integers("distributionSizes", minimum=1)
        for part, count in zip(
            distribution.children("reconstructionDistributions"), sizes, strict=True
        ):
            parts.append(_mean(node, x, part, count, start))
            start += distribution_size(part, count)
        return node.apply(keras.layers.Concatenate(), parts)
    x = node.apply(layers.Subset(start, start + size - 1), x)
    x = replace(node, config=distribution).activate(x)
    if distribution.kind.startswith("Exponential"):  # it gives the logarithm of the rate
        x = node.apply(keras.layers.Rescaling(-1.0), x)
        x = node.apply(keras.layers.Activation("exponential"), x)
    return x
