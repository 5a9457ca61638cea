"""The `keras-prep` command."""

import argparse
import dataclasses
import importlib
import os
import sys
import tempfile
import warnings
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
from numpy.lib.format import read_array

from keras_prep import dl4j
from keras_prep.check import check_padding
from keras_prep.text import printable

SUCCESS, FOUND_A_PROBLEM, BAD_INPUT, NOT_TESTED, INTERRUPTED = 0, 1, 2, 3, 130

# The library's advice names Python arguments. Whole phrases, so that a file's name is left alone.
IN_FLAGS = {
    "Pass input_shape": "Pass --input-shape",
    "input_shape should": "--input-shape should",
    "Pass dl4j_version": "Pass --dl4j-version",
    "dl4j_version is": "--dl4j-version is",
    " normalize=False ": " --no-normalize ",
    " compile=False ": " --no-compile ",
    "masks=True is": "--masks is",
    "Check with mask_value=": "Check with --mask-value=",
    "`mask_value`": "--mask-value",
    "`x`": "--data",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    arguments = _parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _complain("warning", message)
            for module in arguments.modules:
                _import(module)
            status: int = arguments.run(arguments)
    except (ValueError, OSError) as error:
        _complain("error", error)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
    return status


def _convert(arguments: argparse.Namespace) -> int:
    source, target = arguments.source, arguments.target
    _check_target(source, target, arguments.force)
    model = dl4j.load_model(
        source,
        channels_last=arguments.channels_last,
        masks=arguments.masks,
        normalize=arguments.normalize,
        compile=arguments.compile,
        **_missing_facts(arguments),
    )
    if model.compiled:  # Keras expects an optimizer's variables in the file, and warns otherwise.
        model.optimizer.build(model.trainable_variables)
    # Saved beside the target, so that the rename is atomic and a failure leaves nothing behind.
    with tempfile.TemporaryDirectory(dir=target.absolute().parent, prefix=".keras-prep-") as folder:
        draft = Path(folder, "model.keras")
        model.save(draft)
        _check_target(source, target, arguments.force)
        draft.replace(target)
    _print(f"Wrote {target} ({model.count_params():,} parameters).")
    return SUCCESS


def _check_target(source: Path, target: Path, force: bool) -> None:
    if target.suffix != ".keras":
        raise ValueError(f"The file to write must end in .keras. Received: {target}")
    if target.is_dir():
        raise ValueError(f"{target} is a directory. Name a file to write.")
    if not target.parent.is_dir():
        raise ValueError(f"There is no directory {target.parent} to write to.")
    if target.exists() and target.samefile(source):
        raise ValueError(f"{target} is the file to convert. Name another one to write.")
    if os.path.lexists(target) and not force:
        raise ValueError(f"{target} exists. Use --force to overwrite it.")


def _inspect(arguments: argparse.Namespace) -> int:
    facts = _missing_facts(arguments)
    report = dl4j.inspect_model(arguments.source, **facts)
    _print(_in_flags(report))
    if report.unsupported or report.missing_fact:
        return FOUND_A_PROBLEM
    try:  # The report does not judge the normalizer or the training settings.
        with warnings.catch_warnings(action="ignore"):
            dl4j.load_model(arguments.source, **facts)
    except ValueError as error:
        _print(f"Needed: {_in_flags(error)}")
        return FOUND_A_PROBLEM
    return SUCCESS


def _missing_facts(arguments: argparse.Namespace) -> dict[str, Any]:
    shapes = arguments.input_shape
    return {
        "input_shape": shapes[0] if shapes and len(shapes) == 1 else shapes,
        "dl4j_version": arguments.dl4j_version,
    }


def _check(arguments: argparse.Namespace) -> int:
    path = arguments.model
    with path.open("rb") as file:
        if path.suffix != ".keras" or not zipfile.is_zipfile(file):
            raise ValueError(
                f"{path} is not a .keras file. Save the model with model.save('name.keras'), or "
                "use `keras-prep convert` on a DL4J file."
            )
    data = [_read_array(name) for name in arguments.data] or None
    try:
        with warnings.catch_warnings(action="ignore"):  # The report says which masks are lost.
            model = keras.saving.load_model(path.absolute(), compile=False, safe_mode=True)
    except Exception as error:  # Keras raises all kinds, and nests them.
        raise ValueError(f"Keras cannot load {path} in safe mode. {_cause(error)}") from error
    x = data[0] if data and len(data) == 1 else data
    report = check_padding(model, x, arguments.mask_value or 0.0)
    layers = [dataclasses.replace(row, fix=_in_flags(row.fix)) for row in report.layers]
    _print(_in_flags(dataclasses.replace(report, layers=layers)))  # The table wraps its phrases.
    if report.ok:
        return SUCCESS
    return FOUND_A_PROBLEM if any(report.changes.values()) else NOT_TESTED


def _read_array(path: Path) -> Any:
    with path.open("rb") as file:
        try:
            return read_array(file, allow_pickle=False)
        except (ValueError, MemoryError) as error:
            raise ValueError(f"{path} is not a .npy file of numbers: {error}") from error


def _cause(error: BaseException) -> str:
    while error.__context__ is not None and isinstance(error.__context__, TypeError | ValueError):
        error = error.__context__
    cause = str(error).partition("Full object config")[0].strip()[:600]
    if "Could not locate" in cause:
        cause += " Name the module that defines it with --import."
    return cause


def _import(module: str) -> None:
    try:
        importlib.import_module(module)
    except Exception as error:  # The module's own code can raise anything.
        absent = isinstance(error, ModuleNotFoundError)
        cause = f"{type(error).__name__}: {error}" + (". Is it on PYTHONPATH?" if absent else "")
        raise ValueError(f"Cannot import {module}. {cause}") from error


def _in_flags(message: object) -> str:
    text = str(message)
    for python, flag in IN_FLAGS.items():
        text = text.replace(python, flag)
    return text


def _print(text: object, stream: Any = None) -> None:
    """Print text from a file so that it neither steers the terminal nor fails to encode."""
    stream = stream or sys.stdout
    safe = "\n".join(map(printable, str(text).split("\n")))
    encoding = stream.encoding or "utf-8"
    print(safe.encode(encoding, "replace").decode(encoding), file=stream)


def _complain(level: str, message: object) -> None:
    _print(f"keras-prep: {level}: {_in_flags(message)}", sys.stderr)


def _shape(text: str) -> tuple[int | None, ...]:
    sizes = [size.strip().lower() for size in text.strip("()[] ").rstrip(",").split(",")]
    if not all(size == "none" or (size.isdecimal() and int(size)) for size in sizes):
        raise argparse.ArgumentTypeError(f"expected sizes such as 1,28,28 or 3,None, not {text!r}")
    return tuple(None if size == "none" else int(size) for size in sizes)


def _mask_value(text: str) -> float | None:
    try:
        return None if text.lower() == "none" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a number, nan or None, not {text!r}") from None


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="keras-prep",
        description="Bring Deeplearning4j networks to Keras, and check models for padding leaks.",
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, run: Any, summary: str, statuses: str) -> argparse.ArgumentParser:
        subparser = commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=f"Exit status: {statuses}",
        )
        subparser.set_defaults(run=run)
        subparser.add_argument(
            "--import",
            dest="modules",
            action="append",
            default=[],
            metavar="MODULE",
            help="import a module that registers your own layers or converters; may be repeated",
        )
        return subparser

    convert = command(
        "convert", _convert, "save a DL4J network as a .keras file", "0 written, 2 not written."
    )
    inspect = command(
        "inspect",
        _inspect,
        "list the layers, shapes, parameters and normalizer of a DL4J network",
        "0 can be converted, 1 needs a converter or an option, 2 bad input.",
    )
    for subparser in (convert, inspect):
        subparser.add_argument("source", type=Path, metavar="MODEL.zip", help="a DL4J model file")
        subparser.add_argument(
            "--input-shape",
            type=_shape,
            action="append",
            metavar="SIZES",
            help="the input's shape without the batch axis, such as 1,28,28 or 3,None, if the "
            "file does not determine it; once for each input",
        )
        subparser.add_argument(
            "--dl4j-version",
            metavar="RELEASE",
            help="the release that saved the file, such as 1.0.0-beta7, if the file does not say",
        )
    convert.add_argument("target", type=Path, metavar="MODEL.keras", help="the file to write")
    for flag, purpose in {
        "--channels-last": "take and return Keras's layout, not that of the Java network",
        "--masks": "add a (batch, time) mask input for each sequence input",
        "--force": "overwrite MODEL.keras if it exists",
    }.items():
        convert.add_argument(flag, action="store_true", help=purpose)
    for option, purpose in {
        "normalize": "leave out the normalizer that the file holds",
        "compile": "leave out the loss and the optimizer",
    }.items():
        convert.add_argument(f"--no-{option}", dest=option, action="store_false", help=purpose)

    check = command(
        "check",
        _check,
        "find out whether padding changes what a Keras model returns",
        "0 it does not, 1 it does, 2 bad input, 3 could not be tested.",
    )
    check.add_argument("model", type=Path, metavar="MODEL.keras", help="loaded in safe mode")
    check.add_argument(
        "--data",
        type=Path,
        action="append",
        default=[],
        metavar="X.npy",
        help="a batch of padded sequences, once for each input (default: made up)",
    )
    check.add_argument(
        "--mask-value",
        type=_mask_value,
        action="append",
        metavar="NUMBER",
        help="what padded steps hold, such as -1 or nan; once, or once for each input, with None "
        "for an input that is no sequence (default: 0)",
    )
    return parser
