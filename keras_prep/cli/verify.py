"""`keras-prep verify`."""

import argparse
from contextlib import suppress
from pathlib import Path

import keras
import numpy as np

from keras_prep import dl4j
from keras_prep.cli.models import add_version_option
from keras_prep.cli.recording import Recording, read_recording
from keras_prep.cli.terminal import FOUND_A_PROBLEM, SUCCESS, show
from keras_prep.dl4j.describe.network import parse_network
from keras_prep.dl4j.read.archive import open_archive
from keras_prep.dl4j.read.arrays import Array

SUMMARY = "compare a loaded DL4J network with outputs that DL4J recorded"
STATUSES = "0 they match, 1 they differ, 2 bad input."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="MODEL.zip", help="a DL4J model file")
    parser.add_argument(
        "recording",
        type=Path,
        metavar="RECORDING",
        help="a zip or .npz file of the arrays input_0, output_0 and, if any, mask_0, input_1, ...",
    )
    parser.add_argument(
        "--tolerance",
        type=_tolerance,
        default=3e-5,
        metavar="NUMBER",
        help="the largest difference that passes, as a share of the largest output if that is "
        "above 1 (default: %(default)s)",
    )
    parser.add_argument(
        "--no-normalize",
        dest="normalize",
        action="store_false",
        help="the recording was made without the normalizer that the file holds",
    )
    add_version_option(parser)


def run(arguments: argparse.Namespace) -> int:
    recording = read_recording(arguments.recording)
    model = _load(arguments, recording)
    if len(model.outputs) != len(recording.outputs):
        raise ValueError(
            f"The network has {len(model.outputs)} outputs, but the recording has "
            f"{len(recording.outputs)}."
        )
    feed = recording.inputs + _masks(model, recording)
    try:
        outputs = keras.tree.flatten(model.predict_on_batch(feed if feed[1:] else feed[0]))
    except Exception as error:  # Each backend has its own classes.
        raise ValueError(f"The network cannot run on the recorded inputs. {error}") from error

    passed = True
    for index, (ours, theirs) in enumerate(zip(outputs, recording.outputs, strict=True)):
        if ours.shape != theirs.shape:
            show(f"output_{index}: the shape is {ours.shape}, but DL4J's was {theirs.shape}.")
            passed = False
            continue
        difference = _largest_difference(ours, theirs)
        limit = arguments.tolerance * np.abs(theirs[np.isfinite(theirs)]).max(initial=1).item()
        show(f"output_{index}: the largest difference is {difference:.1e} (limit {limit:.1e}).")
        passed &= difference <= limit
    show("OK: the model matches DL4J." if passed else "FAILED: the model differs from DL4J.")
    if not passed and arguments.normalize and _has_normalizer(arguments.source):
        show("The file's normalizer was applied. If the recording is without, use --no-normalize.")
    return SUCCESS if passed else FOUND_A_PROBLEM


def _load(arguments: argparse.Namespace, recording: Recording) -> keras.Model:
    def load(version: str | None) -> keras.Model:
        return dl4j.load_model(
            arguments.source,
            input_shape=[x.shape[1:] for x in recording.inputs],
            masks=bool(recording.masks),
            normalize=arguments.normalize,
            compile=False,
            dl4j_version=version,
        )

    with open_archive(arguments.source) as archive:
        count = len(parse_network(archive.configuration()).inputs)
    if count != len(recording.inputs):
        raise ValueError(
            f"The network has {count} inputs, but the recording has {len(recording.inputs)}."
        )
    try:
        return load(arguments.dl4j_version)
    except dl4j.MissingFactError:
        # Only now: the release that made the recording need not be the one that saved the file.
        if arguments.dl4j_version or not recording.version:
            raise
    return load(recording.version)


def _masks(model: keras.Model, recording: Recording) -> list[Array]:
    """An array for each mask input. A sequence with no recorded mask has no padding."""
    wanted = model.inputs[len(recording.inputs) :]
    sequences = [i for i, x in enumerate(recording.inputs) if x.ndim == 3 or i in recording.masks]
    if wanted and len(wanted) != len(sequences):
        raise ValueError(
            f"The network takes {len(wanted)} masks, one for each sequence input, but the "
            f"recording has masks for the inputs {sorted(recording.masks)}."
        )
    return [
        recording.masks[i]
        if i in recording.masks
        else np.ones((len(recording.inputs[i]), *mask.shape[1:]), "float32")
        for i, mask in zip(sequences, wanted, strict=False)
    ]


def _largest_difference(ours: Array, theirs: Array) -> float:
    """NaN if only one side has a NaN somewhere."""
    differs = (ours != theirs) & ~(np.isnan(ours) & np.isnan(theirs))
    return float(np.abs(ours[differs].astype("float64") - theirs[differs]).max(initial=0))


def _has_normalizer(source: Path) -> bool:
    with open_archive(source) as archive:
        return archive.normalizer() is not None


def _tolerance(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) < np.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"expected a number such as 1e-4, not {text!r}")
