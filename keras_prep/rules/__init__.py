"""The rules that make a layer exact inside `MaskZero`, and the means to add your own."""

# Importing a module of rules registers them.
from keras_prep.rules import (  # noqa: F401
    attention,
    composites,
    normalization,
    operations,
    recurrent,
    reductions,
    reshaping,
    traced,
)
from keras_prep.rules.base import Rule, register
from keras_prep.rules.stepwise import StepWise
from keras_prep.rules.timeline import Resize
from keras_prep.rules.values import Fill, Layout, Padded
from keras_prep.rules.windows import Resizing

__all__ = ["Fill", "Layout", "Padded", "Resize", "Resizing", "Rule", "StepWise", "register"]
