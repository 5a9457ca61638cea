"""Files that DL4J's own test suite and its users published, from version 0.5 on."""

import os
from pathlib import Path

import keras
import numpy as np
import pytest

from keras_prep import dl4j, layers
from keras_prep.dl4j.convert import registry
from tests.dl4j import files
from tests.dl4j.recordings import quiet, run
from tests.support import gradients

pytestmark = quiet

VARIABLE = "KERAS_PREP_DL4J_FILES"
CONTRADICTORY = ("cnn_1_071", "cnn_1_080")


FOLDER = Path(os.environ.get(VARIABLE) or Path(__file__).parents[3] / "shared" / "dl4j")


def cases(pattern):
    found = sorted(path.parent.name for path in FOLDER.glob(f"*/{pattern}"))
    return found or ["missing"]


@pytest.fixture
def folder():
    if not FOLDER.is_dir():
        pytest.skip(f"No public DL4J files at {FOLDER}; {VARIABLE} names their folder")
    return FOLDER


@pytest.fixture
def custom_layer(monkeypatch):
    monkeypatch.setattr(registry, "_ADDED", {})

    @dl4j.converter("CustomLayer")
    def two_activations(node, x):
        inputs, units = node.config.size("nin"), node.config.size("nout")
        weights = [node.take(inputs, units, order="F"), node.take(units)]
        x = node.apply(keras.layers.Dense(units), node.rows(x, inputs), weights=weights)
        first = node.apply(layers.Subset(0, units // 2 - 1), x, "first")
        second = node.apply(layers.Subset(units // 2, units - 1), x, "second")
        halves = [node.activate(first), node.activate(second, "secondActivationFunction")]
        return node.apply(keras.layers.Concatenate(), halves, "join")


def test_the_folder_is_complete(folder):
    assert (len(cases("expected.npz")), len(cases("known.npz"))) == (28, 5)
    assert len(cases("model.zip")) == 53


@pytest.mark.usefixtures("custom_layer")
@pytest.mark.parametrize("case", cases("expected.npz"))
def test_outputs_match_dl4j(folder, case):
    expected = np.load(folder / case / "expected.npz")
    model = dl4j.load_model(folder / case / "model.zip")
    outputs = run(model, expected["input_0"].astype("float32"))
    tolerance = 1e-3 if case.endswith("half") else 1e-6
    np.testing.assert_allclose(outputs, expected["output_0"], rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    "case",
    [
        "MLPMoon",
        "RnnCsvSequenceClassification1",
        "RnnCsvSequenceClassification2",
        "upsampling_100a",
    ],
)
def test_gradients_match_dl4j(folder, case):
    recorded = np.load(folder / case / "expected.npz")
    path, labels = folder / case / "model.zip", recorded["labels_0"]
    model = dl4j.load_model(path)
    inputs = recorded["input_0"][: len(labels)]
    found = gradients(
        lambda: len(labels) * model.loss(labels, model(inputs)), [], model.trainable_weights
    )

    # The gradient is laid out like the parameters, so a file that holds it rearranges it.
    coefficients = files.nd4j_bytes(recorded["flat_gradient"])
    holder = files.zipped({**files.entries_of(path), "coefficients.bin": coefficients})
    for got, wanted in zip(found, dl4j.load_model(holder).get_weights(), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=3e-6)


@pytest.mark.parametrize(
    ("case", "options", "right"),
    [
        ("lenet_072", {}, 128),
        ("mlp_mnist_android", {"input_shape": (784,)}, 128),
        ("iris_android", {}, 146),
        ("churn_normalizer_beta3", {}, 845),
        ("churn_normalizer_beta3", {"normalize": False}, 204),
    ],
)
def test_trained_networks_reach_their_scores(folder, case, options, right):
    known = np.load(folder / case / "known.npz")
    outputs = run(dl4j.load_model(folder / case / "model.zip", **options), known["input_0"])
    assert np.sum(outputs.argmax(1) == known["labels"]) == right


def test_the_residual_network_plays_legal_moves(folder):
    known = np.load(folder / "tictactoe_resnet" / "known.npz")
    moves = run(dl4j.load_model(folder / "tictactoe_resnet" / "model.zip"), known["input_0"])
    assert known["legal_moves"][np.arange(452), moves.argmax(1)].all()


@pytest.mark.parametrize(
    "case", sorted({*cases("model.zip")} - {*cases("*.npz"), *CONTRADICTORY}) or ["missing"]
)
def test_other_files_load_every_parameter_once(folder, case):
    path = folder / case / "model.zip"
    values = np.concatenate([each.ravel() for each in dl4j.load_model(path).get_weights()])
    stored = files.entries_of(path)["coefficients.bin"]
    dtype = ">f8" if b"DOUBLE" in stored[:100] else ">f4"
    start = stored.index(b"DOUBLE") + 6 if dtype == ">f8" else stored.index(b"FLOAT") + 5
    np.testing.assert_array_equal(
        np.sort(values), np.sort(np.frombuffer(stored[start:], dtype).astype("float32"))
    )


def test_a_file_with_no_flattening_runs(folder):
    model = dl4j.load_model(folder / "cnn_1_050" / "model.zip")
    assert run(model, np.zeros((2, 3, 28, 28), "float32")).shape == (2, 5)


@pytest.mark.parametrize("case", CONTRADICTORY)
def test_contradictory_sizes_are_refused(folder, case):
    with pytest.raises(ValueError, match=r"contradict.*2028.*2352"):
        dl4j.load_model(folder / case / "model.zip")


def test_a_custom_layer_needs_its_converter(folder):
    with pytest.raises(dl4j.UnsupportedError, match=r"'layer1' \(org\..*\.CustomLayer\)"):
        dl4j.load_model(folder / "CustomLayerExample_100b6_float" / "model.zip")


def test_old_training_settings_carry_over(folder):
    with pytest.warns(dl4j.TrainingWarning, match="replaces CONJUGATE_GRADIENT"):
        model = dl4j.load_model(folder / "mlp_2_060" / "model.zip")
    rule = model.optimizer.get_config()["rules"][0]
    assert (rule["updater"], rule["settings"][0], rule["threshold"]) == ("RmsProp", 0.96, 1.5)
    dropout, dense = model.layers[1:3]
    assert (dropout.rate, dense.kernel_regularizer.l1, dense.kernel_regularizer.l2) == (
        0.4,
        0.1,
        0.1,
    )
