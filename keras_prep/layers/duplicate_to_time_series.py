"""The `DuplicateToTimeSeries` layer."""

from typing import Any

from keras import ops

from keras_prep import masks
from keras_prep.layers.formatted import FormattedLayer, all_real
from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor
from keras_prep.validation import describe, differ


@serializable
class DuplicateToTimeSeries(FormattedLayer):
    """Repeats each example at every real step of a reference sequence.

    The counterpart of DL4J's `DuplicateToTimeSeriesVertex`. Unlike `keras.layers.RepeatVector`, it
    takes the length at run time and gives its output a mask.

    Args:
        data_format: `"channels_last"` if time is axis 1, `"channels_first"` if it is the last.

    Call arguments:
        inputs: `[x, reference]`. Only the shape and the mask of `reference` are read.
        mask: A (batch, time) mask. Defaults to the one attached to `reference`.

    Input shape:
        `x` is (batch, ...). The reference is a sequence, or (batch, time) token ids.

    Output shape:
        (batch, time, ...) or (batch, ..., time).

    Masking:
        The output has the reference's mask, and zeros at padded steps. If `x` has a mask of rows,
        every step of a masked row is padding.

    Example:

    >>> reference = keras.layers.Masking()(np.array([[[5], [5], [0]]], "float32"))
    >>> y = keras_prep.DuplicateToTimeSeries()([np.array([[1, 2]], "float32"), reference])
    >>> keras.ops.convert_to_numpy(y).tolist()
    [[[1.0, 2.0], [1.0, 2.0], [0.0, 0.0]]]
    """

    def compute_output_shape(self, input_shape: Any) -> Shape:
        expected = "`[x, reference]`, where `reference` is the sequence that sets the length"
        shape, reference = self._check_pair(input_shape, expected)
        if differ(shape[0], reference[0]):
            raise ValueError(
                f"{describe(self)} expects `x` and `reference` to have one batch size. "
                f"Received shapes {shape} and {reference}"
            )
        return self._with_time(shape, reference)

    def _with_time(self, shape: Any, reference_shape: Any) -> tuple[Any, ...]:
        axis = masks.time_axis(self.data_format, len(shape) + 1)
        return (*shape[:axis], reference_shape[self._time_axis(reference_shape)], *shape[axis:])

    def call(self, inputs: Any, mask: Any = None) -> Tensor:
        axis = self._time_axis(self.check_shapes(inputs))
        x, reference = inputs
        mask = self.compute_mask(inputs, mask)
        step = ops.expand_dims(x, axis)
        if mask is not None:
            # Selecting broadcasts as well.
            return self._clear(step, mask)
        return ops.broadcast_to(step, self._with_time(ops.shape(x), ops.shape(reference)))

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> Tensor:
        x, reference = inputs
        rows, mask = self._split_masks(previous_mask)
        rows, mask = self._as_mask(rows, x, any_rank=True), self._as_mask(mask, reference)
        if rows is None:
            return mask
        if len(rows.shape) > 1:
            raise ValueError(
                f"{describe(self)} expects `x` to have no steps of its own. Received a mask of "
                f"shape {tuple(rows.shape)} on it. The order of the inputs is `[x, reference]`."
            )
        if mask is None:
            mask = all_real(reference, (0, self._time_axis(reference.shape)))
        return masks.both(mask, ops.expand_dims(rows, 1))
