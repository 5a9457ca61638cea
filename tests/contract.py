"""How a layer is listed for the contract in `test_contract.py`."""

from collections.abc import Callable
from dataclasses import dataclass

import keras


def _call(layer, x):
    return layer(x)


@dataclass(frozen=True)
class Case:
    """One way to use a layer on a masked batch of sequences.

    Attributes:
        name: The test id, in snake case.
        make: Returns a new layer.
        wire: `wire(layer, x)` calls the layer once, with what it needs before and after, and
            returns one tensor with a row per sequence. It runs on real and symbolic tensors.
        features: The shape of one step.
        channels_first: Time is the last axis of `x`, and of any output that has a mask.
        keeps_positions: The output may depend on where the padding is, but not on its value.
        integers: Whether the layer accepts integer tensors.
    """

    name: str
    make: Callable[[], keras.Layer]
    wire: Callable = _call
    features: tuple[int, ...] = (3,)
    channels_first: bool = False
    keeps_positions: bool = False
    integers: bool = True
