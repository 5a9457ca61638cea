"""The contract's cases for the layers beyond the core five."""

from keras import layers, ops

import keras_prep as kp
from tests.contract import Case

FIRST = "channels_first"


def _with_reference(layer, x):
    # The product has no mask, so only the reference can keep the padding out.
    return layer([x * 2, x])


def _duplicate_the_last_step(layer, x):
    return layer([kp.LastTimeStep()(x), x])


def _shifted(layer, x):
    # Normalising undoes a mere scale, so the weight that the contract trains would not move.
    return layer(layers.Rescaling(1.0, offset=1.0)(x))


def _stack_then_back(layer, x):
    # The second input has no mask and one step, so both the data and the mask need padding.
    short = ops.expand_dims(kp.LastTimeStep()(x), 1)
    return kp.Unstack(1, 2)(layer([short, x]))


CASES = [
    Case("last_time_step", kp.LastTimeStep),
    Case(
        "last_time_step_channels_first",
        lambda: kp.LastTimeStep(FIRST),
        _with_reference,
        features=(2, 3),
        channels_first=True,
    ),
    Case("duplicate_to_time_series", kp.DuplicateToTimeSeries, _duplicate_the_last_step),
    Case("apply_mask", kp.ApplyMask, _with_reference),
    Case(
        "rnn_to_feed_forward",
        kp.RnnToFeedForward,
        lambda layer, x: kp.FeedForwardToRnn()([layer(x), x]),
    ),
    Case(
        "feed_forward_to_rnn",
        lambda: kp.FeedForwardToRnn(FIRST),
        lambda layer, x: layer([kp.RnnToFeedForward(FIRST)(x), x * 2]),
        channels_first=True,
    ),
    Case(
        "rnn_to_cnn",
        lambda: kp.RnnToCnn(1, 3, 2),
        lambda layer, x: kp.CnnToRnn(1, 3, 2)([layer(x), x * 2]),
        features=(6,),
    ),
    Case(
        "cnn_to_rnn",
        lambda: kp.CnnToRnn(1, 3, 2, FIRST),
        lambda layer, x: layer([kp.RnnToCnn(1, 3, 2, FIRST)(x) * 2, x]),
        features=(6,),
        channels_first=True,
    ),
    Case("subset", lambda: kp.Subset(1, 2)),
    Case("stack", kp.Stack, _stack_then_back),
    Case(
        "unstack",
        lambda: kp.Unstack(0, 2, FIRST),
        lambda layer, x: layer(kp.Stack(FIRST)([x, x])),
        channels_first=True,
    ),
    Case("l2_normalize", kp.L2Normalize, _shifted, integers=False),
    Case("l2_distance", kp.L2Distance, lambda layer, x: layer([x, x * 2]), integers=False),
    Case("concat_zeros", lambda: kp.ConcatZeros(2, FIRST), channels_first=True),
]
