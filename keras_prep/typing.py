"""Names for the things that Keras leaves untyped."""

from typing import Any, TypeAlias

Tensor: TypeAlias = Any
"""A backend tensor or a `keras.KerasTensor`."""

Shape: TypeAlias = tuple[int | None, ...]
