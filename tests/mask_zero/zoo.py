"""Models written the way people write them, with no thought for this package."""

import importlib
import math
from typing import NamedTuple

import keras
import numpy as np
from keras import layers, ops

registered = keras.saving.register_keras_serializable("zoo")
VOCABULARY, WIDTH = 23, 8
ZOO = {}


class Entry(NamedTuple):
    """A model, and for each input its rows: a list for a sequence, an array for any other."""

    model: keras.Model
    rows: object
    by_length: tuple = ()
    """The class names of the parts that may run by length."""
    steps: int | None = None
    alone: object = None
    """The model to call on each row, if `model` takes its one length only."""


def entry(make):
    ZOO[make.__name__] = make
    return make


def words(lengths=(4, 7, 10), seed=0):
    rng = np.random.default_rng(seed)
    return [rng.integers(1, VOCABULARY, n).astype("int32") for n in lengths]


def frames(*features, lengths=(4, 7, 10), seed=0):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=(n, *features)).astype("float32") for n in lengths]


def ids(steps=None, **kwargs):
    return keras.Input((steps,), dtype="int32", **kwargs)


def on_words(*stack, mask_zero=False, **kwargs):
    embedding = layers.Embedding(VOCABULARY, WIDTH, mask_zero=mask_zero)
    return Entry(keras.Sequential([ids(), embedding, *stack]), words(), **kwargs)


def on_frames(body, *features, lengths=(4, 7, 10), **kwargs):
    x = keras.Input((None, *features))
    return Entry(keras.Model(x, body(x)), frames(*features, lengths=lengths), **kwargs)


@registered
class LearnedPositions(keras.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.table = layers.Embedding(24, WIDTH)

    def call(self, x):
        return x + self.table(ops.arange(ops.shape(x)[1]))


@registered
class SlicedPositions(keras.Layer):
    def build(self, shape):
        self.table = self.add_weight(shape=(1, 24, shape[-1]))

    def call(self, x):
        return self.table[:, : ops.shape(x)[1]] + x * math.sqrt(WIDTH)


@registered
class Sinusoids(keras.Layer):
    def call(self, x):
        rates = ops.exp(-ops.arange(WIDTH // 2, dtype="float32"))
        angles = ops.cast(ops.arange(ops.shape(x)[1]), "float32")[:, None] * rates
        return x + ops.concatenate([ops.sin(angles), ops.cos(angles)], -1)


@registered
class RootMeanSquareNorm(keras.Layer):
    def build(self, shape):
        self.gain = self.add_weight(shape=shape[-1:], initializer="ones")

    def call(self, x):
        return self.gain * x * ops.rsqrt(ops.mean(ops.square(x), -1, keepdims=True) + 1e-6)


@registered
class RotaryCausalAttention(keras.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.project, self.out = layers.Dense(3 * WIDTH), layers.Dense(WIDTH)

    def call(self, x):
        batch, steps, _ = ops.shape(x)
        q, k, v = (
            ops.transpose(ops.reshape(part, (batch, steps, 2, 4)), (0, 2, 1, 3))
            for part in ops.split(self.project(x), 3, axis=-1)
        )
        angles = ops.outer(ops.cast(ops.arange(steps), "float32"), ops.array([1.0, 0.1, 1.0, 0.1]))

        def rotate(z):
            turned = ops.concatenate([-z[..., 2:], z[..., :2]], axis=-1)
            return z * ops.cos(angles) + turned * ops.sin(angles)

        scores = rotate(q) @ ops.swapaxes(rotate(k), -1, -2) / 2
        scores = ops.where(ops.tril(ops.ones((steps, steps))) > 0, scores, -1e9)
        mixed = ops.transpose(ops.softmax(scores) @ v, (0, 2, 1, 3))
        return x + self.out(ops.reshape(mixed, (batch, -1, WIDTH)))


@registered
class HeadsInTheBatch(keras.Layer):
    def call(self, x, mask=None):
        steps = ops.shape(x)[1]
        heads = ops.transpose(ops.reshape(x, (-1, steps, 2, 4)), (0, 2, 1, 3))
        heads = ops.reshape(heads, (-1, steps, 4))
        weights = ops.softmax(ops.einsum("bqd,bkd->bqk", heads, heads))
        mixed = ops.reshape(ops.matmul(weights, heads), (-1, 2, steps, 4))
        return ops.reshape(ops.transpose(mixed, (0, 2, 1, 3)), (-1, steps, WIDTH))


@registered
class ContextPooling(keras.Layer):
    """The attention pooling that forums pass around, with time folded into the batch."""

    def build(self, shape):
        self.context = self.add_weight(shape=(shape[-1], 1))

    def call(self, x, mask=None):
        scores = ops.dot(ops.reshape(x, (-1, x.shape[-1])), self.context)
        weights = ops.exp(ops.tanh(ops.reshape(scores, (-1, ops.shape(x)[1]))))
        if mask is not None:
            weights = weights * ops.cast(mask, "float32")
        weights = weights / (ops.sum(weights, axis=1, keepdims=True) + 1e-7)
        return ops.sum(x * ops.expand_dims(weights, -1), axis=1)

    def compute_mask(self, x, mask=None):
        return None


@registered
class Encoder(keras.Layer):
    def __init__(self, causal=False, **kwargs):
        super().__init__(**kwargs)
        self.causal, self.supports_masking = causal, True
        self.attention = layers.MultiHeadAttention(2, 4)
        self.widen, self.narrow = layers.Dense(12, "gelu"), layers.Dense(WIDTH)
        self.norms = [layers.LayerNormalization(), layers.LayerNormalization()]

    def call(self, x):
        x = self.norms[0](x + self.attention(x, x, use_causal_mask=self.causal))
        return self.norms[1](x + self.narrow(self.widen(x)))


@registered
class ExtraToken(keras.Layer):
    def __init__(self, in_front, **kwargs):
        super().__init__(**kwargs)
        self.in_front = in_front

    def build(self, shape):
        self.token = self.add_weight(shape=(1, 1, shape[-1]))

    def call(self, x):
        token = ops.broadcast_to(self.token, (ops.shape(x)[0], 1, x.shape[-1]))
        return ops.concatenate([token, x] if self.in_front else [x, token], axis=1)


@registered
class LearnedQueries(keras.Layer):
    def build(self, shape):
        self.queries = self.add_weight(shape=(1, 2, shape[-1]))
        self.attention = layers.MultiHeadAttention(2, 2)

    def call(self, x):
        return self.attention(ops.repeat(self.queries, ops.shape(x)[0], axis=0), x)


@registered
class TiedLanguageModel(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.embed = layers.Embedding(VOCABULARY, WIDTH)
        self.blocks = [SlicedPositions(), RotaryCausalAttention(), RootMeanSquareNorm()]

    def call(self, tokens, training=None, mask=None):
        x = self.embed(tokens)
        for block in self.blocks:
            x = block(x)
        return ops.einsum("btd,vd->btv", x, self.embed.embeddings)


@registered
class RepeatingAutoencoder(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.encode, self.decode = layers.GRU(3), layers.GRU(2, return_sequences=True)

    def call(self, x):
        return self.decode(ops.repeat(self.encode(x)[:, None], ops.shape(x)[1], axis=1))


@registered
class DividesByLength(keras.Layer):
    def call(self, x):
        return ops.sum(x, axis=1) / ops.sqrt(ops.cast(ops.shape(x)[1], x.dtype))


@registered
class BackendOperations(keras.Layer):
    def build(self, shape):
        self.gain = self.add_weight(shape=shape[-1:])

    def call(self, x):
        x = x * self.gain
        if keras.backend.backend() == "tensorflow":
            return importlib.import_module("tensorflow").cumsum(x, axis=1, reverse=True)
        library = importlib.import_module(
            "torch" if keras.backend.backend() == "torch" else "jax.numpy"
        )
        return library.flip(library.cumsum(library.flip(x, (1,)), 1), (1,))

    def compute_output_shape(self, shape):
        return shape


@registered
class ChompedConvolution(keras.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.pad, self.convolve = layers.ZeroPadding1D(2), layers.Conv1D(WIDTH, 3)

    def call(self, x):
        return x + self.convolve(self.pad(x))[:, : ops.shape(x)[1]]


@entry
def chomped_convolution():
    return on_words(ChompedConvolution(), layers.Dense(2))


@entry
def transformer_classifier():
    head = layers.GlobalAveragePooling1D(), layers.Dense(3, "softmax")
    return on_words(LearnedPositions(), Encoder(), *head)


@entry
def masked_causal_transformer():
    return on_words(Encoder(causal=True), Sinusoids(), layers.Dense(3), mask_zero=True)


@entry
def tied_rotary_language_model():
    return Entry(TiedLanguageModel(), words())


@entry
def heads_in_the_batch():
    return on_words(HeadsInTheBatch(), layers.GlobalMaxPooling1D())


@entry
def context_pooling():
    return on_words(layers.GRU(3, return_sequences=True), ContextPooling(), mask_zero=True)


@entry
def class_token():
    return on_frames(lambda x: Encoder()(LearnedPositions()(ExtraToken(True)(x)))[:, 0], WIDTH)


@entry
def summary_token():
    return on_frames(lambda x: Encoder(causal=True)(ExtraToken(False)(x))[:, -1], WIDTH)


@entry
def learned_queries():
    return on_frames(lambda x: layers.Flatten()(LearnedQueries()(x)), 4)


@entry
def attention_scores():
    def body(x):
        y, scores = layers.MultiHeadAttention(2, 2)(x, x, return_attention_scores=True)
        return [y, ops.mean(scores, axis=(1, 2))[..., None]]

    return on_frames(body, 3)


@entry
def luong_translator():
    source, target = ids(), ids()
    embed = layers.Embedding(VOCABULARY, 4, mask_zero=True)
    memory, *state = layers.LSTM(3, return_sequences=True, return_state=True)(embed(source))
    decoded = layers.LSTM(3, return_sequences=True)(embed(target), initial_state=state)
    weights = layers.Activation("softmax")(layers.Dot((2, 2))([decoded, memory]))
    joined = layers.Concatenate()([layers.Dot((2, 1))([weights, memory]), decoded])
    model = keras.Model([source, target], layers.TimeDistributed(layers.Dense(5))(joined))
    return Entry(model, [words(), words((6, 2, 5))])


@entry
def cross_attention():
    queries, memory = keras.Input((None, 4)), keras.Input((None, 4))
    x = layers.MultiHeadAttention(2, 2)(queries, memory)
    x = layers.GroupQueryAttention(2, 2, 1)(x, memory)
    x = layers.AdditiveAttention()([x, layers.Dense(4)(memory)])
    return Entry(keras.Model([queries, memory], x), [frames(4), frames(4, lengths=(9, 1, 5))])


@entry
def words_and_tags():
    inputs = {"words": ids(name="words"), "tags": ids(name="tags")}
    embedded = [layers.Embedding(VOCABULARY, 3, mask_zero=True)(x) for x in inputs.values()]
    x = layers.LSTM(3, return_sequences=True)(layers.Concatenate()(embedded))
    model = keras.Model(inputs, layers.Dense(4, "softmax")(x))
    return Entry(model, {"words": words(), "tags": words(seed=1)})


@entry
def values_times_and_a_profile():
    values, times, profile = keras.Input((None, 2)), keras.Input((None,)), keras.Input((3,))
    x = ops.concatenate([values, ops.sin(times)[..., None]], -1)
    x = layers.Conv1D(3, 2, padding="causal")(x) * layers.Dense(3)(profile)[:, None]
    model = keras.Model([values, times, profile], layers.GlobalMaxPooling1D()(x))
    return Entry(model, [frames(2), frames(), np.eye(3, dtype="float32")])


@entry
def mean_under_a_mask_input():
    tokens, keep = ids(), keras.Input((None,), name="attention_mask")
    x, weights = (
        layers.Conv1D(3, 3, padding="same")(layers.Embedding(VOCABULARY, 3)(tokens)),
        keep[..., None],
    )
    model = keras.Model([tokens, keep], ops.sum(x * weights, 1) / ops.sum(weights, 1))
    with_zeros = [row - row.min() for row in words()]
    return Entry(model, [with_zeros, [np.ones(len(row), "float32") for row in with_zeros]])


@entry
def question_then_passage():
    question, passage = ids(), ids()
    x = layers.Embedding(VOCABULARY, WIDTH)(layers.Concatenate()([question, passage]))
    x = layers.Conv1D(2, 3)(LearnedPositions()(x))
    model = keras.Model([question, passage], layers.GRU(2)(x))
    return Entry(model, [words((2, 4, 3)), words((6, 1, 5))])


@entry
def siamese():
    a, b = ids(), ids()
    tower = keras.Sequential(
        [layers.Embedding(VOCABULARY, 3), layers.Conv1D(3, 2), layers.GlobalMaxPooling1D()]
    )
    model = keras.Model([a, b], layers.Dot(1, normalize=True)([tower(a), tower(b)]))
    return Entry(model, [words(), words((6, 2, 5))])


@entry
def words_in_sentences():
    sentence = keras.Sequential(
        [ids(5), layers.Embedding(VOCABULARY, 3, mask_zero=True), layers.GRU(3)]
    )
    model = keras.Sequential(
        [keras.Input((None, 5), dtype="int32"), layers.TimeDistributed(sentence), layers.GRU(2)]
    )
    return Entry(model, [np.pad(np.stack(words([3] * n, n)), [(0, 0), (0, 2)]) for n in (2, 5, 3)])


@registered
class MeanBySize(keras.Layer):
    def call(self, x):
        return ops.einsum("btc,btd->bcd", x, x) / ops.cast(ops.shape(x)[1], "float32")

    def compute_output_shape(self, shape):
        return shape[0], shape[2], shape[2]


@entry
def stacked_frames_and_their_covariance():
    def body(x):
        return MeanBySize()(layers.Dense(3)(layers.Reshape((-1, 4))(x)))

    return on_frames(body, 2, lengths=(4, 8, 10))


@entry
def bilinear_upsampling():
    def body(x):
        small = layers.Conv2D(2, 3, 2, "same")(x)
        return layers.Concatenate()([x, layers.UpSampling2D(interpolation="bilinear")(small)])

    return on_frames(body, 4, 1, lengths=(4, 8, 10))


@entry
def speech():
    def body(x):
        x = layers.STFTSpectrogram(
            "log", frame_length=8, frame_step=3, fft_length=8, expand_dims=True
        )(x)
        x = layers.Conv2D(2, 3, strides=(2, 1), padding="same", activation="tanh")(x)
        x = layers.AveragePooling2D(2, padding="same")(layers.BatchNormalization()(x))
        x = layers.Reshape((-1, x.shape[2] * x.shape[3]))(x)
        return layers.Bidirectional(layers.SimpleRNN(2, return_sequences=True))(x)

    return on_frames(body, 1, lengths=(17, 30, 41))


@entry
def video():
    def body(x):
        x = layers.MaxPooling3D((2, 2, 2), padding="same")(layers.Conv3D(2, 2)(x))
        x = layers.TimeDistributed(layers.Conv2D(2, 2, padding="same"))(x)
        return layers.GlobalAveragePooling3D()(layers.ZeroPadding3D((1, 0, 0))(x))

    return on_frames(body, 4, 3, 1)


@entry
def padding_of_every_mode():
    def body(x):
        widths = [(0, 0), (2, 1), (0, 0)]
        padded = [ops.pad(x, widths, mode) for mode in ("constant", "reflect", "symmetric")]
        padded.append(ops.pad(x, widths, constant_values=2.0))
        return layers.Conv1D(2, 4)(ops.concatenate(padded, -1))

    repeats_the_edge = (keras.backend.backend(), keras.version()) == ("torch", "3.15.1")
    return on_frames(body, 2, by_length=("Functional",) * repeats_the_edge)


@entry
def u_net():
    def body(x):
        skips = []
        for _ in range(2):
            skips.append(layers.Conv1D(2, 3, padding="same", activation="tanh")(x))
            x = layers.MaxPooling1D()(skips[-1])
        for skip in reversed(skips):
            x = layers.Concatenate()([layers.Conv1DTranspose(2, 2, strides=2)(x), skip])
        return layers.Conv1D(1, 1)(x)

    return on_frames(body, 2, lengths=(4, 12, 8), steps=16)


@entry
def gated_dilated_convolutions():
    def body(x):
        for rate in (1, 4):
            a, b = ops.split(layers.Conv1D(6, 2, padding="causal", dilation_rate=rate)(x), 2, -1)
            x = layers.Add()([x, ops.tanh(a) * ops.sigmoid(b)])
        gate = layers.Reshape((1, 3))(
            layers.Dense(3, "sigmoid")(layers.GlobalAveragePooling1D()(x))
        )
        return layers.SeparableConv1D(2, 5, strides=2, padding="same")(layers.Multiply()([x, gate]))

    return on_frames(body, 3)


@entry
def shifted_and_sliced():
    def body(x):
        shifted = ops.concatenate([ops.zeros_like(x[:, :1]), x[:, :-1]], 1) - ops.roll(x, 2, 1)
        ends = [ops.mean(shifted[:, -5:], 1), ops.max(x[:, :3], 1), ops.std(ops.diff(x, axis=1), 1)]
        return layers.Dense(2)(ops.concatenate([*ends, ops.logsumexp(x, 1)], -1))

    return on_frames(lambda x: body(layers.Dense(2)(x)), 2)


@entry
def statistics_pooling_with_time_last():
    def body(x):
        x = layers.Conv1D(3, 2, padding="same", data_format="channels_last")(x)
        mean, variance = ops.moments(layers.Permute((2, 1))(x), axes=[2])
        return ops.stack([mean, ops.sqrt(variance)], 1)

    return on_frames(body, 2)


@entry
def repeating_autoencoder():
    return Entry(RepeatingAutoencoder(), frames(2))


@entry
def made_for_one_length():
    embed, convolve, pool = (
        layers.Embedding(VOCABULARY, 4),
        layers.Conv2D(2, (3, 4)),
        layers.GlobalMaxPooling2D(),
    )
    model = keras.Sequential([ids(12), embed, layers.Reshape((12, 4, 1)), convolve, pool])
    return Entry(model, words(), steps=12, alone=lambda x: pool(convolve(embed(x)[..., None])))


@entry
def fixed_words_beside_fixed_categories():
    tokens, categories = ids(12), ids(2)
    embed, rnn, kinds, head = (
        layers.Embedding(VOCABULARY, 3),
        layers.GRU(2),
        layers.Embedding(3, 2),
        layers.Dense(1),
    )

    def body(inputs):
        return head(
            ops.concatenate([rnn(embed(inputs[0])), layers.Flatten()(kinds(inputs[1]))], -1)
        )

    model = keras.Model([tokens, categories], body([tokens, categories]))
    return Entry(
        model, [words(), np.array([[0, 2], [1, 0], [0, 0]], "int32")], steps=12, alone=body
    )


@entry
def divides_by_its_length():
    return on_words(DividesByLength(), layers.Dense(2), by_length=("DividesByLength",))


@entry
def backend_operations():
    return on_words(BackendOperations(), layers.Dense(2), by_length=("BackendOperations",))


@entry
def sorts_and_adapts():
    def body(x):
        x = ops.sort(layers.Dense(2)(x), axis=1)
        return layers.Conv1D(2, 2)(ops.extract_sequences(x[..., 0], 3, 2))

    return on_frames(body, 2, lengths=(5, 8, 11), by_length=("Sort", "ExtractSequences"))


@entry
def temporal_convolutional_network():
    network = importlib.import_module("tcn").TCN(3, 2, dilations=(1, 2), use_layer_norm=True)
    return on_frames(network, 2)


def hub():
    return importlib.import_module("keras_hub")


def _bert_rows(*names):
    rows = {
        "token_ids": words(),
        "segment_ids": [0 * row for row in words()],
        "padding_mask": [0 * row + 1 for row in words()],
    }
    return {name: rows[name] for name in names or rows}


@entry
def hub_layers():
    kit = hub().layers
    stack = [
        kit.TokenAndPositionEmbedding(VOCABULARY, 24, WIDTH, mask_zero=True),
        kit.TransformerEncoder(8, 2),
    ]
    stack += [kit.RotaryEmbedding(), kit.TransformerDecoder(8, 2)]
    return Entry(keras.Sequential([ids(), *stack]), words())


@entry
def hub_sinusoids():
    tokens = ids()
    x = layers.Embedding(VOCABULARY, WIDTH)(tokens)
    x = x + hub().layers.SinePositionEncoding()(x) + hub().layers.PositionEmbedding(24)(x)
    return Entry(keras.Model(tokens, layers.GlobalAveragePooling1D()(x)), words())


@entry
def hub_bert_classifier():
    backbone = hub().models.BertBackbone(
        VOCABULARY, 1, 2, WIDTH, 8, dropout=0.0, max_sequence_length=24
    )
    return Entry(hub().models.BertTextClassifier(backbone, 2, dropout=0.0), _bert_rows())


@entry
def hub_gpt2():
    backbone = hub().models.GPT2Backbone(
        VOCABULARY, 1, 2, WIDTH, 8, dropout=0.0, max_sequence_length=24
    )
    return Entry(hub().models.GPT2CausalLM(backbone), _bert_rows("token_ids", "padding_mask"))


@entry
def hub_llama():
    backbone = hub().models.LlamaBackbone(VOCABULARY, 1, 2, WIDTH, 8, 1)
    return Entry(backbone, _bert_rows("token_ids", "padding_mask"))


@entry
def hub_t5():
    backbone = hub().models.T5Backbone(VOCABULARY, 2, 2, WIDTH, 8, dropout=0.0)
    sides = {"encoder": words(), "decoder": words((5, 2, 6))}
    rows = {f"{side}_token_ids": each for side, each in sides.items()}
    rows |= {f"{side}_padding_mask": list(map(np.ones_like, each)) for side, each in sides.items()}
    return Entry(backbone, rows)


@entry
def hub_deberta():
    backbone = hub().models.DebertaV3Backbone(VOCABULARY, 1, 2, WIDTH, 8, 0.0, 24, 4)
    by_length = ("DebertaV3Backbone",) if keras.backend.backend() == "tensorflow" else ()
    return Entry(backbone, _bert_rows("token_ids", "padding_mask"), by_length)


@entry
def hub_fourier():
    return on_words(hub().layers.FNetEncoder(8), by_length=("FNetEncoder",))
