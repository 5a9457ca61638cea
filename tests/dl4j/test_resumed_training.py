"""Training that real DL4J interrupted with a save, continued here and there."""

import io
import warnings

import keras
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_prep import dl4j, wrap
from keras_prep.dl4j.layers.loss import DL4JLoss
from keras_prep.dl4j.read.arrays import JavaStream, read_array
from keras_prep.dl4j.training.state import stretches
from keras_prep.dl4j.training.windows import for_each_window
from tests.dl4j import files
from tests.dl4j.recordings import FOLDER, Recording, quiet
from tests.support import assert_close, random, to_numpy

pytestmark = quiet

RESUMED = FOLDER.parent / "resumed"
NAMES = sorted(path.stem for path in RESUMED.glob("*.json"))
STEPS = 20
TOLERANCE = 1e-4
# DL4J's own gradient is wrong in these.
FAULTY = {"last_lstm_left": "gradients stop at masked steps", "0.7.1_windows": "window to window"}
# One for each way in which a step is put together. torch, which compiles nothing, runs them all.
ON_EVERY_BACKEND = ("centres", "tokens", "statistics_renormalizel2perlayer", "windows_masked")
ON_EVERY_BACKEND += ("0.9.1_repeats", "other_losses", "schedules", "updaters", "yolo")


def recorded(name):
    return Recording(name, RESUMED)


def batch(recording):
    labels, masks = recording.arrays("labels"), recording.arrays("label_masks")
    one = len(labels) == 1
    return (
        recording.inputs,
        labels[0] if one else labels,
        masks[0] if one or masks[0] is None else masks,
    )


def train(model, data, steps=STEPS):
    for _ in range(steps):
        model.train_on_batch(*data)
    return model


def state_of(model):
    """The updaters' state as DL4J's flat array."""
    parts = [each.to_dl4j(to_numpy(variable)) for each, variable in stretches(model.optimizer)]
    return np.concatenate([np.zeros(0, "float32"), *parts])


def iterations_of(model):
    return int(to_numpy(model.optimizer.iterations))


def assert_ends_as_recorded(model, recording):
    outputs = keras.tree.flatten(model.predict_on_batch(recording.inputs))
    assert_close(outputs, recording.arrays("trained_outputs"), TOLERANCE)
    if "iterations" in recording.fields:
        assert iterations_of(model) == recording.fields["iterations"]
        assert_close(state_of(model), np.array(recording.fields["updater_state"]), TOLERANCE)


def saved_and_opened(model, folder):
    model.save(folder / "model.keras")
    return keras.saving.load_model(folder / "model.keras")


@pytest.mark.parametrize(
    "name",
    [
        name
        if name in ON_EVERY_BACKEND
        else pytest.param(name, marks=pytest.mark.backends("torch"))
        for name in NAMES
        if name not in (*FAULTY, "epochs")
    ],
)
def test_twenty_more_steps_end_where_dl4js_did(name):
    recording = recorded(name)
    assert_ends_as_recorded(train(recording.load(), batch(recording)), recording)


@pytest.mark.parametrize("name", ["epochs", "windows_graph"])
def test_fit_goes_on_through_a_keras_file(name, tmp_path):
    recording = recorded(name)
    model, (x, y, _) = saved_and_opened(recording.load(), tmp_path), batch(recording)
    model.fit(x, y, epochs=STEPS, shuffle=False, verbose=0)
    assert_ends_as_recorded(saved_and_opened(model, tmp_path), recording)


@pytest.mark.backends("torch")
@pytest.mark.parametrize(
    "name",
    [
        "centres",
        "constraints",
        "schedules",
        "statistics_clipl2perparamtype",
        "0.9.1_repeats",
        "yolo",
    ],
)
def test_a_keras_file_in_the_middle_changes_nothing(name, tmp_path):
    recording = recorded(name)
    model = saved_and_opened(train(recording.load(), batch(recording), 7), tmp_path)
    assert_ends_as_recorded(train(model, batch(recording), STEPS - 7), recording)


@pytest.mark.backends("tensorflow")
@pytest.mark.parametrize("name", ["blocks", "frozen", "image", "recurrent", "0.7.1_graph"])
def test_the_state_comes_back_as_dl4j_saved_it(name):
    recording = recorded(name)
    stored = files.entries_of(recording.path)["updaterState.bin"]
    expected = read_array(JavaStream(io.BytesIO(stored), "state", len(stored)))
    np.testing.assert_array_equal(state_of(recording.load()), expected.ravel())


@pytest.mark.backends("tensorflow")
@pytest.mark.parametrize("name", ["centres", "label_masks", "other_losses", "yolo"])
def test_the_loss_is_dl4js_score(name):
    recording = recorded(name)
    scores = recording.load().test_on_batch(*batch(recording), return_dict=True)
    assert scores["loss"] == pytest.approx(recording.fields["scores"][0], rel=1e-5)


@pytest.mark.backends("torch")
def test_an_lstm_learns_the_same_from_padding_on_either_side():
    """DL4J's does not, so its gradient is wrong. On the right, it is what ours is."""
    recording = recorded("last_lstm_left")
    (x, mask), y, _ = batch(recording)
    order = np.argsort(-mask, axis=1, kind="stable")
    moved = [np.take_along_axis(x, order[:, None], 2), np.take_along_axis(mask, order, 1)]
    left, right = (train(recording.load(), (inputs, y)) for inputs in ([x, mask], moved))
    assert_close(left.get_weights(), right.get_weights())
    assert (
        np.abs(left.predict_on_batch([x, mask]) - recording.arrays("trained_outputs")).max() > 5e-4
    )


@pytest.mark.backends("tensorflow")
def test_only_what_differs_is_warned_of():
    expected = {**FAULTY, "blocks": "pretraining", "1.0.0-M1.1_attention": "pass dl4j_version"}
    expected |= {name: FAULTY["last_lstm_left"] for name in NAMES if name.startswith("last_")}
    for name in NAMES:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            recorded(name).load()
        lines = [
            line
            for each in caught
            if each.category is dl4j.TrainingWarning
            for line in str(each.message).splitlines()[1:]
        ]
        assert len(lines) == (name in expected), name
        assert all(expected[name] in line for line in lines), name


@pytest.mark.backends("tensorflow")
@pytest.mark.parametrize(
    ("name", "old", "new", "text"),
    [
        ("decay", "config.Adam", "config.AMSGrad", "state is left out"),
        ("decay", "org.nd4j.linalg.learning.config", "com.example", "Adam replaces the updater"),
        ("schedules", "StepSchedule", "RampSchedule", "replaces the RampSchedule"),
        ("constraints", '"rate" : 1.0', '"rate" : 0.5', "MinMaxNormConstraint is left out"),
        (
            "0.7.1_graph",
            '"learningRatePolicy" : "None"',
            '"learningRatePolicy" : "Step"',
            "policy Step",
        ),
    ],
)
def test_what_is_left_out_is_named(name, old, new, text):
    entries = files.entries_of(RESUMED / f"{name}.zip")
    entries["configuration.json"] = entries["configuration.json"].replace(
        old.encode(), new.encode()
    )
    with pytest.warns(dl4j.TrainingWarning, match=text):
        dl4j.load_model(files.zipped(entries))


@pytest.mark.backends("tensorflow")
def test_a_damaged_state_is_refused_and_the_network_still_opens():
    entries = files.entries_of(RESUMED / "decay.zip")
    entries["updaterState.bin"] = entries["updaterState.bin"][:-9]
    with pytest.raises(ValueError, match=r"updaterState\.bin.*compile=False"):
        dl4j.load_model(files.zipped(entries))
    assert not dl4j.load_model(files.zipped(entries), compile=False).compiled


@pytest.mark.parametrize(
    "name",
    [
        "recurrent",
        pytest.param("0.9.1_dropout_graveslstm", marks=pytest.mark.backends("torch")),
    ],
)
def test_training_through_wrap_goes_back_to_dl4j_with_its_state(name, tmp_path):
    recording = recorded(name)
    model, data = train(recording.load(), batch(recording), 2), batch(recording)
    wrapped = train(wrap(model, data_format="channels_first"), data, 3)
    wrapped = train(saved_and_opened(wrapped, tmp_path), data, STEPS - 5)
    assert_ends_as_recorded(wrapped, recording)
    recording.path = tmp_path / "model.zip"
    with pytest.raises(dl4j.UnwritableError, match=r"model\.masked\.layer"):
        dl4j.save_model(wrapped, recording.path)
    dl4j.save_model(wrapped.masked.layer, recording.path)
    assert_ends_as_recorded(recording.load(), recording)
    assert iterations_of(model) == iterations_of(wrapped) - (STEPS - 5)


def test_empty_rows_do_not_scale_the_step_of_a_network_that_sums_its_gradients():
    recording = recorded("0.9.1_dropout_graveslstm")
    data = batch(recording)
    longer = keras.tree.map_structure(
        lambda x: None if x is None else np.concatenate([x, 0 * x]), data
    )
    wrapped = wrap(recording.load(), data_format="channels_first")
    assert_close(
        train(wrapped, longer, 2).get_weights(), train(recording.load(), data, 2).get_weights()
    )


@pytest.mark.parametrize(
    ("fitted", "reopened"),
    [
        ("fit", None),
        *(
            pytest.param(*case, marks=pytest.mark.backends("torch"))
            for case in [(None, None), ("batch", None), ("fit", "before"), ("fit", "after")]
        ),
    ],
)
def test_a_state_that_a_wrapped_model_trained_past_does_not_go_back(fitted, reopened, tmp_path):
    recording, path = recorded("recurrent"), tmp_path / "model.zip"
    wrapped, (x, y, _) = wrap(recording.load(), data_format="channels_first"), batch(recording)
    if fitted == "fit":
        wrapped.fit(x, y, verbose=0)
    elif fitted == "batch":
        wrapped.train_on_batch(x, y)
    wrapped = saved_and_opened(wrapped, tmp_path) if reopened == "before" else wrapped
    dl4j.save_model(wrapped.masked.layer, path)
    assert "updaterState.bin" in files.entries_of(path)
    wrapped.compile("sgd", wrapped.loss)
    wrapped.fit(x, y, verbose=0)
    wrapped = saved_and_opened(wrapped, tmp_path) if reopened == "after" else wrapped
    with pytest.warns(dl4j.TrainingWarning, match="state is left out"):
        dl4j.save_model(wrapped.masked.layer, path)
    assert "updaterState.bin" not in files.entries_of(path)


def test_layers_can_be_frozen_after_loading(tmp_path):
    recording = recorded("decay")
    model = recording.load()
    model.get_layer("layer0").trainable = False
    before = model.get_weights()
    copy = saved_and_opened(model, tmp_path)
    after, copied = (train(each, batch(recording), 1).get_weights() for each in (model, copy))
    assert [np.array_equal(*pair) for pair in zip(before, after, strict=True)] == [True] + [
        False
    ] * 7
    assert_close(copied, after)


@pytest.mark.backends("torch")
def test_weights_that_it_does_not_know_are_refused():
    recording = recorded("frozen")
    model = recording.load()
    model.trainable = True
    with pytest.raises(ValueError, match="one of Keras's optimizers"):
        model.train_on_batch(*batch(recording))


@pytest.mark.backends("torch")
def test_the_learning_rate_scales_every_layers():
    recording = recorded("blocks")
    steps = []
    for factor in (1, 0.25):
        model = recording.load()
        model.optimizer.learning_rate = factor * float(model.optimizer.learning_rate)
        kernels = [model.get_layer(name).kernel for name in ("layer0", "layer4")]
        before = [np.copy(to_numpy(each)) for each in kernels]
        train(model, batch(recording), 1)
        steps.append(
            [(to_numpy(new) - old) / factor for new, old in zip(kernels, before, strict=True)]
        )
    assert np.abs(steps[0][1]).max() > 1e-2
    assert_close(steps[1], steps[0])


def test_a_penalty_is_not_taken_for_a_gradient():
    """With no gradient from the data, renormalizing must leave L1 and L2 at their own size."""
    fixed = [
        files.java(f"L{n}Regularization", **{f"l{n}": files.java("FixedSchedule", value=value)})
        for n, value in ((1, 0.03), (2, 0.7))
    ]
    layer = files.layer(
        "OutputLayer",
        nin=9,
        nout=1,
        hasBias=False,
        lossFn=files.java("LossMSE"),
        iupdater=files.java("Sgd", learningRate=0.1),
        regularization=fixed,
        gradientNormalization="RenormalizeL2PerLayer",
    )
    kernel = np.append(random(8), 0)
    model = dl4j.load_model(files.model_file(files.stack(layer), kernel))
    model.train_on_batch(np.zeros((2, 9)), np.ones((2, 1)))
    assert_close(
        model.get_weights()[0][:, 0], kernel - 0.1 * (0.03 * np.sign(kernel) + 0.7 * kernel)
    )


@pytest.mark.backends("tensorflow")
def test_windows_work_for_a_free_length_under_xla():
    model = recorded("windows_graph").load()
    model.jit_compile = True
    before = iterations_of(model)
    for length in (1, 4, 5):  # TensorFlow leaves the length open when it traces again
        model.train_on_batch([random(2, 3, length), random(2, 2)], np.full((2, 2, length), 0.5))
    assert iterations_of(model) - before == 1 + 2 + 3


@pytest.mark.backends("torch")
@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(1, 12), st.integers(1, 5))
def test_the_windows_cover_each_step_once(steps, length):
    seen = []

    def step(carry, window):
        seen.append(to_numpy(window[0])[0].tolist())
        return carry

    for_each_window(step, [], [keras.ops.arange(steps)[None]], [1], length)
    assert seen == [list(range(steps))[start : start + length] for start in range(0, steps, length)]


@pytest.mark.backends("tensorflow")
def test_labels_of_another_length_are_refused():
    recording = recorded("windows_lstm")
    x, y, _ = batch(recording)
    with pytest.raises(ValueError, match=r"one length.*\[6, 7\]"):
        recording.load().train_on_batch(x, y[..., :6])


@pytest.mark.backends("torch")
@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.sampled_from([1, 2]), st.sampled_from(["example", "step", "output"]), st.integers(0, 99))
def test_a_label_mask_weighs_examples_steps_or_outputs(axis, level, seed):
    true, predicted, weights = np.random.default_rng(seed).uniform(size=(3, 2, 4, 5))
    mask = {"example": weights[:, 0, 0], "step": weights.take(0, axis), "output": weights}[level]
    spread = {"example": weights[:, :1, :1], "step": weights.take([0], axis), "output": weights}
    expected = np.sum((true - predicted) ** 2 * spread[level]) / true.shape[axis] / 2
    assert float(DL4JLoss("MSE", axis)(true, predicted, mask)) == pytest.approx(expected, rel=1e-5)
