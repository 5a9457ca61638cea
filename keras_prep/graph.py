"""The calls that a model makes, in order, read through public Keras API."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras
from keras import tree


@dataclass(frozen=True, eq=False)
class Call:
    """One use of a layer or operation. Its `KerasTensor`s stand for the values that flow."""

    operation: keras.Operation
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    outputs: Any


@dataclass(frozen=True, eq=False)
class Graph:
    inputs: Any
    calls: list[Call]
    outputs: Any

    def arranged(self, given: Any) -> Any:
        """`given` in the structure of the inputs, as a model takes a dict or a list for either."""
        expected = tree.flatten(self.inputs)
        if isinstance(given, dict) and not isinstance(self.inputs, dict):
            given = [given[x.name] for x in expected if x.name in given]
        if len(tree.flatten(given)) != len(expected):
            raise ValueError(
                f"The wrapped model takes {len(expected)} inputs, {[x.name for x in expected]}, "
                f"but would be given {len(tree.flatten(given))}."
            )
        return tree.pack_sequence_as(self.inputs, tree.flatten(given))

    def evaluate(self, inputs: Any, visit: Callable[..., Any]) -> Any:
        """Send any kind of value through the graph, by `visit(call, *args, **kwargs)`."""
        values: dict[int, Any] = {}

        def store(placeholders: Any, results: Any) -> None:
            if keras.backend.is_keras_tensor(placeholders):
                values[id(placeholders)] = results
            else:
                keys = map(id, tree.flatten(placeholders))
                values.update(zip(keys, tree.flatten(results), strict=True))

        def load(structure: Any) -> Any:
            return tree.map_structure(lambda leaf: values.get(id(leaf), leaf), structure)

        store(self.inputs, inputs)
        for call in self.calls:
            store(call.outputs, visit(call, *load(call.args), **load(call.kwargs)))
        return load(self.outputs)


class _StandIn(keras.Operation):
    """Takes a layer's place in a clone, so that the layer itself gains no connection."""

    def __init__(self, operation: keras.Operation) -> None:
        super().__init__()
        self.operation = operation

    def compute_output_spec(self, *args: Any, **kwargs: Any) -> Any:
        specs = self.operation.compute_output_spec(*args, **kwargs)
        return tree.map_structure(lambda spec: keras.KerasTensor(spec.shape, spec.dtype), specs)


def trace(model: keras.Model) -> Graph:
    """The graph of a Sequential or Functional model. A nested model is one call."""
    if not isinstance(model, keras.Sequential):
        return _trace_functional(model)
    links = [keras.KerasTensor(()) for _ in range(len(model.layers) + 1)]
    calls = [Call(layer, (links[i],), {}, links[i + 1]) for i, layer in enumerate(model.layers)]
    return Graph(links[0], calls, links[-1])


def _trace_functional(model: keras.Model) -> Graph:
    calls = []

    def record(operation: keras.Operation, *args: Any, **kwargs: Any) -> Any:
        calls.append(Call(operation, args, kwargs, _StandIn(operation)(*args, **kwargs)))
        return calls[-1].outputs

    # A fresh model over the same graph is not compiled, so its clone builds no optimizer.
    clone = keras.models.clone_model(
        keras.Model(model.input, model.output, name="traced"),
        clone_function=lambda operation: operation,
        call_function=record,
    )
    return Graph(clone.input, calls, clone.output)
