"""The rules that keep padding out of a layer sooner than running it by length would."""

# Importing a module of rules registers them.
from keras_prep.padded.timeline import Resize
from keras_prep.rules import (  # noqa: F401
    attention,
    ctc,
    elementwise,
    indexing,
    normalization,
    products,
    recurrent,
    reductions,
    reshaping,
    time_distributed,
)
from keras_prep.rules.base import register
from keras_prep.rules.stepwise import StepWise
from keras_prep.rules.windows import Resizing

__all__ = ["Resize", "Resizing", "StepWise", "register"]
