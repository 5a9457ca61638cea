"""The five core layers, on rows padded with NaN."""

import keras
import numpy as np
from keras import layers

import keras_prep as kp


def build(rng):
    x, t = keras.Input((6, 3)), keras.Input((1,))
    steps = kp.MaskZero(layers.Dense(4, "tanh"), mask_value=np.nan)(x)
    steps = layers.Concatenate()([steps, kp.DuplicateScalarToShape((-1, -1, 1))([t, steps])])
    recurrent = layers.Bidirectional(layers.LSTM(2, return_sequences=True))
    steps = kp.MaskZero(recurrent, mask_value=None)(kp.ReverseTimeSeries()(steps))
    flat = [kp.FlattenRnn(4, 6)(steps), kp.FlattenChannels(4, 6, "channels_last")(steps)]
    model = keras.Model([x, t], layers.Dense(2)(layers.Concatenate()(flat)))

    sequences = rng.normal(size=(3, 6, 3)).astype("float32")
    sequences[0, 4:] = sequences[1, :3] = sequences[2, 1::2] = np.nan
    return model, [sequences, rng.normal(size=(3, 1)).astype("float32")]
