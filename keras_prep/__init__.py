"""Keras layers that are exact under padding, and a loader for Deeplearning4j models."""

from keras_prep import dl4j, layers, rules
from keras_prep.check import PaddingReport, check_padding
from keras_prep.layers import (
    ApplyMask,
    CnnToRnn,
    ConcatZeros,
    DuplicateScalarToShape,
    DuplicateToTimeSeries,
    FeedForwardToRnn,
    FlattenChannels,
    FlattenRnn,
    L2Distance,
    L2Normalize,
    LastTimeStep,
    MaskZero,
    ReverseTimeSeries,
    RnnToCnn,
    RnnToFeedForward,
    Stack,
    Subset,
    Unstack,
)
from keras_prep.layers.mask_zero import ByLengthWarning
from keras_prep.model import wrap
from keras_prep.padded.signals import RefusalError

__version__ = "0.2.0"

__all__ = [
    "ApplyMask",
    "ByLengthWarning",
    "CnnToRnn",
    "ConcatZeros",
    "DuplicateScalarToShape",
    "DuplicateToTimeSeries",
    "FeedForwardToRnn",
    "FlattenChannels",
    "FlattenRnn",
    "L2Distance",
    "L2Normalize",
    "LastTimeStep",
    "MaskZero",
    "PaddingReport",
    "RefusalError",
    "ReverseTimeSeries",
    "RnnToCnn",
    "RnnToFeedForward",
    "Stack",
    "Subset",
    "Unstack",
    "check_padding",
    "dl4j",
    "layers",
    "rules",
    "wrap",
]
