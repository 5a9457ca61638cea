"""The tables of docs/coming-from-dl4j.md name every class, and only layers that exist."""

import ast
import inspect
import re
from pathlib import Path

import keras
import pytest

import keras_prep
from tests.dl4j_recordings import DIRECTORY, RECORDINGS

PAGE = (Path(__file__).parents[1] / "docs" / "coming-from-dl4j.md").read_text()
ROWS = re.findall(r"^\| `(\w+)` \|(.*)\|(.*)\|$", PAGE, re.MULTILINE)
SPELLINGS = sorted(set(re.findall(r"`((?:kp|layers)\.\w+\(.*?\))`", PAGE)))
RELEASED = set((DIRECTORY / "classes.txt").read_text().split())
RECORDED = {r.java_class for r in RECORDINGS}


def test_every_released_or_recorded_class_has_one_row():
    names = [name for name, _, _ in ROWS]
    assert len(names) == len(set(names))
    assert not (RELEASED | RECORDED) - set(names)


def test_a_released_class_is_recorded_unless_its_row_says_otherwise():
    assert {name for name, _, note in ROWS if "Not recorded" in note} == RELEASED - RECORDED


def test_every_layer_is_the_counterpart_of_some_class():
    named = {name for _, spelling, _ in ROWS for name in re.findall(r"kp\.(\w+)", spelling)}
    assert named == set(keras_prep.layers.__all__)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_spelling_fits_the_constructor(spelling):
    call = ast.parse(spelling, mode="eval").body
    module = {"kp": keras_prep, "layers": keras.layers}[call.func.value.id]
    signature = inspect.signature(getattr(module, call.func.attr))
    bound = signature.bind(*call.args, **{k.arg: k.value for k in call.keywords})
    assert "kwargs" not in bound.arguments
    for name, value in bound.arguments.items():
        assert not isinstance(value, ast.Name) or value.id == name
