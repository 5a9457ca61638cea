"""Run one part of the benchmarks on the active backend, and print the results as JSON."""

import json
import sys
import warnings

import keras
import numpy as np

from benchmarks import layers, models, recurrent
from benchmarks.workloads import WORKLOADS


def time_recurrent(plaid_file: str) -> dict:
    plaid = np.load(plaid_file)
    framework = sys.modules[recurrent.BACKEND].__version__
    return {
        "versions": f"Keras {keras.version()} on {recurrent.BACKEND} {framework}",
        "recurrent": {name: recurrent.measure(name, plaid) for name in WORKLOADS},
    }


def time_layers() -> dict:
    return {"layers": {name: layers.measure(name) for name in layers.JOBS}}


def time_models() -> dict:
    return {"models": {name: models.measure(name) for name in models.JOBS}}


def time_pretrained() -> dict:
    from benchmarks import pretrained  # It imports keras-hub.

    return {"pretrained": pretrained.measure()}


PARTS = {
    "pretrained": time_pretrained,
    "memory": models.memory,
    "models": time_models,
    "recurrent": time_recurrent,
    "cold-start": recurrent.cold_start,
    "layers": time_layers,
}

if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*(does not support masking|Gradients do not exist).*")
    print(json.dumps(PARTS[sys.argv[1]](*sys.argv[2:])))
