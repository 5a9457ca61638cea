"""Record the cases on each release of DL4J. Needs Linux on x86-64, JDK 17 and Maven.

    python -m tests.oracle.releases.record FOLDER [--releases NAME...] [--cases REGEX | --random N]

It writes FOLDER/RELEASE/CASE/, with `model.zip` and `expected.npz` for each case that the release
can run. With --keep it also rewrites recordings/releases.zip.
"""

import argparse
import io
import itertools
import json
import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np

from tests.oracle.releases.cases import CASES
from tests.oracle.releases.random_cases import random_case

HERE = Path(__file__).parent
KEPT = HERE.parent / "recordings" / "releases.zip"

# Each release with the OpenBLAS that it needs. 0.9.0 depends on a snapshot that is gone.
OPENBLAS = {
    **dict.fromkeys(("0.5.0", "0.6.0", "0.7.0", "0.7.1", "0.7.2", "0.8.0", "0.9.1"), "0.2.19-1.3"),
    **dict.fromkeys(("1.0.0-alpha", "1.0.0-beta"), "0.2.20-1.4.1"),
    "1.0.0-beta2": "0.3.0-1.4.2",
    "1.0.0-beta3": "0.3.3-1.4.3",
    "1.0.0-beta4": "0.3.5-1.5",
    "1.0.0-beta5": "0.3.6-1.5.1",
    "1.0.0-beta6": "0.3.7-1.5.2",
    "1.0.0-beta7": "0.3.9-1-1.5.3",
    **dict.fromkeys(("1.0.0-M1", "1.0.0-M1.1"), "0.3.13-1.5.5"),
    **dict.fromkeys(("1.0.0-M2", "1.0.0-M2.1"), "0.3.19-1.5.7"),
}
# Old releases reach into the JDK.
JAVA = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-CreateCoredumpOnCrash"]
JAVA += [
    f"--add-opens=java.base/{name}=ALL-UNNAMED"
    for name in ("java.nio", "java.lang", "java.util", "sun.nio.ch")
]


def classpath(release):
    """Resolve a release's jars and compile the programs, unless that is done."""
    listing = HERE / "target" / f"{release}.txt"
    if not listing.exists():
        properties = {
            "dl4j.version": release,
            "dl4j.artifact": "deeplearning4j-" + ("core" if release == "0.5.0" else "nn"),
            "openblas.group": "org.bytedeco"
            + ".javacpp-presets" * ("-1.5" not in OPENBLAS[release]),
            "openblas.version": OPENBLAS[release],
            "mdep.outputFile": listing,
        }
        options = [f"-D{key}={value}" for key, value in properties.items()]
        subprocess.run(
            ["mvn", "-q", "-B", "dependency:build-classpath", *options], cwd=HERE, check=True
        )
    sources, compiled = list(HERE.glob("*.java")), listing.with_name("Record.class")
    if not compiled.exists() or any(
        compiled.stat().st_mtime < each.stat().st_mtime for each in sources
    ):
        subprocess.run(
            ["javac", "-proc:none", "-cp", listing.read_text(), "-d", listing.parent, *sources],
            check=True,
        )
    return f"{listing.parent}:{listing.read_text()}"


def run_java(program, release, descriptions):
    """Leave a result.json in each folder that has a description."""
    for folder, description in descriptions.items():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        (folder / "case.json").write_text(json.dumps(description))
    # A case may crash the JVM; the next one starts after it.
    while waiting := [folder for folder in descriptions if not (folder / "result.json").exists()]:
        command = [*JAVA, "-cp", classpath(release), program, *waiting]
        finished = subprocess.run(
            command, cwd=waiting[0].parent, capture_output=True, text=True, check=False
        )
        if not (waiting[0] / "result.json").exists():
            raise RuntimeError(f"{release} does not start: {finished.stderr}")


def record(release, cases, root):
    samples = {root / name: case.sample(name, release) for name, case in cases.items()}
    run_java("Record", release, {folder: sample[-1] for folder, sample in samples.items()})
    recorded = 0
    for folder, (inputs, masks, _) in samples.items():
        outputs = json.loads((folder / "result.json").read_text()).get("outputs", [])
        arrays = {f"input_{i}": x for i, x in enumerate(inputs)}
        arrays |= {f"mask_{i}": mask for i, mask in enumerate(masks) if mask is not None}
        for i, output in enumerate(outputs):
            arrays[f"output_{i}"] = np.array(output["data"], "float32").reshape(output["shape"])
        if outputs:
            np.savez(folder / "expected.npz", version=release, **arrays)
            recorded += 1
    print(f"{release}: recorded {recorded} of {len(cases)}", flush=True)


def eras(root, name):
    """The releases that ran a case, in runs that gave the same outputs."""

    def outputs(release):
        with np.load(root / release / name / "expected.npz") as arrays:
            return np.concatenate([arrays[key].ravel() for key in arrays if "output" in key])

    runs = []
    for release in (each for each in OPENBLAS if (root / each / name / "expected.npz").exists()):
        now, before = outputs(release), outputs(runs[-1][-1]) if runs else np.zeros(0)
        if now.shape != before.shape or not np.allclose(now, before, 1e-5, 1e-5, equal_nan=True):
            runs.append([])
        runs[-1].append(release)
    return runs


def keep(root):
    """Keep each case on its first release, and on both sides of each change in its outputs."""
    with zipfile.ZipFile(KEPT, "w") as kept:
        for name in CASES:
            runs = eras(root, name)
            releases = {run[0] for run in runs} | {run[-1] for run in runs[:-1]}
            for release, file in itertools.product(sorted(releases), ("model.zip", "expected.npz")):
                content = without_dates(root / release / name / file)
                kept.writestr(
                    zipfile.ZipInfo(f"{release}/{name}/{file}"), content, zipfile.ZIP_DEFLATED
                )


def without_dates(path):
    """So that recording again changes no byte."""
    copy = io.BytesIO()
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(copy, "w") as target:
        for name in source.namelist():
            target.writestr(zipfile.ZipInfo(name), source.read(name))
    return copy.getvalue()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--releases", nargs="*", choices=OPENBLAS, default=list(OPENBLAS))
    parser.add_argument("--cases", default="")
    parser.add_argument("--random", type=int, help="record this many random networks instead")
    parser.add_argument("--keep", action="store_true")
    arguments = parser.parse_args()
    chosen = {name: case for name, case in CASES.items() if re.search(arguments.cases, name)}
    if arguments.random:
        chosen = {f"random_{seed}": random_case(seed) for seed in range(arguments.random)}
    for each in arguments.releases:
        record(each, chosen, arguments.folder.resolve() / each)
    if arguments.keep:
        keep(arguments.folder)
