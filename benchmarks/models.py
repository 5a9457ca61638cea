"""Time whole wrapped models against stock Keras through `fit` and `predict`, on the active backend.

KERAS_BACKEND=torch python -m benchmarks.models [JOB ...]
"""

import functools
import sys
import time
import warnings
from collections.abc import Callable

import keras
import numpy as np
from keras import layers, ops

import keras_prep
from benchmarks import timing
from benchmarks.recurrent import Buckets, run_keras
from benchmarks.workloads import Network, Workload, inputs_for


class Positions(keras.Layer):
    def build(self, shape: tuple) -> None:
        self.table = self.add_weight(shape=(256, shape[-1]))
        self.supports_masking = True

    def call(self, x):
        return x + self.table[: ops.shape(x)[1]]

    def compute_output_shape(self, shape: tuple) -> tuple:
        return shape


class Block(keras.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.attention, self.supports_masking = layers.MultiHeadAttention(4, 32), True
        self.widen, self.narrow = layers.Dense(512, "relu"), layers.Dense(128)
        self.norms = [layers.LayerNormalization(), layers.LayerNormalization()]

    def call(self, x):
        x = self.norms[0](x + self.attention(x, x))
        return self.norms[1](x + self.narrow(self.widen(x)))


def transformer() -> list:
    return [layers.Dense(128), Positions(), Block(), Block(), layers.GlobalAveragePooling1D()]


def convolutions() -> list:
    stack = []
    for filters, size in ((128, 8), (256, 5), (128, 3)):
        stack += [layers.Conv1D(filters, size, padding="same"), layers.BatchNormalization()]
        stack.append(layers.ReLU())
    return [*stack, layers.GlobalAveragePooling1D()]


def tagger() -> list:
    recurrent = layers.Bidirectional(layers.LSTM(64, return_sequences=True))
    return [layers.Dense(256), recurrent, layers.Dense(1024), layers.GlobalMaxPooling1D()]


JOBS = {
    "Transformer": (transformer, 0.3),
    "Convolutions": (convolutions, 0.3),
    "Tagger": (tagger, 0.3),
    "Transformer, no padding": (transformer, 1.0),
    "Convolutions, no padding": (convolutions, 1.0),
}


def model_for(stack: Callable[[], list], wrapped: bool) -> keras.Model:
    start = [] if wrapped else [layers.Masking()]
    model = keras.Sequential([keras.Input((None, 64)), *start, *stack(), layers.Dense(1)])
    model = keras_prep.wrap(model) if wrapped else model
    model.compile("adam", "mse")
    return model


def measure(name: str) -> dict:
    """Milliseconds for a batch, and seconds from nothing to the end of the first `fit`."""
    stack, fill = JOBS[name]
    network, batches = Network(), 2
    x = inputs_for(Workload(network, fill, batches=batches))
    y = np.ones((len(x), 1), "float32")
    feeds = {"stock": (x, y, network.batch), "keras_prep": (x, y, network.batch)}
    if fill < 1:
        feeds["limit"] = (np.ones_like(x[:, : round(fill * network.steps)]), y, network.batch)
        feeds["bucketing"] = (Buckets(x, y, network.batch),)
    models, first = {}, {}
    for contender, feed in feeds.items():
        start = time.perf_counter()
        models[contender] = model_for(stack, contender == "keras_prep")
        run_keras(models[contender], "train", *feed)
        first[contender] = time.perf_counter() - start
    results = {"first": {contender: first[contender] for contender in ("stock", "keras_prep")}}
    for phase in ("train", "predict"):
        runs = {c: functools.partial(run_keras, models[c], phase, *f) for c, f in feeds.items()}
        times = timing.alternate(runs, warm_up=phase == "predict")
        results[phase] = {c: 1000 * seconds / batches for c, seconds in times.items()}
    return results


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*does not support masking.*")
    for job in sys.argv[1:] or JOBS:
        for part, times in measure(job).items():
            print(job, part, {name: round(value, 1) for name, value in times.items()}, flush=True)
