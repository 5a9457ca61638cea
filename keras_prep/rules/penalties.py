"""Activity penalties, which Keras leaves out when it sees stand-ins."""

from typing import Any

import keras
from keras import ops, tree

from keras_prep.internals.layers import is_stock
from keras_prep.padded.signals import NoRule
from keras_prep.padded.tensor import Padded

_SUMS = (keras.regularizers.L1, keras.regularizers.L2, keras.regularizers.L1L2)


def add_activity_loss(layer: keras.Layer, outputs: Any) -> None:
    """Add the layer's penalty on the real steps of its outputs, for each row that is not empty."""
    regularizer = layer.activity_regularizer
    if regularizer is None:
        return
    is_sum = isinstance(regularizer, _SUMS) and is_stock(type(regularizer))
    for y in tree.flatten(outputs):
        if not isinstance(y, Padded):
            continue
        loss = regularizer(y.zeroed() if is_sum else y)
        if isinstance(loss, Padded):
            raise NoRule
        live = y.batch.live(y.origins)
        rows = y.sizes[0] if live is None else ops.sum(y.per_row(ops.cast(live, "int32")))
        layer.add_loss(ops.divide_no_nan(loss, ops.cast(rows, loss.dtype)))
