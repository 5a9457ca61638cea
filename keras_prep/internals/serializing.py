"""Serialising a layer without the import of TensorFlow, which takes seconds."""

import contextlib
import sys
import threading
from collections.abc import Iterator
from typing import Any

import keras

_NAMESPACE = keras.saving.serialize_keras_object.__globals__
_LOCK = threading.RLock()


class _IfImported:
    """Stands for Keras's lazy module. No object can be TensorFlow's before that is imported."""

    def __init__(self, module: Any) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if name == "available" and "tensorflow" not in sys.modules:
            return False
        return getattr(self._module, name)


@contextlib.contextmanager
def sparing_tensorflow() -> Iterator[None]:
    """On any backend, Keras would import it to ask whether a value is of one of its types."""
    with _LOCK:
        module = _NAMESPACE.get("tf")
        _NAMESPACE["tf"] = _IfImported(module)
        try:
            yield
        finally:
            _NAMESPACE["tf"] = module
