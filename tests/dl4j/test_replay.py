"""On torch, a loaded network replays the operations of a shape that keeps coming."""

import keras
import numpy as np
import pytest

from keras_prep import dl4j
from keras_prep.dl4j.convert import registry
from tests.dl4j import files
from tests.dl4j.recordings import Recording, names, quiet
from tests.support import assert_close, random, to_numpy

pytestmark = [
    quiet,
    pytest.mark.backends("torch"),
    pytest.mark.filterwarnings("ignore:Time is folded"),
]
CALLS = 11
KERNEL, BIAS, X = random(3, 2), random(2, seed=1), random(4, 3, seed=2)


def warm(model, x):
    for _ in range(CALLS):
        model.predict_on_batch(x)
    return model


def dense():
    layer = files.layer("OutputLayer", "TanH", nin=3, nout=2, lossFn=files.java("LossMSE"))
    layer["iupdater"] = files.java("Sgd", learningRate=0.5)
    file = files.model_file(files.stack(layer), np.append(KERNEL.ravel("F"), BIAS))
    return warm(dl4j.load_model(file), X)


@pytest.mark.parametrize("name", names("conv_", "pool_", "graph_", "normalizer_")[::4])
def test_a_recording_from_other_data_gives_dl4js_outputs(name):
    recording = Recording(name)
    other = keras.tree.map_structure(np.ones_like, recording.inputs)
    outputs = warm(recording.load(compile=False), other).predict_on_batch(recording.inputs)
    assert_close(keras.tree.flatten(outputs), recording.outputs, recording.tolerance)


def test_a_replay_calls_no_layer(monkeypatch):
    model = dense()
    monkeypatch.delattr(keras.layers.Dense, "call")
    assert_close(model.predict_on_batch(-X), np.tanh(-X @ KERNEL + BIAS))
    assert_close(model.predict(np.tile(X, (2, 1)), 4, verbose=0)[4:], np.tanh(X @ KERNEL + BIAS))
    with pytest.raises(NotImplementedError):
        model.predict_on_batch(X[:3])


def test_a_replay_follows_the_weights_the_settings_and_hooks():
    model = dense()
    layer = model.layers[-1]
    model.train_on_batch(X, np.ones((4, 2)))
    kernel, bias = model.get_weights()
    assert np.abs(kernel - KERNEL).max() > 0.01
    assert_close(warm(model, X).predict_on_batch(X), np.tanh(X @ kernel + bias))
    layer.bias.assign(BIAS)
    assert_close(model.predict_on_batch(X), np.tanh(X @ kernel + BIAS))
    with keras.StatelessScope([(layer.kernel, KERNEL)]):
        assert_close(model.predict_on_batch(X), np.tanh(X @ KERNEL + BIAS))
    warm(model, X)
    layer.activation = keras.activations.linear
    assert_close(model.predict_on_batch(X), X @ kernel + BIAS)
    warm(model, X)
    layer.register_forward_hook(lambda *arguments: 2 * arguments[-1])
    assert_close(model.predict_on_batch(X), 2 * (X @ kernel + BIAS))


def test_steps_that_depend_on_the_data_are_not_replayed(monkeypatch):
    monkeypatch.setattr(keras.layers.Dense, "call", lambda _, x: x[:, :2] * to_numpy(x).max())
    assert_close(dense().predict_on_batch(2 * X), 4 * X[:, :2] * X.max())


def test_a_users_code_is_not_replayed(monkeypatch):
    monkeypatch.setattr(registry, "_ADDED", {})
    factors = [1.0]

    @dl4j.converter("Own")
    def own(node, x):
        return node.apply(keras.layers.Activation(lambda x: x * factors[0]), x)

    file = files.model_file(files.stack({"@class": "com.example.Own", "nin": 3}))
    model = warm(dl4j.load_model(file, compile=False), X)
    factors[0] = 3.0
    assert_close(model.predict_on_batch(X), 3 * X)
