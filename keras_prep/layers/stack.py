"""The `Stack` layer."""

import functools
from typing import Any

import keras
from keras import ops

from keras_prep.kernels import larger
from keras_prep.layers.formatted import FormattedLayer, all_real, append_zeros
from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor
from keras_prep.validation import check_rank, describe, differ, is_integer, is_shape_list


@serializable
class Stack(FormattedLayer):
    """Joins batches into one, so that a shared layer runs on them all at once.

    The counterpart of DL4J's `StackVertex`. Sequences of rank 3 may differ in length: the shorter
    ones are padded at the end. `Unstack` takes the result apart.

    Args:
        data_format: `"channels_last"` if time is axis 1, `"channels_first"` if it is the last.

    Call arguments:
        inputs: A list of tensors.
        mask: A list with a mask or None for each. Defaults to those attached to `inputs`.

    Input shape:
        Any, of rank 2 or more, equal on every axis but the batch and a sequence's time.

    Output shape:
        The same, with the sum of the batch sizes and the greatest length.

    Masking:
        The masks are stacked too, and padded steps become zeros. An input with no mask is all
        real. Steps added here are masked, even if no input had a mask.

    Example:

    >>> short, long = np.array([[[1]]], "float32"), np.array([[[2], [3]]], "float32")
    >>> keras.ops.convert_to_numpy(keras_prep.Stack()([short, long])).tolist()
    [[[1.0], [0.0]], [[2.0], [3.0]]]
    """

    def compute_output_shape(self, input_shape: Any) -> Shape:
        if not is_shape_list(input_shape):
            raise ValueError(
                f"{describe(self)} expects a list of tensors. Received shape {input_shape}"
            )
        first = check_rank(self, input_shape[0], 2, or_more=True)
        shapes = [check_rank(self, shape, len(first)) for shape in input_shape]
        output: list[Any] = []
        for axis, sizes in enumerate(zip(*shapes, strict=True)):
            known: list[Any] = [size for size in sizes if size is not None]
            if axis == 0:
                output.append(sum(known) if len(known) == len(sizes) else None)
            elif len(first) == 3 and axis == self._time_axis(first):
                output.append(max(known) if all(map(is_integer, sizes)) else None)
            elif any(differ(known[0], size) for size in known):
                raise ValueError(
                    f"{describe(self)} expects its inputs to agree on axis {axis}. Received shapes "
                    f"{shapes}. Only the length of sequences may differ: check `data_format`."
                )
            else:
                output.append(known[0] if known else None)
        return tuple(output)

    def _may_pad(self, inputs: Any) -> bool:
        if len(inputs[0].shape) != 3 or len(inputs) == 1:
            return False
        steps = [x.shape[self._time_axis(x.shape)] for x in inputs]
        return not all(map(is_integer, steps)) or len(set(steps)) > 1

    def _join(self, tensors: Any) -> Tensor:
        if self._may_pad(tensors):
            axis = self._time_axis(tensors[0].shape)
            steps = [ops.shape(x)[axis] for x in tensors]
            longest = functools.reduce(larger, steps)
            tensors = [
                x if is_integer(missing) and not missing else append_zeros(x, missing, axis)
                for x, missing in zip(tensors, (longest - count for count in steps), strict=True)
            ]
        return ops.concatenate(list(tensors), axis=0)

    def _masks_of(self, inputs: Any, mask: Any) -> list[Tensor]:
        one_each = mask if isinstance(mask, list | tuple) else [mask] * len(inputs)
        if len(one_each) != len(inputs):
            raise ValueError(
                f"{describe(self)} expects a mask or None for each of its {len(inputs)} inputs. "
                f"Received a list of {len(one_each)}"
            )
        return [
            self._as_mask(each, x, any_rank=True) for each, x in zip(one_each, inputs, strict=True)
        ]

    def call(self, inputs: Any, mask: Any = None) -> Tensor:
        self.check_shapes(inputs)
        return self._join(list(map(self._clear, inputs, self._masks_of(inputs, mask))))

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> Tensor:
        given = self._masks_of(inputs, previous_mask)
        self._check_one_rank(given)
        shape, pads = inputs[0].shape, self._may_pad(inputs)
        example = next((mask for mask in given if mask is not None), None)
        if example is None and not pads:
            return None
        steps = (0, self._time_axis(shape))
        axes = steps if example is None else self._mask_axes(example, shape)
        if pads and axes != steps:
            raise ValueError(
                f"{describe(self)} expects (batch, time) masks on sequences whose lengths may "
                f"differ. Received a mask of shape {tuple(example.shape)}"  # type: ignore[union-attr]
            )
        filled = [all_real(x, axes) if m is None else m for x, m in zip(inputs, given, strict=True)]
        return self._join_steps(filled) if pads else ops.concatenate(filled, axis=0)

    def _join_steps(self, step_masks: list[Tensor]) -> Tensor:
        """Stack (batch, time) masks as sequences of one feature."""
        axis = self._channel_axis((None, None, None))
        sequences = [ops.expand_dims(mask, axis) for mask in step_masks]
        if not keras.backend.is_keras_tensor(sequences[0]):
            return ops.squeeze(self._join(sequences), axis)
        # The lengths may be unknown, so a layer in the graph has to read them later.
        stack = Stack(self.data_format, name=self._mask_layer_name())
        stack.supports_masking = False  # Or it would ask for the mask of this mask.
        return ops.squeeze(stack(sequences), axis)
