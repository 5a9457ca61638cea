"""Layers that join tensors, and the operators that do the same."""

import numbers
from dataclasses import replace
from typing import Any

import numpy as np
from keras import layers

from keras_prep.dl4j.describe.counterparts import OPERATIONS
from keras_prep.dl4j.write import arithmetic
from keras_prep.dl4j.write.builder import Builder
from keras_prep.dl4j.write.flow import Flow, Refusal, java
from keras_prep.dl4j.write.layout import reshape
from keras_prep.dl4j.write.masking import check_may_read_padding, filled, joined
from keras_prep.dl4j.write.registry import exports

# By name, which the operators share with the layers. A minimum is a maximum of negated values.
_OPERATIONS = {layer.__name__: word for word, layer in OPERATIONS.items()} | {"Minimum": "Max"}


def with_joint_mask(out: Builder, layer: Any, y: Flow, inputs: list[Flow]) -> Flow:
    """In Keras a step is real if it is in any input, and an input with no mask has no padding."""
    masks = [x.mask for x in inputs if x.mask]
    if masks and (out.scope.exact or any(mask.mirror_of for mask in masks)):
        if len(set(masks)) > 1 or any(
            not x.mask and x.rank > 2 and x.shape[1] != 1 for x in inputs
        ):
            raise Refusal("it joins sequences whose padding may differ")
        if out.scope.exact:
            return replace(y, mask=masks[0])
    if isinstance(layer, layers.Layer) and len(masks) == len(inputs):
        return replace(y, mask=joined(out, masks))
    check_may_read_padding(out, *inputs)
    return y


@exports(*(getattr(layers, name) for name in _OPERATIONS), masks="own")
def element_wise(out: Builder, layer: Any, *inputs: Flow) -> Flow:
    kind, rank = type(layer).__name__, max(x.rank for x in inputs)
    terms = [
        x if x.rank == rank else reshape(out, x, (*[1] * (rank - x.rank), *x.shape[1:]))
        for x in inputs
    ]
    if any(x.mask for x in inputs) and not out.scope.exact and isinstance(layer, layers.Layer):
        if kind == "Multiply":  # Keras leaves a masked step out of the product
            terms = [filled(out, x, 1) for x in terms]
        elif kind in ("Maximum", "Minimum"):
            raise Refusal("Keras leaves masked steps out of it, and DL4J cannot")
    sign = -1 if kind == "Minimum" else 1
    y = arithmetic.combine(out, _OPERATIONS[kind], [arithmetic.linear(out, x, sign) for x in terms])
    y = with_joint_mask(out, layer, arithmetic.linear(out, y, sign), list(inputs))
    return filled(out, y) if kind == "Multiply" and not out.scope.exact else y


@exports("Add", "Subtract", "Multiply", "Divide", "TrueDivide", masks="own")
def operator(out: Builder, operation: Any, first: Any, second: Any) -> Flow:
    kind = type(operation).__name__
    flows = [each for each in (first, second) if isinstance(each, Flow)]
    if len(flows) == 2 and kind in _OPERATIONS and first.rank == second.rank:
        return element_wise(out, operation, first, second)
    number = second if first is flows[0] else first
    if not isinstance(number, numbers.Real) or (
        "Divide" in kind and (number is first or not number)
    ):
        raise Refusal("DL4J has this operator only for a number, or for a tensor of the same rank")
    value = float(number)
    if kind in ("Add", "Subtract"):
        signs = (1, 1) if kind == "Add" else (1, -1) if number is second else (-1, 1)
        y = arithmetic.linear(out, flows[0], signs[0], signs[1] * value)
    else:
        y = arithmetic.linear(out, flows[0], value if kind == "Multiply" else 1 / value)
    return with_joint_mask(out, operation, y, flows)


@exports(layers.Concatenate, "Concatenate", masks="own")
def concatenate(out: Builder, layer: Any, *inputs: Flow) -> Flow:
    y = arithmetic.concatenate(out, inputs, layer.axis)
    if layer.axis % y.rank != 1 or not any(x.mask for x in inputs):
        return with_joint_mask(out, layer, y, list(inputs))
    raise Refusal("joining padded sequences in time makes gaps, where DL4J resets its state")


@exports(layers.Dot)
def dot(out: Builder, layer: Any, *inputs: Flow) -> Flow:
    if any(x.rank != 2 or x.shape[1] is None for x in inputs):
        raise Refusal("DL4J has the dot product of two vectors only")
    if layer.normalize:
        config = java("graph.L2NormalizeVertex", dimension=None, eps=1e-7)
        inputs = tuple(out.vertex(config, x, role="unit") for x in inputs)
    product = arithmetic.combine(out, "Product", inputs, "product")
    return arithmetic.project(out, product, {"kernel": np.ones((inputs[0].shape[1] or 0, 1))}, True)
