"""The `ResettingRNN` layer."""

import functools
from typing import Any

import keras
from keras import ops

from keras_prep import recurrence
from keras_prep.dl4j.layers.step_mask import real_steps
from keras_prep.recurrence import fast
from keras_prep.serialization import serializable
from keras_prep.typing import Tensor


@serializable
class ResettingRNN(keras.layers.RNN):
    """An `RNN` around a `ResettingCell`, which skips the padded steps where it can.

    Resetting the state at a masked step and skipping that step differ only if real steps lie on
    both sides of it. A batch with no such gap takes the package's fast path.
    """

    def call(
        self, sequences: Tensor, initial_state: Any = None, mask: Any = None, training: bool = False
    ) -> Any:
        step_by_step = functools.partial(super().call, sequences, initial_state, mask, training)
        carries_state = self.stateful or self.return_state or initial_state is not None
        if carries_state or mask is not None or not self.return_sequences:
            return step_by_step()
        ordered = ops.flip(sequences, 1) if self.go_backwards else sequences
        real = real_steps(ordered[..., -1:])
        plain = keras.layers.RNN(self.cell.cell, True, dtype=self.dtype_policy, name=self.name)
        if fast.accepted(plain, ordered[..., :-1], real) is None:
            return step_by_step()

        def skipping() -> Tensor:
            # Sliced again, as TensorFlow's fast path needs tensors of the branch that it runs in.
            return recurrence.run(plain, ordered[..., :-1], real_steps(ordered[..., -1:]))

        outputs = ops.cond(_has_gaps(real), step_by_step, skipping)
        return ops.reshape(outputs, (*ops.shape(sequences)[:2], self.cell.output_size))


def _has_gaps(real: Tensor) -> Tensor:
    edges = ops.diff(ops.pad(ops.cast(real, "int32"), [(0, 0), (1, 0)]), axis=1)
    return ops.any(ops.sum(ops.maximum(edges, 0), axis=1) > 1)
