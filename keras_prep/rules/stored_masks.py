"""Removing the masks that a model's graph spells out, where the wrapper's own replace them.

Keras 3.15 stores every implicit mask as operations, and people write the same by hand:
`LSTM()(x, mask=ops.any(x != 0, axis=-1))`.
"""

from dataclasses import replace
from typing import Any

import keras
from keras import tree

from keras_prep import sentinel
from keras_prep.rules.graph import Call, Graph
from keras_prep.rules.output_mask import OutputMask
from keras_prep.rules.values import Layout

_MASK_ARGUMENTS = {"mask", "query_mask", "value_mask", "key_mask", "inputs_mask"}
_KEEPS_TRUTH = {
    *("All", "Any", "BroadcastTo", "Cast", "Concatenate", "ExpandDims", "Flip"),
    *("LogicalAnd", "LogicalOr", "Squeeze"),
}


def _tensors(structure: Any) -> list[keras.KerasTensor]:
    return [leaf for leaf in tree.flatten(structure) if keras.backend.is_keras_tensor(leaf)]


def without_stored_masks(graph: Graph, inputs: Any) -> Graph:
    """`graph` less the mask arguments that are true at every real step, and what only they used."""
    layouts: dict[int, Layout] = dict(
        zip(map(id, tree.flatten(graph.inputs)), tree.flatten(inputs), strict=True)
    )
    always_true: set[int] = set()
    calls = []
    for call in graph.calls:
        if _is_always_true(call, layouts, always_true):
            always_true.add(id(call.outputs))
        kwargs = {
            name: value
            for name, value in call.kwargs.items()
            if value is not None and not _is_redundant(name, value, always_true)
        }
        calls.append(replace(call, kwargs=kwargs))

    needed = set(map(id, _tensors(graph.outputs)))
    kept = []
    for call in reversed(calls):
        if needed.intersection(map(id, _tensors(call.outputs))):
            needed.update(map(id, _tensors((call.args, call.kwargs))))
            kept.append(call)
    return replace(graph, calls=kept[::-1])


def _is_redundant(name: str, value: Any, always_true: set[int]) -> bool:
    masks = [leaf for leaf in tree.flatten(value) if leaf is not None]
    return name in _MASK_ARGUMENTS and always_true.issuperset(map(id, masks))


def _is_always_true(call: Call, layouts: dict[int, Layout], always_true: set[int]) -> bool:
    kind = None if isinstance(call.operation, keras.Layer) else type(call.operation).__name__
    if kind == "NotEqual":
        x, value = call.args
        padding = layouts[id(x)].padded_with if id(x) in layouts else ()
        return isinstance(value, int | float) and any(sentinel.same(value, p) for p in padding)
    if kind in _KEEPS_TRUTH:
        return always_true.issuperset(map(id, _tensors(call.args)))
    # A nested wrapper's rule checks that it finds no padding of its own.
    return kind == "OnesLike" or isinstance(call.operation, OutputMask)
