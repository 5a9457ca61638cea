"""The `ReverseTimeSeries` layer."""

from typing import Any

import numpy as np
from keras import ops, tree

from keras_prep import masks
from keras_prep.layers.formatted import FormattedLayer
from keras_prep.padded.tensor import unless_all_true
from keras_prep.rules.base import Rule, register
from keras_prep.rules.indexing import reversed_in_time
from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor
from keras_prep.validation import check_rank, describe, is_shape_list


@serializable
class ReverseTimeSeries(FormattedLayer):
    """Reverses the real steps of each sequence, leaving the padding where it is.

    The counterpart of DL4J's `ReverseTimeSeriesVertex`.

    Args:
        use_mask: If `False`, flip the whole time axis, and the mask with it.
        data_format: `"channels_last"` if time is axis 1, `"channels_first"` if it is the last.

    Call arguments:
        inputs: A tensor, or `[x, other]` to reverse `x` under the Keras mask that is attached
            to `other`.
        mask: A (batch, time) mask. Defaults to the attached one.

    Input shape:
        (batch, time, ...) or (batch, ..., time), of rank 3 or more.

    Output shape:
        The same.

    Masking:
        The mask is kept, and padded steps become zeros. With no mask, this is a plain flip.

    Example:

    >>> x = keras.layers.Masking()(np.array([[[1], [0], [2], [3], [0]]], "float32"))
    >>> y = keras_prep.ReverseTimeSeries()(x)
    >>> keras.ops.convert_to_numpy(y).tolist()
    [[[3.0], [0.0], [2.0], [1.0], [0.0]]]
    """

    def __init__(
        self, use_mask: bool = True, data_format: str = "channels_last", **kwargs: Any
    ) -> None:
        super().__init__(data_format, **kwargs)
        if not isinstance(use_mask, int | np.bool_):
            raise ValueError(
                f"{describe(self)}: `use_mask` must be True or False. Received: "
                f"use_mask={use_mask!r}. Pass a layout by keyword, as `data_format=`."
            )
        self.use_mask = bool(use_mask)

    def compute_output_shape(self, input_shape: Any) -> Shape:
        if is_shape_list(input_shape):
            if len(input_shape) != 2:
                raise ValueError(
                    f"{describe(self)} expects one tensor, or `[x, other]` to use the mask of "
                    f"`other`. Received {len(input_shape)} tensors, of shapes {input_shape}"
                )
            input_shape = input_shape[0]
        return check_rank(self, input_shape, 3, or_more=True)

    def _sequence_and_mask(self, inputs: Any, mask: Any) -> tuple[Tensor, Tensor]:
        if isinstance(inputs, list | tuple):
            inputs = inputs[0]
            if isinstance(mask, list | tuple) and not isinstance(mask[0], list | tuple):
                # Ignoring the sequence's own mask would reverse its padding into the data.
                mask = mask[0] if mask[1] is None else mask[1]
        return inputs, self._as_mask(mask, inputs)

    def call(self, inputs: Any, mask: Any = None) -> Tensor:
        self.check_shapes(inputs)
        x, mask = self._sequence_and_mask(inputs, mask)
        if mask is None or not self.use_mask:
            return ops.flip(self._clear(x, mask), axis=self._time_axis(x.shape))
        x = masks.reverse(masks.time_second(x, self.data_format), mask)
        return masks.time_back(x, self.data_format)

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> Tensor:
        _, mask = self._sequence_and_mask(inputs, previous_mask)
        return mask if mask is None or self.use_mask else ops.flip(mask, axis=1)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "use_mask": self.use_mask}


@register(ReverseTimeSeries)
class _InsideMaskZero(Rule):
    """A row alone has no padding, so `use_mask` and `other` make no difference to it."""

    needs_front = False

    def run(self, inputs: Any, mask: Any = None) -> Any:
        x = tree.flatten(inputs)[0]
        axis = masks.time_axis(self.layer.data_format, x.ndim)
        given = [each for each in tree.flatten(mask) if each is not None]
        own = unless_all_true(given[-1]) if given else None
        if own is None:
            return reversed_in_time(x, axis)
        self.batch.shared([x.timeline(axis), own.timeline(1)])
        real = x.step_mask(axis)
        counted = real & ops.cast(own.values, "bool")
        if self.layer.use_mask:
            return x.derive(x.along(axis, lambda values: masks.reverse(values, counted)))
        return reversed_in_time(x.derive(masks.clear(x.values, counted, axis)), axis)
