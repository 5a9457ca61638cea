"""Time loading a 100 MB DL4J file, and prediction beside DL4J itself.

    python -m benchmarks.dl4j_loading load
    python -m benchmarks.dl4j_loading predict FOLDER [--classpath CLASSPATH]
    python -m benchmarks.dl4j_loading masked

`load` compares `keras_prep.dl4j.load_model` with `keras.saving.load_model` on the same network,
each in a new process (Linux only). `predict` takes the folder of public DL4J files; with the
classpath of `tests/oracle` it also times DL4J on them. `masked` times a masked LSTM
on padded batches, which take the fast path, beside the same batches with a gap, which cannot.
"""

import argparse
import functools
import multiprocessing
import re
import statistics
import subprocess
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from pathlib import Path

import keras
import numpy as np

from benchmarks.timing import medians, seconds
from keras_prep import dl4j
from tests.dl4j import files

WIDTHS = {"1 dense layer": [5000] * 2, "24 dense layers": [1020] * 25}
NETWORKS = [
    ("LeNet", "LenetMnist", (784,)),
    ("character LSTM", "GravesLSTMCharModelingExample_100b6", (77, 100)),
    ("character GravesLSTM", "GravesLSTMCharModelingExample_100a", (77, 100)),
]


def megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1e3


def measure_load(path: Path, runs: int) -> tuple[float, float]:
    """Return the median seconds of a load, and the extra megabytes at the first one's peak."""
    loader = dl4j.load_model if path.suffix == ".zip" else keras.saving.load_model
    load = functools.partial(loader, path, compile=False)
    keras.layers.Dense(1)(np.zeros((1, 1)))  # start the backend
    before = megabytes("VmRSS")
    times = [seconds(load)]
    peak = megabytes("VmHWM") - before
    return statistics.median(times + [seconds(load) for _ in range(runs - 1)]), peak


def measure_in_new_process(path: Path, runs: int) -> tuple[float, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure_load, path, runs).result()


def compare_loading(runs: int) -> None:
    print("| Network | DL4J file | `.keras` file | Ratio | Extra memory, DL4J | `.keras` |")
    print("|---|---|---|---|---|---|")
    for name, widths in WIDTHS.items():
        layers = [files.layer("DenseLayer", "ReLU", nin=a, nout=b) for a, b in pairwise(widths)]
        count = sum((a + 1) * b for a, b in pairwise(widths))
        parameters = np.random.default_rng(0).standard_normal(count, "float32") / 50
        with tempfile.TemporaryDirectory() as folder:
            paths = Path(folder, "model.zip"), Path(folder, "model.keras")
            paths[0].write_bytes(files.model_file(files.stack(*layers), parameters).getvalue())
            dl4j.load_model(paths[0], compile=False).save(paths[1])
            ours, stock = (measure_in_new_process(path, runs) for path in paths)
        print(
            f"| {name} | {ours[0]:.2f} s | {stock[0]:.2f} s | {ours[0] / stock[0]:.1f} "
            f"| {ours[1]:.0f} MB | {stock[1]:.0f} MB |"
        )


def dl4j_milliseconds(classpath: str, path: Path, shape: tuple[int, ...]) -> float:
    command = ["java", "-cp", classpath, "oracle.networks.TimePrediction"]
    command += [str(path), ",".join(map(str, shape))]
    return float(subprocess.run(command, check=True, capture_output=True).stdout.split()[-1])


def compare_prediction(folder: Path, classpath: str | None) -> None:
    print("| Network | Batch | `predict_on_batch` | DL4J's `output` | Speed-up |")
    print("|---|---|---|---|---|")
    for name, case, shape in NETWORKS:
        path = folder / case / "model.zip"
        for batch in (1, 64):
            model = dl4j.load_model(path, compile=False)
            x = np.random.default_rng(0).random((batch, *shape), "float32")
            ours = 1e3 * medians({name: functools.partial(model.predict_on_batch, x)})[name]
            theirs = dl4j_milliseconds(classpath, path, x.shape) if classpath else float("nan")
            print(f"| {name} | {batch} | {ours:.1f} ms | {theirs:.1f} ms | {theirs / ours:.1f} |")


def compare_masked() -> None:
    lstm = files.layer("LSTM", "TanH", nin=64, nout=128)
    random = np.random.default_rng(0)
    weights = random.standard_normal((64 + 128 + 1) * 512, "float32") / 20
    file = files.model_file(files.stack(files.java("LastTimeStep", underlying=lstm)), weights)
    model = dl4j.load_model(file, channels_last=True, masks=True, compile=False)
    print("| Batch | Padded | With a gap | Speed-up |")
    print("|---|---|---|---|")
    for batch in (1, 64):
        x = random.standard_normal((batch, 100, 64), "float32")
        padded = (np.arange(100) < random.integers(10, 100, (batch, 1))).astype("float32")
        masks = {"padded": padded, "gap": padded * (np.arange(100) != 5)}
        calls = {k: functools.partial(model.predict_on_batch, [x, m]) for k, m in masks.items()}
        fast, slow = map(medians(calls).get, masks)
        print(f"| {batch} | {1e3 * fast:.1f} ms | {1e3 * slow:.1f} ms | {slow / fast:.1f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("load").add_argument("--runs", type=int, default=3)
    commands.add_parser("masked")
    predict = commands.add_parser("predict")
    predict.add_argument("folder", type=Path)
    predict.add_argument("--classpath")
    arguments = parser.parse_args()
    print(f"Keras {keras.version()} on {keras.backend.backend()}\n")
    if arguments.command == "load":
        compare_loading(arguments.runs)
    elif arguments.command == "masked":
        compare_masked()
    else:
        compare_prediction(arguments.folder, arguments.classpath)
