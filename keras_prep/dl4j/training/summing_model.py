"""The `SummingModel`."""

from typing import Any

import keras
from keras import ops

from keras_prep.dl4j.training.state import dl4j_optimizer
from keras_prep.serialization import serializable
from keras_prep.typing import Tensor


@serializable
class SummingModel(keras.Model):
    """A functional model that tells its optimizer the size of each batch.

    Before 1.0.0-beta3, and without `miniBatch`, DL4J's updaters get the sum of the gradients.
    """

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Tensor:
        optimizer = dl4j_optimizer(self)
        if optimizer is not None and training:
            # By a sum, from which `wrap` leaves out the empty rows as it does from the loss.
            ones = ops.ones_like(keras.tree.flatten(y_pred)[0], dtype="int32")
            rows = ops.sum(ops.max(ones, axis=tuple(range(1, len(ones.shape)))))
            optimizer.batch_size = ops.maximum(rows, 1)
        return super().compute_loss(x, y, y_pred, sample_weight, training)
