"""The classes for DL4J's attention, capsule, locally connected and detection layers."""

import math

import keras
import numpy as np
from keras import layers

from keras_prep.dl4j.layers.activations import squash
from keras_prep.dl4j.layers.attention import Attention, RecurrentAttention
from keras_prep.dl4j.layers.expect_ids import ExpectIds
from keras_prep.dl4j.layers.fold_blocks import FoldBlocks
from keras_prep.dl4j.layers.global_pooling import GlobalPooling
from keras_prep.dl4j.layers.image_mask_pooling import ImageMaskPooling
from keras_prep.dl4j.layers.patches import Patches
from keras_prep.dl4j.layers.resetting_cell import ResettingCell
from keras_prep.dl4j.layers.resetting_rnn import ResettingRNN
from keras_prep.dl4j.layers.routed_capsules import RoutedCapsules
from keras_prep.dl4j.layers.spare_weights import SpareWeights
from keras_prep.dl4j.layers.step_mask import StepMask
from keras_prep.dl4j.layers.yolo_boxes import YoloBoxes


def build(rng):
    ids = keras.Input((6,))
    mask = StepMask(0.0)(layers.Reshape((6, 1))(ids))
    x = SpareWeights([("unused", (2, 3))])(ExpectIds(9)([layers.Embedding(9, 3)(ids), ids]))
    cell = ResettingCell(layers.SimpleRNNCell(4))
    x = ResettingRNN(cell, return_sequences=True)(layers.Concatenate()([x, mask]))
    x = RecurrentAttention("tanh", projection=(2, 3, 4), regularizer="l2")([x, x, x, mask])
    learned = Attention(learned_queries=2)([x, x, x, StepMask(math.nan)(x)])
    capsules = RoutedCapsules(3, 2, 2, True, "l2")(layers.Activation(squash)(learned))

    image = layers.Reshape((6, 4, 1))(x)
    image_mask = ImageMaskPooling("max", (2, 2), (2, 2), (1, 1), "after")(
        [layers.Reshape((6, 1, 1))(mask), image]
    )
    boxes = YoloBoxes([(1.0, 2.0), (0.5, 1.5)])(layers.Dense(14)(FoldBlocks((2, 2))(image)))
    pooled = GlobalPooling("average", (1, 2))([boxes, image_mask])
    patches = Patches((3, 2), (2, 1), (2, 3), by_column=True)(image)
    joined = layers.Concatenate()([pooled, layers.Flatten()(capsules), layers.Flatten()(patches)])

    values = rng.integers(1, 9, (3, 6)).astype("float32")
    values[0, 4:] = values[1, :2] = np.float32(0)
    return keras.Model(ids, layers.Dense(2)(joined)), values
