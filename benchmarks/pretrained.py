"""Time all-MiniLM-L6-v2 on sentences from Python's reference, on the active backend.

It needs what `examples/sentence_embeddings.py` needs.
"""

import functools
import re
from pydoc_data.topics import topics

import keras
import keras_hub
import numpy as np

import keras_prep
from benchmarks import timing
from benchmarks.recurrent import run_keras
from examples.sentence_embeddings import PRESET, build_model

BATCH, BATCHES = 32, 2


def sentences() -> np.ndarray:
    """A sample, padded to its longest."""
    text = " ".join(topics["types"].split())
    found = re.findall(r"[A-Z][a-z]* [^.]*\.", text)
    tokenizer = keras_hub.models.BertTokenizer.from_preset(PRESET)
    rows = [
        [tokenizer.cls_token_id, *map(int, tokenizer(sentence.lower())), tokenizer.sep_token_id]
        for sentence in np.random.default_rng(0).choice(found, BATCH * BATCHES, replace=False)
    ]
    return keras.utils.pad_sequences(rows, padding="post")


def measure() -> dict:
    """Milliseconds for a batch, and the share of its steps that are real."""
    x = sentences()
    fill, y = (x > 0).mean(), np.ones((len(x), 384), "float32")
    stock = build_model()
    models = {"stock": stock, "keras_prep": keras_prep.wrap(build_model()), "limit": stock}
    for model in (stock, models["keras_prep"]):
        model.compile("adam", "mse")
    inputs = {"stock": x, "keras_prep": x, "limit": np.ones_like(x[:, : round(fill * x.shape[1])])}
    results = {"fill": fill}
    for phase in ("train", "predict"):
        runs = {
            c: functools.partial(run_keras, m, phase, inputs[c], y, BATCH)
            for c, m in models.items()
        }
        results[phase] = {c: 1000 * t / BATCHES for c, t in timing.alternate(runs).items()}
    return results
