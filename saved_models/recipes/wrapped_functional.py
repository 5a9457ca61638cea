"""What `wrap` returns for a Functional model, with named groups and a value for each input."""

import keras
import numpy as np
from keras import layers

import keras_prep as kp


def build(rng):
    words, times = (
        keras.Input((None,), dtype="int32", name="words"),
        keras.Input((None, 1), name="times"),
    )
    x = layers.Conv1D(3, 2)(layers.Concatenate()([layers.Embedding(9, 2)(words), times]))
    # On Keras 3.15, the mask that the pooling takes from the inner wrapper is saved in the graph.
    x = layers.GlobalAveragePooling1D()(kp.MaskZero(layers.GRU(2, return_sequences=True))(x))
    model = kp.wrap(keras.Model([words, times], x), {"words": -1}, sequences=[["words", "times"]])
    ids = np.array([[3, 0, 5, -1, -1], [-1, -1, -1, 2, -1], [1, -1, 4, 4, 8]], "int32")
    return model, [ids, rng.normal(size=(3, 5, 1)).astype("float32")]
