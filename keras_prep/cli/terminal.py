"""What the commands print, and their exit statuses."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from keras_prep.text import printable

SUCCESS, FOUND_A_PROBLEM, BAD_INPUT, NOT_TESTED = 0, 1, 2, 3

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
    "`sequences`": "--sequences",
    'check with padding="post"': "check with --padding post",
    'check with padding="pre"': "check with --padding pre",
}


def in_flags(message: object) -> str:
    text = str(message)
    for python, flag in IN_FLAGS.items():
        text = text.replace(python, flag)
    return text


def show(text: object, stream: Any = None) -> None:
    """Print text from a file so that it neither steers the terminal nor fails to encode."""
    stream = stream or sys.stdout
    safe = "\n".join(map(printable, str(text).split("\n")))
    encoding = stream.encoding or "utf-8"
    try:
        print(safe.encode(encoding, "replace").decode(encoding), file=stream, flush=True)
    except OSError:
        # Python flushes again as it exits, and a failure there would replace the exit status.
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        raise


def complain(message: str) -> None:
    with suppress(OSError):
        show(f"keras-prep: {in_flags(message)}", sys.stderr)


def list_warnings(messages: Sequence[str]) -> None:
    messages = list(dict.fromkeys(messages))
    if len(messages) == 1:
        complain(f"warning: {messages[0]}")
    elif messages:
        items = ("\n- " + message.replace("\n", "\n  ") for message in messages)
        complain(f"{len(messages)} warnings:{''.join(items)}")
