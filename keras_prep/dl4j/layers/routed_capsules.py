"""The `RoutedCapsules` layer."""

from typing import Any

import keras
from keras import ops

from keras_prep.dl4j.layers.activations import squash
from keras_prep.serialization import serializable
from keras_prep.typing import Shape, Tensor


@serializable
class RoutedCapsules(keras.Layer):
    """DL4J's `CapsuleLayer`: dynamic routing between (batch, capsules, size) arrays.

    Args:
        capsules: The number of capsules in the output.
        size: The size of each.
        routings: The number of rounds of routing. With none, the votes are summed.
        use_bias: Whether each capsule has a bias.
        regularizer: The penalty on the kernel.
        bias_regularizer: The penalty on the bias.
    """

    def __init__(
        self,
        capsules: int,
        size: int,
        routings: int = 3,
        use_bias: bool = False,
        regularizer: Any = None,
        bias_regularizer: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.capsules = capsules
        self.size = size
        self.routings = routings
        self.use_bias = use_bias
        self.regularizer = keras.regularizers.get(regularizer)
        self.bias_regularizer = keras.regularizers.get(bias_regularizer)
        self.initializer = keras.initializers.GlorotUniform()

    def build(self, input_shape: Shape) -> None:
        _, count, size = input_shape
        self.kernel = self.add_weight(
            shape=(count, self.capsules, self.size, size),
            name="kernel",
            initializer=self.initializer,
            regularizer=self.regularizer,
        )
        if self.use_bias:
            self.bias = self.add_weight(
                shape=(self.capsules, self.size),
                name="bias",
                initializer="zeros",
                regularizer=self.bias_regularizer,
            )

    def call(self, inputs: Tensor) -> Tensor:
        votes = ops.einsum("bif,icsf->bics", inputs, self.kernel)
        agreement = ops.zeros_like(votes[..., :1])
        for _ in range(max(self.routings, 1)):
            weighted = ops.softmax(agreement, axis=2) * votes if self.routings else votes
            total = ops.sum(weighted, axis=1)
            outputs = squash(total + self.bias if self.use_bias else total)
            agreement = agreement + ops.sum(votes * outputs[:, None], axis=-1, keepdims=True)
        return outputs

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[0], self.capsules, self.size

    def get_config(self) -> dict[str, Any]:
        names = ("capsules", "size", "routings", "use_bias", "regularizer", "bias_regularizer")
        settings = {name: getattr(self, name) for name in names}
        return {**super().get_config(), **keras.saving.serialize_keras_object(settings)}
