"""Folding time into the batch and back, in DL4J's order: row = step * batch + example."""

from typing import Any

import keras
from keras import ops

from keras_prep import masks
from keras_prep.layers.base import product
from keras_prep.layers.formatted import FormattedLayer
from keras_prep.typing import Shape, Tensor
from keras_prep.validation import DATA_FORMATS, check_integer, check_rank, describe, differ


def fold_mask(mask: Tensor) -> Tensor:
    """(batch, time) to (time * batch,)."""
    return ops.reshape(ops.transpose(mask, (1, 0)), (-1,))


class SequenceSide(FormattedLayer):
    """A layer with a sequence of rank 3 on one side and its steps as rows on the other."""

    def _sizes(self, shape: Any) -> tuple[Any, Any, Any]:
        """(batch, time, features), from a sequence's shape."""
        batch, middle, last = shape
        is_last = self.data_format == "channels_last"
        return (batch, middle, last) if is_last else (batch, last, middle)

    def _sequence_shape(self, batch: Any, steps: Any, features: Any) -> tuple[Any, Any, Any]:
        # Swapping two axes is its own inverse.
        return self._sizes((batch, steps, features))

    def _sequence_axes(self, features: str) -> str:
        """A letter for each axis of a sequence whose features are split into several."""
        return f"bt{features}" if self.data_format == "channels_last" else f"b{features}t"


def transposed(x: Tensor, source: str, target: str) -> Tensor:
    """Transpose `x`, given a letter for each of its axes before and after.

    `ops.rearrange` would do, but LiteRT's converter turns its reshapes into wrong numbers.
    """
    return ops.transpose(x, [source.index(axis) for axis in target])


class Unfolding(SequenceSide):
    """A layer that takes `[rows, reference]` and returns a sequence shaped like the reference."""

    def _unfolded_shape(self, input_shape: Any, rank: int) -> tuple[Shape, Any, Any]:
        """The shape of the rows, which must have this rank, then the batch size and the length."""
        expected = "`[x, reference]`, where `reference` is the sequence that was folded into `x`"
        shape, reference = self._check_pair(input_shape, expected)
        shape = check_rank(self, shape, rank)
        batch, steps = reference[0], reference[self._time_axis(reference)]
        if differ(shape[0], product(batch, steps)):
            raise ValueError(
                f"{describe(self)} expects one row for each step of the reference: {batch} "
                f"sequences of {steps} steps. Received {shape[0]} rows. Pass the sequence that "
                "was folded as the reference, and check `data_format`."
            )
        return shape, batch, steps

    def _batch_and_steps(self, reference: Tensor) -> tuple[Any, Any]:
        shape = ops.shape(reference)
        return shape[0], shape[self._time_axis(shape)]

    def _new_row_layer(self) -> keras.Layer:
        """A layer that unfolds rows of rank 2."""
        raise NotImplementedError

    def _unfold_mask(self, rows: Tensor, reference: Tensor) -> Tensor:
        if keras.backend.is_keras_tensor(rows):
            # The sizes may be unknown, so a layer in the graph has to read them later.
            unfolded = self._new_row_layer()([ops.expand_dims(rows, 1), reference])
            return ops.squeeze(unfolded, self._channel_axis(unfolded.shape))
        batch, steps = self._batch_and_steps(reference)
        # A gather, as LiteRT's converter fuses a transpose here with `fold_mask`'s, and fails.
        examples = ops.expand_dims(ops.arange(batch, dtype="int32"), 1)
        sources = examples + ops.arange(steps, dtype="int32") * batch
        return ops.reshape(ops.take(ops.expand_dims(rows, 1), sources, axis=0), (batch, steps))

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> Tensor:
        x, reference = inputs
        own, mask = self._split_masks(previous_mask)
        own, mask = self._as_mask(own, x, any_rank=True), self._as_mask(mask, reference)
        if own is None:
            return mask
        if len(own.shape) > 1:
            own = ops.any(own, axis=tuple(range(1, len(own.shape))))
        return masks.both(self._unfold_mask(own, reference), mask)

    def _cleared_rows(self, inputs: Any, mask: Any) -> Tensor:
        """The rows, with zeros under a mask that is finer than the sequence's will be."""
        own = self._as_mask(self._split_masks(mask)[0], inputs[0], any_rank=True)
        return inputs[0] if own is None or len(own.shape) == 1 else self._clear(inputs[0], own)


class ImageSide(SequenceSide):
    """A folding layer whose rows are images."""

    def __init__(
        self,
        input_height: int,
        input_width: int,
        num_channels: int,
        data_format: str = "channels_last",
        image_data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(data_format, **kwargs)
        self.input_height = check_integer(self, "input_height", input_height)
        self.input_width = check_integer(self, "input_width", input_width)
        self.num_channels = check_integer(self, "num_channels", num_channels)
        if image_data_format not in (None, *DATA_FORMATS):
            raise ValueError(
                f"{describe(self)}: `image_data_format` must be 'channels_last', 'channels_first' "
                f"or None. Received: image_data_format={image_data_format!r}"
            )
        self.image_data_format = image_data_format or data_format

    @property
    def _image_axes(self) -> str:
        return "hwc" if self.image_data_format == "channels_last" else "chw"

    def _shape_of(self, axes: str, batch: Any = None, steps: Any = None) -> tuple[Any, ...]:
        sizes = {"c": self.num_channels, "h": self.input_height, "w": self.input_width}
        return tuple({"b": batch, "t": steps, **sizes}[axis] for axis in axes)

    @property
    def _features(self) -> int:
        return self.num_channels * self.input_height * self.input_width

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "input_height": self.input_height,
            "input_width": self.input_width,
            "num_channels": self.num_channels,
            "image_data_format": self.image_data_format,
        }
