"""Time writing a 100 MB network, beside DL4J's own `ModelSerializer`.

    python -m benchmarks.dl4j_saving

Needs Linux, JDK 17 and Maven.
"""

import functools
import statistics
import subprocess
import tempfile
from pathlib import Path

import keras

from benchmarks.dl4j_loading import WIDTHS, megabytes
from benchmarks.timing import seconds
from keras_prep import dl4j
from tests.dl4j.written.live import java_command


def measure(model: keras.Model, path: Path) -> tuple[float, float]:
    """Return the median seconds of a write, and the extra megabytes at the peak."""
    for weight in model.weights:  # JAX may still be drawing them.
        float(keras.ops.max(weight))
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from here
    before = megabytes("VmRSS")
    times = [seconds(functools.partial(dl4j.save_model, model, path)) for _ in range(3)]
    return statistics.median(times), megabytes("VmHWM") - before


def main() -> None:
    java = [*java_command(), "oracle.saved.TimeSaving"]
    print(f"Keras {keras.version()} on {keras.backend.backend()}\n")
    print("| Network | `save_model` | `ModelSerializer` | Extra memory | File | DL4J's file |")
    print("|---|---|---|---|---|---|")
    for name, (inputs, *widths) in WIDTHS.items():
        model = keras.Sequential([keras.Input((inputs,)), *map(keras.layers.Dense, widths)])
        with tempfile.TemporaryDirectory() as folder:
            paths = Path(folder, "ours.zip"), Path(folder, "theirs.zip")
            ours, memory = measure(model, paths[0])
            printed = subprocess.run([*java, *paths], check=True, capture_output=True).stdout
            sizes = " | ".join(f"{path.stat().st_size / 1e6:.0f} MB" for path in paths)
        theirs = float(printed.split()[-1])
        print(f"| {name} | {ours:.2f} s | {theirs:.2f} s | {memory:.0f} MB | {sizes} |")


if __name__ == "__main__":
    main()
