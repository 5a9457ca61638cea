"""Time keras_prep on each backend, and rewrite the tables and the plot in docs/performance.md."""

import argparse
import importlib.util
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import report
from benchmarks.workloads import load_plaid

ROOT = Path(__file__).resolve().parent.parent
RESULTS = ROOT / "benchmarks" / "results.json"


def work(backend: str, python: str, *arguments: str) -> dict:
    """Keras takes its backend at import, so each gets a process of its own."""
    finished = subprocess.run(
        [python, "-m", "benchmarks.worker", *arguments],
        cwd=ROOT,
        env={**os.environ, "KERAS_BACKEND": backend},
        stdout=subprocess.PIPE,
        check=True,
    )
    return json.loads(finished.stdout.splitlines()[-1], parse_float=lambda x: round(float(x), 3))


def time_recurrent(backend: str, python: str) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        plaid = os.path.join(folder, "plaid.npy")
        np.save(plaid, load_plaid())
        results = work(backend, python, "recurrent", plaid)
    cold = {name: work(backend, python, "cold-start", name) for name in ("keras_prep", "stock")}
    return {**results, "cold start": cold}


def peak_memory(backend: str, python: str) -> dict:
    return {
        job: {name: work(backend, python, "memory", job, name) for name in ("stock", "keras_prep")}
        for job in ("Encoder", "Encoder, no padding", "Convolutions, 10x the rows")
    }


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}"


def backend_and_python(argument: str) -> tuple[str, str]:
    backend, _, python = argument.partition("=")
    if backend not in report.BACKENDS:
        raise argparse.ArgumentTypeError(f"{backend!r} is not one of {list(report.BACKENDS)}")
    return backend, python or sys.executable


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "backends",
        nargs="*",
        type=backend_and_python,
        metavar="BACKEND[=PYTHON]",
        help="default: every backend installed here; the others keep their stored results",
    )
    parser.add_argument(
        "--only", choices=["models", "memory", "recurrent", "layers", "pretrained", "report"]
    )
    arguments = parser.parse_args()
    installed = [(b, sys.executable) for b in report.BACKENDS if importlib.util.find_spec(b)]

    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    for backend, python in [] if arguments.only == "report" else arguments.backends or installed:
        stored = results.setdefault(backend, {})
        if arguments.only in (None, "recurrent"):
            stored |= time_recurrent(backend, python)
        for name in ("models", "layers"):
            if arguments.only in (None, name):
                stored |= work(backend, python, name)
        if arguments.only in (None, "memory"):
            stored["memory"] = peak_memory(backend, python)
        if arguments.only == "pretrained":  # It needs another Keras, so it is never a default.
            stored |= work(backend, python, "pretrained")
        stored["hardware"] = hardware()
        RESULTS.write_text(json.dumps(results, indent=1) + "\n")
    report.write(results, ROOT / "docs")


if __name__ == "__main__":
    main()
