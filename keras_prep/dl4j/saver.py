"""`save_model`."""

import os

import keras

from keras_prep.dl4j.write.archive import write_archive
from keras_prep.dl4j.write.origin import Original, origin_of


def save_model(model: keras.Model, path: str | os.PathLike[str]) -> str:
    """Write a model that `load_model` returned back to a DL4J file, and return its Java class."""
    origin = origin_of(model)
    if origin is None or not (original := Original(model, origin)).fits():
        raise ValueError(
            "Only a network from load_model, with its structure unchanged, is written."
        )
    write_archive(path, original.entries(), original.format)
    return original.kind
