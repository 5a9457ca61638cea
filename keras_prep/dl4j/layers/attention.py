"""The `Attention` and `RecurrentAttention` layers."""

import math
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_prep.dl4j.layers.step_mask import real_steps
from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor


@serializable
class Attention(keras.Layer):
    """DL4J's scaled dot-product attention, on sequences with the features last.

    Takes `[queries, keys, values]`, then the step mask of the keys if they have one.

    Args:
        projection: The number of heads, the size of each and the size of the output. Without it
            there is one head, and nothing is projected.
        learned_queries: If above zero, that many queries are weights, and the first input gives
            only their width.
        regularizer: The penalty on all the weights.
    """

    def __init__(
        self,
        projection: Sequence[int] | None = None,
        learned_queries: int = 0,
        regularizer: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.projection = None if projection is None else tuple(projection)
        self.learned_queries = learned_queries
        self.regularizer = keras.regularizers.get(regularizer)
        self.initializer = keras.initializers.GlorotUniform()

    def build(self, input_shape: list[Shape]) -> None:
        widths = [shape[-1] for shape in input_shape[:3]]
        if self.learned_queries:
            self.queries = self._matrix("queries", 1, self.learned_queries, widths[0])
        if self.projection:
            heads, size, units = self.projection
            self.query_kernel = self._matrix("query_kernel", widths[0], heads, size)
            self.key_kernel = self._matrix("key_kernel", widths[1], heads, size)
            self.value_kernel = self._matrix("value_kernel", widths[2], heads, size)
            self.output_kernel = self._matrix("output_kernel", heads * size, units)

    def call(self, inputs: list[Tensor]) -> Tensor:
        queries, keys, values, *step_mask = inputs
        if self.learned_queries:
            queries = ops.tile(self.queries, (ops.shape(keys)[0], 1, 1))
        keys, values = self._heads(keys, "key_kernel"), self._heads(values, "value_kernel")
        return self._attend(queries, keys, values, *step_mask)

    def _matrix(self, name: str, *shape: Any) -> keras.Variable:
        return self.add_weight(
            shape=shape, name=name, initializer=self.initializer, regularizer=self.regularizer
        )

    def _heads(self, x: Tensor, kernel: str) -> Tensor:
        """(batch, time, features) to (batch, heads, time, size)."""
        if not self.projection:
            return ops.expand_dims(x, 1)
        return ops.einsum("btf,fhs->bhts", x, getattr(self, kernel))

    def _attend(self, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor = None) -> Tensor:
        scores = ops.matmul(self._heads(queries, "query_kernel"), ops.swapaxes(keys, 2, 3))
        scores = ops.cast(scores, self.variable_dtype) / math.sqrt(keys.shape[-1])
        if mask is not None:
            scores = ops.where(real_steps(mask)[:, None, None], scores, -1e9)
        mixed = ops.matmul(ops.cast(ops.softmax(scores), values.dtype), values)
        if not self.projection:
            return mixed[:, 0]
        return ops.einsum("bhts,hsu->btu", mixed, ops.reshape(self.output_kernel, self.projection))

    def compute_output_shape(self, input_shape: list[Shape]) -> Shape:
        (batch, steps, _), _, values = input_shape[:3]
        return batch, self.learned_queries or steps, (self.projection or values)[-1]

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "projection": self.projection,
            "learned_queries": self.learned_queries,
            "regularizer": keras.regularizers.serialize(self.regularizer),
        }


@serializable
class RecurrentAttention(Attention):
    """The loop of DL4J's `RecurrentAttentionLayer`: each output is the next step's query.

    Takes `[terms, keys, values]`, then a step mask if there is one. Each output is the activation
    of its term plus the previous output's attention, multiplied by `recurrent_kernel`.

    Args:
        activation: The activation. The other arguments are those of `Attention`.
    """

    def __init__(self, activation: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.activation = keras.activations.get(activation)

    def build(self, input_shape: list[Shape]) -> None:
        super().build(input_shape)
        units = input_shape[0][-1]
        self.recurrent_kernel = self._matrix("recurrent_kernel", units, units)

    def call(self, inputs: list[Tensor]) -> Tensor:
        terms, keys, values, *step_mask = inputs
        keys, values = self._heads(keys, "key_kernel"), self._heads(values, "value_kernel")

        def step(previous: Tensor, given: Tensor) -> tuple[Tensor, Tensor]:
            attended = self._attend(previous[:, None], keys, values, *step_mask)[:, 0]
            carried = ops.matmul(attended, self.recurrent_kernel)
            output = self.activation(given[:, :-1] + given[:, -1:] * carried)
            return output, output

        # One more feature is zero at the first step, which attends to nothing. On TensorFlow,
        # `scan` takes only one array of unknown length.
        later = ops.pad(ops.ones_like(terms[:, 1:, :1]), [(0, 0), (1, 0), (0, 0)])
        steps = ops.swapaxes(ops.concatenate([terms, later], -1), 0, 1)
        _, outputs = ops.scan(step, ops.zeros_like(terms[:, 0]), steps)
        return ops.reshape(ops.swapaxes(outputs, 0, 1), ops.shape(terms))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "activation": keras.activations.serialize(self.activation)}
