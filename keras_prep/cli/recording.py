"""The inputs and outputs of a network, as DL4J or NumPy wrote them to a zip file."""

import re
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from keras_prep.dl4j.read.archive import ZIP_FAULTS
from keras_prep.dl4j.read.arrays import Array, JavaStream, read_array


@dataclass(frozen=True)
class Recording:
    inputs: list[Array]
    masks: dict[int, Array]  # by the position of their input
    outputs: list[Array]
    version: str | None


def read_recording(path: Path) -> Recording:
    arrays: dict[str, dict[int, Array]] = {"input": {}, "mask": {}, "output": {}}
    version = None
    try:
        with zipfile.ZipFile(path) as archive:
            for entry in archive.infolist():
                name = entry.filename.removesuffix(".npy")
                if match := re.fullmatch(r"(input|mask|output)_([0-9]+)", name):
                    arrays[match[1]][int(match[2])] = _batch(name, _read(archive, entry))
                elif entry.filename == "version.npy":
                    version = str(_read(archive, entry))
        inputs, outputs = _in_order(arrays, "input"), _in_order(arrays, "output")
        if stray := arrays["mask"].keys() - arrays["input"].keys():
            raise ValueError(f"It has mask_{min(stray)}, but no input_{min(stray)}.")
        if not any(np.isfinite(output).any() for output in outputs):
            raise ValueError("Its outputs hold no finite number to compare with.")
    except (*ZIP_FAULTS, RuntimeError, MemoryError, ValueError) as error:
        raise ValueError(f"{path} is not a usable recording. {error}") from error
    return Recording(inputs, arrays["mask"], outputs, version)


def _read(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Array:
    with archive.open(entry) as stream:
        if entry.filename.endswith(".npy"):
            return np.lib.format.read_array(stream, allow_pickle=False)
        return read_array(JavaStream(stream, entry.filename, entry.file_size))


def _batch(name: str, array: Array) -> Array:
    if array.dtype.kind not in "biuf" or not array.ndim or not array.size:
        raise ValueError(
            f"{name} should be a batch of numbers, but is {array.dtype} of shape {array.shape}."
        )
    return array.astype("float64" if name.startswith("output") else "float32")


def _in_order(arrays: dict[str, dict[int, Array]], kind: str) -> list[Array]:
    found = arrays[kind]
    if missing := set(range(len(found) or 1)) - found.keys():
        raise ValueError(f"It has no array named {kind}_{min(missing)}.")
    return [found[index] for index in sorted(found)]
