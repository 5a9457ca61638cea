"""A model written in Keras becomes a DL4J network. `written/live.py` made the recording."""

import json
import os
import re
import tracemalloc
import warnings
from functools import cache
from pathlib import Path

import keras
import pytest
from hypothesis import given
from hypothesis import strategies as st
from keras import layers as L
from keras import ops

import keras_prep as kp
from keras_prep import dl4j
from keras_prep.dl4j.write import archive
from keras_prep.dl4j.write.registry import EXPORTERS
from tests.dl4j.files import entries_of
from tests.dl4j.recordings import Recording, quiet
from tests.dl4j.written.cases import CASES, chain, embedding, graph, ids, sequences
from tests.dl4j.written.live import RECORDING
from tests.dl4j.written.random_models import random_trial
from tests.dl4j.written.trial import TOLERANCE, Trial, digest, error
from tests.support import to_numpy

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*does not support masking"),
    pytest.mark.filterwarnings("ignore:Skipping variable loading"),
]
once = pytest.mark.backends("torch")
ON_EVERY_BACKEND = (
    "image_classifier",
    "tagger",
    "masked_text",
    "normalizations",
    "optimizer_adamw",
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.zip"


@cache
def recorded():
    return json.loads(RECORDING.read_text())


def configuration(path):
    return json.loads(entries_of(path)["configuration.json"])


def warnings_of(model, path):
    with warnings.catch_warnings(record=True, action="always") as caught:
        dl4j.save_model(model, path)
    return [
        (each.category, str(each.message))
        for each in caught
        if "DL4J" in str(each.message) or "loaded" in str(each.message)
    ]


def read_back(trial, path):
    with warnings.catch_warnings(action="ignore"):
        model = dl4j.load_model(
            path, input_shape=[x.shape[1:] for x in trial.inputs], compile=False
        )
    return keras.tree.flatten(to_numpy(model(trial.x)))


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=() if n in ON_EVERY_BACKEND else once) for n in CASES]
)
def test_dl4j_computed_the_same_from_this_very_file(name, path):
    trial, record = CASES[name](), recorded()[name]
    trial.save(path)
    assert digest(path) == record["digest"], "run python -m tests.dl4j.written.live --record"
    assert error(trial.outputs, record["outputs"]) <= TOLERANCE
    if trial.same_step:
        assert error(trial.train(), record["trained"]) <= TOLERANCE


@once
@given(st.integers(0, 2**32 - 1))
def test_the_reader_computes_the_same_from_a_random_model(tmp_path_factory, seed):
    trial, path = random_trial(seed), tmp_path_factory.mktemp("random") / "model.zip"
    trial.save(path)
    assert error(trial.outputs, read_back(trial, path)) <= TOLERANCE


@once
@pytest.mark.parametrize("name", CASES)
def test_the_reader_opens_the_written_file_and_computes_what_dl4j_did(name, path):
    trial = CASES[name]()
    trial.save(path)
    assert error(read_back(trial, path), recorded()[name]["outputs"]) <= TOLERANCE


@once
@pytest.mark.parametrize(
    "name", ["image_classifier", "signals", "masked_text", "volumes", "one_number_for_each_example"]
)
def test_the_reader_finds_the_input_shape_in_a_written_file(name, path):
    trial = CASES[name]()
    trial.save(path)
    model = dl4j.load_model(path, compile=False)
    assert error(trial.outputs, keras.tree.flatten(to_numpy(model(trial.x)))) <= TOLERANCE


@once
def test_the_mask_goes_as_far_as_it_does_in_this_keras(path):
    stack = (
        sequences(L.LSTM, 2, go_backwards=True),
        sequences(L.SimpleRNN, 1),
        L.TimeDistributed(L.Dense(5)),
        L.SimpleRNN(6),
    )
    trial = Trial(chain((None, 3), L.Masking(), *stack), 0)
    trial.save(path)
    assert error(trial.outputs, read_back(trial, path)) <= TOLERANCE


@once
def test_a_plain_sequential_model_is_a_plain_multi_layer_network(path):
    stack = L.Dense(6, "tanh", name="hidden"), L.Dropout(0.25), L.Dense(3, "softmax", name="out")
    model = chain((5,), *stack)
    model.compile("adam", "categorical_crossentropy")
    assert warnings_of(model, path) == []
    assert dl4j.save_model(model, path) == "MultiLayerNetwork"
    hidden, dropout, out = (each["layer"] for each in configuration(path)["confs"])
    assert (hidden["layerName"], hidden["@class"][-11:]) == ("hidden", ".DenseLayer")
    assert (out["layerName"], out["@class"][-12:]) == ("out", ".OutputLayer")
    assert dropout["idropout"]["p"] == 0.75
    assert dl4j.save_model(graph(model, (5,)), path) == "ComputationGraph"


@once
@pytest.mark.parametrize("hidden", [lambda: sequences(L.LSTM, 4), lambda: L.Dense(4, "tanh")])
def test_a_dense_layer_that_ends_a_sequence_is_its_output_layer(hidden, path):
    trial = Trial(chain((5, 3), hidden(), L.Dense(2, "softmax")))
    trial.save(path)
    _, out = (each["layer"] for each in configuration(path)["confs"])
    assert (out["@class"].rpartition(".")[2], out["nin"], out["nout"]) == ("RnnOutputLayer", 4, 2)
    assert error(trial.outputs, read_back(trial, path)) <= TOLERANCE


@once
def test_names_stay_text(path):
    names = ['in "put" \\', "слой\n\x1b[2J", '", "nin": 9', "\U0001f600"]
    x = keras.Input((2,), name=names[0])
    with pytest.MonkeyPatch.context() as patch:
        stack = [L.Dense(3) for _ in names[1:]]
        model = graph(keras.Sequential(stack), x)
        for layer, name in zip(stack, names[1:], strict=True):
            patch.setattr(layer, "name", name)  # TensorFlow builds no layer with such a name
        dl4j.save_model(model, path)
    assert entries_of(path)["configuration.json"].isascii()
    assert configuration(path)["topologicalOrderStr"] == names


@once
def test_one_error_lists_every_layer_that_dl4j_lacks(path):
    path.write_text("precious")
    nested = keras.Sequential([L.LayerNormalization(name="norm"), L.Dense(3, "gelu", name="gelu")])
    stack = sequences(L.GRU, 2, name="gru"), nested, L.Bidirectional(L.GRU(2), name="both")
    with pytest.raises(dl4j.UnwritableError, match="ONNX") as caught:
        dl4j.save_model(chain((5, 3), *stack, L.Dense(2)), path)
    assert [part.name for part in caught.value.unwritable] == ["gru", "norm", "gelu", "both"]
    assert "'gru' (GRU)" in str(caught.value)
    assert (os.listdir(path.parent), path.read_text()) == ([path.name], "precious")


class Doubled(L.Dense):
    def call(self, inputs):
        return 2 * super().call(inputs)


class Coded(keras.Model):
    def call(self, inputs):
        return inputs


def masked(*stack):
    return chain((6, 3), L.Masking(), *stack)


def with_state(x):
    return L.SimpleRNN(2)(x, initial_state=L.GlobalMaxPooling1D()(L.Dense(2)(x)))


REFUSED = {
    "no such layer": lambda: chain((3,), Doubled(2)),
    "Python code": lambda: graph(Coded(), (3,)),
    "no such operation": lambda: graph(ops.sin, (3,)),
    "each example alone": lambda: graph(lambda x: ops.reshape(x, (-1, 3)), (2, 3)),
    "moves the batch axis": lambda: graph(ops.transpose, (3,)),
    "only within each example": lambda: graph(lambda x: x - ops.mean(x, 0, keepdims=True), (3,)),
    "have no step": lambda: graph(lambda x: x[:, ::2], (5,)),
    "along the batch axis": lambda: graph(lambda x: x[1:, :], (5,)),
    "cuts only an axis of a fixed size": lambda: graph(lambda x: x[:, 1:], (None, 2)),
    "no activation that equals this ReLU": lambda: chain((3,), L.ReLU(2, threshold=1)),
    "no activation that equals this hard_sigmoid": lambda: chain(
        (5, 3), L.LSTM(2, recurrent_activation="hard_sigmoid")
    ),
    "a single cell": lambda: chain((1, 4), L.DepthwiseConv1D(1)),
    "grouped": lambda: chain((5, 4), L.Conv1D(2, 2, groups=2)),
    "repeating cells": lambda: chain((5, 4, 2), L.UpSampling2D(interpolation="bilinear")),
    "fixed size": lambda: chain((None, 4), L.Reshape((-1, 2))),
    "so far above the window": lambda: chain((None, 4), L.MaxPooling1D(2, 4, "same")),
    "nor returns a state": lambda: graph(L.LSTM(2, return_state=True), (5, 3)),
    "no initial state": lambda: graph(with_state, (5, 3)),
    "random at inference": lambda: graph(lambda x: L.Dropout(0.5)(x, training=True), (3,)),
    "batch's statistics": lambda: graph(lambda x: L.BatchNormalization()(x, training=True), (3,)),
    "cannot compute the mask": lambda: graph(
        lambda x: L.LSTM(2)(embedding()(x), mask=x > 3), ids(5)
    ),
    "makes gaps": lambda: graph(lambda x: L.Concatenate(1)([L.Masking()(x), x]), (5, 3)),
    "for padding": lambda: chain((5, 3), kp.MaskZero(L.LSTM(2), float("nan"))),
    "leaves out the padded steps": lambda: chain((6, 3), kp.MaskZero(L.Conv1D(2, 3))),
    "padding at the other end": lambda: masked(kp.ReverseTimeSeries()),
    "zero_output_for_mask": lambda: masked(L.LSTM(2, zero_output_for_mask=True)),
    "outside the vocabulary": lambda: chain(ids(5), kp.MaskZero(embedding(), -1)),
}


@once
@pytest.mark.parametrize("reason", REFUSED)
def test_refusals(reason, path):
    with pytest.raises(dl4j.UnwritableError, match=reason):
        dl4j.save_model(REFUSED[reason](), path)
    assert not path.exists()


@once
def test_mistakes_get_a_message(path):
    model = chain((3,), L.Dense(2))
    for arguments, message in [
        ((path, model), "a Keras model and then a path"),
        ((model, path.with_suffix(".keras")), "end in .zip"),
        ((keras.Sequential([L.Dense(2)]), path), "not built"),
        ((Coded(), path), "Python code"),
    ]:
        with pytest.raises(ValueError, match=message):
            dl4j.save_model(*arguments)
    for target, message in [(path / "model.zip", "no directory"), (path.parent, "is a directory")]:
        with pytest.raises(OSError, match=message):
            dl4j.save_model(model, target)
    assert os.listdir(path.parent) == []


@once
def test_a_file_that_dl4j_could_not_open_is_refused(path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_ENTRY_BYTES", 31)
    with pytest.raises(ValueError, match="cannot open a file with 8 values"):
        dl4j.save_model(chain((3,), L.Dense(2)), path)


@once
def test_a_warning_says_which_padding_a_masked_model_takes(path):
    ((category, text),) = warnings_of(masked(L.SimpleRNN(2, name="rnn")), path)
    assert (category, "start or the end" in text, "'rnn'" in text) == (UserWarning, True, True)
    assert warnings_of(masked(L.GlobalAveragePooling1D()), path) == []


@once
def test_one_warning_names_the_training_settings_that_do_not_carry_over(path):
    shared = L.Dense(3, kernel_constraint="non_neg", name="shared")
    model = graph(lambda x: shared(shared(x)), (3,))
    loss = keras.losses.CategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.SGD(momentum=0.9, global_clipnorm=1.0), loss)
    ((category, text),) = warnings_of(model, path)
    assert category is dl4j.TrainingWarning
    for part in ("constraints", "shared layer", "LossMSE replaces", "Nesterov", "global_clipnorm"):
        assert part in text
    assert "no loss for logits, so end the model in a softmax" in text


def rewired(model):
    return keras.Model(model.input, model.layers[-2].output)


def extended(model):
    return keras.Model(model.input, model.output * 2)


def reconfigured(model):
    model.layers[1].activation = keras.activations.softsign
    return model


def adapted(model):
    model.layers[1].enable_lora(2)
    return model


@once
@quiet
@pytest.mark.parametrize("change", [rewired, extended, reconfigured, adapted])
def test_a_changed_network_is_never_written_under_its_old_configuration(change, path):
    recording = Recording("updater_sgd")
    change(recording.load(compile=False)).save(path.with_suffix(".keras"))
    trial = Trial(keras.saving.load_model(path.with_suffix(".keras")))
    if change is adapted:  # Keras saves a kernel with its adapter merged in
        trial = Trial(adapted(recording.load(compile=False)))
    assert "structure has changed" in warnings_of(trial.model, path)[0][1]
    assert error(trial.outputs, read_back(trial, path)) <= TOLERANCE


@once
def test_a_double_precision_model_stays_one(path):
    keras.config.set_dtype_policy("float64")
    model = chain((3,), L.Dense(2))
    dl4j.save_model(model, path)
    assert configuration(path)["dataType"] == "DOUBLE"
    kernel = dl4j.load_model(path, compile=False).get_weights()[0]
    assert kernel.tobytes() == model.get_weights()[0].tobytes()


def test_writing_holds_at_most_one_more_copy_of_the_weights(path):
    model = chain((2000,), L.Dense(2500, kernel_initializer="ones"))
    tracemalloc.start()
    dl4j.save_model(model, path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.1 * 4 * model.count_params() < 1.11 * path.stat().st_size


@once
def test_the_docs_name_every_layer_that_can_be_written():
    page = (Path(__file__).parents[2] / "docs" / "saving-dl4j.md").read_text()
    public = {kind.__name__ for kind in EXPORTERS if isinstance(kind, type)} & {*dir(L), *dir(kp)}
    families = {re.sub("[23]D(?!i)", "1D", name) for name in public}
    assert [name for name in sorted(families) if f"`{name}`" not in page] == []
