"""`keras-prep inspect`."""

import argparse
import warnings
from pathlib import Path

from keras_prep import dl4j
from keras_prep.cli.models import add_fact_options, given_facts
from keras_prep.cli.terminal import FOUND_A_PROBLEM, SUCCESS, in_flags, show

SUMMARY = "list the layers, shapes, parameters and normalizer of a DL4J network"
STATUSES = "0 can be converted, 1 needs a converter or an option, 2 bad input."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="MODEL.zip", help="a DL4J model file")
    add_fact_options(parser)


def run(arguments: argparse.Namespace) -> int:
    facts = given_facts(arguments)
    report = dl4j.inspect_model(arguments.source, **facts)
    show(in_flags(report))
    if report.unsupported or report.missing_fact:
        return FOUND_A_PROBLEM
    try:  # The report does not judge the normalizer or the training settings.
        with warnings.catch_warnings(action="ignore"):
            dl4j.load_model(arguments.source, **facts)
    except ValueError as error:
        show(f"Needed: {in_flags(error)}")
        return FOUND_A_PROBLEM
    return SUCCESS
