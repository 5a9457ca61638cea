import pytest

from keras_prep import dl4j
from tests.dl4j.files import java, layer, model_file, stack
from tests.dl4j.recordings import FOLDER
from tests.support import random


def dense(name, inputs, units):
    return layer("DenseLayer", layerName=name, nin=inputs, nout=units)


def test_the_report_lists_shapes_and_parameters():
    report = dl4j.inspect_model(model_file(stack(dense("a", 2, 3), dense("b", 3, 1)), random(13)))
    assert report.layers == (
        ("input", "input", (None, 2), 0),
        ("a", "DenseLayer", (None, 3), 9),
        ("b", "DenseLayer", (None, 1), 4),
    )
    assert str(report).endswith("Parameters: 13\nNormalizer: none\nUnsupported: nothing")


def test_the_report_names_the_normalizer():
    assert dl4j.inspect_model(FOLDER / "normalizer_min_max.zip").normalizer == "MIN_MAX"


def test_an_unreadable_normalizer_is_reported():
    report = dl4j.inspect_model(
        model_file(stack(dense("a", 2, 3)), random(9), normalizer=b"\xac\xed")
    )
    assert "serialised Java object" in report.normalizer


def test_an_unsupported_layer_is_reported_with_what_precedes_it():
    layers = dense("a", 2, 3), java("FutureLayer", layerName="b"), dense("c", 3, 1)
    report = dl4j.inspect_model(model_file(stack(*layers), random(50)))
    assert [part.name for part in report.unsupported] == ["b"]
    assert [row.parameters for row in report.layers] == [0, 9, None, None]
    assert "Unsupported: 'b' (org.deeplearning4j.nn.conf.FutureLayer)" in str(report)


def test_a_missing_fact_is_reported():
    file = model_file(stack(layer("ActivationLayer")))
    assert "Pass input_shape" in str(dl4j.inspect_model(file))
    assert dl4j.inspect_model(file, input_shape=(4,)).layers[-1].output_shape == (None, 4)


def test_names_print_as_text():
    name = "[bold]слой[/bold] :smile: a/b\x1b[2J\udce9"
    text = str(dl4j.inspect_model(model_file(stack(dense(name, 2, 3)), random(9))))
    assert "[bold]слой[/bold] :smile: a/b\\x1b[2J\\udce9" in text


def test_a_contradiction_is_an_error():
    with pytest.raises(ValueError, match="holds 10 parameters"):
        dl4j.inspect_model(model_file(stack(dense("a", 2, 3)), random(10)))
