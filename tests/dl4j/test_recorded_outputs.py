"""Loaded networks against what DL4J computed from the same files."""

import os
from pathlib import Path
from unittest import mock

import keras
import numpy as np
import pytest

from keras_prep import dl4j, recurrence
from tests.dl4j import files
from tests.dl4j.recordings import Recording, names, quiet, run
from tests.support import assert_close

pytestmark = [quiet, pytest.mark.filterwarnings("ignore:Time is folded")]

# oracle.networks.RandomNetworks writes a folder of further cases.
MORE = os.environ.get("KERAS_PREP_RANDOM_NETWORKS")
# The training tests run these.
TRAINED = ("loss_", "updater_")
CASES = [Recording(name) for name in names() if not name.startswith(TRAINED)]
CASES += [Recording(name) for name in ("quirk_global_pool_nwc", "quirk_resize_nwc")]
if MORE:
    CASES += [Recording(path.stem, path.parent) for path in sorted(Path(MORE).glob("*.json"))]


@pytest.mark.parametrize("recording", CASES, ids=lambda recording: recording.path.stem)
def test_outputs_match_dl4j(recording):
    model = recording.load()
    assert not any(isinstance(layer, keras.layers.Lambda) for layer in model.layers)
    assert_close(run(model, recording.inputs), recording.outputs, recording.tolerance)


@pytest.mark.parametrize("name", ["loss_image_nchw", "loss_sequence", "conv_classifier_nchw"])
def test_channels_last_takes_and_returns_the_layout_of_keras(name):
    recording = Recording(name)
    model = recording.load(channels_last=True)
    expected = [np.moveaxis(output, 1, -1) for output in recording.outputs]
    assert_close(run(model, np.moveaxis(recording.inputs, 1, -1)), expected, recording.tolerance)


def test_a_network_is_transposed_only_at_its_ends():
    recording = Recording("mask_dense_between_ncw")
    for channels_last, transposes in ((False, 2), (True, 0)):
        kinds = [type(layer) for layer in recording.load(channels_last=channels_last).layers]
        assert kinds.count(keras.layers.Permute) == transposes


def test_global_keras_settings_change_nothing():
    keras.config.set_image_data_format("channels_first")
    for recording in map(Recording, ("resize_1d", "conv_classifier_nchw")):
        assert_close(run(recording.load(), recording.inputs), recording.outputs, 3e-6)


@pytest.mark.backends("tensorflow")  # Needs Keras's float64.
def test_a_double_network_keeps_its_precision_under_a_float64_policy():
    keras.config.set_dtype_policy("float64")
    recording = Recording("dtype_double_sequence")
    outputs = run(recording.load(), [np.array(recording.fields["inputs"][0]), *recording.masks])
    assert_close(outputs, np.array(recording.fields["outputs"][0]), 1e-12)


def test_token_ids_survive_mixed_precision():
    keras.config.set_dtype_policy("mixed_float16")
    table = np.arange(4100, dtype="float32") % 7
    embedding = files.layer("EmbeddingSequenceLayer", nin=4100, nout=1, inferInputLength=True)
    model = dl4j.load_model(files.model_file(files.stack(embedding), table), input_shape=(1, None))
    ids = np.array([[[4097, 4098, 4099]]])
    assert_close(run(model, ids.astype("float32")), table[ids])


def test_an_open_size_is_checked_when_the_model_runs():
    recording = Recording("conv_classifier_nchw")
    with pytest.raises(ValueError, match="Check the size of the model's input"):
        recording.load()(np.tile(recording.inputs, 2))


def test_without_normalizing_the_model_is_the_bare_network():
    recording = Recording("normalizer_image")
    factor = recording.load().layers[1]
    scaled = recording.inputs * factor.scale + factor.offset
    assert_close(run(recording.load(normalize=False), scaled), recording.outputs, 3e-6)


def test_nan_under_a_mask_that_dl4j_applies_reaches_no_output():
    recording = Recording("mask_last_step_ncw")
    x, mask = recording.inputs
    outputs = run(recording.load(), [np.where(mask[:, None], x, np.nan), mask])
    assert_close(outputs, recording.outputs, recording.tolerance)


@pytest.mark.parametrize(
    ("name", "message"),
    [("quirk_batch_norm_sequence", "takes the batch axis"), ("quirk_pool_3d_types", "'SUM'")],
)
def test_settings_that_dl4j_gets_wrong_are_refused(name, message):
    with pytest.raises(ValueError, match=message):
        Recording(name).load()


def test_a_mask_in_time_distributed_is_applied_rightly_with_a_warning():
    recording = Recording("quirk_mask_time_distributed")
    x, mask = recording.inputs
    with pytest.warns(UserWarning, match="wrong steps"):
        model = recording.load()
    unmasked = run(dl4j.load_model(recording.path), x)
    assert_close(run(model, [x, mask]), unmasked * mask[:, None])


@pytest.mark.parametrize("bad", [-1, 5])
@pytest.mark.parametrize("compiled", [False, True])
def test_an_id_outside_the_vocabulary_gets_no_number(bad, compiled):
    embedding = files.layer("EmbeddingLayer", "ReLU", nin=5, nout=2, hasBias=False)
    model = dl4j.load_model(files.model_file(files.stack(embedding), np.ones(10)))
    model.jit_compile = compiled and keras.backend.backend() != "torch"
    assert_close(model.predict_on_batch(np.float32([[4], [0]])), np.ones((2, 2)))
    if model.jit_compile or keras.backend.backend() == "jax":
        assert np.isnan(model.predict_on_batch(np.float32([[4], [bad]]))[1]).all()
    else:
        with pytest.raises(Exception, match=r"not in \[0, 5\)|out of (range|bounds)"):
            model.predict_on_batch(np.float32([[4], [bad]]))


@pytest.mark.parametrize(
    ("name", "trained"), [("mask_left_classifier", True), ("mask_bidirectional_ncw", False)]
)
def test_a_masked_rnn_takes_the_fast_path_unless_a_row_has_a_gap(name, trained, monkeypatch):
    """The step-by-step path is what the recordings with gaps check."""
    recording = Recording(name)
    x, _ = recording.inputs
    mask = np.float32([[1] * 7, [1] * 4 + [0] * 3, [0] * 2 + [1] * 5, [0, 1, 1, 1, 0, 0, 0]])

    def step():
        model = recording.load(compile=False)
        outputs = run(model, [x, mask])
        if trained:
            model.compile("sgd", "mse")
            model.train_on_batch([x, mask], np.zeros_like(outputs))
        return [*keras.tree.flatten(outputs), *model.get_weights()]

    with mock.patch.object(recurrence, "run", wraps=recurrence.run) as skipping:
        results = step()
    assert skipping.called
    monkeypatch.setattr(recurrence.fast, "accepted", lambda *_: None)
    assert_close(results, step(), 3e-6)
