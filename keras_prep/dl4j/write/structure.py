"""A description of a model that shows whether anything but its weights has changed."""

import json
import warnings
from typing import Any

import keras
from keras import tree

from keras_prep.internals.serializing import sparing_tensorflow

# Freezing a layer, or loading it under another precision, leaves the network what it was.
_IMMATERIAL = {"name", "trainable", "dtype", "module", "shared_object_id", "build_config"}


def structure_of(model: keras.Model) -> Any:
    """Each layer's class, settings, sources and weight shapes, as plain JSON values."""
    makers = {id(y): layer.name for layer in model.layers for y in tree.flatten(layer.output)}

    def sources(tensors: Any) -> list[str | None]:
        return [makers.get(id(x)) for x in tree.flatten(tensors)]

    layers = {
        layer.name: [
            type(layer).__name__,
            _settings(layer),
            sources(layer.input),
            [list(variable.shape) for variable in layer.weights],
        ]
        for layer in model.layers
        if not isinstance(layer, keras.layers.InputLayer)
    }
    return {"inputs": sources(model.inputs), "outputs": sources(model.outputs), "layers": layers}


def is_unchanged(before: Any, now: Any) -> bool:
    """Compare two descriptions. A setting that only one Keras release knows does not count."""
    if isinstance(before, dict) and isinstance(now, dict):
        return all(is_unchanged(before[key], now[key]) for key in before.keys() & now.keys())
    if isinstance(before, list) and isinstance(now, list):
        return len(before) == len(now) and all(map(is_unchanged, before, now))
    return bool(before == now)


def _settings(layer: keras.Layer) -> Any:
    def material(fields: dict[str, Any]) -> dict[str, Any]:
        return {k: v for k, v in fields.items() if k not in _IMMATERIAL and "initializer" not in k}

    try:
        with warnings.catch_warnings(action="ignore"), sparing_tensorflow():
            text = json.dumps(keras.saving.serialize_keras_object(layer)["config"])
    except (NotImplementedError, TypeError, OSError):  # a converter's layer that Keras cannot save
        return None
    return json.loads(text, object_hook=material, parse_constant=str)
