"""The layers, one to a file."""

from keras_prep.layers.duplicate_scalar_to_shape import DuplicateScalarToShape
from keras_prep.layers.flatten_channels import FlattenChannels
from keras_prep.layers.flatten_rnn import FlattenRnn
from keras_prep.layers.reverse_time_series import ReverseTimeSeries

__all__ = [
    "DuplicateScalarToShape",
    "FlattenChannels",
    "FlattenRnn",
    "ReverseTimeSeries",
]
