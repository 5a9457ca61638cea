"""What `wrap` returns for a model that has no `Input`."""

import keras
import numpy as np
from keras import layers

import keras_prep as kp


def build(rng):
    model = kp.wrap(
        keras.Sequential([layers.Conv1D(3, 3, padding="same"), layers.GlobalMaxPooling1D()])
    )
    mask = np.array([[1, 1, 1, 0, 0], [0, 1, 0, 1, 1]], "float32")
    return model, rng.normal(size=(2, 5, 2)).astype("float32") * mask[..., None]
