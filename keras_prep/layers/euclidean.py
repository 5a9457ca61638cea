"""What the layers that take a Euclidean norm share."""

import math
import numbers
from typing import Any

import keras
from keras import ops

from keras_prep.layers.formatted import FormattedLayer
from keras_prep.typing import Tensor
from keras_prep.validation import describe

# The square of anything smaller is lost in float32.
_SMALLEST_EPS = 1e-18


class EuclideanLayer(FormattedLayer):
    """A layer that sums squares, with a floor `eps` under the norm wherever it divides by it."""

    def __init__(
        self, eps: float = 1e-8, data_format: str = "channels_last", **kwargs: Any
    ) -> None:
        super().__init__(data_format, **kwargs)
        if not isinstance(eps, numbers.Real) or not 0 <= float(eps) < math.inf:
            raise ValueError(
                f"{describe(self)}: `eps` must be a finite number of at least 0. "
                f"Received: eps={eps!r}"
            )
        self.eps: float = float(eps)

    @property
    def _floor(self) -> float:
        return max(self.eps, _SMALLEST_EPS)

    def _widen(self, x: Tensor) -> Tensor:
        """Cast to float32 or better: in half precision, squares overflow from 256 on."""
        return ops.cast(x, "float64" if self.compute_dtype == "float64" else "float32")

    def compute_output_spec(self, inputs: Any, mask: Any = None) -> Tensor:
        return keras.KerasTensor(self.check_shapes(inputs), dtype=self.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "eps": self.eps}
