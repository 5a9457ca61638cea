"""How a rule says that it cannot go on."""

import keras

from keras_prep.internals.interception import Signal
from keras_prep.validation import describe


class RefusalError(ValueError):
    """`MaskZero` or `wrap` cannot give the right answer, and so gives none."""


class NoRule(Signal):
    """No faster way is known to be right here, so this part, or one around it, runs by length.

    Attributes:
        layer: The innermost layer that it has come out of.
    """

    layer: keras.Layer | None = None


class Refusal(Signal):
    """A part has no answer row by row. It reaches the user as a `RefusalError`."""

    def __init__(self, part: keras.Operation, reason: str, fix: str) -> None:
        super().__init__(f"MaskZero cannot keep padding out of {describe(part)}: {reason}. {fix}.")
        self.part = part


def mixing_rows(part: keras.Operation) -> Refusal:
    return Refusal(part, "it mixes the rows of a batch", "Apply it outside the wrapper")
