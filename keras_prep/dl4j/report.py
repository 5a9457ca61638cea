"""`inspect_model` and its report."""

import io
from dataclasses import dataclass
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from keras_prep.dl4j.convert.assemble import Assembly, find_unsupported
from keras_prep.dl4j.convert.inputs import InputShape
from keras_prep.dl4j.describe.network import parse_network
from keras_prep.dl4j.errors import MissingFactError, Unsupported
from keras_prep.dl4j.read.archive import Source, open_archive
from keras_prep.text import printable
from keras_prep.typing import Shape


class LayerRow(NamedTuple):
    """An input, layer or vertex. Sizes are None from the first layer that cannot be converted."""

    name: str
    java_class: str
    output_shape: Shape | None
    parameters: int | None


@dataclass(frozen=True)
class ModelReport:
    """What a DL4J file holds. `str(report)` is a plain-text table.

    Attributes:
        kind: `"MultiLayerNetwork"` or `"ComputationGraph"`.
        layers: The inputs, then the layers and vertices, with shapes in DL4J's layout.
        parameters: The number of parameters in the file.
        normalizer: The type of the stored normalizer, or why it cannot be read, or None.
        unsupported: The parts that have no converter, each with `name` and `java_class`.
        missing_fact: The question that `load_model` would ask, if any.
    """

    kind: str
    layers: tuple[LayerRow, ...]
    parameters: int
    normalizer: str | None
    unsupported: tuple[Unsupported, ...]
    missing_fact: str | None

    def __str__(self) -> str:
        table = Table("Layer", "Class", "Output shape", box=box.ASCII2)
        table.add_column("Parameters", justify="right")
        for name, java_class, shape, count in self.layers:
            cells = (name, java_class, str(shape or "?"), "?" if count is None else f"{count:,}")
            table.add_row(*(Text(printable(cell)) for cell in cells))
        text = io.StringIO()
        Console(file=text, width=300, color_system=None, force_jupyter=False).print(table)
        lines = [
            self.kind,
            text.getvalue().rstrip(),
            f"Parameters: {self.parameters:,}",
            f"Normalizer: {self.normalizer or 'none'}",
            f"Unsupported: {', '.join(map(str, self.unsupported)) or 'nothing'}",
        ]
        return "\n".join(lines + ([f"Needed: {self.missing_fact}"] if self.missing_fact else []))


def inspect_model(
    path: Source, *, input_shape: InputShape | None = None, dl4j_version: str | None = None
) -> ModelReport:
    """Describe a DL4J file, even one that `load_model` lacks a converter or a fact for.

    The arguments are those of `load_model`. A file that is damaged, or contradicts itself, raises
    a `ValueError`.
    """
    with open_archive(path) as archive:
        network = parse_network(archive.configuration())
        unsupported = find_unsupported(network)
        try:
            normalizer = archive.normalizer()
            normalizer_kind = None if normalizer is None else normalizer.kind
        except ValueError as error:
            normalizer, normalizer_kind = None, str(error)
        parameters = archive.parameters()
        assembly = Assembly(network, parameters, normalizer, dl4j_version=dl4j_version)
        counts = dict.fromkeys(network.inputs, 0)
        missing_fact = None
        try:
            assembly.add_inputs(input_shape)
            for vertex in network.vertices:
                if unsupported and vertex.name == unsupported[0].name:
                    break
                before = parameters.taken
                assembly.add_vertex(vertex)
                counts[vertex.name] = parameters.taken - before
            else:
                assembly.finish()
        except MissingFactError as error:
            missing_fact = str(error)

    classes = dict.fromkeys(network.inputs, "input") | {
        vertex.name: " > ".join(dict.fromkeys(part.kind for part in vertex.parts()))
        for vertex in network.vertices
    }
    shapes = {name: signal.shape for name, signal in assembly.signals.items()}
    rows = [
        LayerRow(name, kind, shapes.get(name), counts.get(name)) for name, kind in classes.items()
    ]
    return ModelReport(
        network.kind,
        tuple(rows),
        parameters.count,
        normalizer_kind,
        tuple(unsupported),
        missing_fact,
    )
