"""Keras layers that are exact under padding, and a loader for Deeplearning4j models."""

from keras_prep.layers import (
    DuplicateScalarToShape,
    FlattenChannels,
    FlattenRnn,
    ReverseTimeSeries,
)

__all__ = [
    "DuplicateScalarToShape",
    "FlattenChannels",
    "FlattenRnn",
    "ReverseTimeSeries",
]
