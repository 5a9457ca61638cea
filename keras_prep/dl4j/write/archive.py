"""Writing the zip file that `ModelSerializer` reads."""

import os
import struct
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from keras import ops

from keras_prep.dl4j.read.arrays import CHUNK_ELEMENTS, COUNT_FORMATS, DATA_TYPES, Array
from keras_prep.dl4j.write.draft import draft_of

MAX_ENTRY_BYTES = 2**31 - 2**10  # DL4J reads each entry into one Java array

_TYPE_FLAGS = {"HALF": 2**12, "FLOAT": 2**13, "DOUBLE": 2**14}
_EMPTY_FLAG = 2**3


@dataclass(frozen=True)
class Format:
    """How a release stores a vector. The defaults are those of 1.0.0-M2.1."""

    dtype: str = ">f4"
    allocation_mode: str = "MIXED_DATA_TYPES"
    rank: int = 1


@dataclass(frozen=True)
class Vector:
    """`count` values: those of each of `pieces` in turn, in C order."""

    count: int
    pieces: Iterable[Array]


def values_of(weight: Any) -> Array:
    """A weight as an array. Straight from a variable, TensorFlow would copy it twice."""
    if isinstance(weight, np.ndarray):
        return weight
    return np.asarray(ops.convert_to_numpy(ops.stop_gradient(weight)))


def write_archive(
    path: str | os.PathLike[str], entries: Mapping[str, bytes | Vector], format: Format
) -> None:
    # Not compressed: that takes many times as long, and saves under a tenth on trained weights.
    with draft_of(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name, content in entries.items():
            with archive.open(zipfile.ZipInfo(name), "w") as stream:
                if isinstance(content, bytes):
                    stream.write(content)
                else:
                    _write_vector(stream, content, format)


def _write_vector(stream: IO[bytes], vector: Vector, format: Format) -> None:
    """The counterpart of `read_header`, and then the values."""
    dtype, mode, count = np.dtype(format.dtype), format.allocation_mode, vector.count
    if count * dtype.itemsize > MAX_ENTRY_BYTES:
        raise ValueError(f"DL4J cannot open a file with {count:,} values; its limit is 2 GB.")
    type_name = next(name for name, code in DATA_TYPES.items() if dtype == code)
    code = COUNT_FORMATS[mode]

    def start_buffer(size: int, kind: str) -> None:
        layout = f">H{len(mode)}s{code}H{len(kind)}s"
        stream.write(struct.pack(layout, len(mode), mode.encode(), size, len(kind), kind.encode()))

    shape, stride = [1, count][-format.rank :], min(count, 1)
    flags = _TYPE_FLAGS[type_name] + _EMPTY_FLAG * (not count) if mode == "MIXED_DATA_TYPES" else 0
    info = [format.rank, *shape, *[stride] * format.rank, flags, stride, ord("c")]
    start_buffer(len(info), "INT" if code == "i" else "LONG")
    stream.write(struct.pack(f">{len(info)}{code}", *info))
    start_buffer(count, type_name)
    for piece in vector.pieces:
        # A block at a time, so that neither a transposition nor the byte order costs a whole copy.
        rows = max(1, CHUNK_ELEMENTS * len(piece) // piece.size)
        for start in range(0, len(piece), rows):
            try:
                with np.errstate(over="raise"):
                    stream.write(piece[start : start + rows].astype(dtype, order="C").data)
            except FloatingPointError:
                raise ValueError(f"A value is too large for the network's {type_name}.") from None
        count -= piece.size
        del piece
    assert count == 0
