"""The `RnnToCnn` layer."""

from typing import Any

from keras import ops

from keras_prep.layers.base import product
from keras_prep.layers.folding import ImageSide, fold_mask, transposed
from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor
from keras_prep.validation import check_rank, describe, differ


@serializable
class RnnToCnn(ImageSide):
    """Folds time into the batch, so that each step becomes an image.

    The counterpart of DL4J's `RnnToCnnPreProcessor`: step `t` of example `b` is image
    `t * batch + b`. In either layout a step's features are read channel after channel, as DL4J
    stores them. `CnnToRnn` undoes it.

    Args:
        input_height: The height of an image.
        input_width: The width of an image.
        num_channels: The number of channels of an image.
        data_format: `"channels_last"` for sequences of (batch, time, features), or
            `"channels_first"` for (batch, features, time).
        image_data_format: The layout of the images, if not that of `data_format`. DL4J's images
            are `"channels_first"` whatever the layout of its sequences.

    Call arguments:
        inputs: A tensor of rank 3, with `num_channels * input_height * input_width` features.
        mask: A (batch, time) mask. Defaults to the one attached to `inputs`.

    Input shape:
        (batch, time, features) or (batch, features, time).

    Output shape:
        (time * batch, height, width, channels) or (time * batch, channels, height, width).

    Masking:
        Padded steps become images of zeros. The mask covers every axis but the last, which is
        what `BatchNormalization` and the losses expect.

    Example:

    >>> x = np.zeros((2, 5, 24), "float32")
    >>> tuple(keras_prep.RnnToCnn(input_height=3, input_width=4, num_channels=2)(x).shape)
    (10, 3, 4, 2)
    """

    def compute_output_shape(self, input_shape: Any) -> Shape:
        batch, steps, features = self._sizes(check_rank(self, input_shape, 3))
        if differ(features, self._features):
            raise ValueError(
                f"{describe(self)} expects num_channels * input_height * input_width = "
                f"{self._features} features. Received {features}, in shape {tuple(input_shape)}. "
                "Correct the sizes, or check the input's layout and `data_format`."
            )
        return (product(steps, batch), *self._shape_of(self._image_axes))

    def call(self, inputs: Tensor, mask: Tensor = None) -> Tensor:
        self.check_shapes(inputs)
        mask = self._as_mask(mask, inputs)
        batch, steps, _ = self._sizes(ops.shape(inputs))
        axes = self._sequence_axes("chw")
        x = ops.reshape(self._clear(inputs, mask), self._shape_of(axes, batch, steps))
        x = transposed(x, axes, "tb" + self._image_axes)
        return ops.reshape(x, (steps * batch, *self._shape_of(self._image_axes)))

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor = None) -> Tensor:
        mask = self._as_mask(previous_mask, inputs)
        if mask is None:
            return None
        rows = ops.reshape(fold_mask(mask), (-1, 1, 1))
        return ops.tile(rows, (1, *self._shape_of(self._image_axes)[:-1]))
