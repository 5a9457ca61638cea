"""Changing one layer for a while, below Keras's tracking of attributes."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import keras

# The attributes that say how much noise a layer adds in training.
_NOISE_SETTINGS = ("rate", "stddev", "dropout", "recurrent_dropout")


@contextlib.contextmanager
def overridden(target: Any, name: str, value: Any) -> Iterator[None]:
    """Set an attribute, then take back whatever setting it stored on the object."""
    before = dict(vars(target))
    setattr(target, name, value)
    changed = [key for key, new in vars(target).items() if before.get(key, before) is not new]
    try:
        yield
    finally:
        for key in changed:
            if key in before:
                vars(target)[key] = before[key]
            else:
                del vars(target)[key]


def calling_through(
    operation: keras.Operation, through: Callable[..., Any]
) -> contextlib.AbstractContextManager[None]:
    """Have Keras run `through(operation, call, *args, **kwargs)` in place of `call`."""
    name = "quantized_call" if getattr(operation, "quantization_mode", None) else "call"
    call = getattr(operation, name)
    # A `tf.function` would hide its tensors, and keep a scope's weights in its cache.
    call = getattr(call, "python_function", call)

    @functools.wraps(call)
    def patched(*args: Any, **kwargs: Any) -> Any:
        return through(operation, call, *args, **kwargs)

    return overridden(operation, name, patched)


@contextlib.contextmanager
def without_noise(layer: keras.Layer) -> Iterator[None]:
    """Switch off the layer's own dropout or noise, in training too."""
    has_seeds = len(layer.variables) > len(layer.weights)
    with contextlib.ExitStack() as stack:
        for name in _NOISE_SETTINGS if has_seeds else ():
            if isinstance(vars(layer).get(name), float):
                stack.enter_context(overridden(layer, name, 0.0))
        yield
