"""Static shapes that a backend has lost."""

from keras_prep.typing import Shape, Tensor


def declare_shape(x: Tensor, shape: Shape) -> Tensor:
    """State the sizes of a result of `run_eagerly`, of which TensorFlow does not know the rank."""
    if hasattr(x, "set_shape"):
        x.set_shape(shape)
    return x
