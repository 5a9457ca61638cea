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

import keras_prep
from benchmarks import timing
from benchmarks.networks import JOBS, Job
from benchmarks.recurrent import BACKEND, Buckets, peak_memory, run_keras


def model_for(job: Job, contender: str) -> keras.Model:
    is_ours = contender.startswith("keras_prep")
    model = job.model(has_masking=not is_ours)
    model = keras_prep.wrap(model) if is_ours else model
    model.compile("adam", job.loss, jit_compile=contender.endswith("XLA") or "auto")
    return model


def plain_torch(phase: str, x: np.ndarray, batch: int) -> Callable[[], float]:
    """The encoder as a bare loop on `nn.TransformerEncoder`, which predicts on nested tensors."""
    import torch
    from torch import nn

    block = nn.TransformerEncoderLayer(128, 4, 512, dropout=0.0, batch_first=True)
    parts = nn.ModuleList([nn.Linear(64, 128), nn.TransformerEncoder(block, 2), nn.Linear(128, 1)])
    first, encoder, last = parts.train(phase == "train")
    optimizer = torch.optim.Adam(parts.parameters())
    batches = [(rows, rows.any(2)) for rows in torch.from_numpy(x).split(batch)]

    @torch.set_grad_enabled(phase == "train")
    def run() -> None:
        for rows, mask in batches:
            steps = encoder(first(rows), src_key_padding_mask=~mask) * mask[..., None]
            y = last(steps.sum(1) / mask.sum(1, keepdim=True))
            if phase == "train":
                optimizer.zero_grad()
                (y - 1).square().mean().backward()
                optimizer.step()

    return functools.partial(timing.seconds, run)


def measure(name: str) -> dict:
    """Milliseconds for a batch, and seconds from nothing to the end of the first `fit`."""
    job = JOBS[name]
    x, y = job.data()
    feeds = {"stock": (x, y, job.batch), "keras_prep": (x, y, job.batch)}
    if BACKEND == "tensorflow" and "10x" not in name:
        feeds["stock/XLA"] = feeds["stock"]
        if job.fill == 1:
            feeds["keras_prep/XLA"] = feeds["stock"]
    if job.fill < 1 and job.batches > 1:
        steps = round(job.fill * job.steps)
        feeds["limit"] = (np.ones_like(x[:, :steps]), y[:, :steps], job.batch)
        feeds["bucketing"] = (Buckets(x, y, job.batch),)
    models, first = {}, {}
    for contender, feed in feeds.items():
        start = time.perf_counter()
        models[contender] = model_for(job, contender)
        run_keras(models[contender], "train", *feed)
        first[contender] = time.perf_counter() - start
    results = {"first": {contender: first[contender] for contender in ("stock", "keras_prep")}}
    for phase in ("train", "predict"):
        runs = {c: functools.partial(run_keras, models[c], phase, *f) for c, f in feeds.items()}
        if (BACKEND, name) == ("torch", "Encoder"):
            runs["nn.TransformerEncoder"] = plain_torch(phase, x, job.batch)
        times = timing.alternate(runs, warm_up=phase == "predict")
        results[phase] = {c: 1000 * seconds / job.batches for c, seconds in times.items()}
    for part, times in results.items():
        print(name, part, {c: round(t, 1) for c, t in times.items()}, file=sys.stderr, flush=True)
    return results


def memory(name: str, contender: str) -> float:
    """The peak of a process that trains one model, in MB."""
    job = JOBS[name]
    run_keras(model_for(job, contender), "train", *job.data(), job.batch)
    return peak_memory()


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*does not support masking.*")
    for name in sys.argv[1:] or JOBS:
        measure(name)
