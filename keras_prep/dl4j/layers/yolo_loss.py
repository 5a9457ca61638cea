"""The loss of DL4J's `Yolo2OutputLayer`."""

from typing import Any

import keras
from keras import ops

from keras_prep.dl4j.layers.loss import DL4JLoss
from keras_prep.serialization import serializable
from keras_prep.typing import Tensor


@serializable
class YoloLoss(keras.losses.Loss):
    """YOLOv2's loss, summed over the grid and averaged over the batch.

    The labels are DL4J's. The cell that holds an object's centre has its left, top, right and
    bottom edges, in cells, and then its class, one-hot. The other cells hold zeros.

    Args:
        coordinates: The weight of the boxes' positions and sizes.
        no_object: The weight of the confidence in boxes that hold no object.
        position_loss: The arguments of the `DL4JLoss` for positions and sizes.
        class_loss: The same for the classes.
        axis: The axis of the channels.
    """

    def __init__(
        self,
        coordinates: float,
        no_object: float,
        position_loss: dict[str, Any],
        class_loss: dict[str, Any],
        axis: int = -1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.coordinates = coordinates
        self.no_object = no_object
        self.position_loss = position_loss
        self.class_loss = class_loss
        self.axis = axis

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        y_true, y_pred = ops.moveaxis(y_true, self.axis, -1), ops.moveaxis(y_pred, self.axis, -1)
        width = y_true.shape[-1] + 1
        if len(y_true.shape) != 4 or width < 6 or y_pred.shape[-1] % width:
            raise ValueError(
                "The YOLO loss needs labels with 4 edges and then the classes for each cell, but "
                f"gets {width - 1} channels for predictions with {y_pred.shape[-1]}."
            )
        # From here on the axes are (batch, row, column, box, value).
        boxes = ops.stack(ops.split(y_pred, y_pred.shape[-1] // width, axis=-1), axis=3)
        centre, size, confidence, classes = ops.split(boxes, [2, 4, 5], axis=-1)
        first, last, labels = ops.split(ops.expand_dims(y_true, 3), [2, 4], axis=-1)

        overlap = _overlap(centre + _corners(y_pred), size, first, last)
        best = ops.one_hot(ops.argmax(overlap, axis=-1), boxes.shape[3], dtype=self.dtype)
        chosen = best * ops.cast(ops.sum(labels, axis=-1) != 0, self.dtype)
        middle = (first + last) / 2
        # A box that is not chosen may have no size, where the root has no gradient.
        root = ops.sqrt(ops.where(chosen[..., None] > 0, size, 1.0))
        place = self._per_box(self.position_loss, middle - ops.floor(middle), centre)
        place += self._per_box(self.position_loss, ops.sqrt(last - first), root)
        found = self.coordinates * place + self._per_box(self.class_loss, labels, classes)
        found += ops.square(overlap - confidence[..., 0])
        empty = self.no_object * ops.square(confidence[..., 0])
        return ops.sum(ops.where(chosen > 0, found, empty), axis=(1, 2, 3))

    def _per_box(self, arguments: dict[str, Any], true: Tensor, predicted: Tensor) -> Tensor:
        pair = (true + ops.zeros_like(predicted), predicted)
        rows = (ops.reshape(each, (-1, predicted.shape[-1])) for each in pair)
        losses = DL4JLoss(**arguments, name=self.name, dtype=self.dtype).call(*rows)
        return ops.reshape(losses, ops.shape(predicted)[:-1])

    def get_config(self) -> dict[str, Any]:
        names = ("coordinates", "no_object", "position_loss", "class_loss", "axis")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}


def _corners(grid: Tensor) -> Tensor:
    """The column and the row of each cell."""
    ones = ops.ones_like(grid[..., :1])
    return ops.stack([ops.cumsum(ones, axis) - 1 for axis in (2, 1)], axis=-1)


def _overlap(centre: Tensor, size: Tensor, first: Tensor, last: Tensor) -> Tensor:
    """Intersection over union."""
    sides = ops.relu(ops.minimum(centre + size / 2, last) - ops.maximum(centre - size / 2, first))
    shared, predicted, true = (each[..., 0] * each[..., 1] for each in (sides, size, last - first))
    return shared / ops.where(shared > 0, predicted + true - shared, 1.0)
