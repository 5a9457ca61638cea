"""A whole model inside MaskZero, whose resized mask a stock layer then uses."""

import keras
import numpy as np
from keras import layers

import keras_prep as kp


def build(rng):
    ids = keras.Input((None,), dtype="int32")
    x = layers.Conv1D(4, 3, strides=2, padding="same")(layers.Embedding(9, 3)(ids))
    x = layers.BatchNormalization()(x)
    inner = keras.Model(ids, x * 2 + layers.MultiHeadAttention(1, 2)(x, x))

    ids = keras.Input((None,), dtype="int32")
    pooled = layers.GlobalAveragePooling1D()(kp.MaskZero(inner, mask_value=-1)(ids))
    mask = np.array([[1, 1, 1, 1, 1, 0, 0], [0, 0, 1, 1, 1, 1, 0], [1, 0, 0, 1, 0, 0, 1]], bool)
    return keras.Model(ids, pooled), np.where(mask, rng.integers(0, 9, mask.shape), -1)
