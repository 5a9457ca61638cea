"""The core layers, listed for the contract."""

import keras
from keras import layers, ops

import keras_prep as kp
from tests.contract import Case


def _total(x):
    """One number per row, from its real steps."""
    return ops.sum(kp.FlattenRnn()(x), axis=1, keepdims=True)


def _wrapped(name, make, **options):
    data_format = "channels_first" if options.get("channels_first") else "channels_last"
    return Case(
        f"mask_zero_{name}",
        lambda: kp.MaskZero(make(), mask_value=-7, data_format=data_format),
        integers=False,
        **options,
    )


def _strided_model():
    return keras.Sequential(
        [layers.Conv1D(2, 3, strides=2, padding="same"), layers.GroupNormalization(1)]
    )


CASES = [
    Case("flatten_rnn", kp.FlattenRnn, keeps_positions=True),
    Case(
        "flatten_rnn_channels_first",
        lambda: kp.FlattenRnn(depth=3, data_format="channels_first"),
        channels_first=True,
        keeps_positions=True,
    ),
    Case(
        "flatten_channels",
        lambda: kp.FlattenChannels(3, data_format="channels_last"),
        features=(2, 3),
        keeps_positions=True,
    ),
    Case(
        "flatten_channels_list",
        lambda: kp.FlattenChannels(2, 1),
        lambda layer, x: layer([_total(x), _total(x) * 2]),
    ),
    Case(
        "duplicate_scalar",
        lambda: kp.DuplicateScalarToShape((-1, 2)),
        lambda layer, x: layer(_total(x)),
    ),
    Case(
        "duplicate_scalar_like_reference",
        lambda: kp.DuplicateScalarToShape((-1, -1, 2)),
        lambda layer, x: layer([_total(x), x]),
    ),
    Case("reverse", kp.ReverseTimeSeries),
    Case(
        "reverse_channels_first",
        lambda: kp.ReverseTimeSeries(data_format="channels_first"),
        features=(2, 3),
        channels_first=True,
    ),
    Case("reverse_whole_axis", lambda: kp.ReverseTimeSeries(use_mask=False)),
    Case("reverse_by_other", kp.ReverseTimeSeries, lambda layer, x: layer([x * 2, x])),
    _wrapped("lstm", lambda: layers.LSTM(2, return_sequences=True)),
    _wrapped("dense_channels_first", lambda: layers.Dense(2), channels_first=True),
    _wrapped("model", _strided_model),
]
