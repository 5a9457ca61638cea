"""Keras layers that are exact under padding, and a loader for Deeplearning4j models."""

from keras_prep import layers, rules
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

__all__ = [
    "ApplyMask",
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
    "ReverseTimeSeries",
    "RnnToCnn",
    "RnnToFeedForward",
    "Stack",
    "Subset",
    "Unstack",
    "check_padding",
    "layers",
    "rules",
]
