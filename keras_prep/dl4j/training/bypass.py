"""Noticing that weights have trained on without the optimizer that holds their state."""

import zlib
from collections.abc import Sequence

import keras
from keras import ops


class BypassWatch:
    """Tells whether weights have changed while their optimizer's count of steps has stood still.

    So it is when a wrapped model is compiled anew: the loaded model keeps DL4J's optimizer, and
    another one trains its weights.
    """

    def __init__(self, iterations: keras.Variable, weights: Sequence[keras.Variable]) -> None:
        self._iterations, self._weights = iterations, weights
        self._seen: tuple[int, int | None] | None = None  # the count, and the weights' checksum

    @property
    def is_on(self) -> bool:
        return self._seen is not None

    @property
    def is_bypassed(self) -> bool:
        if self._seen is None or self._seen[0] != self._count():
            return False
        return self._seen[1] != self._checksum()

    def start(self, bypassed: bool) -> None:
        """Compare with the weights as they are now."""
        self._seen = self._count(), None if bypassed else self._checksum()

    def _count(self) -> int:
        return int(ops.convert_to_numpy(self._iterations))

    def _checksum(self) -> int:
        checksum = 0
        for weight in self._weights:
            checksum = zlib.crc32(ops.convert_to_numpy(weight).tobytes(), checksum)
        return checksum
