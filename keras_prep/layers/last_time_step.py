"""The `LastTimeStep` layer."""

from typing import Any

from keras import ops

from keras_prep import masks
from keras_prep.layers.base import product
from keras_prep.layers.formatted import FormattedLayer
from keras_prep.rules.base import register
from keras_prep.rules.mask_aware import MaskAware
from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor
from keras_prep.validation import describe


@serializable
class LastTimeStep(FormattedLayer):
    """Takes the last real step of each sequence, wherever the padding is.

    The counterpart of DL4J's `LastTimeStepVertex` and of its `LastTimeStep` wrapper.

    Args:
        data_format: `"channels_last"` if time is axis 1, `"channels_first"` if it is the last.

    Call arguments:
        inputs: A tensor, or `[x, reference]` to use the mask of `reference` as well.
        mask: A (batch, time) mask. Defaults to those attached to `inputs`.

    Input shape:
        (batch, time, ...) or (batch, ..., time), of rank 3 or more.

    Output shape:
        The same without the time axis.

    Masking:
        A row with no real step gives zeros, and the mask ends here.

    Example:

    >>> x = keras.layers.Masking()(np.array([[[1], [0], [2], [0]]], "float32"))
    >>> keras.ops.convert_to_numpy(keras_prep.LastTimeStep()(x)).tolist()
    [[2.0]]
    """

    def compute_output_shape(self, input_shape: Any) -> Shape:
        shape = self._own_shape(input_shape, 3)
        axis = self._time_axis(shape)
        if shape[axis] == 0:
            raise ValueError(f"{describe(self)} expects at least one step. Received shape {shape}")
        return shape[:axis] + shape[axis + 1 :]

    def call(self, inputs: Any, mask: Any = None) -> Tensor:
        self.check_shapes(inputs)
        if isinstance(inputs, list | tuple):
            x = inputs[0]
            mask = masks.both(*(self._as_mask(each, x) for each in self._split_masks(mask)))
        else:
            x, mask = inputs, self._as_mask(mask, inputs)
        if self.data_format == "channels_last":
            return x[:, -1] if mask is None else masks.last_step(x, mask)
        return x[..., -1] if mask is None else _last_on_last_axis(x, mask)

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> None:
        return None


def _last_on_last_axis(x: Tensor, mask: Tensor) -> Tensor:
    """Gather one value a channel, which spares transposing every step."""
    *others, steps = ops.shape(x)
    last = ops.broadcast_to(masks.expand(masks.last_position(mask), len(others)), others)
    values = masks.take_steps(ops.reshape(x, (product(*others), steps)), ops.reshape(last, (-1,)))
    return masks.clear(ops.reshape(values, others), ops.any(mask, axis=1))


register(LastTimeStep)(MaskAware)
