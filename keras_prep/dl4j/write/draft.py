"""Replacing a file in one step."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def draft_of(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write to. Its file takes the place of `path` unless the block raises."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"There is no directory {target.parent} to write to.")
    if target.exists() and not target.is_file():
        raise OSError(f"{path} is a directory or a device. Name a file to write.")
    # Beside the target, because a rename is atomic only within one file system.
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".keras-prep-") as folder:
        draft = Path(folder, f"draft{Path(path).suffix}")
        yield draft
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
