"""Have real DL4J open, run and train what `save_model` writes. Needs JDK 17 and Maven."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import warnings
import zipfile
from collections import defaultdict
from pathlib import Path

import keras
import numpy as np

from keras_prep import cli
from keras_prep.dl4j import load_model, save_model
from keras_prep.dl4j.read.arrays import JavaStream, read_array
from tests.dl4j.files import nd4j_bytes, zipped
from tests.dl4j.recordings import Recording, names, run
from tests.dl4j.written.cases import CASES
from tests.dl4j.written.random_models import random_trial
from tests.dl4j.written.trial import BATCH, TOLERANCE, digest, error

ORACLE = Path(__file__).parents[2] / "oracle"
RECORDING = ORACLE / "recordings" / "written.json"


def java_command():
    """Compile the oracle, and return the start of a command that runs one of its classes."""
    listing = ORACLE / "target" / "classpath.txt"
    goals = ["compile", "dependency:build-classpath", f"-Dmdep.outputFile={listing}"]
    subprocess.run(["mvn", "-q", "-B", *goals], cwd=ORACLE, check=True)
    return ["java", "-cp", f"{ORACLE / 'target' / 'classes'}{os.pathsep}{listing.read_text()}"]


class DL4J:
    """A JVM that runs the file `model.zip` of a folder."""

    def __init__(self, process, folder):
        self.process, self.folder, self.path = process, folder, folder / "model.zip"

    def run(self, kind, **arrays):
        entries = {
            f"{name}_{index}": nd4j_bytes(np.float32(array))
            for name, each in arrays.items()
            for index, array in enumerate(each)
        }
        (self.folder / "data.zip").write_bytes(zipped(entries).read())
        print(kind, self.folder, sep="\t", file=self.process.stdin, flush=True)
        answer = next(line for line in self.process.stdout if line.startswith("answer: "))
        assert answer.strip() == "answer: ok", answer[:900]
        results = defaultdict(list)
        with zipfile.ZipFile(self.folder / "result.zip") as archive:
            for entry in archive.infolist():
                stream = JavaStream(archive.open(entry), entry.filename, entry.file_size)
                results[entry.filename.partition("_")[0]].append(read_array(stream))
        return results["output"], results["trained"]


def check(dl4j, trial):
    """Return the largest errors of the outputs and of a training step, and what to record."""
    kind = trial.save(dl4j.path)
    outputs, trained = dl4j.run(kind, input=trial.inputs, label=trial.labels)
    errors = [error(trial.outputs, outputs), 0.0]
    assert errors[0] <= TOLERANCE, f"the outputs are off by {errors[0]:.1e}"
    assert np.isfinite(error(outputs, trained)), "training gives numbers that are not finite"
    first, _ = dl4j.run(kind, input=[x[:1] for x in trial.inputs])
    if all(len(y) == BATCH for y in outputs):  # DL4J has paths of its own for a single row
        assert error([y[:1] for y in trial.outputs], first) <= TOLERANCE, "one row alone differs"
    record = {"digest": digest(dl4j.path), "outputs": outputs}
    if trial.same_step:
        errors[1], record["trained"] = error(trial.train(), trained), trained
        assert error(outputs, trained) > 100 * TOLERANCE, "training changes next to nothing"
        assert errors[1] <= TOLERANCE, f"a training step is off by {errors[1]:.1e}"
    return errors, record


def check_retrained(dl4j, name):
    """A network that came from DL4J gets new weights in Keras, and goes back."""
    recording, rng = Recording(name), np.random.default_rng(0)
    model = recording.load(normalize=False, compile=False)
    for weight in model.weights:
        weight.assign(weight * rng.uniform(0.8, 1.2, weight.shape).astype(weight.dtype))
    kind = save_model(model, dl4j.path)
    outputs, _ = dl4j.run(kind, input=recording.arrays("inputs"), mask=recording.masks)
    found = error(keras.tree.flatten(run(model, recording.inputs)), outputs)
    half = recording.fields["dtype"] == "float16"
    assert found <= (recording.tolerance if half else TOLERANCE), f"off by {found:.1e}"
    return [0.0 if half else found, 0.0], None


def check_resumed(dl4j, name):
    """It trains for two steps in Keras and goes back. DL4J's third step must be Keras's."""
    recording = Recording(name)
    model, labels = recording.load(), recording.arrays("labels")
    model.run_eagerly = True
    for step in range(3):
        if step == 2:
            kind = save_model(model, dl4j.path)
        model.train_on_batch(recording.inputs, labels[0])
    _, trained = dl4j.run(kind, input=recording.arrays("inputs"), label=labels)
    found = error([run(model, recording.inputs)], trained)
    assert found <= TOLERANCE, f"the third step is off by {found:.1e}"
    return [0.0, found], None


def check_docs(dl4j, java):
    """The Java lines of the docs open a saved network, and make a recording that verifies."""
    save_model(load_model(ORACLE.parents[1] / "docs" / "classifier.zip"), dl4j.path)
    command = [*java, "oracle.saved.DocsExamples", "4", "3", "7"]
    subprocess.run(command, cwd=dl4j.folder, check=True, capture_output=True)
    assert cli.main(["verify", str(dl4j.path), str(dl4j.folder / "recording.zip")]) == 0
    return [0.0, 0.0], None


def write_recording(records):
    def numbers(array):
        return np.vectorize(lambda value: float(f"{value:.7g}"))(array).tolist()

    texts = {
        name: json.dumps(each, default=numbers, separators=",:") for name, each in records.items()
    }
    RECORDING.write_text("{\n" + ",\n".join(f'"{k}":{text}' for k, text in texts.items()) + "\n}\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--random", type=int, default=300, help="the number of random models")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--record", action="store_true", help=f"write {RECORDING.name} anew")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    java, failed, records = java_command(), [], {}
    # RunSaved takes a mask for every input or for none.
    networks = [n for n in names() if len({m is None for m in Recording(n).arrays("masks")}) == 1]
    groups = {
        "listed models": (CASES, lambda dl4j, name: check(dl4j, CASES[name]())),
        "random models": (
            range(arguments.first_seed, arguments.first_seed + arguments.random),
            lambda dl4j, seed: check(dl4j, random_trial(seed)),
        ),
        "retrained networks": (networks, check_retrained),
        "resumed networks": (names("updater_", having="trained_outputs"), check_resumed),
        "runs of the docs' Java": (["docs"], lambda dl4j, _: check_docs(dl4j, java)),
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen([*java, "oracle.saved.RunSaved"], **pipes) as process,
    ):
        dl4j = DL4J(process, Path(folder))
        for title, (keys, function) in groups.items():
            errors = [[0.0, 0.0]]
            for key in keys:
                try:
                    found, records[title, key] = function(dl4j, key)
                    errors.append(found)
                except (AssertionError, ValueError) as failure:
                    failed.append(key)
                    print(f"FAILED {key}: {failure}", flush=True)
            largest = zip(np.max(errors, axis=0), ("in outputs", "after a step"), strict=True)
            sizes = "".join(f", {size:.1e} {what}" for size, what in largest if size)
            print(f"{len(errors) - 1} of {len(keys)} {title} match{sizes}.", flush=True)
    if arguments.record and not failed:
        write_recording({name: records["listed models", name] for name in CASES})
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
