"""Finding the steps that a `mask_value` marks as padding."""

import math
import numbers
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_prep import masks
from keras_prep.kernels import rows_differ
from keras_prep.typing import Tensor

AUTO = "auto"


def as_sentinel(owner: str, value: Any) -> float | None:
    """`value` as a Python number, which every backend compares in the input's own dtype."""
    if value is None:
        return None
    if (ops.is_tensor(value) or isinstance(value, np.ndarray)) and not len(value.shape):
        value = ops.convert_to_numpy(value)[()]
    if not isinstance(value, numbers.Real):
        raise ValueError(
            f"{owner}: `mask_value` must be a number, NaN, 'auto', None to use the incoming mask "
            f"alone, or a list or dict of those. Received: mask_value={value!r}"
        )
    return int(value) if isinstance(value, numbers.Integral) else float(value)


def to_json(value: float | str | None) -> float | str | None:
    """JSON has no NaN or infinity, so those are stored as text."""
    return value if value is None or isinstance(value, str) or math.isfinite(value) else str(value)


def from_json(value: float | str | None) -> Any:
    return float(value) if isinstance(value, str) and value != AUTO else value


def same(first: float | None, second: float | None) -> bool:
    return to_json(first) == to_json(second)


def fits(value: float, dtype: str) -> bool:
    """Whether padding with this value can be told from data in this dtype."""
    if dtype == "bool":
        return value in (0, 1)
    if keras.backend.is_int_dtype(dtype):
        return np.iinfo(dtype).min <= value <= np.iinfo(dtype).max and value == int(value)
    if not keras.backend.is_float_dtype(dtype):
        return False
    with np.errstate(over="ignore"):
        stored = float(np.dtype(dtype).type(value))
    if same(stored, value):
        return True
    # Single precision rounds a decimal such as -999.9 exactly as it rounded the padding. A whole
    # number, or anything in half precision, would round onto a value that real data holds.
    is_decimal = value != int(value)
    return dtype == "float32" and is_decimal and math.isclose(stored, value, rel_tol=1e-6)


def check_fits(owner: str, value: float | None, dtype: Any) -> None:
    dtype = keras.backend.standardize_dtype(dtype)
    if value is not None and not fits(value, dtype):
        raise ValueError(
            f"{owner}: the input's dtype, {dtype}, cannot hold mask_value={value!r} exactly, so "
            "padding could not be told from data. Pad with a value that it holds, or give the "
            "input in a wider dtype. Under mixed precision, start a Sequential model with an Input."
        )


def real_steps(x: Tensor, value: float | None, mask: Tensor = None) -> Tensor:
    """The steps that `mask` allows and that hold something other than `value`."""
    if value is None:
        if mask is None:
            return ops.ones(ops.shape(x)[:2], dtype="bool")
        return mask
    if math.isnan(value):
        real = rows_differ(ops.isnan(x), True)
    else:
        real = rows_differ(x, np.dtype(keras.backend.standardize_dtype(x.dtype)).type(value).item())
    return masks.both(real, mask)
