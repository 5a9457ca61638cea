"""The `FoldBlocks` layer."""

import math
from collections.abc import Sequence
from typing import Any

from keras import ops

from keras_prep.layers.base import WeightlessLayer
from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor
from keras_prep.validation import describe


@serializable
class FoldBlocks(WeightlessLayer):
    """Cuts channels-last images into blocks, and moves each block's cells to the channels.

    Args:
        block: The height and the width of a block.
        to_batch: Whether the cells go to the batch axis instead.
    """

    def __init__(self, block: Sequence[int], to_batch: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.block = tuple(block)
        self.to_batch = to_batch

    def call(self, inputs: Tensor) -> Tensor:
        self.check_shapes(inputs)
        batch, height, width, channels = ops.shape(inputs)
        down, across = self.block
        rows, columns = height // down, width // across
        x = ops.reshape(inputs, (batch, rows, down, columns, across, channels))
        if self.to_batch:
            return ops.reshape(ops.transpose(x, (2, 4, 0, 1, 3, 5)), (-1, rows, columns, channels))
        return ops.reshape(ops.swapaxes(x, 2, 3), (batch, rows, columns, down * across * channels))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        batch, *sizes, channels = input_shape
        pairs, cells = list(zip(sizes, self.block, strict=True)), math.prod(self.block)
        if any(size and size % block for size, block in pairs):
            raise ValueError(
                f"{describe(self)} cannot cut an image of size {tuple(sizes)} into blocks of "
                f"{self.block}. Check the size of the model's input."
            )
        counts = [size and size // block for size, block in pairs]
        if self.to_batch:
            return batch and batch * cells, *counts, channels
        return batch, *counts, channels and channels * cells

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "block": self.block, "to_batch": self.to_batch}
