"""Every class and function that only loaded DL4J networks use, compiled as the loader would."""

import keras
import numpy as np
from keras import layers

from keras_prep.dl4j.layers import activations
from keras_prep.dl4j.layers.attach_mask import AttachMask
from keras_prep.dl4j.layers.batch_standardize import BatchStandardize
from keras_prep.dl4j.layers.bias import Bias
from keras_prep.dl4j.layers.binomial_sampling import BinomialSampling
from keras_prep.dl4j.layers.clear_steps import ClearSteps
from keras_prep.dl4j.layers.drop_mask import DropMask
from keras_prep.dl4j.layers.expect_shape import ExpectShape
from keras_prep.dl4j.layers.expect_whole_strides import ExpectWholeStrides
from keras_prep.dl4j.layers.feature_scaling import FeatureScaling
from keras_prep.dl4j.layers.given_mask import GivenMask
from keras_prep.dl4j.layers.global_pooling import GlobalPooling
from keras_prep.dl4j.layers.layer_norm_rnn_cell import LayerNormRNNCell
from keras_prep.dl4j.layers.local_response_normalization import LocalResponseNormalization
from keras_prep.dl4j.layers.loss import DL4JLoss
from keras_prep.dl4j.layers.peephole_lstm_cell import PeepholeLSTMCell
from keras_prep.dl4j.layers.randomized_relu import RandomizedReLU
from keras_prep.dl4j.layers.rectifier import Rectifier
from keras_prep.dl4j.layers.resetting_cell import ResettingCell
from keras_prep.dl4j.layers.reshape_batch import ReshapeBatch
from keras_prep.dl4j.layers.same_padding import SamePadding
from keras_prep.dl4j.layers.schedule import DL4JSchedule
from keras_prep.dl4j.layers.step_mask import StepMask
from keras_prep.dl4j.layers.unfold_time import UnfoldTime
from keras_prep.dl4j.layers.window_pooling import WindowPooling
from keras_prep.layers import ReverseTimeSeries, RnnToFeedForward


def build(rng):
    inputs = keras.Input((None, 3))
    mask = BinomialSampling()(StepMask(-9.0)(inputs))  # ones and zeros are drawn as they are
    mask = GivenMask(1)([layers.Reshape((-1,))(mask), inputs])
    x = FeatureScaling(2, [0.1, -0.2, 0.3], [0.5, 1.5, 2.0], 0.1)(ClearSteps()([inputs, mask]))
    cell = PeepholeLSTMCell(
        4, activation=activations.rational_tanh, recurrent_activation=activations.steep_hard_sigmoid
    )
    x = layers.RNN(ResettingCell(cell), return_sequences=True)(layers.Concatenate()([x, mask]))
    x = DropMask()(ReverseTimeSeries()(AttachMask(keep_first_step=True)([x, mask])))
    x = layers.RNN(LayerNormRNNCell(4), return_sequences=True)(x)
    pooled = GlobalPooling("pnorm", [1], 3)([x, mask])

    rows = Bias("l2")(BatchStandardize()(RnnToFeedForward()(x)))
    for name in ("rectified_tanh", "cube", "sigmoid_gelu", "tanh_gelu", "floored_softmax"):
        rows = layers.Add()([rows, layers.Dense(4, getattr(activations, name))(rows / 2)])
    x = ExpectShape((6, 4))(UnfoldTime()([Rectifier(0.2, 0.1, 2.0)(rows), inputs]))
    x = ExpectWholeStrides((2, 1), (2, 2))(ReshapeBatch((-1, 4, 3, 2), "F")(x))
    x = SamePadding((3, 2), (2, 1))(x)
    x = WindowPooling("padded_average", (2, 2), (2, 1), (1, 2), (1, 0))(x)
    x = RandomizedReLU(-0.4, -0.2)(LocalResponseNormalization(1, 2.0, 0.5, 0.75)(x))
    model = keras.Model(
        inputs, layers.Dense(2)(layers.Concatenate()([layers.Flatten()(x), pooled]))
    )
    model.compile(
        keras.optimizers.Adam(DL4JSchedule("Step", [0.02, 0.5, 4.0], 2)),
        DL4JLoss("L2", 1, [1.0, 2.0], [[0.5, 2.0]], [[0.1, 0.0]]),
    )

    sequences = rng.normal(size=(3, 6, 3)).astype("float32")
    sequences[0, 4:] = sequences[1, :2] = sequences[2, 1::2] = np.float32(-9)
    return model, sequences
