"""`keras-prep convert`."""

import argparse
import os
from pathlib import Path

from keras_prep import dl4j
from keras_prep.cli.models import add_fact_options, given_facts
from keras_prep.cli.terminal import SUCCESS, complain, show
from keras_prep.dl4j.write.draft import draft_of

SUMMARY = "save a DL4J network as a .keras file"
STATUSES = "0 written, 2 not written."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="MODEL.zip", help="a DL4J model file")
    parser.add_argument("target", type=Path, metavar="MODEL.keras", help="the file to write")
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
    model = dl4j.load_model(
        source,
        channels_last=arguments.channels_last,
        masks=arguments.masks,
        normalize=arguments.normalize,
        compile=arguments.compile,
        **given_facts(arguments),
    )
    if model.compiled:  # Keras expects an optimizer's variables in the file, and warns otherwise.
        model.optimizer.build(model.trainable_variables)
    with draft_of(target) as draft:
        model.save(draft)
        _check_target(source, target, arguments.force)
        arguments.interruption.last_chance()
    try:
        show(f"Wrote {target} ({model.count_params():,} parameters).")
    except OSError as error:
        complain(f"warning: Wrote {target}, but cannot print to standard output: {error}")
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
