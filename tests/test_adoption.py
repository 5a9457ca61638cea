"""What someone with a trained Keras model does with it, once it is wrapped."""

import copy
import os
import pickle
import shutil
import subprocess
import sys

import keras
import numpy as np
import pytest
from keras import layers

import keras_prep as kp
from tests.support import assert_close, make_mask, pad, random, randomize, to_numpy

ROWS = [random(n, 3, seed=n) for n in (5, 3)]
X = pad(ROWS, make_mask((5, 3), 6, "gaps"), np.nan)


def stock():
    inputs = keras.Input((None, 3))
    x = layers.BatchNormalization()(layers.Conv1D(2, 3, strides=2, padding="same")(inputs))
    x = layers.GlobalMaxPooling1D(name="pool")(x)
    return keras.Model(inputs, layers.Dense(1)(x), name="network")


def whole(network):
    inputs = keras.Input((None, 3))
    return keras.Model(inputs, kp.MaskZero(network, np.nan, name="exact")(inputs))


def layer_by_layer(network):
    first, *others = network.layers[1:-1]
    wrapped = [kp.MaskZero(first, np.nan), *(kp.MaskZero(layer, None) for layer in others)]
    return keras.Sequential([keras.Input((None, 3)), *wrapped, network.layers[-1]])


each_way = pytest.mark.parametrize("wrap", [whole, layer_by_layer])


@pytest.fixture
def trained():
    return randomize(stock())


@pytest.fixture
def expected(trained):
    return np.concatenate([to_numpy(trained(row[None])) for row in ROWS])


@each_way
def test_wrapping_keeps_the_very_weights_in_their_order(wrap, trained, expected):
    model = wrap(trained)
    assert list(map(id, model.weights)) == list(map(id, trained.weights))
    assert_close(model(X), expected)


def test_a_weights_file_of_the_stock_model_loads_through_the_wrapper(trained, expected, tmp_path):
    trained.save_weights(tmp_path / "stock.weights.h5")
    model = whole(stock())
    model.get_layer("exact").layer.load_weights(tmp_path / "stock.weights.h5")
    assert_close(model(X), expected)


@each_way
def test_a_weights_file(wrap, trained, expected, tmp_path):
    wrap(trained).save_weights(tmp_path / "model.weights.h5")
    model = wrap(stock())
    model.load_weights(tmp_path / "model.weights.h5")
    assert_close(model(X), expected)


@each_way
@pytest.mark.parametrize("recursive", [False, True])
def test_a_clone_has_weights_of_its_own(wrap, recursive, trained, expected):
    model = wrap(trained)
    clone = keras.models.clone_model(model, recursive=recursive)
    assert not set(map(id, clone.weights)) & set(map(id, model.weights))
    clone.set_weights(model.get_weights())
    assert_close(clone(X), expected)


def test_a_clone_function_wraps_chosen_layers_and_keeps_their_weights(trained, expected):
    def wrap(layer):
        mask_value = np.nan if isinstance(layer, layers.Conv1D) else None
        return layer if isinstance(layer, layers.Dense) else kp.MaskZero(layer, mask_value)

    assert_close(keras.models.clone_model(trained, clone_function=wrap)(X), expected)


@pytest.mark.parametrize("duplicate", [lambda x: pickle.loads(pickle.dumps(x)), copy.deepcopy])
def test_pickling_and_copying(duplicate, trained, expected):
    model = whole(trained)
    assert_close(duplicate(model)(X), expected)
    assert_close(duplicate(model.get_layer("exact"))(X), expected)


def test_checkpoints_hold_the_trained_model(trained, expected, tmp_path):
    model = whole(trained)
    model.compile("adam", "mse")
    callbacks = [
        keras.callbacks.ModelCheckpoint(tmp_path / "all.keras"),
        keras.callbacks.ModelCheckpoint(tmp_path / "only.weights.h5", save_weights_only=True),
    ]
    model.fit(X, np.ones(2), epochs=2, callbacks=callbacks, verbose=0)
    assert not np.allclose(to_numpy(model(X)), expected)

    restored = keras.saving.load_model(tmp_path / "all.keras")
    assert_close(restored(X), model(X))
    assert_close(restored.optimizer.variables, model.optimizer.variables)
    rebuilt = whole(stock())
    rebuilt.compile("adam", "mse")
    rebuilt.optimizer.build(rebuilt.trainable_variables)
    rebuilt.load_weights(tmp_path / "only.weights.h5")
    assert_close(rebuilt(X), model(X))


def test_the_summary_counts_each_weight_once(trained, capsys):
    whole(trained).summary(line_length=100)
    printed = capsys.readouterr().out
    assert "exact (MaskZero)" in printed
    assert f"Total params: {trained.count_params()} " in printed


@pytest.mark.skipif(not shutil.which("dot") and "CI" not in os.environ, reason="Needs Graphviz")
def test_the_plot_shows_the_wrapped_model(trained, tmp_path):
    model = whole(trained)
    keras.utils.plot_model(model, tmp_path / "model.png", show_shapes=True, dpi=20)
    assert (tmp_path / "model.png").read_bytes().startswith(b"\x89PNG")
    assert "MaskZero" in keras.utils.model_to_dot(model).to_string()


def test_a_file_names_the_package_that_was_not_imported(trained, tmp_path):
    whole(trained).save(tmp_path / "model.keras")
    load = "import sys, keras; keras.saving.load_model(sys.argv[1])"
    command = [sys.executable, "-c", load, tmp_path / "model.keras"]
    error = subprocess.run(command, capture_output=True, text=True).stderr
    # docs/adopting.md tells users to look for these.
    assert "Could not locate class 'MaskZero'" in error
    assert "keras_prep>MaskZero" in error
