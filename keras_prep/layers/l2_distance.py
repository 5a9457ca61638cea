"""The `L2Distance` layer."""

from typing import Any

from keras import ops

from keras_prep import masks
from keras_prep.layers.euclidean import EuclideanLayer
from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor
from keras_prep.validation import describe, differ


@serializable
class L2Distance(EuclideanLayer):
    """Measures the Euclidean distance between two tensors, example by example.

    The counterpart of DL4J's `L2Vertex`, as used in siamese and triplet networks. The gradient is
    finite even where the two are equal.

    Args:
        eps: The least distance that the gradient divides by. It does not change the output.
        data_format: `"channels_last"` if time is axis 1, `"channels_first"` if it is the last.

    Call arguments:
        inputs: `[a, b]`.
        mask: A mask for both, or a list of two. Defaults to those attached to `inputs`.

    Input shape:
        Two tensors of one shape, of rank 2 or more.

    Output shape:
        (batch, 1).

    Masking:
        Each input counts as zero at its padded steps. If only one has a mask, it serves for both.
        A mask of steps ends here. A mask of rows is kept, true where both rows are real.

    Example:

    >>> a, b = np.array([[1, 1]], "float32"), np.array([[4, 5]], "float32")
    >>> keras.ops.convert_to_numpy(keras_prep.L2Distance()([a, b])).tolist()
    [[5.0]]
    """

    def compute_output_shape(self, input_shape: Any) -> Shape:
        a, b = self._check_pair(input_shape, "two tensors, `[a, b]`")
        if len(a) != len(b) or any(map(differ, a, b)):
            raise ValueError(
                f"{describe(self)} expects two tensors of one shape. Received shapes {a} and {b}"
            )
        return (b[0] if a[0] is None else a[0], 1)

    def _masks_of(self, inputs: Any, mask: Any) -> tuple[Tensor, Tensor]:
        pairs = zip(self._split_masks(mask), inputs, strict=True)
        first, second = (self._as_mask(each, x, any_rank=True) for each, x in pairs)
        self._check_one_rank([first, second])
        return first, second

    def call(self, inputs: Any, mask: Any = None) -> Tensor:
        self.check_shapes(inputs)
        a, b = map(self._widen, inputs)
        first, second = self._masks_of(inputs, mask)
        if first is None or second is None or first is second or len(first.shape) == 1:
            # A difference's gradient does not depend on its value, so clearing it is soon enough.
            difference = self._clear(a - b, masks.both(first, second))
        else:
            difference = self._clear(a, first) - self._clear(b, second)
        squares = ops.sum(difference * difference, axis=tuple(range(1, len(a.shape))))
        return ops.cast(ops.expand_dims(self._root(squares), 1), self.compute_dtype)

    def _root(self, squares: Tensor) -> Tensor:
        """The square root, with the slope that it has at `eps` wherever it is less."""
        frozen = ops.stop_gradient(squares)
        is_small = squares < self._floor**2
        small = ops.sqrt(frozen) + (squares - frozen) / (2 * self._floor)
        return ops.where(is_small, small, ops.sqrt(ops.where(is_small, 1.0, squares)))

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> Tensor:
        pair = self._masks_of(inputs, previous_mask)
        has_steps = any(mask is not None and len(mask.shape) > 1 for mask in pair)
        return None if has_steps else masks.both(*pair)
