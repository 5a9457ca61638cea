"""Looking into layers, and running them below `Layer.__call__`."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import keras

from keras_prep.typing import Tensor


def is_stock(thing: Any) -> bool:
    """Whether a class or function comes with Keras."""
    return str(getattr(thing, "__module__", "")).startswith("keras.")


def reads_last_axis(activation: Any) -> bool:
    """Whether one of Keras's activations mixes the entries of the last axis, as a softmax does."""
    name = getattr(activation, "__name__", "")
    return "max" in name or name == "glu"


def operation_name(operation: keras.Operation) -> str | None:
    """The class name of an operation behind `keras.ops`, as those classes are not public."""
    is_function = not isinstance(operation, keras.Layer) and is_stock(type(operation))
    return type(operation).__name__ if is_function else None


def is_container(layer: Any) -> bool:
    """Whether this is a Sequential or Functional model that runs its graph and nothing else."""
    return isinstance(layer, keras.Sequential | keras.Function) and is_stock(type(layer).call)


def sublayers(layer: keras.Operation) -> list[keras.Layer]:
    """`layer` and all the layers inside it. Keras lists those publicly only for models."""
    return list(layer._flatten_layers()) if isinstance(layer, keras.Layer) else []


def own_metrics(layer: keras.Layer) -> list[keras.Metric]:
    """The metrics that the layer holds as attributes, without those that `compile` gave it."""
    return list(layer._metrics)


def seed_generators(layer: keras.Layer | None) -> list[keras.random.SeedGenerator]:
    """What a layer, and the layers inside it, draw their random numbers from."""
    return [generator for part in sublayers(layer) for generator in part._seed_generators]


def accepts(layer: keras.Operation, argument: str) -> bool:
    """Whether the layer's `call` names this argument."""
    return argument in parameters(layer)


def parameters(layer: keras.Operation) -> tuple[str, ...]:
    """The names of the arguments of a layer's `call`."""
    layer_class: Any = type(layer)
    return _parameters(layer_class)


@functools.lru_cache(maxsize=1024)
def _parameters(layer_class: Any) -> tuple[str, ...]:
    return tuple(inspect.signature(layer_class.call).parameters)[1:]


def precision(layer: keras.Layer) -> str:
    """The name of the layer's dtype policy, without any quantization."""
    compute_dtype: str = layer.compute_dtype
    return compute_dtype if compute_dtype == layer.variable_dtype else f"mixed_{compute_dtype}"


def forward(layer: keras.Operation, /, *args: Any, **kwargs: Any) -> Any:
    """The computation alone: `call`, or its quantized or rematerialised variant."""
    if isinstance(layer, keras.Layer):
        return keras.Operation.__call__(layer, *args, **kwargs)
    return layer.call(*args, **kwargs)


def altered(layer: keras.Layer, as_class: type | None = None, **attributes: Any) -> keras.Layer:
    """A view of `layer`, with its weights, in which some settings or the class are others."""
    view: keras.Layer = object.__new__(as_class or type(layer))
    vars(view).update(vars(layer), **attributes)
    return view


class _Scope(keras.Layer):
    """Casts the inputs, and opens the autocast and `training` scopes, as a layer's call does."""

    def __init__(self, dtype: str, autocast: bool) -> None:
        super().__init__(dtype=dtype, autocast=autocast, name="wrapped")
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
    layer: keras.Operation, function: Callable[..., Any], inputs: list[Any], training: bool | None
) -> Any:
    """`function(*inputs)`, with the inputs and weights cast as they are in the layer's `call`."""
    # Keras casts nothing for an operation, or for a layer whose dtype is not a float.
    policy = (precision(layer), layer.autocast) if isinstance(layer, keras.Layer) else None
    scope = _SCOPES.get(policy, _SCOPES["float32", False])  # type: ignore[arg-type]
    return scope(inputs, function=function, training=training)


def invoke(layer: keras.Layer, *args: Any, training: bool | None = None, **kwargs: Any) -> Any:
    """Call a built layer in its own precision, leaving masks and activity losses to the caller.

    `layer(...)` would warn that a stock RNN destroys the mask it was just given, and would
    regularise the activity of padded steps.
    """
    if training is not None and accepts(layer, "training"):
        kwargs["training"] = training
    return in_precision(layer, functools.partial(forward, layer, **kwargs), list(args), training)


class SetsItsOwnMasks(keras.Layer):
    """A layer whose `call` attaches every mask, so that Keras need not ask `compute_mask`."""

    def _set_mask_metadata(self, inputs: Any, outputs: Any, previous_mask: Any) -> None:
        pass


def has_gate(attention: keras.layers.MultiHeadAttention) -> bool:
    return bool(getattr(attention, "_use_gate", False))


def sliding_window(attention: keras.Layer) -> int | None:
    return getattr(attention, "_sliding_window", getattr(attention, "sliding_window", None))


def attention_mask(attention: keras.layers.MultiHeadAttention, *args: Any, **kwargs: Any) -> Tensor:
    """The one mask that the layer makes of all that it is given, its sliding window included."""
    return attention._compute_attention_mask(*args, **kwargs)


def attention_dropout(attention: keras.layers.MultiHeadAttention) -> keras.Layer:
    """The layer that drops attention weights."""
    return attention._dropout_layer


def attend(
    attention: keras.layers.MultiHeadAttention,
    projected: list[Tensor],
    mask: Tensor,
    training: bool | None,
    with_scores: bool,
) -> tuple[Tensor, Tensor]:
    """What the layer does between its projections of (query, key, value) and of the output."""
    result: tuple[Tensor, Tensor] = attention._compute_attention(
        *projected, mask, training, with_scores
    )
    return result


def has_value(variable: keras.Variable) -> bool:
    """Whether a variable is initialized. One made during a trace is not, until that ends."""
    value = variable._value
    return value is not None and bool(getattr(value, "is_initialized", lambda: True)())
