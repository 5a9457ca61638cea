"""Losses, penalties, updaters, dropout and frozen layers."""

import warnings

import keras
import numpy as np
import pytest

from keras_prep import dl4j
from tests.dl4j import files
from tests.dl4j.recordings import Recording, names, quiet, run
from tests.support import assert_close, random, to_numpy

pytestmark = quiet

NOT_CARRIED = {
    "updater_nadam": "Nadam",
    "updater_per_layer": "first layer's updater",
    "updater_weight_decay": "WeightDecay is left out",
    "updater_adabelief": "Adam replaces the updater AdaBelief",
    "loss_center": "centre loss",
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
    # These two add their epsilon at another place than Keras's.
    tolerance = 3e-4 if name in ("updater_adagrad", "updater_rmsprop") else 1e-5
    assert_close(model(recording.inputs), recording.arrays("trained_outputs"), tolerance)


@pytest.mark.parametrize(("name", "text"), NOT_CARRIED.items())
def test_what_does_not_carry_over_is_named_in_one_warning(name, text):
    with pytest.warns(dl4j.TrainingWarning, match=text) as caught:
        Recording(name).load()
    assert [each.category for each in caught].count(dl4j.TrainingWarning) == 1


def test_without_compiling_there_is_no_warning():
    with warnings.catch_warnings():
        warnings.simplefilter("error", dl4j.TrainingWarning)
        assert not Recording("updater_nadam").load(compile=False).compiled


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
    for step in (0, 1, 7):
        optimizer.iterations.assign(step)
        assert float(optimizer.learning_rate) == pytest.approx(rate_at(3 + step), rel=1e-5)
    with pytest.warns(dl4j.TrainingWarning, match="count no epochs"):
        assert to_numpy(load("EPOCH").learning_rate) == pytest.approx(rate_at(5), rel=1e-5)
