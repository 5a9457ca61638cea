"""Time `MaskZero` against stock Keras through `fit` and `predict`, on the active backend.

KERAS_BACKEND=jax python -m benchmarks.recurrent [WORKLOAD ...]
"""

import argparse
import functools
import resource
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import replace

import keras
import numpy as np
from keras import layers, ops

import keras_prep
from benchmarks import timing
from benchmarks.workloads import WORKLOADS, Network, Workload, inputs_for, load_plaid

BACKEND = keras.backend.backend()
BUCKET_STEPS = 64


class Stopwatch(keras.callbacks.Callback):
    """Times a run from its first batch's start to its last batch's result.

    That takes in all that Keras does per batch, and leaves out what it does once per call.
    """

    def __init__(self) -> None:
        super().__init__()
        self.start = self.end = 0.0

    def on_train_batch_begin(self, batch, logs=None):
        self.start = self.start or time.perf_counter()

    def on_train_batch_end(self, batch, logs=None):
        keras.tree.map_structure(ops.convert_to_numpy, logs)
        self.end = time.perf_counter()

    on_predict_batch_begin = on_train_batch_begin
    on_predict_batch_end = on_train_batch_end


class Buckets(keras.utils.PyDataset):
    """Rows sorted by length, each batch cut to its longest row rounded up to `BUCKET_STEPS`."""

    def __init__(self, x: np.ndarray, y: np.ndarray, batch: int) -> None:
        super().__init__()
        lengths = x.reshape(*x.shape[:2], -1).any(2).sum(1)
        self.batches = []
        for rows in np.argsort(-lengths).reshape(-1, batch):
            steps = -(-lengths[rows].max() // BUCKET_STEPS) * BUCKET_STEPS
            self.batches.append((x[rows, :steps], y[rows, :steps]))
        # Keras infers the signature from the first two batches, so they must differ in length.
        self.batches.insert(1, self.batches.pop())

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, index: int):
        return self.batches[index]


@functools.cache
def model_for(network: Network, contender: str, jit_compile: bool | str = "auto") -> keras.Model:
    options = {"units": network.units, "return_sequences": network.sequences}
    options |= {"dropout": network.dropout, "recurrent_dropout": network.dropout}
    if network.layer == "Bidirectional":
        layer = layers.Bidirectional(layers.LSTM(**options))
    else:
        layer = getattr(layers, network.layer)(**options)
    if contender == "keras_prep":
        body = [keras_prep.layers.MaskZero(layer)]
    else:
        body = [layers.Masking(), layer]
    steps = None if contender == "bucketing" else network.steps
    model = keras.Sequential([keras.Input((steps, network.features)), *body, layers.Dense(1)])
    model.compile("adam", "mse", jit_compile=jit_compile)
    return model


def targets_for(network: Network, x: np.ndarray) -> np.ndarray:
    return np.ones((*x.shape[: 1 + network.sequences], 1), "float32")


def run_keras(model: keras.Model, phase: str, x, y=None, batch: int | None = None) -> float:
    watch = Stopwatch()
    if phase == "train":
        model.fit(x, y, batch_size=batch, shuffle=False, verbose=0, callbacks=[watch])
    elif isinstance(x, Buckets):  # `predict` cannot join sequences of several widths.
        return timing.seconds(lambda: [model.predict_on_batch(rows) for rows, _ in x.batches])
    else:
        model.predict(x, batch_size=batch, verbose=0, callbacks=[watch])
    return watch.end - watch.start


def plain_torch(network: Network, phase: str, x: np.ndarray, packed: bool) -> Callable[[], float]:
    """The same job as a bare loop on `torch.nn.LSTM`, with the lengths given."""
    import torch

    lstm = torch.nn.LSTM(network.features, network.units, batch_first=True)
    dense = torch.nn.Linear(network.units, 1)
    optimizer = torch.optim.Adam([*lstm.parameters(), *dense.parameters()])
    batches = [(rows, rows.any(2).sum(1)) for rows in torch.from_numpy(x).split(network.batch)]

    @torch.set_grad_enabled(phase == "train")
    def run() -> None:
        for rows, lengths in batches:
            if packed:
                last = lstm(torch.nn.utils.rnn.pack_padded_sequence(rows, lengths, True, False))
                last = last[1][0][0]
            else:
                last = lstm(rows)[0][torch.arange(len(rows)), lengths - 1]
            y = dense(last)
            if phase == "train":
                optimizer.zero_grad()
                (y - 1).square().mean().backward()
                optimizer.step()

    return functools.partial(timing.seconds, run)


def compare(workload: Workload, phase: str, x: np.ndarray) -> dict[str, float]:
    """Milliseconds per batch for each contender. A slash in a name sets off its mode."""
    network = workload.network
    y = targets_for(network, x)

    def on_arrays(*model) -> Callable[[], float]:
        return functools.partial(run_keras, model_for(network, *model), phase, x, y, network.batch)

    runs = {"keras_prep": on_arrays("keras_prep")}
    runs["stock"] = on_arrays("stock")
    # Uncompiled JAX compiles its loop on every call, and torch.compile unrolls every step.
    if BACKEND == "tensorflow":
        runs["stock/XLA"] = on_arrays("stock", True)
        if workload.small:
            runs["keras_prep/XLA"] = on_arrays("keras_prep", True)
    if workload.more_baselines:
        model = model_for(network, "bucketing")
        runs["bucketing"] = functools.partial(run_keras, model, phase, Buckets(x, y, network.batch))
        if BACKEND == "torch":
            runs["torch.nn.LSTM/padded"] = plain_torch(network, phase, x, packed=False)
            runs["torch.nn.LSTM/packed"] = plain_torch(network, phase, x, packed=True)
    times = timing.alternate(runs, budget=0.4)
    return {name: 1e3 * seconds / workload.batches for name, seconds in times.items()}


def batch_count(workload: Workload, phase: str) -> int:
    if workload.more_baselines or workload.small or workload.fill is None:
        return workload.batches
    if BACKEND == "torch":  # Stock is slow there, and no pipeline runs ahead of it.
        return 1
    # Prediction is quick, so it takes more batches to outweigh the start of the data pipeline.
    return workload.batches if phase == "train" else max(workload.batches, 6)


def measure(name: str, plaid: np.ndarray | None = None) -> dict[str, dict[str, float]]:
    """Time a workload in each phase, and report progress."""
    times = {}
    for phase in ("train", "predict"):
        workload = replace(WORKLOADS[name], batches=batch_count(WORKLOADS[name], phase))
        times[phase] = compare(workload, phase, inputs_for(workload, plaid))
    for phase, contenders in times.items():
        listed = ", ".join(f"{contender} {ms:.2f}" for contender, ms in contenders.items())
        print(f"{BACKEND} {name}, {phase} (ms): {listed}", file=sys.stderr, flush=True)
    return times


def cold_start(contender: str) -> dict[str, float]:
    """The first `predict` and `fit` of this process in milliseconds, and its peak memory in MB."""
    workload = WORKLOADS["LSTM"]
    network, x = workload.network, inputs_for(workload)
    model, y, batch = model_for(network, contender), targets_for(network, x), network.batch
    calls = {
        "predict": lambda: model.predict(x[:batch], batch_size=batch, verbose=0),
        "train": lambda: model.fit(x[:batch], y[:batch], batch_size=batch, verbose=0),
    }
    first = {phase: 1e3 * timing.seconds(call) for phase, call in calls.items()}
    run_keras(model, "train", x, y, batch)
    return {**first, "memory": peak_memory()}


def peak_memory() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    warnings.filterwarnings("ignore", ".*does not support masking.*")
    for name in parser.parse_args().workloads:
        measure(name, load_plaid() if WORKLOADS[name].fill is None else None)


if __name__ == "__main__":
    main()
