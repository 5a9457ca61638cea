"""`keras-prep convert`."""

import argparse
import os
from pathlib import Path

from keras_prep import dl4j
from keras_prep.cli.models import add_fact_options, given_facts, load_keras_model
from keras_prep.cli.terminal import SUCCESS, complain, show
from keras_prep.dl4j.write.draft import draft_of

SUMMARY = "save a DL4J network as a .keras file, or a .keras file as a DL4J network"
STATUSES = "0 written, 2 not written."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="SOURCE", help="a DL4J file, or MODEL.keras")
    parser.add_argument("target", type=Path, metavar="TARGET", help="MODEL.keras, or MODEL.zip")
    add_fact_options(parser)
    for flag, purpose in {
        "--channels-last": "take and return Keras's layout, not that of the Java network",
        "--masks": "add a (batch, time) mask input for each sequence input",
        "--force": "overwrite the target if it exists",
    }.items():
        parser.add_argument(flag, action="store_true", help=purpose)
    for option, purpose in {
        "normalize": "leave out the normalizer that the file holds",
        "compile": "leave out the loss and the optimizer",
    }.items():
        parser.add_argument(f"--no-{option}", dest=option, action="store_false", help=purpose)


def run(arguments: argparse.Namespace) -> int:
    source, target = arguments.source, arguments.target
    _check_target(source, target, arguments.force)
    with draft_of(target) as draft:
        summary = (_to_keras if target.suffix == ".keras" else _to_dl4j)(arguments, draft)
        _check_target(source, target, arguments.force)
        arguments.interruption.last_chance()
    try:
        show(f"Wrote {target} ({summary}).")
    except OSError as error:
        complain(f"warning: Wrote {target}, but cannot print to standard output: {error}")
    return SUCCESS


def _to_keras(arguments: argparse.Namespace, draft: Path) -> str:
    model = dl4j.load_model(
        arguments.source,
        channels_last=arguments.channels_last,
        masks=arguments.masks,
        normalize=arguments.normalize,
        compile=arguments.compile,
        **given_facts(arguments),
    )
    model.save(draft)
    return f"{model.count_params():,} parameters"


def _to_dl4j(arguments: argparse.Namespace, draft: Path) -> str:
    given = [arguments.channels_last, arguments.masks, *given_facts(arguments).values()]
    if any(given) or not arguments.normalize:
        raise ValueError("For a .keras file, the options are --force, --no-compile and --import.")
    kind = dl4j.save_model(load_keras_model(arguments.source, compile=arguments.compile), draft)
    return f"open it with ModelSerializer.restore{kind}"


def _check_target(source: Path, target: Path, force: bool) -> None:
    if ".keras" not in (source.suffix, target.suffix):
        raise ValueError(f"One of the two files must end in .keras. Received: {source}, {target}")
    if target.is_dir():
        raise ValueError(f"{target} is a directory. Name a file to write.")
    if not target.parent.is_dir():
        raise ValueError(f"There is no directory {target.parent} to write to.")
    if target.exists() and target.samefile(source):
        raise ValueError(f"{target} is the file to convert. Name another one to write.")
    if os.path.lexists(target) and not force:
        raise ValueError(f"{target} exists. Use --force to overwrite it.")
