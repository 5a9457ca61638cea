"""A network that came from DL4J goes back in its own form."""

import json
import os
import subprocess
import sys

import keras
import numpy as np
import pytest

from keras_prep import dl4j
from keras_prep.dl4j.convert import registry
from keras_prep.dl4j.read.archive import open_archive
from tests.dl4j.files import entries_of, model_file, stack, zipped
from tests.dl4j.recordings import FOLDER, Recording, names, quiet
from tests.support import assert_close, random, randomize

pytestmark = [quiet, pytest.mark.filterwarnings("ignore:(Skipping variable|Time is folded)")]
once = pytest.mark.backends("torch")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.zip"


def through_keras_file(model, folder):
    model.save(folder / "model.keras")
    return keras.saving.load_model(folder / "model.keras")


def without_state(entries):
    return {name: data for name, data in entries.items() if name != "updaterState.bin"}


@once
@pytest.mark.parametrize("name", names())
def test_every_recorded_network_goes_back_byte_for_byte(name, path):
    recording = Recording(name)
    dl4j.save_model(recording.load(), path)
    assert entries_of(path) == entries_of(recording.path)


@pytest.mark.parametrize(
    "name",
    [
        *("dtype_double_image", "dtype_half_sequence", "norm_image_nhwc", "dense_variational"),
        *("mask_nested_wrappers", "graph_odd_names", "normalizer_min_max_labels"),
    ],
)
def test_it_does_so_after_a_keras_file_and_whatever_the_options(name, path):
    recording = Recording(name)
    model = dl4j.load_model(recording.path, channels_last=True, normalize=False, compile=False)
    dl4j.save_model(through_keras_file(model, path.parent), path)
    assert entries_of(path) == without_state(entries_of(recording.path))


@pytest.mark.parametrize("name", ["rnn_bidirectional", "norm_image_nchw", "dtype_double_image"])
def test_new_weights_go_back_under_the_old_configuration(name, path):
    recording = Recording(name)
    model = randomize(recording.load(compile=False))
    model.layers[-1].trainable = False
    dl4j.save_model(through_keras_file(model, path.parent), path)
    assert (
        entries_of(path)["configuration.json"] == entries_of(recording.path)["configuration.json"]
    )
    recording.path = path
    assert_close(recording.load(compile=False).get_weights(), model.get_weights(), 1e-6)


@pytest.mark.parametrize("name", ["updater_adam", "updater_adabelief"])
def test_progress_in_keras_goes_back(name, path):
    recording = Recording(name)
    model, before = recording.load(), json.loads(entries_of(recording.path)["configuration.json"])
    model.train_on_batch(recording.inputs, recording.outputs[0][::-1])
    dl4j.save_model(through_keras_file(model, path.parent), path)
    after = json.loads(entries_of(path)["configuration.json"])
    assert after["iterationCount"] == before["iterationCount"] + 1
    if name == "updater_adabelief":  # with which DL4J opens a file only if that has no state
        assert "updaterState.bin" not in entries_of(path)
    else:
        assert_close(dl4j.load_model(path).optimizer.variables, model.optimizer.variables, 0)


@once
def test_entries_of_the_users_own_go_back(path):
    entries = entries_of(FOLDER / "updater_sgd.zip") | {"objects/labels": b"\xac\xed\0\5"}
    dl4j.save_model(dl4j.load_model(zipped(entries), compile=False), path)
    assert entries_of(path) == without_state(entries)


@once
@pytest.mark.parametrize("mode", ["JAVACPP", "LONG_SHAPE"])
def test_an_old_release_gets_its_own_format(mode, path):
    layer = {"dense": {"nin": 2, "nout": 3, "activationFunction": "tanh"}}
    old = model_file(stack(layer), random(9), mode=mode)
    dl4j.save_model(dl4j.load_model(old, compile=False), path)
    with open_archive(path) as archive:
        written = archive.parameters()
        assert (written.header.allocation_mode, written.header.shape) == (mode, (1, 9))
        assert written.take((9,), "C", "float32").tobytes() == random(9).tobytes()


@once
def test_a_converter_that_skips_or_computes_weights(path, monkeypatch):
    monkeypatch.setattr(registry, "_ADDED", {})

    @dl4j.converter("Own")
    def own(node, x):
        node.skip(2)
        weights = [node.take(2, 3), 2 * node.take(3)]
        return node.apply(keras.layers.Dense(3, name="own"), node.rows(x, 2), weights=weights)

    configuration = stack({"@class": "com.example.Own", "nin": 2, "layerName": "own"})
    model = dl4j.load_model(model_file(configuration, random(11)), compile=False)
    model = through_keras_file(model, path.parent)
    model.get_layer("own").kernel.assign(np.ones((2, 3)))
    dl4j.save_model(model, path)
    with open_archive(path) as archive:
        written = archive.parameters().take((11,), "C", "float32")
    assert written.tolist() == [*random(11)[:2], *[1] * 6, *random(11)[8:]]
    model.get_layer("own").bias.assign(np.ones(3))
    with pytest.raises(ValueError, match="'own' have changed"):
        dl4j.save_model(model, path)


@once
def test_a_failed_write_leaves_the_old_file(path):
    path.write_text("precious")
    model = Recording("dtype_half_image").load(compile=False)
    model.weights[-1].assign(np.full(model.weights[-1].shape, 1e6))
    with pytest.raises(ValueError, match="too large for the network's HALF"):
        dl4j.save_model(model, path)
    assert (os.listdir(path.parent), path.read_text()) == ([path.name], "precious")


@once
def test_trained_gaps_of_a_dilated_deconvolution_are_not_dropped(path):
    layer = {
        "@class": "org.deeplearning4j.nn.conf.layers.Deconvolution2D",
        "nin": 1,
        "nout": 1,
        "kernelSize": [2, 2],
        "stride": [1, 1],
        "padding": [0, 0],
        "dilation": [2, 2],
        "activationFunction": "tanh",
    }
    model = dl4j.load_model(model_file(stack(layer), random(5)), compile=False)
    dl4j.save_model(model, path)
    assert json.loads(entries_of(path)["configuration.json"]) == stack(layer)
    with pytest.raises(ValueError, match="filled the gaps"):
        dl4j.save_model(randomize(model), path)


@pytest.mark.backends("jax", "torch")
def test_remembering_the_file_imports_no_other_backend():
    script = "import sys; from keras_prep import dl4j; dl4j.load_model(sys.argv[1]); "
    script += "sys.exit('tensorflow' in sys.modules)"
    subprocess.run([sys.executable, "-c", script, FOLDER / "updater_adam.zip"], check=True)
