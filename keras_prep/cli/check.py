"""`keras-prep check`."""

import argparse
import dataclasses
from pathlib import Path
from typing import Any

from numpy.lib.format import read_array

from keras_prep.check import check_padding
from keras_prep.check.padding import SIDES
from keras_prep.cli.models import load_keras_model
from keras_prep.cli.terminal import FOUND_A_PROBLEM, NOT_TESTED, SUCCESS, in_flags, show

SUMMARY = "find out whether padding changes what a Keras model returns"
STATUSES = "0 it does not, 1 it does, 2 bad input, 3 could not be tested."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL.keras", help="loaded in safe mode")
    parser.add_argument(
        "--data",
        type=Path,
        action="append",
        default=[],
        metavar="X.npy",
        help="a batch of padded sequences, once for each input (default: made up)",
    )
    parser.add_argument(
        "--mask-value",
        type=_mask_value,
        action="append",
        metavar="NUMBER",
        help="what padded steps hold, such as -1 or nan; once, or once for each input, with None "
        "for an input that is no sequence (default: 0)",
    )
    parser.add_argument(
        "--padding",
        choices=SIDES,
        default="any",
        help="judge padding on the right only (post) or on the left only (pre) (default: any)",
    )
    parser.add_argument(
        "--sequences",
        nargs="+",
        action="append",
        metavar="INPUT",
        help="the names of inputs that share their steps, the one that marks the padding first; "
        "once for each group (default: read from the model)",
    )


def run(arguments: argparse.Namespace) -> int:
    data = [_read_array(name) for name in arguments.data] or None
    model = load_keras_model(arguments.model, compile=False)
    x = data[0] if data and len(data) == 1 else data
    report = check_padding(
        model,
        x,
        arguments.mask_value or 0.0,
        padding=arguments.padding,
        sequences=arguments.sequences,
    )
    layers = [dataclasses.replace(row, fix=in_flags(row.fix)) for row in report.layers]
    show(in_flags(dataclasses.replace(report, layers=layers)))  # The table wraps its phrases.
    if report.ok:
        return SUCCESS
    return FOUND_A_PROBLEM if any(report.changes.values()) else NOT_TESTED


def _read_array(path: Path) -> Any:
    with path.open("rb") as file:
        try:
            return read_array(file, allow_pickle=False)
        except (ValueError, MemoryError) as error:
            raise ValueError(f"{path} is not a .npy file of numbers: {error}") from error


def _mask_value(text: str) -> float | None:
    try:
        return None if text.lower() == "none" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a number, nan or None, not {text!r}") from None
