"""Arrays as `Nd4j.write` stores them: a buffer of shape information, then one of data."""

import math
import struct
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import IO, Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]

MAX_RANK = 32
MAX_ELEMENTS = 2**31 - 1  # what one Java array holds
EPS_THRESHOLD = 1e-5  # what ND4J takes for next to nothing

COUNT_FORMATS = {
    "JAVACPP": "i",
    "HEAP": "i",
    "DIRECT": "i",
    "LONG_SHAPE": "q",
    "MIXED_DATA_TYPES": "q",
}
_INDEX_TYPES = {"INT": ">i4", "LONG": ">i8"}
DATA_TYPES = {"FLOAT": ">f4", "DOUBLE": ">f8", "HALF": ">f2"}
CHUNK_ELEMENTS = 2**18


class JavaStream:
    """Reads what `java.io.DataOutputStream` wrote."""

    def __init__(self, stream: IO[bytes], name: str, size: int) -> None:
        self.name = name
        self.remaining = size
        self._stream = stream

    def read(self, count: int) -> bytes:
        data = self._stream.read(count) if count <= self.remaining else b""
        if len(data) != count:
            raise ValueError(f"{self.name} ends too early; the file is damaged.")
        self.remaining -= count
        return data

    def value(self, code: str) -> Any:
        """Read one big-endian value, given its `struct` code."""
        return struct.unpack(f">{code}", self.read(struct.calcsize(f">{code}")))[0]

    def text(self) -> str:
        return self.read(self.value("H")).decode("utf-8", "replace")

    def expect_end(self) -> None:
        if self.remaining:
            raise ValueError(f"{self.name} has {self.remaining} bytes too many; it is damaged.")


@dataclass(frozen=True)
class Header:
    """All that precedes an array's elements."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]
    allocation_mode: str

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def read_header(stream: JavaStream) -> Header:
    """Read up to the first element, and check that the elements are there."""
    _, count, index_type = _read_buffer_start(stream, _INDEX_TYPES, 2 * MAX_RANK + 4)
    info = np.frombuffer(stream.read(count * index_type.itemsize), index_type).tolist()
    if count < 4 or count != 2 * info[0] + 4:
        raise ValueError(f"{stream.name} has damaged shape information: {info}.")
    rank = info[0]
    mode, count, dtype = _read_buffer_start(stream, DATA_TYPES, MAX_ELEMENTS)
    header = Header(tuple(info[1 : 1 + rank]), tuple(info[1 + rank : 1 + 2 * rank]), dtype, mode)
    if min(header.shape, default=0) < 0 or header.size != count or not _is_dense(header):
        raise ValueError(
            f"{stream.name} declares shape {header.shape} with strides {header.strides}, "
            f"which does not describe its {count} values."
        )
    if count * dtype.itemsize > stream.remaining:
        raise ValueError(f"{stream.name} is too short for its {count} values; it is damaged.")
    return header


def read_array(stream: JavaStream) -> Array:
    """Read a whole array. Its strides decide the layout, as the order code is unreliable."""
    header = read_header(stream)
    data = np.frombuffer(stream.read(header.size * header.dtype.itemsize), header.dtype)
    slowest_first = np.argsort(header.strides, kind="stable")[::-1]
    stored = data.reshape([header.shape[axis] for axis in slowest_first])
    return stored.transpose(np.argsort(slowest_first)).astype(header.dtype.newbyteorder("="))


class Parameters:
    """The network's flat parameter vector, handed out front to back.

    It is read from the archive as it is taken, so it never lies in memory as a whole.
    """

    def __init__(self, stream: JavaStream | None) -> None:
        self._stream = stream
        self.header = None if stream is None else read_header(stream)
        self.count = 0 if self.header is None else self.header.size
        self.taken = 0
        if self.header is not None and self.count not in (1, *self.header.shape):
            raise ValueError(f"The parameters should be a vector, not {self.header.shape}.")

    def take(self, shape: tuple[int, ...], order: Literal["C", "F"], dtype: DTypeLike) -> Array:
        """Return the next values as a C-contiguous array."""
        size = math.prod(shape)
        self._claim(size)
        result = np.empty(shape, dtype)
        # Column-major data is the row-major data of the transpose.
        target = result.T if order == "F" and result.ndim > 1 else result.reshape(-1)
        rows = max(1, CHUNK_ELEMENTS * len(target) // max(size, 1))
        if rows >= len(target):
            _fill(target, self._read(size))
            return result
        # A second thread rearranges each block while this one inflates the next.
        with ThreadPoolExecutor(1) as worker:
            filling = worker.submit(lambda: None)
            for start in range(0, len(target), rows):
                block = target[start : start + rows]
                values = self._read(block.size)
                filling.result()
                filling = worker.submit(_fill, block, values)
            filling.result()
        return result

    def skip(self, size: int) -> None:
        self._claim(size)
        for start in range(0, size, CHUNK_ELEMENTS):
            self._read(min(CHUNK_ELEMENTS, size - start))

    def expect_end(self) -> None:
        if self.taken != self.count:
            raise ValueError(
                f"The file holds {self.count} parameters, but its layers use {self.taken}."
            )
        if self._stream is not None:
            self._stream.expect_end()

    def _claim(self, size: int) -> None:
        if not 0 <= size <= self.count - self.taken:
            raise ValueError(
                f"It needs {size} more parameters, but only {self.count - self.taken} of the "
                f"file's {self.count} are left."
            )
        self.taken += size

    def _read(self, size: int) -> Array:
        assert self._stream is not None
        assert self.header is not None
        dtype = self.header.dtype
        return np.frombuffer(self._stream.read(size * dtype.itemsize), dtype)


def _fill(block: Array, values: Array) -> None:
    try:
        with np.errstate(over="raise", invalid="ignore"):
            block[...] = values.reshape(block.shape)
    except FloatingPointError:
        raise ValueError(f"A parameter is too large for {block.dtype}.") from None


def _read_buffer_start(
    stream: JavaStream, types: dict[str, str], limit: int
) -> tuple[str, int, np.dtype[Any]]:
    mode = stream.text()
    if mode not in COUNT_FORMATS:
        raise ValueError(f"{stream.name} is not an ND4J array: it starts with {mode[:20]!r}.")
    count = stream.value(COUNT_FORMATS[mode])
    if not 0 <= count <= limit:
        raise ValueError(f"{stream.name} declares {count} values; the limit is {limit}.")
    type_name = stream.text()
    if type_name not in types:
        raise ValueError(
            f"{stream.name} holds values of type {type_name[:20]!r}; expected {', '.join(types)}."
        )
    return mode, count, np.dtype(types[type_name])


def _is_dense(header: Header) -> bool:
    """Whether the strides visit each element once."""
    expected = 1
    for stride, size in sorted(zip(header.strides, header.shape, strict=True)):
        if size > 1 and stride != expected:
            return False
        expected *= size
    return True
