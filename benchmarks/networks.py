"""The whole models that are timed, written as their users write them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import keras
import numpy as np
from keras import layers, ops

from benchmarks.workloads import Network, Workload, inputs_for

WORDS = 10_000


class Positions(keras.Layer):
    def build(self, shape: tuple) -> None:
        self.table = self.add_weight(shape=(256, shape[-1]))
        self.supports_masking = True

    def call(self, x):
        return x + self.table[: ops.shape(x)[1]]

    def compute_output_shape(self, shape: tuple) -> tuple:
        return shape


class Block(keras.Layer):
    def __init__(self, width: int = 128, is_causal: bool = False, dropout: float = 0.0) -> None:
        super().__init__()
        self.supports_masking, self.is_causal = True, is_causal
        self.attention = layers.MultiHeadAttention(4, width // 4, dropout=dropout)
        self.widen, self.narrow = layers.Dense(4 * width, "relu"), layers.Dense(width)
        self.norms = [layers.LayerNormalization(), layers.LayerNormalization()]
        self.drop = layers.Dropout(dropout)

    def call(self, x):
        x = self.norms[0](x + self.attention(x, x, use_causal_mask=self.is_causal))
        return self.norms[1](x + self.drop(self.narrow(self.widen(x))))


def encoder() -> list:
    return [layers.Dense(128), Positions(), Block(), Block(), layers.GlobalAveragePooling1D()]


def decoder() -> list:
    return [Positions(), *(Block(192, is_causal=True, dropout=0.1) for _ in range(3))]


def convolutions() -> list:
    stack = []
    for filters, size in ((128, 8), (256, 5), (128, 3)):
        stack += [layers.Conv1D(filters, size, padding="same"), layers.BatchNormalization()]
        stack.append(layers.ReLU())
    return [*stack, layers.GlobalAveragePooling1D()]


def tagger() -> list:
    recurrent = layers.Bidirectional(layers.LSTM(64, return_sequences=True))
    return [layers.Dense(256), recurrent, layers.Dense(1024), layers.GlobalMaxPooling1D()]


@dataclass(frozen=True)
class Job:
    """Layers and their batches. With `words`, the model predicts the next of that many words."""

    stack: Callable[[], list]
    fill: float = 0.3
    batch: int = 64
    steps: int = 256
    words: int = 0
    batches: int = 2

    def data(self) -> tuple[np.ndarray, np.ndarray]:
        network = Network(batch=self.batch, steps=self.steps)
        x = inputs_for(Workload(network, self.fill, batches=self.batches))
        if not self.words:
            return x, np.ones((len(x), 1), "float32")
        ids = np.random.default_rng(0).integers(1, self.words, (2, *x.shape[:2]), "int32")
        return tuple(ids * x.any(2))

    def model(self, has_masking: bool) -> keras.Model:
        if not self.words:
            start = [keras.Input((None, 64)), *[layers.Masking()] * has_masking]
            return keras.Sequential([*start, *self.stack(), layers.Dense(1)])
        start = [
            keras.Input((None,), dtype="int32"),
            layers.Embedding(self.words, 192, mask_zero=True),
        ]
        return keras.Sequential([*start, *self.stack(), layers.Dense(self.words, "softmax")])

    @property
    def loss(self) -> str:
        return "sparse_categorical_crossentropy" if self.words else "mse"


_ENCODER, _CONVOLUTIONS = Job(encoder), Job(convolutions)
JOBS = {
    "Encoder": _ENCODER,
    "Decoder": Job(decoder, batch=24, steps=200, words=500),
    "Convolutions": _CONVOLUTIONS,
    "Tagger": Job(tagger),
    "Language model": Job(
        lambda: [layers.LSTM(192, return_sequences=True)], batch=32, steps=100, words=WORDS
    ),
    "Encoder, no padding": replace(_ENCODER, fill=1.0, batch=32),
    "Convolutions, no padding": replace(_CONVOLUTIONS, fill=1.0),
    "Encoder, tiny batch": replace(_ENCODER, fill=1.0, batch=2, steps=16, batches=20),
    "Convolutions, tiny batch": replace(_CONVOLUTIONS, fill=1.0, batch=2, steps=16, batches=20),
    "Convolutions, 10x the rows": replace(_CONVOLUTIONS, batch=640, batches=1),
    "Convolutions, 10x the length": replace(_CONVOLUTIONS, steps=2560, batches=1),
}
