"""Noise that depends on its position alone, so that runs at two widths can be compared."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_prep.internals.interception import patched
from keras_prep.internals.layers import is_stock
from keras_prep.typing import Tensor

_THREAD = threading.local()


def _spread(shape: Any, dtype: Any) -> Tensor:
    """Values between 0 and 1, of which a smaller shape gets the corner of a larger one's."""
    grid = np.indices([int(size) for size in shape], sparse=True)
    phase = sum((index + 1) * np.sqrt(axis + 2.1) for axis, index in enumerate(grid))
    return ops.convert_to_tensor(np.sin(phase) * 1e3 % 1, dtype or keras.config.floatx())


def _normal(
    shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = None, seed: Any = None
) -> Tensor:
    return (2 * _spread(shape, dtype) - 1) * stddev + mean


def _uniform(
    shape: Any, minval: Any = 0.0, maxval: Any = 1.0, dtype: Any = None, seed: Any = None
) -> Tensor:
    return _spread(shape, dtype) * (maxval - minval) + minval


def _is_steady() -> bool:
    return bool(getattr(_THREAD, "depth", 0))


def _drawing(steady: Callable[..., Tensor], draw: Callable[..., Tensor]) -> Any:
    return lambda *args, **kwargs: (steady if _is_steady() else draw)(*args, **kwargs)


def _keeping_all(call: Callable[..., Tensor]) -> Any:
    def keep_all(layer: keras.Layer, *args: Any, **kwargs: Any) -> Tensor:
        if args and _is_steady() and is_stock(type(layer).call):
            return args[0]
        return call(layer, *args, **kwargs)

    return keep_all


@contextlib.contextmanager
def steady_noise() -> Iterator[None]:
    """In this thread, switch `Dropout` off and stand in for the draws of `keras.random`."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(patched(keras.layers.Dropout, "__call__", _keeping_all))
        for name, steady in (("normal", _normal), ("uniform", _uniform)):
            stack.enter_context(patched(keras.random, name, functools.partial(_drawing, steady)))
        _THREAD.depth = getattr(_THREAD, "depth", 0) + 1
        try:
            yield
        finally:
            _THREAD.depth -= 1
