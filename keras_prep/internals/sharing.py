"""Keeping a layer that two wrappers hold shared, in a file and in a clone.

Keras sees sharing only among the layers of one graph.
"""

from typing import Any

import keras

from keras_prep.internals.callers import memory_of_cloning

_SERIALIZED_TWICE = keras.initializers.Zeros()


def _is_saving_to_a_file() -> bool:
    """Only then does Keras mark an object that it serialises twice."""
    _, again = (keras.saving.serialize_keras_object(_SERIALIZED_TWICE) for _ in range(2))
    return "shared_object_id" in again


def share_in_config(layer: keras.Layer, config: dict[str, Any]) -> None:
    """Mark the layer's config with its identity, if a file or a clone is being made."""
    if _is_saving_to_a_file():
        config["shared_object_id"] = id(layer)
    elif memory_of_cloning() is not None:
        config["cloned_from"] = id(layer)


def restore_shared(config: dict[str, Any], custom_objects: Any) -> keras.Layer:
    """The layer for a config, which is the one made before if the config is marked as the same."""
    config = dict(config)
    original, clones = config.pop("cloned_from", None), memory_of_cloning()
    if original is None or clones is None:
        return keras.saving.deserialize_keras_object(config, custom_objects)
    if original not in clones:
        clones[original] = keras.saving.deserialize_keras_object(config, custom_objects)
    return clones[original]
