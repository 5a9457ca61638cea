"""What Keras or a backend is doing, where nothing says so except who is calling."""

import re
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

import keras

_EXPORTERS = re.compile(
    r"keras\.(.+\.)?export|tensorflow\.(lite|python\.saved_model)|tf2onnx|torch\.(onnx|export)"
)


def _frames() -> Iterator[tuple[str, FrameType]]:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        yield str(frame.f_globals.get("__name__")), frame
        frame = frame.f_back


def is_exporting() -> bool:
    """Whether the graph that is being traced is for another runtime."""
    return any(_EXPORTERS.match(module) for module, _ in _frames())


def is_inferring_shapes() -> bool:
    """Whether Keras is running a layer for the shapes of its outputs alone."""
    return any(
        module.startswith("keras.") and frame.f_code.co_name == "compute_output_spec"
        for module, frame in _frames()
    )


def is_compiling_with_xla() -> bool:
    """Whether TensorFlow is tracing a function that has `jit_compile=True`."""
    import tensorflow as tf

    return tf.__internal__.get_enclosing_xla_context() is not None


def memory_of_cloning() -> dict[Any, Any] | None:
    """A dict that lasts as long as the outermost running `clone_model`, if one is running."""
    found = None
    for module, frame in _frames():
        if module.startswith("keras.") and frame.f_code.co_name == "wrapped_clone_function":
            found = frame.f_locals["cache"]
    return found if keras.tree.is_nested(found) else None
