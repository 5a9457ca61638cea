"""Networks from every release of DL4J, against what that release computed."""

import contextlib
import io
import os
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_prep import dl4j
from keras_prep.dl4j.describe.network import parse_network
from keras_prep.dl4j.describe.release import Release
from keras_prep.dl4j.read.archive import open_archive
from tests.dl4j import files
from tests.dl4j.recordings import FOLDER, quiet, run
from tests.support import assert_close

pytestmark = [quiet, pytest.mark.filterwarnings("ignore:Time is folded")]

# tests.oracle.releases.record writes a folder with every case on every release.
ALL = os.environ.get("KERAS_PREP_RELEASES")
ROOT = Path(ALL) if ALL else zipfile.Path(FOLDER.with_name("releases.zip"))
NAMES = sorted(
    f"{release.name}/{case.name}"
    for release in ROOT.iterdir()
    for case in release.iterdir()
    if (case / "expected.npz").exists()
)
# The layers that only these cases hold are checked on every backend, and in `fit` and a file.
OWN_LAYERS = [
    "1.0.0-beta4/mask_attention_learned",
    "1.0.0-beta4/mask_attention_recurrent",
    "1.0.0-beta4/mask_vertex_attention",
    "1.0.0-M1/capsules_options",
    "1.0.0-M1/local_2d_same",
    "1.0.0-alpha/space_to_depth",
    "1.0.0-beta5/space_to_batch",
    "1.0.0-alpha/yolo",
    "1.0.0-beta5/sentence_strided",
    "1.0.0-beta3/mask_zero_nan",
    "1.0.0-beta/lone_separable",
]
REFUSAL = "no result that can be reproduced"


class Case:
    def __init__(self, name):
        self.release, self.name = name.split("/")
        self.file = (ROOT / name / "model.zip").read_bytes()
        arrays = np.load(io.BytesIO((ROOT / name / "expected.npz").read_bytes()))
        self.data, self.masks, self.outputs = (
            [arrays[key] for key in arrays if key.startswith(kind)]
            for kind in ("input", "mask", "output")
        )
        inputs = self.data + self.masks
        self.inputs = inputs if len(inputs) > 1 else inputs[0]

    def load(self, **options):
        shapes = [x.shape[1:] for x in self.data]
        options = {"masks": bool(self.masks), "dl4j_version": self.release, **options}
        try:
            model = dl4j.load_model(self.file, **options)
        except dl4j.MissingFactError:
            return dl4j.load_model(self.file, input_shape=shapes, **options)
        if len(model.inputs[0].shape) != self.data[0].ndim:  # 0.5.0 says that images come flat
            return dl4j.load_model(self.file, input_shape=shapes, **options)
        return model

    def check(self):
        outputs = run(self.load(compile=False), self.inputs)
        if self.name.startswith("reconstruct"):
            outputs = run(dl4j.load_decoder(self.file), outputs)
        scale = max(1, *(np.abs(output).max() for output in self.outputs))
        assert_close(outputs, self.outputs, 5e-6 * scale)


def check_or_refuse(name, monkeypatch):
    """A network gives DL4J's outputs, unless it is refused and would not have given them."""
    case = Case(name)
    try:
        case.check()
    except ValueError as error:
        if REFUSAL not in str(error):
            raise
        monkeypatch.setattr(Release, "refuse", lambda *_: None)
        with pytest.raises((AssertionError, ValueError, RuntimeError)):
            case.check()


@pytest.mark.backends("torch")
@pytest.mark.parametrize("name", NAMES)
def test_outputs_match_the_release(name, monkeypatch):
    check_or_refuse(name, monkeypatch)


@pytest.mark.parametrize("name", OWN_LAYERS)
def test_the_loaders_own_layers_run_train_and_save(name, tmp_path):
    case = Case(name)
    model = case.load(compile=False)
    model.save(tmp_path / "model.keras")
    model = keras.saving.load_model(tmp_path / "model.keras")
    assert_close(model.predict_on_batch(case.inputs), case.outputs, 2e-5)
    dl4j.save_model(model, tmp_path / "model.zip")
    assert (
        files.entries_of(tmp_path / "model.zip")["configuration.json"]
        == files.entries_of(io.BytesIO(case.file))["configuration.json"]
    )
    if "batch" not in name:
        before = [keras.ops.convert_to_numpy(each).copy() for each in model.trainable_weights]
        model.compile("sgd", "mse")
        model.train_on_batch(case.inputs, 0 * case.outputs[0])
        for old, new in zip(
            before, map(keras.ops.convert_to_numpy, model.trainable_weights), strict=True
        ):
            assert 0 < np.abs(new - old).max() < np.inf


@pytest.mark.backends("tensorflow")
def test_no_trace_rules_out_the_release_that_saved_a_file():
    for case in map(Case, NAMES):
        with open_archive(case.file) as archive:
            network, header = parse_network(archive.configuration()), archive.parameters().header
        assert case.release in Release.of(network, header, None).candidates, case.name


@pytest.mark.backends("tensorflow")
@pytest.mark.parametrize(
    "name",
    [
        *("0.7.1/act_leakyrelu", "0.7.2/mask_graves_bidirectional", "0.9.1/pool_max_same"),
        *("1.0.0-beta/norm_rows_eps", "1.0.0-beta3/mask_lstm_last", "1.0.0-beta6/mask_simplernn"),
    ],
)
def test_a_file_that_shows_its_release_needs_no_version(name):
    case = Case(name)
    assert_close(run(case.load(dl4j_version=None, compile=False), case.inputs), case.outputs, 5e-6)


@pytest.mark.backends("tensorflow")
def test_a_file_that_hides_its_release_asks_only_where_that_matters():
    with pytest.raises(
        dl4j.MissingFactError, match=r"dilation.* one of 1\.0\.0-beta7, 1\.0\.0-M1,"
    ):
        dl4j.load_model(Case("1.0.0-M1/pool_max_dilated").file)


@pytest.mark.backends("tensorflow")  # The only one that traces with unknown sizes.
@pytest.mark.parametrize("name", [*OWN_LAYERS, "1.0.0-beta4/mask_lstm_last"])
def test_a_network_is_exported_with_open_sizes(name, tmp_path):
    import tensorflow as tf

    case = Case(name)
    case.load(compile=False).export(str(tmp_path), verbose=False)
    exported = tf.saved_model.load(tmp_path)
    assert_close(exported.serve(case.inputs), case.outputs, 2e-5)


def test_a_sentence_mask_follows_the_layout_of_keras():
    case = Case("1.0.0-beta5/sentence_strided")
    inputs = [np.moveaxis(x, 1, -1) for x in case.inputs]
    assert_close(run(case.load(channels_last=True), inputs), case.outputs, 5e-6)


@pytest.mark.backends("tensorflow")
def test_a_reconstruction_is_in_the_units_of_the_raw_features():
    case = Case("0.7.2/reconstruct_gaussian")
    mean, deviation = np.float32([[1, -2, 3]]), np.float32([[2, 3, 0.5]])
    start = files.java_text("NORMALIZER") + b"\0\0\0\1" + files.java_text("STANDARDIZE") + b"\0"
    normalizer = start + files.nd4j_bytes(mean) + files.nd4j_bytes(deviation)
    file = files.zipped({**files.entries_of(io.BytesIO(case.file)), "normalizer.bin": normalizer})
    latent = dl4j.load_model(file, compile=False)(case.inputs * deviation + mean)
    assert_close(dl4j.load_decoder(file)(latent), case.outputs[0] * deviation + mean, 1e-5)
    with pytest.raises(ValueError, match=r"which are \['layer0'\]. Received: 'other'"):
        dl4j.load_decoder(file, "other")


def settings(value):
    """Each field of each layer in a configuration, as its object and its key."""
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(value, dict) and "@class" in value and key != "@class":
            yield value, key
        if isinstance(child, dict | list):
            yield from settings(child)


@pytest.mark.backends("tensorflow")
@given(st.sampled_from(OWN_LAYERS), st.data())
def test_a_wrong_setting_loads_or_raises_a_value_error(name, data):
    case = Case(name)

    def spoil(configuration):
        owner, key = data.draw(st.sampled_from(list(settings(configuration))))
        owner[key] = data.draw(st.sampled_from([None, 0, -1, 7, 2**31 - 1, "x", [], [0, 0], {}]))

    case.file = files.edited(io.BytesIO(case.file), spoil).getvalue()
    with contextlib.suppress(ValueError):
        assert isinstance(case.load(compile=False), keras.Model)


@pytest.mark.parametrize("name", ["0.8.0/slack_conv_1d", "0.8.0/slack_pool_1d"])
def test_negative_padding_follows_each_length_in_one_compiled_function(name):
    case = Case(name)
    model = case.load(compile=False)
    for length in (5, 6):  # TensorFlow then traces with an open length
        model.predict_on_batch(case.inputs[..., :length])
    assert_close(model.predict_on_batch(case.inputs), case.outputs[0], 5e-6)
