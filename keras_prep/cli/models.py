"""Opening the two kinds of model file."""

import argparse
import warnings
import zipfile
from pathlib import Path
from typing import Any

import keras


def load_keras_model(path: Path, *, compile: bool) -> keras.Model:
    """Load a `.keras` file without running any code from it."""
    with path.open("rb") as file:
        if path.suffix != ".keras" or not zipfile.is_zipfile(file):
            raise ValueError(
                f"{path} is not a .keras file. Save the model with model.save('name.keras'), or "
                "use `keras-prep convert` on a DL4J file."
            )
    try:
        with warnings.catch_warnings(action="ignore"):  # Each command deals with lost masks itself.
            return keras.saving.load_model(path.absolute(), compile=compile, safe_mode=True)
    except Exception as error:  # Keras raises all kinds, and nests them.
        raise ValueError(f"Keras cannot load {path} in safe mode. {_cause(error)}") from error


def _cause(error: BaseException) -> str:
    while error.__context__ is not None and isinstance(error.__context__, TypeError | ValueError):
        error = error.__context__
    cause = str(error).partition("Full object config")[0].strip()[:600]
    if "Could not locate" in cause:
        cause += " Name the module that defines it with --import."
    return cause


def add_version_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--dl4j-version",
        metavar="RELEASE",
        help="the release that saved the file, such as 1.0.0-beta7, if the file does not say",
    )


def add_fact_options(parser: argparse.ArgumentParser) -> None:
    """Add the options for what a DL4J file can leave open."""
    parser.add_argument(
        "--input-shape",
        type=_shape,
        action="append",
        metavar="SIZES",
        help="the input's shape without the batch axis, such as 1,28,28 or 3,None, if the "
        "file does not determine it; once for each input",
    )
    add_version_option(parser)


def given_facts(arguments: argparse.Namespace) -> dict[str, Any]:
    shapes = arguments.input_shape
    return {
        "input_shape": shapes[0] if shapes and len(shapes) == 1 else shapes,
        "dl4j_version": arguments.dl4j_version,
    }


def _shape(text: str) -> tuple[int | None, ...]:
    sizes = [size.strip().lower() for size in text.strip("()[] ").rstrip(",").split(",")]
    if not all(size == "none" or (size.isdecimal() and int(size)) for size in sizes):
        raise argparse.ArgumentTypeError(f"expected sizes such as 1,28,28 or 3,None, not {text!r}")
    return tuple(None if size == "none" else int(size) for size in sizes)
