"""What is analysed: a layer, and the kind of call that it gets."""

import contextlib
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np
from keras import layers, ops, tree

from keras_prep.internals.layers import parameters, sublayers
from keras_prep.typing import Shape, Tensor

_ATTENTION = layers.Attention, layers.AdditiveAttention


@dataclass(frozen=True)
class Input:
    """One of the flattened inputs.

    Attributes:
        name: Its key in a dict, or the name of the model's `Input`.
        shape: Its shape in the call.
        declared: The shape of the model's `Input`, if it has one.
        mask_rank: The rank of its incoming mask, or 0.
    """

    name: str
    shape: Shape
    dtype: str
    declared: Shape | None = None
    mask_rank: int = 0

    @property
    def is_named_mask(self) -> bool:
        return "mask" in self.name.lower()


@dataclass
class Subject:
    """A layer and its arguments.

    Attributes:
        structure: That of the inputs.
        inputs: One for each of its leaves, or None for an optional input that is left out.
        keywords: The other arguments, with a `KerasTensor` for each tensor.
        sequences: The groups that the user has named, by position.
        takes_time_last: Whether the layer is known to have time on its last axis.
    """

    layer: keras.Layer
    structure: Any
    inputs: list[Input | None]
    keywords: dict[str, Any] = field(default_factory=dict)
    data_format: str = "channels_last"
    sequences: list[list[int]] | None = None
    takes_time_last: bool = False

    @property
    def given(self) -> dict[int, Input]:
        return {i: x for i, x in enumerate(self.inputs) if x is not None}


def declared_inputs(layer: keras.Layer) -> list[keras.KerasTensor] | None:
    """The `Input`s of a Sequential or Functional model, if it has them."""
    has_graph = isinstance(layer, keras.Sequential | keras.Function)
    return list(layer.inputs) if has_graph and layer.built and hasattr(layer, "inputs") else None


def is_stateful(layer: keras.Layer) -> bool:
    """Whether a layer, or one inside it, carries state from call to call."""
    return any(getattr(part, "stateful", False) for part in sublayers(layer))


def arranged(layer: keras.Layer, inputs: Any) -> Any:
    """`inputs` in the order that the model has them, as it takes a dict or a list for either."""
    declared = declared_inputs(layer)
    if isinstance(inputs, dict):
        inputs = dict(inputs)  # An OrderedDict is flattened in its own order.
    if declared is None:
        return inputs
    expected = layer.input if isinstance(layer, keras.Function) else declared
    names = list(expected) if isinstance(expected, dict) else [x.name for x in declared]
    if isinstance(inputs, dict) and not isinstance(layer, keras.Sequential):
        if not set(names) <= set(inputs):
            raise ValueError(
                f"The model {layer.name!r} takes the inputs {names}, but was given a dict with "
                f"the keys {list(inputs)}."
            )
        inputs = (
            {name: inputs[name] for name in names}
            if isinstance(expected, dict)
            else [inputs[name] for name in names]
        )
    if len(tree.flatten(inputs)) != len(declared):
        raise ValueError(
            f"The model {layer.name!r} takes {len(declared)} inputs, {names}, but was given "
            f"{len(tree.flatten(inputs))}."
        )
    if isinstance(layer, keras.Function) and tree.is_nested(expected):
        return tree.pack_sequence_as(expected, tree.flatten(inputs))
    return tree.flatten(inputs)[0] if len(declared) == 1 else inputs


def inputs_of(layer: keras.Layer, inputs: Any, incoming: Sequence[Tensor]) -> list[Input | None]:
    """An `Input` for each leaf of the arranged `inputs`."""
    leaves = tree.flatten_with_path(inputs)
    found: list[Input | None] = []
    for (path, x), model_input, mask in zip(
        leaves, declared_inputs(layer) or [None] * len(leaves), incoming, strict=True
    ):
        if x is None:
            found.append(None)
            continue
        keys = [key for key in path if isinstance(key, str)]
        name = keys[-1] if keys else getattr(model_input, "name", "")
        shape = tuple(static_size(size) for size in x.shape)
        declared = (
            None
            if model_input is None or len(model_input.shape) != len(shape)
            else tuple(model_input.shape)
        )
        dtype = keras.backend.standardize_dtype(x.dtype)
        found.append(Input(name, shape, dtype, declared, 0 if mask is None else len(mask.shape)))
    return found


def static_size(size: Any) -> int | None:
    """A size as a number, or None if it is free. Torch's tracer gives every size as a tensor."""
    return int(size) if isinstance(size, int | np.integer) or ops.is_tensor(size) else None


@contextlib.contextmanager
def ignoring_dropped_masks() -> Iterator[None]:
    """A model may drop the masks that it makes, which does no harm inside the wrapper."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*does not support masking")
        yield


def call_layer(layer: keras.Layer, inputs: Any, training: bool | None = None, **kwargs: Any) -> Any:
    """Call a layer on the wrapper's one argument. For attention, one input means self-attention."""
    operands = tree.flatten(inputs)
    operands = operands * 2 if len(operands) == 1 else operands
    if training is not None:
        kwargs["training"] = training
    with ignoring_dropped_masks():
        if isinstance(layer, _ATTENTION):
            return layer(operands, **kwargs)
        if parameters(layer)[:2] == ("query", "value"):
            return layer(*operands, **kwargs)
        return layer(inputs, **kwargs)
