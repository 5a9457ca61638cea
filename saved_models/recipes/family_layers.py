"""The thirteen other layers, with unknown batch and time, on rows padded in three ways."""

import keras
from keras import layers

import keras_prep as kp


def build(rng):
    x, other = keras.Input((None, 12)), keras.Input((None, 4))
    masked = layers.Masking(-9.0)(x)
    frames = kp.RnnToCnn(2, 3, 2, image_data_format="channels_first")(masked)
    frames = kp.ConcatZeros(1, "channels_first")(frames)
    steps = kp.CnnToRnn(2, 3, 3, image_data_format="channels_first")([frames, x])
    rows = layers.Dense(6, "tanh")(kp.RnnToFeedForward()(steps))
    steps = kp.Subset(1, 4)(kp.FeedForwardToRnn()([rows, x]))

    context = kp.DuplicateToTimeSeries()([kp.LastTimeStep()(steps), masked])
    steps = kp.ApplyMask()([steps + context, masked])
    stacked = kp.L2Normalize([-1], eps=1e-6)(layers.Dense(3)(kp.Stack()([steps, other])))
    first, second = (kp.Unstack(part, 2)(stacked) for part in range(2))
    outputs = [kp.L2Distance()([first, second]), layers.GlobalAveragePooling1D()(second)]
    model = keras.Model([x, other], layers.Concatenate()(outputs))

    sequences = rng.normal(size=(3, 6, 12)).astype("float32")
    sequences[0, 4:] = sequences[1, :3] = sequences[2, 1::2] = -9
    return model, [sequences, rng.normal(size=(3, 5, 4)).astype("float32")]
