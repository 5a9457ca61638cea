"""Removing the masks that a model's graph spells out, where the wrapper's own replace them.

Keras 3.15 stores every implicit mask as operations, and people write the same by hand:
`LSTM()(x, mask=ops.any(x != 0, axis=-1))`.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import keras
from keras import tree

from keras_prep import sentinel
from keras_prep.graph import Call, Graph
from keras_prep.rules.output_mask import OutputMask
from keras_prep.rules.values import Layout

_MASK_ARGUMENTS = {"mask", "query_mask", "value_mask", "key_mask", "inputs_mask", "attention_mask"}
_REARRANGES = {"BroadcastTo", "Cast", "ExpandDims", "Flip", "Squeeze"}


class _Truth(NamedTuple):
    """Each real step of a boolean tensor holds `value`: in all its entries, or in at least one."""

    value: bool
    throughout: bool = True


def _tensors(structure: Any) -> list[keras.KerasTensor]:
    return [leaf for leaf in tree.flatten(structure) if keras.backend.is_keras_tensor(leaf)]


def without_stored_masks(graph: Graph, inputs: Any) -> Graph:
    """`graph` less the mask arguments that are true at every real step, and what only they used."""
    always_true = true_at_real_steps(graph, inputs)
    calls = []
    for call in graph.calls:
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


def true_at_real_steps(graph: Graph, inputs: Any) -> set[int]:
    """The ids of the graph's tensors that are provably true wherever `inputs` are real."""
    layouts = dict(zip(map(id, tree.flatten(graph.inputs)), tree.flatten(inputs), strict=True))
    known: dict[int, _Truth | None] = {}
    for call in graph.calls:
        operands = [known.get(id(x)) for x in _tensors(call.args)]
        known[id(call.outputs)] = _truth(call, operands, layouts)
    return {key for key, truth in known.items() if truth == _Truth(True)}


def _truth(call: Call, operands: list[_Truth | None], layouts: dict[int, Layout]) -> _Truth | None:
    kind = None if isinstance(call.operation, keras.Layer) else type(call.operation).__name__
    # A nested wrapper's rule checks that it finds no padding of its own.
    if kind == "OnesLike" or isinstance(call.operation, OutputMask):
        return _Truth(True)
    if kind in ("Equal", "NotEqual"):
        x, value = call.args
        padding = layouts[id(x)].padded_with if id(x) in layouts else ()
        if isinstance(value, int | float) and any(sentinel.same(value, p) for p in padding):
            return _Truth(kind == "NotEqual", throughout=len(x.shape) == 2)
    if kind == "LogicalOr" and _Truth(True) in operands:
        return _Truth(True)
    if kind in ("Concatenate", "LogicalAnd", "Stack") and set(operands) == {_Truth(True)}:
        return _Truth(True)
    first = operands[0] if operands else None
    # The row alone has only real steps, so any part of such a tensor holds the same.
    if first is None or kind in _REARRANGES or (kind == "GetItem" and first.throughout):
        return first
    if kind == "LogicalNot":
        return first._replace(value=not first.value)
    if kind in ("All", "Any") and (first.throughout or first.value == (kind == "Any")):
        return _Truth(first.value, first.throughout or call.outputs.shape[2:] in ((), (1,)))
    return None
