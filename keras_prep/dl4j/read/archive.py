"""The zip file that `ModelSerializer` writes."""

import io
import json
import lzma
import os
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import PurePosixPath
from typing import IO, Any

from keras_prep.dl4j.read.arrays import JavaStream, Parameters
from keras_prep.dl4j.read.normalizer import Normalizer, read_normalizer
from keras_prep.dl4j.read.other_files import SAME_DIFF, recognise

Source = str | os.PathLike[str] | IO[bytes] | bytes

MAX_CONFIGURATION_BYTES = 2**25
MAX_NORMALIZER_BYTES = 2**26

CONFIGURATION = "configuration.json"
PARAMETERS, NO_PARAMETERS = "coefficients.bin", "noParams.marker"
UPDATER_STATE, JAVA_UPDATER = "updaterState.bin", "updater.bin"

_LEARNED = (PARAMETERS, UPDATER_STATE, JAVA_UPDATER)
ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError)
_OTHER_FORMATS = {
    "model.weights.h5": "This is a Keras file; open it with keras.saving.load_model.",
    "samediff.fb": f"This file holds {SAME_DIFF}.",
    "syn0.txt": "This file holds word vectors, not a network.",
}


class Archive:
    """The entries of a model file. Serialised Java objects are never opened."""

    def __init__(self, zipped: zipfile.ZipFile, stack: ExitStack) -> None:
        self._zipped = zipped
        self._stack = stack
        # Someone who unpacks a model and zips it again often includes the folder.
        paths = [PurePosixPath(name.replace("\\", "/")) for name in zipped.namelist()]
        folders = [path.parent for path in paths if path.name == CONFIGURATION]
        if len(folders) > 1:
            raise ValueError(f"The archive holds {len(folders)} networks; give it just one.")
        if not folders:
            hints = [_OTHER_FORMATS[path.name] for path in paths if path.name in _OTHER_FORMATS]
            entries = [str(path) for path in paths[:5]]
            missing = f"The archive has no {CONFIGURATION}; its entries start with {entries}."
            raise ValueError(f"Not a DL4J model. {hints[0] if hints else missing}")
        self._entries = {
            str(path.relative_to(folders[0])): entry
            for path, entry in zip(paths, zipped.infolist(), strict=True)
            if path.is_relative_to(folders[0]) and not entry.is_dir()
        }

    def configuration(self) -> Any:
        stream = self._open(CONFIGURATION, MAX_CONFIGURATION_BYTES)
        # Java wrote the platform's encoding. Bytes that are not UTF-8 can only be in names.
        text = stream.read(stream.remaining).decode("utf-8-sig", "surrogateescape")
        try:
            return json.loads(text)
        except RecursionError:
            raise ValueError(f"{CONFIGURATION} is nested too deeply.") from None
        except ValueError as error:
            raise ValueError(f"{CONFIGURATION} is not valid JSON: {error}") from None

    def parameters(self) -> Parameters:
        if NO_PARAMETERS in self:
            return Parameters(None)
        return Parameters(self._open(PARAMETERS))

    def updater_state(self) -> Parameters | None:
        if UPDATER_STATE not in self:
            return None
        return Parameters(self._open(UPDATER_STATE))

    def __contains__(self, name: str) -> bool:
        return name in self._entries

    def normalizer(self) -> Normalizer | None:
        if "preprocessor.bin" in self:
            warnings.warn(
                "The file holds a data preprocessor as a serialised Java object, which is never "
                "opened. Apply it to the data yourself; normalize=False silences this warning.",
                stacklevel=3,
            )
        if "normalizer.bin" not in self:
            return None
        try:
            return read_normalizer(self._open("normalizer.bin", MAX_NORMALIZER_BYTES))
        except ValueError as error:
            advice = "Pass normalize=False to load the network without it."
            raise ValueError(f"{error} {advice}") from None

    def descriptive_entries(self) -> tuple[dict[str, bytes], list[str]]:
        """The bytes of the entries that training leaves alone, and the names of unreadable ones."""
        found, lost, room = {}, [], MAX_CONFIGURATION_BYTES + MAX_NORMALIZER_BYTES
        for name in self._entries:
            if name not in _LEARNED:
                try:
                    stream = self._open(name, room)
                    room -= stream.remaining
                    found[name] = stream.read(stream.remaining)
                except (ValueError, OSError, *ZIP_FAULTS):
                    lost.append(name)
        return found, lost

    def _open(self, name: str, limit: int | None = None) -> JavaStream:
        if name not in self:
            raise ValueError(f"The archive has no {name}.")
        entry = self._entries[name]
        if limit is not None and entry.file_size > limit:
            raise ValueError(f"{name} has {entry.file_size} bytes; the limit is {limit}.")
        if entry.header_offset < 0:
            raise zipfile.BadZipFile(f"{name} starts before the file does")
        try:
            stream = self._stack.enter_context(self._zipped.open(entry))
        except RuntimeError as error:  # a password, or a compression method that Python lacks
            raise ValueError(f"{name} cannot be unpacked: {error}") from None
        return JavaStream(stream, name, entry.file_size)


@contextmanager
def open_archive(source: Source) -> Iterator[Archive]:
    """Open a model file, turning damage found at any point into a `ValueError`."""
    if isinstance(source, bytes):
        source = io.BytesIO(source)
    elif not isinstance(source, str | os.PathLike):
        if isinstance(source, io.TextIOBase) or not hasattr(source, "seekable"):
            raise ValueError(
                "`path` should be a path, a binary file object or a file's bytes. "
                f"Received: a {type(source).__name__}"
            )
        if not source.seekable():
            source = io.BytesIO(source.read())
    try:
        with ExitStack() as stack:
            if isinstance(source, str | os.PathLike):
                source = stack.enter_context(open(source, "rb"))
            try:
                zipped = stack.enter_context(zipfile.ZipFile(source))
            except (zipfile.BadZipFile, NotImplementedError) as error:
                source.seek(0)
                if other := recognise(source.read(256)):
                    raise ValueError(
                        f"Not a DL4J model: this is {other}. The loader reads the networks that "
                        "ModelSerializer saves."
                    ) from None
                raise zipfile.BadZipFile(error) from None
            yield Archive(zipped, stack)
    except ZIP_FAULTS as error:
        raise ValueError(
            f"Not a DL4J model: it is no zip archive, or a truncated or damaged one ({error})."
        ) from None
