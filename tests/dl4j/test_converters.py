"""The public decorator, and the table of supported classes in the docs."""

import os
import re
from pathlib import Path

import keras
import numpy as np
import pytest

from keras_prep import dl4j
from keras_prep.dl4j.convert import registry
from keras_prep.dl4j.convert.activations import ACTIVATIONS
from keras_prep.dl4j.describe.quirks import Fault, Quirk
from keras_prep.dl4j.layers.loss import KINDS
from tests.dl4j.files import model_file, stack
from tests.dl4j.recordings import FOLDER, quiet
from tests.support import assert_close, random

pytestmark = quiet

PAGE = Path(__file__).parents[2] / "docs" / "dl4j-reference.md"
OURS = stack({"@class": "com.example.Outer$Affine", "nin": 2, "nout": 3})


@pytest.fixture(autouse=True)
def _clean_registry(monkeypatch):
    monkeypatch.setattr(registry, "_ADDED", {})


def affine(node, x):
    layer = keras.layers.Dense(3)
    return node.apply(layer, node.rows(x, 2), weights=[node.take(2, 3), node.take(3)])


@pytest.mark.parametrize("name", ["Affine", "com.example.Outer$Affine"])
def test_a_converter_is_found_by_either_name(name):
    dl4j.converter(name)(affine)
    kernel, bias, x = random(2, 3), random(3, seed=1), random(4, 2, seed=2)
    model = dl4j.load_model(model_file(OURS, kernel, bias))
    assert_close(model(x), x @ kernel + bias)
    # A clone must get fresh random weights, not whatever was used to load these.
    assert np.std(keras.models.clone_model(model).get_weights()[0]) > 0


@pytest.mark.parametrize("name", ["Affine", "DenseLayer"])
def test_a_second_converter_needs_replace(name):
    dl4j.converter("Affine")(affine)
    with pytest.raises(ValueError, match="replace=True"):
        dl4j.converter(name)(affine)
    assert dl4j.converter(name, replace=True)(affine) is affine


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda node, x: x, "its layers use 0"),
        (lambda node, x: node.apply(keras.layers.Dense(3), x), "has weights of shapes"),
        (lambda node, x: x.tensor, "should return a Signal"),
    ],
)
def test_a_converter_cannot_lose_parameters_or_leave_weights_random(function, message):
    dl4j.converter("Affine")(function)
    with pytest.raises(ValueError, match=message):
        dl4j.load_model(model_file(OURS, random(9)))


def test_a_converter_can_say_what_its_layer_takes():
    def scaled_steps(node, x):
        return node.apply(keras.layers.Dense(3), node.channels_last(x, 3, 1), weights=take(node))

    def take(node):
        return [node.take(2, 3), node.take(3)]

    def sequence(config, after):
        return dl4j.InputLayout((config.size("nin"), None))

    dl4j.converter("Affine", input_layout=sequence)(scaled_steps)
    model = dl4j.load_model(model_file(OURS, random(9)))
    assert (model.input.shape, model.output.shape) == ((None, 2, None), (None, 3, None))


def test_every_class_in_the_release_has_a_converter():
    listings = (FOLDER.with_name("layers") / name for name in ("classes.txt", "layer_classes.txt"))
    released = {name for listing in listings for name in listing.read_text().split()}
    assert len(released) > 90
    assert released - registry.BUILT_IN.keys() == {"LayerVertex"}  # which only holds a layer


def supported_classes():
    def code(names):
        return ", ".join(f"`{name}`" for name in names)

    classes = {}
    for name, entry in registry.BUILT_IN.items():
        classes.setdefault(entry.convert, []).append(name)
    rows = sorted(f"| {code(names)} | {function.__doc__} |" for function, names in classes.items())
    table = "\n".join(["| DL4J class | Becomes |", "|---|---|", *rows])
    return f"{table}\n\nActivations: {code(ACTIVATIONS)}.\n\nLosses: {code(KINDS)}.\n"


def differences(kind):
    rows = (f"| {each.first} to {each.last} | {each.behaviour} |" for each in kind)
    text = "\n".join(["| Releases | DL4J there |", "|---|---|", *rows])
    return re.sub(r"\| (\S+) to \1 \|", r"| \1 |", text) + "\n"


def test_the_docs_list_the_converters_and_the_differences_between_releases():
    """Run with KERAS_PREP_WRITE_DOCS=1 to rewrite the tables."""
    page = PAGE.read_text()
    current = re.sub(r"\| DL4J class \|.*", lambda _: supported_classes(), page, flags=re.DOTALL)
    tables = map(differences, (Quirk, Fault))
    current, count = re.subn(r"\| Releases \|.*\n(\|.*\n)*", lambda _: next(tables), current)
    assert count == 2
    if os.environ.get("KERAS_PREP_WRITE_DOCS"):
        PAGE.write_text(page := current)
    assert supported_classes() in page
    assert page == current
