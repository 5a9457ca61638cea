"""Registration of the names that `.keras` files store."""

from typing import TypeVar

import keras

Saved = TypeVar("Saved")


def serializable(saved: Saved) -> Saved:
    """Register a class or function as `keras_prep>Name`. Files keep that name for good."""
    keras.saving.register_keras_serializable(package="keras_prep")(saved)
    return saved
