"""The `CnnToRnn` layer."""

from typing import Any

import keras
from keras import ops

from keras_prep.layers.feed_forward_to_rnn import FeedForwardToRnn
from keras_prep.layers.folding import ImageSide, Unfolding, transposed
from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor
from keras_prep.validation import describe, differ


@serializable
class CnnToRnn(ImageSide, Unfolding):
    """Turns images back into sequences, undoing `RnnToCnn`.

    The counterpart of DL4J's `CnnToRnnPreProcessor`: image `t * batch + b` becomes step `t` of
    example `b`. In either layout a step's features come channel after channel, which is the order
    that a kernel from DL4J expects.

    Args:
        input_height: The height of an image.
        input_width: The width of an image.
        num_channels: The number of channels of an image.
        data_format: `"channels_last"` for sequences of (batch, time, features), or
            `"channels_first"` for (batch, features, time).
        image_data_format: The layout of the images, if not that of `data_format`. DL4J's images
            are `"channels_first"` whatever the layout of its sequences.

    Call arguments:
        inputs: `[x, reference]`, where `reference` is the sequence that was folded, or any other
            with its batch size and length. Only its shape and its mask are read.
        mask: A (batch, time) mask. Defaults to those attached to `inputs`.

    Input shape:
        `x` is (time * batch, height, width, channels) or (time * batch, channels, height, width).

    Output shape:
        (batch, time, features) or (batch, features, time).

    Masking:
        A step is padding if its whole image is masked or the reference says so, so the mask
        returns even after a convolution has dropped it. Padded steps become zeros.

    Example:

    >>> x = np.zeros((2, 5, 24), "float32")
    >>> images = keras.layers.Conv2D(7, 2)(keras_prep.RnnToCnn(3, 4, 2)(x))
    >>> tuple(keras_prep.CnnToRnn(2, 3, 7)([images, x]).shape)
    (2, 5, 42)
    """

    def compute_output_shape(self, input_shape: Any) -> Shape:
        shape, batch, steps = self._unfolded_shape(input_shape, 4)
        expected = self._shape_of(self._image_axes)
        if any(map(differ, shape[1:], expected)):
            raise ValueError(
                f"{describe(self)} expects {self.image_data_format!r} images of shape {expected}. "
                f"Received {shape[1:]}. Correct the sizes, or `image_data_format`."
            )
        return self._sequence_shape(batch, steps, self._features)

    def call(self, inputs: Any, mask: Any = None) -> Tensor:
        self.check_shapes(inputs)
        batch, steps = self._batch_and_steps(inputs[1])
        axes = "tb" + self._image_axes
        x = ops.reshape(self._cleared_rows(inputs, mask), self._shape_of(axes, batch, steps))
        x = transposed(x, axes, self._sequence_axes("chw"))
        x = ops.reshape(x, self._sequence_shape(batch, steps, self._features))
        return self._clear(x, self.compute_mask(inputs, mask))

    def _new_row_layer(self) -> keras.Layer:
        return FeedForwardToRnn(self.data_format, name=self._mask_layer_name())
