"""Ways in which stock Keras layers meet padding, as small models.

The tests of `check_padding` and of `MaskZero` share them, and so does docs/padding-table.md.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import keras
import numpy as np
from keras import layers, ops

from tests.support import BACKEND, randomize

FEATURES = 4
UNITS = 3
PAD_VALUES = (0.0, -1.0, np.nan)
# Before Keras 3.16, recurrent layers and TimeDistributed passed their mask on.
RNNS_KEEP_MASK = layers.LSTM(1).supports_masking


class MarkPadding(keras.Layer):
    """Like `Masking`, but leaves the padding under the mask, as `Dense` or `Embedding` would."""

    def __init__(self, value, **kwargs):
        super().__init__(**kwargs)
        self.value = value

    def call(self, inputs):
        return ops.copy(inputs)

    def compute_output_shape(self, input_shape):
        return input_shape

    def compute_mask(self, inputs, previous_mask=None):
        padding = ops.isnan(inputs) if np.isnan(self.value) else ops.equal(inputs, self.value)
        return ops.logical_not(ops.all(padding, axis=tuple(range(2, len(inputs.shape)))))


@dataclass(frozen=True)
class Case:
    """A model, and what stock Keras makes of it with finite padding.

    `body(x, raw)` builds it from a masked tensor and from the same tensor without a mask. `leak`
    names the class of the first layer to let padding in, and is None if the model is exact.
    `raises` says that stock Keras fails on a mask. `lengths` are two that the model takes.
    """

    name: str
    body: Callable
    leak: str | None = None
    shape: tuple = (None, FEATURES)
    training: bool = False
    raises: bool = False
    lengths: tuple = (5, 4)

    def stock(self, pad_value=0.0):
        raw = keras.Input(self.shape)
        plain = pad_value == 0 and len(self.shape) == 2
        masking = layers.Masking() if plain else MarkPadding(pad_value)
        with warnings.catch_warnings(action="ignore"):  # Many of these models lose their mask.
            return randomize(keras.Model(raw, self.body(masking(raw), raw)))

    def unmasked(self):
        """The model as it is written for sequences with no padding."""
        x = keras.Input(self.shape)
        return randomize(keras.Model(x, self.body(x, x)))


def chain(*makers):
    def body(x, raw):
        for make in makers:
            x = make()(x)
        return x

    return body


def new(layer_class, *args, **kwargs):
    return lambda: layer_class(*args, **kwargs)


def rnn(layer_class, **options):
    return new(layer_class, UNITS, **options)


def bidirectional(**options):
    return lambda: layers.Bidirectional(layers.LSTM(UNITS, **options))


def conv(padding, **options):
    return new(layers.Conv1D, UNITS, 3, padding=padding, **options)


def attend(x):
    return layers.MultiHeadAttention(2, 2)(x, x)


def gru_with_initial_state(x, raw):
    return layers.GRU(UNITS)(x, initial_state=layers.Dense(UNITS)(gap()(x)))


def nested_functional():
    x = keras.Input((None, FEATURES))
    return keras.Model(x, gru_steps()(x))


def time_distributed():
    return layers.TimeDistributed(layers.Dense(UNITS))


class Positions(keras.Layer):
    """Adds a learned or a sinusoidal vector for each position, or rotates features by it."""

    def __init__(self, kind):
        super().__init__()
        self.kind, self.supports_masking = kind, True
        self.table = layers.Embedding(32, FEATURES) if kind == "learned" else None

    def build(self, input_shape):
        if self.table:
            self.table.build((None,))

    def call(self, x):
        positions = ops.arange(ops.shape(x)[1])
        if self.table:
            return x + self.table(positions)
        angles = ops.cast(positions, "float32")[:, None] * ops.array([1, 0.1, 1, 0.1], "float32")
        if self.kind == "sinusoidal":
            return x + ops.sin(angles)
        turned = ops.concatenate([-x[..., 2:], x[..., :2]], axis=-1)
        return x * ops.cos(angles) + turned * ops.sin(angles)

    def compute_output_shape(self, input_shape):
        return input_shape


class ClassToken(keras.Layer):
    def build(self, input_shape):
        self.token = self.add_weight(shape=(1, 1, FEATURES))

    def call(self, x):
        return ops.concatenate([ops.tile(self.token, (ops.shape(x)[0], 1, 1)), x], axis=1)

    def compute_output_shape(self, input_shape):
        return (input_shape[0], None, FEATURES)


class OwnAttention(keras.Layer):
    """Two heads, written with operations, which never see the mask."""

    def call(self, x):
        heads = ops.reshape(x, (ops.shape(x)[0], ops.shape(x)[1], 2, 2))
        weights = ops.softmax(ops.einsum("bqhd,bkhd->bhqk", heads, heads))
        attended = ops.matmul(weights, ops.transpose(heads, (0, 2, 1, 3)))
        return ops.reshape(ops.transpose(attended, (0, 2, 1, 3)), ops.shape(x))

    def compute_output_shape(self, input_shape):
        return input_shape


def dot_attention(x, raw):
    weights = layers.Activation("softmax")(layers.Dot(2)([x, dense()(x)]))
    return layers.Dot((2, 1))([weights, x])


def u_net(x, raw):
    coarse = conv("same")()(layers.MaxPooling1D(2)(x))
    return layers.Concatenate()([layers.UpSampling1D(2)(coarse), raw])


def pad_steps(mode):
    return lambda x, raw: gap()(ops.pad(x, [(0, 0), (2, 2), (0, 0)], mode=mode))


def if_mask_is_lost(leak):
    return None if RNNS_KEEP_MASK else leak


GAP = "GlobalAveragePooling1D"
gap = layers.GlobalAveragePooling1D
lstm_steps = rnn(layers.LSTM, return_sequences=True)
gru_steps = rnn(layers.GRU, return_sequences=True)
dense = new(layers.Dense, FEATURES)

CASES = [
    Case("LSTM, sequences", chain(lstm_steps)),
    Case("GRU, sequences", chain(gru_steps)),
    Case("SimpleRNN, sequences", chain(rnn(layers.SimpleRNN, return_sequences=True))),
    Case("Bidirectional, sequences", chain(bidirectional(return_sequences=True))),
    Case("LSTM, last output", chain(rnn(layers.LSTM))),
    Case("GRU, last output", chain(rnn(layers.GRU))),
    Case("SimpleRNN, last output", chain(rnn(layers.SimpleRNN))),
    Case("Bidirectional, last output", chain(bidirectional())),
    Case("Backward LSTM, last output", chain(rnn(layers.LSTM, go_backwards=True))),
    Case(
        "ConvLSTM1D",
        chain(new(layers.ConvLSTM1D, 2, 2, return_sequences=True)),
        shape=(None, FEATURES, 2),
        raises=BACKEND == "jax",
    ),
    Case("LSTM -> LSTM", chain(lstm_steps, rnn(layers.LSTM)), if_mask_is_lost("LSTM")),
    Case(
        "Bidirectional -> GAP",
        chain(bidirectional(return_sequences=True), gap),
        if_mask_is_lost(GAP),
    ),
    Case("GRU with initial_state", gru_with_initial_state, "GRU"),
    Case(
        "LSTM, last output, zero_output_for_mask",
        chain(rnn(layers.LSTM, zero_output_for_mask=True)),
        "LSTM",
    ),
    Case(
        "Backward LSTM -> GAP",
        chain(rnn(layers.LSTM, go_backwards=True, return_sequences=True), gap),
        if_mask_is_lost(GAP) or "LSTM",
    ),
    Case(
        "Backward GRU -> GRU",
        chain(rnn(layers.GRU, go_backwards=True, return_sequences=True), rnn(layers.GRU)),
        "GRU",
    ),
    Case("Conv1D, same", chain(conv("same")), "Conv1D"),
    Case(
        "SeparableConv1D, same",
        chain(new(layers.SeparableConv1D, UNITS, 3, padding="same")),
        "SeparableConv1D",
    ),
    Case("Conv1D, causal", chain(conv("causal")), "Conv1D"),
    Case("Conv1D, valid", chain(conv("valid")), "Conv1D"),
    Case("Conv1D, same, stride 2", chain(conv("same", strides=2)), "Conv1D"),
    Case("Conv1D, causal -> GAP", chain(conv("causal"), gap), "Conv1D"),
    Case("MaxPooling1D", chain(new(layers.MaxPooling1D, 2, padding="same")), "MaxPooling1D"),
    Case(
        "AveragePooling1D",
        chain(new(layers.AveragePooling1D, 2, padding="same")),
        "AveragePooling1D",
    ),
    Case("GlobalMaxPooling1D", chain(layers.GlobalMaxPooling1D), "GlobalMaxPooling1D"),
    Case("GAP", chain(gap)),
    Case("Flatten", chain(layers.Flatten), "Flatten", shape=(12, FEATURES)),
    Case(
        "Reshape -> GAP",
        chain(new(layers.Reshape, (-1, 2, 2)), new(layers.Reshape, (-1, FEATURES)), gap),
        GAP,
    ),
    Case(
        "Permute -> GAP",
        chain(new(layers.Permute, (2, 1)), new(gap, data_format="channels_first")),
        GAP,
    ),
    Case("LSTM -> RepeatVector", chain(rnn(layers.LSTM), new(layers.RepeatVector, 3))),
    Case("TimeDistributed(Dense)", chain(time_distributed)),
    Case("TimeDistributed(Dense) -> GAP", chain(time_distributed, gap), if_mask_is_lost(GAP)),
    Case("Dense", chain(dense)),
    Case("LayerNormalization", chain(layers.LayerNormalization)),
    Case("BatchNormalization, training", chain(layers.BatchNormalization), training=True),
    Case("GroupNormalization", chain(new(layers.GroupNormalization, 2)), "GroupNormalization"),
    Case(
        "LayerNormalization over time too",
        chain(new(layers.LayerNormalization, axis=(1, 2), center=False, scale=False)),
        "LayerNormalization",
    ),
    Case("Softmax over time", chain(new(layers.Softmax, axis=1)), raises=True),
    Case("MultiHeadAttention", lambda x, raw: attend(x)),
    Case("Attention", lambda x, raw: layers.Attention()([x, x])),
    Case("MultiHeadAttention -> GAP", lambda x, raw: gap()(attend(x))),
    Case(
        "Add([x, attention(x, x)]) -> GAP",
        lambda x, raw: gap()(layers.Add()([x, attend(x)])),
        if_mask_is_lost(GAP),
    ),
    Case("Add, both masked", lambda x, raw: layers.Add()([x, dense()(x)])),
    Case("Concatenate, both masked", lambda x, raw: layers.Concatenate()([x, dense()(x)])),
    Case("Add, one unmasked -> GAP", lambda x, raw: gap()(layers.Add()([x, dense()(raw)])), GAP),
    Case(
        "Concatenate, one unmasked -> GAP",
        lambda x, raw: gap()(layers.Concatenate()([x, dense()(raw)])),
        "Concatenate",
    ),
    Case("x + x -> GAP", lambda x, raw: gap()(x + x), GAP),
    Case("ops.flip -> GRU", lambda x, raw: layers.GRU(UNITS)(ops.flip(x, axis=1)), "GRU"),
    Case("Lambda -> GAP", chain(new(layers.Lambda, lambda x: x * 2), gap), GAP),
    Case("x[:, -1]", lambda x, raw: x[:, -1], "GetItem"),
    Case("LSTM, sequences -> x[:, -1]", lambda x, raw: lstm_steps()(x)[:, -1]),
    Case(
        "Bidirectional, sequences -> x[:, -1]",
        lambda x, raw: bidirectional(return_sequences=True)()(x)[:, -1],
        "GetItem",
    ),
    Case(
        "Nested Sequential(GRU) -> GAP",
        chain(lambda: keras.Sequential([gru_steps()]), gap),
        if_mask_is_lost(GAP),
    ),
    Case("Nested Functional(GRU) -> GAP", chain(nested_functional, gap), if_mask_is_lost(GAP)),
    Case("Learned positions", chain(new(Positions, "learned")), "Positions"),
    Case("Sinusoidal positions", chain(new(Positions, "sinusoidal")), "Positions"),
    Case("Rotary positions", chain(new(Positions, "rotary")), "Positions"),
    Case("Class token -> attention", lambda x, raw: attend(ClassToken()(x))[:, 0], "ClassToken"),
    Case("Attention by einsum and matmul", chain(OwnAttention), "OwnAttention"),
    Case("Attention by Dot", dot_attention, "Activation"),
    Case("Conv1D, causal, dilation 64", chain(conv("causal", dilation_rate=64)), "Conv1D"),
    Case(
        "Conv2D, stride 2 -> Reshape -> GRU",
        chain(
            new(layers.Conv2D, 2, 3, strides=2, padding="same"),
            new(layers.Reshape, (-1, 4)),
            rnn(layers.GRU),
        ),
        "Conv2D",
        shape=(None, FEATURES, 2),
    ),
    Case(
        "MaxPooling2D",
        chain(new(layers.MaxPooling2D, 2, padding="same")),
        "MaxPooling2D",
        shape=(None, FEATURES, 2),
    ),
    Case("Conv3D", chain(new(layers.Conv3D, 1, 3, padding="same")), "Conv3D", (None, 2, 2, 2)),
    Case("ops.pad, reflect -> GAP", pad_steps("reflect"), "Pad"),
    Case(
        "STFTSpectrogram",
        chain(new(layers.STFTSpectrogram, "real", frame_length=4, frame_step=2, fft_length=4)),
        "STFTSpectrogram",
        shape=(None, 1),
    ),
    Case("U-net", u_net, "MaxPooling1D", lengths=(6, 4)),
    Case(
        "Two sequences end to end -> GRU",
        lambda x, raw: layers.GRU(UNITS)(ops.concatenate([x, dense()(x)], axis=1)),
        "Concatenate",
    ),
]
