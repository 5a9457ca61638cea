"""Running a wrapped layer's computation, and attaching masks, with public Keras API alone."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from keras_prep.typing import Tensor


def accepts(layer: keras.Operation, argument: str) -> bool:
    """Whether the layer's `call` names this argument."""
    return argument in inspect.signature(layer.call).parameters


def precision(layer: keras.Layer) -> str:
    """The name of the layer's dtype policy, without any quantization."""
    compute_dtype: str = layer.compute_dtype
    return compute_dtype if compute_dtype == layer.variable_dtype else f"mixed_{compute_dtype}"


def sublayers(layer: keras.Layer) -> list[keras.Layer]:
    """`layer` and all the layers inside it. Keras lists those publicly only for models."""
    found, seen = [layer], {id(layer)}
    for holder in found:
        for value in vars(holder).values():
            for item in value if isinstance(value, list | tuple) else [value]:
                if isinstance(item, keras.Layer) and id(item) not in seen:
                    seen.add(id(item))
                    found.append(item)
    return found


class _Scope(keras.Layer):
    """Casts the inputs, and opens the autocast and `training` scopes, as a layer's call does."""

    def __init__(self, dtype: str, autocast: bool) -> None:
        super().__init__(dtype=dtype, autocast=autocast, name="wrapped")
        self.supports_masking = True
        self.built = True

    def call(self, inputs: Any, function: Callable[..., Any], training: bool | None = None) -> Any:
        return function(*inputs)

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> None:
        return None


# Made now, because torch.compile cannot follow the making of a layer.
_SCOPES = {
    (dtype, autocast): _Scope(dtype, autocast)
    for dtype in ("float16", "bfloat16", "float32", "float64", "mixed_float16", "mixed_bfloat16")
    for autocast in (False, True)
}


def in_precision(
    layer: keras.Layer, function: Callable[..., Any], inputs: list[Any], training: bool | None
) -> Any:
    """`function(*inputs)`, with the inputs and weights cast as they are in the layer's `call`."""
    # Keras casts nothing for a layer whose dtype is not a float.
    scope = _SCOPES.get((precision(layer), layer.autocast), _SCOPES["float32", False])
    return scope(inputs, function=function, training=training)


def invoke(layer: keras.Operation, *args: Any, training: bool | None = None, **kwargs: Any) -> Any:
    """Call a built layer in its own precision, leaving masks and activity losses to the caller.

    `layer(...)` would warn that a stock RNN destroys the mask it was just given, and would
    regularise the activity of padded steps.
    """
    if not isinstance(layer, keras.Layer):
        return layer(*args, **kwargs)
    if training is not None and accepts(layer, "training"):
        kwargs["training"] = training
    # Operation's call picks the quantized or rematerialised variant of `call`.
    function = functools.partial(keras.Operation.__call__, layer, **kwargs)
    return in_precision(layer, function, list(args), training)


class _Attach(keras.Layer):
    def __init__(self) -> None:
        super().__init__(autocast=False, dtype="float32", name="attach_mask")
        self.built = True

    def call(self, inputs: list[Tensor]) -> Tensor:
        return inputs[0]

    def compute_mask(self, inputs: list[Tensor], previous_mask: Any = None) -> Tensor:
        return inputs[1]


_ATTACH = _Attach()


def attach_mask(x: Tensor, mask: Tensor) -> Tensor:
    """Make `mask` the Keras mask of `x`, which must have none and belong to the caller."""
    return _ATTACH([x, mask])


def detach_mask(x: Tensor) -> Tensor:
    """The same values as a new tensor object, so with no Keras mask."""
    # A view is free on torch; on JAX it would be the same object.
    return x.view(x.shape) if keras.backend.backend() == "torch" else ops.copy(x)
