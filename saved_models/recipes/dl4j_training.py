"""What a loaded DL4J network trains with: windows, class centres, updaters and the YOLO loss."""

import keras
import numpy as np
from keras import layers

from keras_prep.dl4j.describe.parameters import Parameter
from keras_prep.dl4j.layers.class_centres import ClassCentres
from keras_prep.dl4j.layers.loss import DL4JLoss
from keras_prep.dl4j.layers.yolo_loss import YoloLoss
from keras_prep.dl4j.training.model import DL4JModel
from keras_prep.dl4j.training.optimizer import DL4JOptimizer
from keras_prep.dl4j.training.rule import Rule


def build(rng):
    inputs = keras.Input((None, 3))
    steps = layers.LSTM(2, return_sequences=True)(inputs)
    pooled = layers.BatchNormalization(name="norm")(layers.GlobalAveragePooling1D()(steps))
    classes = layers.Dense(2, "softmax")(ClassCentres(2, 0.01, 0.01, name="centres")(pooled))
    grid = layers.Reshape((1, 1, 6))(layers.Dense(6, "sigmoid")(pooled))
    model = DL4JModel(
        inputs,
        [steps, classes, grid],
        windows={"length": 4, "input_axes": [1], "output_axes": [1, None, None], "restarted": True},
        centres={"centres": 1},
        statistics={"norm": "norm"},
    )
    halving = {"kind": "Step", "arguments": [0.02, 0.5, 4.0], "by_epoch": False}
    settings = {
        "normalization": "ClipL2PerLayer",
        "threshold": 0.5,
        "penalties": [("l2", 0.01), ("decay_by_rate", halving)],
        "scored": (0.0, 0.001),
        "constraints": [([0], 0.0, 3.0)],
    }
    rules = [
        Rule(
            "all",
            Parameter("W", "kernel", shape, "F"),
            shape,
            place,
            0,
            "Adam",
            halving,
            (0.9, 0.99, 1e-6),
            **settings,
        )
        for place, shape in enumerate(tuple(each.shape) for each in model.trainable_variables)
    ]
    mean = Parameter("mean", "moving_mean", (2,), kind="statistic")
    rules.append(Rule("norm", mean, (2,), None, None, "NoOp", 1.0, (), "ClipL2PerLayer"))
    losses = [
        DL4JLoss("L2"),
        DL4JLoss("MCXENT"),
        YoloLoss(5.0, 0.5, {"kind": "L2"}, {"kind": "L2"}),
    ]
    model.compile(DL4JOptimizer(rules, 0.02, 0.02, True, True, True), losses)

    # These losses need classes and boxes, not the random targets that a recipe is trained on.
    boxes = np.broadcast_to([0.1, 0.2, 0.7, 0.9, 1], (3, 1, 1, 5))
    train = model.train_on_batch
    model.train_on_batch = lambda x, y: train(x, [y[0], np.eye(2)[[0, 1, 1]], boxes])
    return model, rng.normal(size=(3, 6, 3)).astype("float32")
