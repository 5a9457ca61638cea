"""The `FlattenChannels` layer."""

import math
from typing import Any

from keras import ops

from keras_prep.internals.attachments import detach_mask
from keras_prep.layers.base import product
from keras_prep.layers.formatted import FormattedLayer
from keras_prep.rules.base import register
from keras_prep.rules.mask_aware import FlattensInPlace
from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor
from keras_prep.validation import (
    check_integer,
    check_rank,
    check_size,
    describe,
    is_integer,
    is_shape_list,
)


@serializable
class FlattenChannels(FormattedLayer):
    """Joins channels end to end, channel 0 first, whatever the input's layout.

    The counterpart of dllib's `FlattenLayer`. The result is in the order that a Dense kernel from
    DL4J expects, even in a channels-last model.

    Args:
        num_channels: The number of channels. Taken from the input if left out.
        feature_size: The number of values in a channel. Taken from the input if left out.
        data_format: `"channels_first"` if channels are on axis 1, `"channels_last"` if they are on
            the last axis. It has no bearing on a list.

    Call arguments:
        inputs: A list with one tensor per channel, or one tensor of rank 3 or more.
        mask: A (batch, time) mask, or a list of them. Defaults to those attached to `inputs`.

    Input shape:
        A list of (batch, feature_size); (batch, num_channels, ...); or (batch, ..., num_channels).

    Output shape:
        (batch, num_channels * feature_size).

    Masking:
        Masked steps become zeros in place, and the mask ends here. Time is axis 1, or the last
        axis for `"channels_first"`.

    Example:

    >>> x = np.array([[[1, 4], [2, 5], [3, 6]]], "float32")
    >>> y = keras_prep.FlattenChannels(data_format="channels_last")(x)
    >>> keras.ops.convert_to_numpy(y).tolist()
    [[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]]
    """

    def __init__(
        self,
        num_channels: int | None = None,
        feature_size: int | None = None,
        data_format: str = "channels_first",
        **kwargs: Any,
    ) -> None:
        super().__init__(data_format, **kwargs)
        if num_channels is not None:
            num_channels = check_integer(self, "num_channels", num_channels)
        if feature_size is not None:
            feature_size = check_integer(self, "feature_size", feature_size)
        self.num_channels = num_channels
        self.feature_size = feature_size

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Tensor:
        if isinstance(inputs, list | tuple) and not inputs:  # Keras would fail before `build`.
            raise ValueError(
                f"{describe(self)} expects at least one channel. Received an empty list."
            )
        return super().__call__(inputs, *args, **kwargs)

    def compute_output_shape(self, input_shape: Any) -> Shape:
        if is_shape_list(input_shape):
            shapes = [check_rank(self, shape, 2) for shape in input_shape]
            sizes = {shape[1] for shape in shapes if is_integer(shape[1])}
            if len(sizes) > 1:
                raise ValueError(
                    f"{describe(self)} expects channels of one size. Received shapes {shapes}. "
                    "Use `keras.layers.Concatenate` to join tensors of different sizes."
                )
            batch, channels, size = shapes[0][0], len(shapes), next(iter(sizes), None)
        else:
            batch, *others = check_rank(self, input_shape, 3, or_more=True)
            channels = others.pop(0 if self.data_format == "channels_first" else -1)  # type: ignore[assignment]
            size = product(*others)
        check_size(self, "num_channels", self.num_channels, channels)
        check_size(self, "feature_size", self.feature_size, size)
        return (batch, product(self.num_channels or channels, self.feature_size or size))

    def call(self, inputs: Any, mask: Any = None) -> Tensor:
        _, width = self.check_shapes(inputs)
        if isinstance(inputs, list | tuple):
            one_each = mask if isinstance(mask, list | tuple) else [mask] * len(inputs)
            channels = [self._cleared(x, m) for x, m in zip(inputs, one_each, strict=True)]
            return ops.concatenate(channels, axis=1) if channels[1:] else detach_mask(channels[0])
        inputs = self._cleared(inputs, mask)
        if self.data_format == "channels_last":
            inputs = ops.moveaxis(inputs, len(inputs.shape) - 1, 1)
        batch, *others = ops.shape(inputs)
        return ops.reshape(inputs, (batch, math.prod(others) if width is None else width))

    def _cleared(self, x: Tensor, mask: Tensor) -> Tensor:
        return self._clear(x, self._as_mask(mask, x))

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> None:
        return None

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "num_channels": self.num_channels,
            "feature_size": self.feature_size,
        }


register(FlattenChannels)(FlattensInPlace)
