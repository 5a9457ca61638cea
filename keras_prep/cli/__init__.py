"""The `keras-prep` command. Each of its commands has a file, with its options."""

import argparse
import importlib
import signal
import warnings
from collections.abc import Sequence

from keras_prep.cli import check, convert, inspect, verify
from keras_prep.cli.interruption import Interruption
from keras_prep.cli.terminal import BAD_INPUT, complain, list_warnings

COMMANDS = {"convert": convert, "inspect": inspect, "verify": verify, "check": check}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    arguments = _parser().parse_args(argv)
    arguments.interruption = interruption = Interruption()
    try:
        with interruption, warnings.catch_warnings(record=True) as caught:
            try:
                for module in arguments.modules:
                    _import(module)
                status: int = arguments.run(arguments)
            finally:
                list_warnings([str(warning.message) for warning in caught])
    except (ValueError, OSError) as error:
        complain(f"error: {error}")
        return BAD_INPUT
    except KeyboardInterrupt:
        return 128 + (interruption.received or signal.SIGINT)
    return status


def _import(module: str) -> None:
    try:
        importlib.import_module(module)
    except Exception as error:  # The module's own code can raise anything.
        absent = isinstance(error, ModuleNotFoundError)
        cause = f"{type(error).__name__}: {error}" + (". Is it on PYTHONPATH?" if absent else "")
        raise ValueError(f"Cannot import {module}. {cause}") from error


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="keras-prep",
        description="Move networks between Deeplearning4j and Keras, and check models for padding "
        "leaks.",
    )
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, command in COMMANDS.items():
        subparser = subparsers.add_parser(
            name,
            help=command.SUMMARY,
            description=f"{command.SUMMARY[0].upper()}{command.SUMMARY[1:]}.",
            epilog=f"Exit status: {command.STATUSES}",
        )
        subparser.set_defaults(run=command.run)
        command.add_arguments(subparser)
        subparser.add_argument(
            "--import",
            dest="modules",
            action="append",
            default=[],
            metavar="MODULE",
            help="import a module that registers your own layers or converters; may be repeated",
        )
    return parser
