"""A network for videos of any length, written for DL4J and loaded again."""

import tempfile
from pathlib import Path

import keras

from keras_prep import dl4j


def build(rng):
    frame = keras.Sequential([keras.layers.Conv2D(2, 2), keras.layers.Flatten()])
    model = keras.Sequential([keras.Input((None, 3, 4, 1)), keras.layers.TimeDistributed(frame)])
    with tempfile.TemporaryDirectory() as folder:
        dl4j.save_model(model, Path(folder, "video.zip"))
        model = dl4j.load_model(
            Path(folder, "video.zip"), input_shape=(None, 3, 4, 1), compile=False
        )
    return model, rng.normal(size=(2, 5, 3, 4, 1)).astype("float32")
