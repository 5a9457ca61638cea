"""The layers, one to a file."""

from keras_prep.layers import nested_wrapper  # noqa: F401  Registers its rules.
from keras_prep.layers.apply_mask import ApplyMask
from keras_prep.layers.cnn_to_rnn import CnnToRnn
from keras_prep.layers.concat_zeros import ConcatZeros
from keras_prep.layers.duplicate_scalar_to_shape import DuplicateScalarToShape
from keras_prep.layers.duplicate_to_time_series import DuplicateToTimeSeries
from keras_prep.layers.feed_forward_to_rnn import FeedForwardToRnn
from keras_prep.layers.flatten_channels import FlattenChannels
from keras_prep.layers.flatten_rnn import FlattenRnn
from keras_prep.layers.l2_distance import L2Distance
from keras_prep.layers.l2_normalize import L2Normalize
from keras_prep.layers.last_time_step import LastTimeStep
from keras_prep.layers.mask_zero import MaskZero
from keras_prep.layers.reverse_time_series import ReverseTimeSeries
from keras_prep.layers.rnn_to_cnn import RnnToCnn
from keras_prep.layers.rnn_to_feed_forward import RnnToFeedForward
from keras_prep.layers.stack import Stack
from keras_prep.layers.subset import Subset
from keras_prep.layers.unstack import Unstack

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
    "ReverseTimeSeries",
    "RnnToCnn",
    "RnnToFeedForward",
    "Stack",
    "Subset",
    "Unstack",
]
