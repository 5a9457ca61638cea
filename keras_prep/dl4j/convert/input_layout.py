"""The shape of a network's input, worked out from the layers that read it."""

from keras_prep.dl4j.convert.registry import find_input_layout
from keras_prep.dl4j.convert.takes import InputLayout, combine
from keras_prep.dl4j.describe.network import Network, Vertex
from keras_prep.dl4j.errors import blaming


def infer_input_layouts(network: Network) -> dict[str, InputLayout | None]:
    """Pass what each vertex needs of its input back to its sources, last vertex first."""
    vertices = {vertex.name: vertex for vertex in network.vertices}
    needs: dict[str, InputLayout | None] = dict.fromkeys([*network.inputs, *vertices])
    for vertex in reversed(network.vertices):
        layout = needs[vertex.name]
        merged = None if layout is None else layout.channels
        with blaming(vertex.name, vertex.config.kind):
            for config in reversed(list(vertex.parts())):
                layout = find_input_layout(config)(config, layout)
        if layout is not None and merged and vertex.config.kind == "MergeVertex":
            # If all its inputs but one state their width, that one has the rest.
            widths = [_width(vertices.get(name)) for name in vertex.sources]
            if widths.count(0) == 1 and merged > sum(widths):
                source = vertex.sources[widths.index(0)]
                needs[source] = combine(layout.resized(merged - sum(widths)), needs[source])
        for source in vertex.sources:
            needs[source] = combine(layout, needs[source])
        if vertex.config.kind == "DuplicateToTimeSeriesVertex":
            name = vertex.config.text("inputName")
            needs[name] = needs.get(name) or InputLayout((None, None))
    found = {name: needs[name] for name in network.inputs}
    return {name: None if need and need.any_rank else need for name, need in found.items()}


def _width(vertex: Vertex | None) -> int:
    """The number of features that a vertex puts out, or zero if it does not say."""
    parts = [] if vertex is None else list(vertex.config.walk())
    width = parts[-1].fields.get("nout") if parts else None
    joined = sum(part.fields.get("mode") == "CONCAT" for part in parts)
    return width << joined if isinstance(width, int) else 0
