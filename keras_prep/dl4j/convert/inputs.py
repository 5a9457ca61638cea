"""The model's inputs."""

import keyword
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import keras

from keras_prep.dl4j.convert.node import Node
from keras_prep.dl4j.convert.signal import Signal, axis_order, time_position
from keras_prep.dl4j.convert.takes import InputLayout
from keras_prep.dl4j.describe.quirks import Quirk
from keras_prep.dl4j.errors import MissingFactError
from keras_prep.dl4j.layers.dl4j_input import DL4JInput
from keras_prep.dl4j.layers.given_mask import GivenMask
from keras_prep.typing import Shape, Tensor
from keras_prep.validation import differ

InputShape = (
    Sequence[int | None]
    | Sequence[Sequence[int | None] | None]
    | Mapping[str, Sequence[int | None]]
)


def shapes_by_input(input_shape: InputShape | None, names: Sequence[str]) -> dict[str, Shape]:
    """Read the `input_shape` argument: one shape, one for each input, or a dict by name."""
    given: Any = {} if input_shape is None else input_shape
    if isinstance(given, list | tuple):
        shapes = given if any(isinstance(each, list | tuple) for each in given) else [given]
        given = dict(zip(names, shapes, strict=True)) if len(shapes) == len(names) else None
    if not (
        isinstance(given, Mapping)
        and all(name in names and _is_shape(shape) for name, shape in given.items())
    ):
        raise ValueError(
            f"input_shape should give a shape without the batch axis, such as (3, 28, 28), for "
            f"each of the network's inputs, {list(names)}. Received: {input_shape!r}"
        )
    return {
        name: tuple(size and int(size) for size in shape)
        for name, shape in given.items()
        if shape is not None
    }


def _is_shape(shape: Any) -> bool:
    return shape is None or (
        isinstance(shape, list | tuple)
        and all(
            size is None or (isinstance(size, numbers.Integral) and int(size) > 0) for size in shape
        )
    )


def _implied(layout: InputLayout, channels_last: bool) -> tuple[tuple[int, ...], Shape]:
    """The order of the axes, and the shape, of the input that the file implies."""
    axes = axis_order(len(layout.shape) + 1, layout.channel_axis if channels_last else None)
    return axes, tuple(layout.shape[each - 1] for each in axes[1:])


def shape_conflict(
    name: str, layout: InputLayout | None, given: Shape | None, channels_last: bool
) -> str | None:
    """Say how a given shape departs from the file's. It may still be a form that DL4J accepts."""
    if layout is None or given is None:
        return None
    _, implied = _implied(layout, channels_last)
    if len(given) == len(implied) and not any(map(differ, given, implied)):
        return None
    return (
        f"input_shape is {given} for {name!r}, but the file implies {implied}, "
        f"{'channels last and ' if channels_last else ''}without the batch axis."
    )


def make_input(
    node: Node, layout: InputLayout | None, given: Shape | None, channels_last: bool
) -> Signal:
    """Make a data input, from the shape that the user gives or else the one the file implies."""
    if given is not None:
        rank = len(given) + 1
        fits = layout is not None and len(layout.shape) == len(given)
        axis = layout.channel_axis if layout is not None and fits else 1 if given else None
        axes = axis_order(rank, axis if channels_last else None)
        shape = given
    elif layout is not None:
        axis = layout.channel_axis
        axes, shape = _implied(layout, channels_last)
    else:
        raise MissingFactError(
            "The file does not determine its shape. Pass input_shape.", "input_shape"
        )
    dtype = keras.config.dtype_policy().variable_dtype
    name = node.conversion.names.claim(node.name)
    if keyword.iskeyword(name):  # "in" is common, and a SavedModel makes it a parameter's name
        name = node.conversion.names.fresh(f"{name}_")
    input_class = keras.layers.InputLayer if node.conversion.inputs else DL4JInput
    return Signal(input_class(shape=shape, dtype=dtype, name=name).output, axes, axis)


def add_image_mask_input(node: Node, x: Signal) -> tuple[Signal, Tensor]:
    """Give a channels-first image the mask that a sentence CNN takes. Any other input gets None."""
    if x.rank != 4 or x.channel_axis != 1:
        return x, None
    name = node.conversion.names.claim(node.name, "mask")
    if node.has(Quirk.FLAT_IMAGE_MASK):
        mask = keras.Input((None,), name=name)
        return x.with_mask(node.call(keras.layers.Reshape((-1, 1)), mask, "step_mask")), mask
    mask = keras.Input([1 if axis == 1 else None for axis in x.axes[1:]], name=name)
    return x.with_mask(node.channels_last(Signal(mask, x.axes), 4, 1).tensor), mask


def add_mask_input(node: Node, x: Signal, layout: InputLayout | None) -> tuple[Signal, Tensor]:
    """Give a sequence a (batch, time) mask input. Any other input gets None."""
    axis = 1 if x.rank == 2 and layout is not None and layout.token_ids else time_position(x)
    if axis is None:
        return x, None
    mask = keras.Input((x.tensor.shape[axis],), name=node.conversion.names.claim(node.name, "mask"))
    return replace(x, mask=node.call(GivenMask(axis), [mask, x.tensor], "step_mask")), mask
