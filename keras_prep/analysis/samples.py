"""Made-up inputs and weights, and comparing what comes of them."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_prep.analysis.subject import Input
from keras_prep.internals.layers import has_value, sublayers
from keras_prep.padded.tensor import Padded
from keras_prep.typing import Tensor

# The size that made-up inputs get on a free axis that is not time.
FREE_FEATURES = 32
_TOLERANCES = {"float16": 2e-2, "bfloat16": 1e-1}


def sample(x: Input, shape: list[int], vocabulary: int, seed: int) -> Tensor:
    """Values that any layer takes: positive, valid as ids, and true as a mask."""
    random = np.random.default_rng(seed)
    if x.dtype == "bool" or x.is_named_mask:
        values: Any = np.ones(shape)
    elif keras.backend.is_int_dtype(x.dtype):
        values = np.minimum(random.integers(1, 3, shape), vocabulary - 1)
    else:
        values = random.uniform(1, 2, shape) if len(shape) == 2 else random.uniform(0.1, 1.5, shape)
    return ops.convert_to_tensor(values.astype(x.dtype))


def varied_weights(layer: keras.Layer) -> list[tuple[keras.Variable, Tensor]]:
    """Values for the weights that are still constant, as a zero bias or gate would hide a leak."""
    random, values = np.random.default_rng(0), []
    for variable in layer.metrics_variables:
        if not has_value(variable):
            values.append((variable, ops.zeros(variable.shape, variable.dtype)))
    for variable in layer.variables:
        if not has_value(variable):  # It is being made, or JAX's trainer has taken its value away.
            size = np.prod(variable.shape[:-1]) ** -0.5 if variable.trainable else 1
            value = random.uniform(-size * variable.trainable + 0.1, size + 0.1, variable.shape)
        elif keras.backend.is_float_dtype(variable.dtype):
            value = np.asarray(ops.convert_to_numpy(variable.value))
            if not value.size or len(set(value.flat[:: value.size // 64 + 1])) > 2:
                continue
            value = value + random.uniform(0.05, 0.4, value.shape)
        else:
            continue
        values.append((variable, ops.convert_to_tensor(np.asarray(value).astype(variable.dtype))))
    return values


def resampled(x: Padded, roots: Mapping[int, int], rows: Any = None) -> Tensor:
    """The values of `x` for other lengths, cut or repeated, and for some of its rows."""
    values = ops.convert_to_numpy(x.values)
    for axis in x.time_axes:
        steps = np.arange(x.timeline(axis).length(roots))
        values = np.take(values, steps, axis, mode="wrap")
    return ops.convert_to_tensor(values if rows is None else np.take(values, rows, x.rows_axis))


def are_close(actual: Tensor, expected: Tensor, precision: str = "float32") -> bool:
    """Whether two tensors agree wherever the expected one is finite."""
    dtype = keras.backend.standardize_dtype(expected.dtype)
    if keras.backend.standardize_dtype(actual.dtype) != dtype:
        return False
    got, wanted = (
        np.asarray(ops.convert_to_numpy(x)).astype("float64") for x in (actual, expected)
    )
    if got.shape != wanted.shape:
        return False
    finite = np.isfinite(wanted)
    got, wanted = got[finite], wanted[finite]
    tolerance = max(_TOLERANCES.get(each, 1e-4) for each in (dtype, precision))
    # By the median, so that a few huge values, such as those of an additive mask, hide nothing.
    scale = np.median(np.abs(wanted[wanted != 0])) if wanted.any() else 1.0
    return bool(np.all(np.abs(got - wanted) <= tolerance * (np.abs(wanted) + scale)))


def lowest_precision(part: keras.Operation) -> str:
    dtypes = {layer.compute_dtype for layer in sublayers(part)}
    return next((dtype for dtype in ("bfloat16", "float16") if dtype in dtypes), "float32")
