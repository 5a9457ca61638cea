"""Losses, penalties, updaters, dropout and frozen layers."""

import warnings

import keras
import numpy as np
import pytest

from keras_prep import dl4j
from keras_prep.dl4j.layers.loss import DL4JLoss
from tests.dl4j import files
from tests.dl4j.recordings import Recording, names, quiet, run
from tests.support import assert_close, random, to_numpy

pytestmark = quiet

NOT_CARRIED = {
    "dropout_kinds": "weight noise",
    "dense_variational": "pretraining",
}


def unwrap(arrays):
    return arrays[0] if len(arrays) == 1 else arrays


@pytest.mark.parametrize("name", sorted({*names("loss_", having="score")} - {*NOT_CARRIED}))
def test_the_loss_is_dl4js_score(name):
    recording = Recording(name)
    label_masks = recording.arrays("label_masks")
    scores = recording.load().test_on_batch(
        recording.inputs,
        unwrap(recording.arrays("labels")),
        None if label_masks[0] is None else unwrap(label_masks),
        return_dict=True,
    )
    expected = recording.fields["score"]
    if name == "loss_image_nhwc":  # DL4J's score takes it for NCHW, though its gradient does not
        (labels,), (outputs,) = recording.arrays("labels"), recording.outputs
        expected = -np.sum(labels * np.log(outputs)) / len(labels)
    assert scores["loss"] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("name", [*names("penalty_"), "updater_l1_l2"])
def test_the_penalty_is_dl4js(name):
    recording = Recording(name)
    penalty = sum(to_numpy(recording.load().losses))
    assert penalty == pytest.approx(recording.fields["penalty"], rel=1e-5)


@pytest.mark.parametrize("name", sorted({*names(having="trained_outputs")} - {*NOT_CARRIED}))
def test_three_steps_end_where_dl4js_did(name):
    recording = Recording(name)
    with warnings.catch_warnings():
        warnings.simplefilter("error", dl4j.TrainingWarning)
        model = recording.load()
    for _ in range(3):
        model.train_on_batch(recording.inputs, unwrap(recording.arrays("labels")))
    assert_close(model(recording.inputs), recording.arrays("trained_outputs"), 1e-5)


@pytest.mark.parametrize(("name", "text"), NOT_CARRIED.items())
def test_what_does_not_carry_over_is_named_in_one_warning(name, text):
    with pytest.warns(dl4j.TrainingWarning, match=text) as caught:
        Recording(name).load()
    assert [each.category for each in caught].count(dl4j.TrainingWarning) == 1


def test_without_compiling_there_is_no_warning():
    with warnings.catch_warnings():
        warnings.simplefilter("error", dl4j.TrainingWarning)
        assert not Recording("dropout_kinds").load(compile=False).compiled


def test_a_masked_network_trains_with_fit():
    recording = Recording("mask_zero_reversed")
    model = recording.load()
    model.compile(keras.optimizers.Adam(0.02), "mse")
    targets = np.zeros_like(recording.outputs[0])
    targets[:, 0] = 1
    losses = model.fit(recording.inputs, targets, epochs=5, verbose=0).history["loss"]
    assert losses[-1] < losses[0]


def test_raw_labels_are_scored_as_normalized_ones():
    recording = Recording("normalizer_min_max_labels")
    raw, scaled = recording.outputs[0], recording.arrays("outputs")[0]
    loss, bare = recording.load().loss, recording.load(normalize=False).loss
    assert_close(loss(raw[::-1].copy(), raw), bare(scaled[::-1].copy(), scaled))


def test_dropout_rates_are_the_complement_of_dl4js():
    layers = Recording("dropout_kinds").load().layers
    rates = [(type(each).__name__, each.rate) for each in layers if hasattr(each, "rate")]
    assert rates == [
        ("Dropout", 0.3),
        ("Dropout", 0.4),
        ("Dropout", 0.2),
        ("AlphaDropout", 0.1),
        ("GaussianDropout", 0.3),
    ]


def test_spatial_dropout_drops_whole_channels():
    dropout = files.layer("DropoutLayer", idropout=files.java("SpatialDropout", p=0.5))
    model = dl4j.load_model(files.model_file(files.stack(dropout)), input_shape=(8, 3, 2))
    outputs = run(model, np.ones((4, 8, 3, 2), "float32"), training=True)
    assert set(outputs.mean((2, 3)).ravel()) == {0, 2}


def test_a_frozen_layer_has_no_dropout_or_penalty():
    dense = files.layer("DenseLayer", nin=2, nout=2, dropOut=0.5, l2=0.1)
    frozen = files.model_file(files.stack(files.java("FrozenLayer", layer=dense)), random(6))
    model = dl4j.load_model(frozen)
    assert (len(model.layers), model.trainable_weights, model.losses) == (2, [], [])


@pytest.mark.parametrize(
    ("kind", "fields", "rate_at"),
    [
        ("Exponential", {"gamma": 0.9}, lambda i: 0.1 * 0.9**i),
        ("Inverse", {"gamma": 0.5, "power": 2.0}, lambda i: 0.1 / (1 + 0.5 * i) ** 2),
        ("Poly", {"power": 2.0, "maxIter": 8}, lambda i: 0.1 * (1 + i / 8) ** 2 * (i < 8)),
        ("Sigmoid", {"gamma": 0.5, "stepSize": 4}, lambda i: 0.1 / (1 + np.exp(2 - 0.5 * i))),
        ("Step", {"decayRate": 0.5, "step": 2.0}, lambda i: 0.1 * 0.5 ** (i // 2)),
        (
            "Map",
            {"values": {"0": 0.3, "10": 0.1, "4": 0.2}},
            lambda i: [0.3, 0.2, 0.1][(i + 2) // 6],
        ),
    ],
)
def test_a_schedule_goes_on_from_where_dl4j_stopped(kind, fields, rate_at):
    def load(unit):
        schedule = files.java(f"{kind}Schedule", scheduleType=unit, initialValue=0.1, **fields)
        output = files.layer(
            "OutputLayer",
            nin=1,
            nout=1,
            lossFn=files.java("LossMSE"),
            iupdater=files.java("Sgd", learningRateSchedule=schedule),
        )
        configuration = files.stack(output, iterationCount=3, epochCount=5)
        return dl4j.load_model(files.model_file(configuration, random(2))).optimizer

    optimizer = load("ITERATION")
    for step in range(8):
        assert float(optimizer.learning_rate) == pytest.approx(rate_at(3 + step), rel=1e-5)
        optimizer.iterations.assign_add(1)
    assert to_numpy(load("EPOCH").learning_rate) == pytest.approx(rate_at(5), rel=1e-5)


def trained_layer(kind, activation="Identity", loss=None, **fields):
    losses = {} if loss is None else {"lossFn": files.java(f"Loss{loss}")}
    updater = files.java("Sgd", learningRate=0.1)
    return files.layer(kind, activation, iupdater=updater, **{**losses, **fields})


@pytest.mark.parametrize("kind", ["OutputLayer", "RnnOutputLayer", "LossLayer"])
def test_a_confidently_wrong_example_has_the_gradient_output_minus_labels(kind):
    layers = [trained_layer(kind, "Softmax", "MCXENT", nin=1, nout=2)]
    if kind == "LossLayer":
        layers.insert(0, trained_layer("DenseLayer", nin=1, nout=2))
    model = dl4j.load_model(files.model_file(files.stack(*layers), np.zeros(4)))
    shape = (1, -1, 1) if kind == "RnnOutputLayer" else (1, -1)
    for logit in (15, 500):  # past DL4J's clipping, and past the range of float32
        model.set_weights([np.array([[logit, -logit]]), np.zeros(2)])
        model.reset_metrics()
        score = model.train_on_batch(np.ones(1).reshape(shape), np.eye(2)[1].reshape(shape))
        assert score == pytest.approx(-np.log(1e-10))
        kernel, bias = model.get_weights()
        assert_close([kernel[0] - [logit, -logit], bias], [np.array([-0.1, 0.1])] * 2)


def test_without_compiling_the_softmax_is_the_stock_one():
    output = Recording("updater_sgd").load(compile=False).layers[-1]
    assert output.activation is keras.activations.softmax


def test_class_numbers_are_not_taken_for_one_hot_labels():
    with pytest.raises(ValueError, match="one-hot"):
        DL4JLoss("MCXENT")(np.array([0, 2]), np.full((2, 3), 1 / 3))


@pytest.mark.parametrize(
    ("loss", "activation", "field"),
    [("BinaryXENT", "Sigmoid", "clipEps"), ("MCXENT", "Softmax", "softmaxClipEps")],
)
def test_a_cross_entropy_clips_where_the_file_says(loss, activation, field):
    function = files.java(f"Loss{loss}", **{field: 0.25})
    output = trained_layer("OutputLayer", activation, nin=1, nout=2, lossFn=function)
    loaded = dl4j.load_model(files.model_file(files.stack(output), random(4))).loss
    score = DL4JLoss.from_config(loaded.get_config())(np.eye(2)[:1], np.array([[0.01, 0.99]]))
    assert float(score) == pytest.approx(-np.log(0.25) * (2 if loss == "BinaryXENT" else 1))


def test_masked_rows_of_a_folded_output_are_not_scored():
    recording = Recording("mask_folded_output")
    (outputs,) = recording.outputs
    labels = np.eye(outputs.shape[1], dtype="float32")[np.zeros(len(outputs), int)]
    real = outputs.any(axis=1)
    assert not real.all()
    with pytest.warns(UserWarning, match="train_on_batch"):
        model = recording.load()
    score = model.train_on_batch(recording.inputs, labels)
    assert score == pytest.approx(-np.log(outputs[real, 0]).sum() / len(outputs), rel=1e-5)
    assert all(np.isfinite(weights).all() for weights in model.get_weights())


@pytest.mark.parametrize(
    ("wrapper", "trained"),
    [("FrozenLayer", ["layer2"]), ("FrozenLayerWithBackprop", ["layer0", "layer2"])],
)
def test_only_a_frozen_layer_with_backprop_lets_earlier_layers_train(wrapper, trained):
    dense = trained_layer("DenseLayer", nin=1, nout=1)
    output = trained_layer("OutputLayer", loss="MSE", nin=1, nout=1)
    configuration = files.stack(dense, files.java(wrapper, layer=dense), output)
    model = dl4j.load_model(files.model_file(configuration, random(6)))
    assert [layer.name for layer in model.layers if layer.trainable_weights] == trained


def test_a_layer_with_a_way_round_a_frozen_one_trains_with_a_warning():
    dense = trained_layer("DenseLayer", nin=1, nout=1)
    frozen = files.java("LayerVertex", layerConf={"layer": files.java("FrozenLayer", layer=dense)})
    configuration = files.graph(
        ["x"],
        ["out"],
        first=(dense, "x"),
        frozen=(frozen, "first"),
        both=(files.java("MergeVertex"), "first", "frozen"),
        out=(trained_layer("OutputLayer", loss="MSE", nin=2, nout=1), "both"),
    )
    with pytest.warns(dl4j.TrainingWarning, match="way round it: 'frozen'"):
        model = dl4j.load_model(files.model_file(configuration, random(7)))
    assert model.get_layer("first").trainable


def test_labels_can_be_given_by_dl4js_output_names(tmp_path):
    recording = Recording("normalizer_multi_standardize")
    model = recording.load()
    model.optimizer.build(model.trainable_variables)
    model.save(tmp_path / "model.keras")
    model = keras.saving.load_model(tmp_path / "model.keras")
    labels = {"second": recording.outputs[1], "first": recording.outputs[0]}
    assert model.output_names == ["first", "second"]
    assert_close(run(model, recording.inputs), recording.outputs)
    by_name = model.test_on_batch(recording.inputs, labels)
    model.reset_metrics()
    assert by_name == pytest.approx(model.test_on_batch(recording.inputs, recording.outputs))
