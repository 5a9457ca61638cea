"""Masks that a model's graph spells out: `mask=x != 0` by hand, or any mask in Keras 3.15."""

import numbers
from typing import Any, NamedTuple

from keras import tree

from keras_prep.dl4j.write.builder import Builder
from keras_prep.dl4j.write.flow import Flow, Mask, Refusal
from keras_prep.dl4j.write.masking import joined, mask_where


class Truth(NamedTuple):
    """A boolean tensor. A step is true where any of some flows differs from its value.

    `tests` is None if it is true everywhere.
    """

    tests: tuple[tuple[Flow, float], ...] | None
    rank: int


class Unknown(NamedTuple):
    """Any other boolean tensor. With `ours`, it is the mask that one of our layers passes on."""

    ours: bool


def truth_of(operation: Any, arguments: Any, rank: int) -> Truth | Unknown:
    """Follow an operation whose result is boolean."""
    kind, operands = type(operation).__name__, _operands(arguments)
    first = operands[0]
    if kind == "LogicalAnd" and isinstance(first, Truth) and first == operands[1]:
        return first
    if kind in ("OnesLike", "ZerosLike"):
        return Truth(None if kind == "OnesLike" else (), rank)
    if kind == "NotEqual" and isinstance(first, Flow) and isinstance(operands[1], numbers.Real):
        return Truth(((first, float(operands[1])),), rank)
    if kind == "Cast" and isinstance(first, Flow):
        return Truth(((first, 0.0),), rank)
    on_last_axis = tree.flatten(getattr(operation, "axis", -1)) in ([-1], [2])
    kinds = ("Any", "Cast", "Concatenate", "ExpandDims", "LogicalOr")
    known = all(isinstance(each, Truth) for each in operands)
    if kind in kinds and on_last_axis and known and (kind != "Any" or first.rank == 3):
        tests = [each.tests for each in operands]
        return Truth(None if None in tests else sum(tests, ()), rank)
    ours = type(operation).__module__.startswith("keras_prep.")
    return Unknown(ours or (kind in (*kinds, "Flip", "LogicalAnd") and Unknown(True) in operands))


def _operands(arguments: Any) -> list[Any]:
    return [x for each in arguments for x in (each if type(each) in (list, tuple) else [each])]


def stated_mask(out: Builder, stated: Any, x: Flow) -> Mask | None:
    """The mask of `x`, given the `mask=` argument of a call."""
    if stated is None or stated == Unknown(ours=True):
        return x.mask
    if isinstance(stated, Flow):
        stated = Truth(((stated, 0.0),), stated.rank)
    if not isinstance(stated, Truth) or stated.rank != 2:
        raise Refusal("DL4J cannot compute the mask that it is given")
    if not stated.tests:
        return x.mask if out.scope.exact else None
    if out.scope.exact and x.mask:  # fine if it finds the same padding as the wrapper
        if {mask_where(out, flow, value) for flow, value in stated.tests} != {x.mask}:
            raise Refusal("inside MaskZero, it is given a mask of its own")
        return x.mask
    return joined(out, [mask_where(out, flow, value) for flow, value in stated.tests])
