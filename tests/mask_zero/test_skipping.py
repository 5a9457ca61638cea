"""Running on the real steps alone, on batches wide enough for several tiles and length groups."""

import keras
import numpy as np
import pytest
from keras import layers, ops

import keras_prep as kp
from keras_prep.packing import Packing
from tests.mask_zero import laws
from tests.support import (
    assert_close,
    gradients,
    gradients_and_extras,
    make_mask,
    pad,
    random,
    randomize,
    to_numpy,
)

LENGTHS = (70, 9, 33, 9)


@pytest.fixture(autouse=True)
def _packs(always_packing, monkeypatch):
    """Fails a test in which no layer has run on a table."""
    original, calls = Packing.map, []
    monkeypatch.setattr(Packing, "map", lambda *a, **k: calls.append(1) or original(*a, **k))
    yield
    assert calls


def model_of(body, **input_options):
    x = keras.Input((None, 3), **input_options)
    return randomize(keras.Model(x, body(x)))


def rows_of(lengths=LENGTHS):
    return [random(n, 3, seed=i) for i, n in enumerate(lengths)]


def batch_of(rows):
    return pad(rows, make_mask(list(map(len, rows)), 72, "left"))


def convolutions(x):
    x = layers.Conv1D(4, 4, 2, "same", activation="tanh")(x)
    x = layers.Conv1D(3, 3, padding="causal", dilation_rate=2)(x)
    x = layers.DepthwiseConv1D(2, padding="same")(layers.Conv1D(3, 2, 3, use_bias=False)(x))
    return x, layers.GlobalAveragePooling1D()(layers.Dense(2)(x))


def attention(x):
    x = layers.LayerNormalization(epsilon=0.1)(layers.Dense(4)(x))
    shorter = layers.Conv1D(4, 2, 2, "causal")(x)
    x += layers.MultiHeadAttention(2, 2, 3, dropout=0.1)(x, shorter, use_causal_mask=True)
    x += layers.MultiHeadAttention(2, 2)(x, x, use_causal_mask=True)
    return layers.GlobalMaxPooling1D()(x)


@pytest.mark.parametrize("body", [convolutions, attention])
def test_padding_is_invisible(body):
    model = model_of(body)
    rows = rows_of((*LENGTHS, 600) if body is convolutions else LENGTHS)
    laws.assert_padding_is_invisible(model, kp.wrap(model), rows)


def test_batch_statistics_cover_all_real_steps_at_once():
    dense, norm, rows = layers.Dense(2), layers.BatchNormalization(momentum=0.5), rows_of()
    wrapped = kp.wrap(model_of(lambda x: norm(dense(x))))
    start, steps = wrapped.get_weights(), np.concatenate(rows)[None]
    stock = keras.Sequential([dense, norm])
    trained = []
    for model, x in ((stock, steps), (wrapped, batch_of(rows))):
        wrapped.set_weights(start)
        model.compile(keras.optimizers.SGD(0.1), "mse")
        model.fit(x, np.ones((*x.shape[:2], 2)), verbose=0)
        trained.append(wrapped.get_weights())
    assert_close(*trained)
    wrapped.fit(0 * x, np.ones((*x.shape[:2], 2)), verbose=0)
    assert_close(wrapped.get_weights(), trained[0])


def test_a_softmax_is_trained_on_its_real_steps():
    convolution, rows = layers.Conv1D(4, 2, padding="causal"), rows_of([70])
    model = model_of(lambda x: layers.Softmax()(layers.Dense(4)(convolution(x))))
    labels, start = np.arange(70) % 4, model.get_weights()
    mask = make_mask([70, 0], 90, "gaps")
    results = []
    for each, x, y in (
        (model, rows[0][None], labels[None]),
        (kp.wrap(model), pad(rows, mask), pad([labels], mask, -1)),
    ):
        model.set_weights(start)
        each.compile(keras.optimizers.SGD(0.5), "sparse_categorical_crossentropy", metrics=["acc"])
        history = each.fit(x, y, verbose=0).history
        results.append([np.array(history["loss"] + history["acc"]), model.get_weights()])
    assert_close(*results)


def test_a_batch_with_no_real_step_has_no_gradient():
    def body(x):
        h = layers.Dense(2, use_bias=False)(x)
        return h / ops.sqrt(ops.sum(h * h, -1, keepdims=True)) + ops.norm(h, axis=-1, keepdims=True)

    wrapped = kp.wrap(model_of(body))
    found = gradients(
        lambda x: ops.sum(wrapped(x)), [np.zeros((2, 9, 3), "float32")], wrapped.weights
    )
    assert not any(gradient.any() for gradient in found)


@pytest.mark.backends("jax")
def test_float8_statistics_are_those_of_the_whole_batch():
    def trained(wrap):
        dense = layers.EinsumDense("abc,cd->abd", (None, 2))
        model = model_of(lambda x: dense(layers.Dense(3)(x)))
        dense.quantize("float8")
        model = wrap(model)
        model.compile("sgd", "mse")
        model.train_on_batch(random(2, 40, 3), random(2, 40, 2))
        return model.get_weights()

    assert_close(trained(kp.wrap), trained(lambda model: model), 1e-4)


@pytest.mark.backends("tensorflow")
def test_a_table_of_positions_in_a_graph_of_free_sizes():
    import tensorflow as tf

    x, positions = keras.Input((72, 3)), random(72, 2)
    model, (row,) = randomize(keras.Model(x, layers.Dense(2)(x) + positions)), rows_of([72])
    graph = tf.function(kp.wrap(model), input_signature=[tf.TensorSpec((None, None, 3))])
    assert_close(graph(batch_of([row[:9]]))[0, -9:], model(row[None])[0, :9])


@pytest.mark.backends("tensorflow")
def test_a_saved_model_that_is_traced_first_keeps_its_tables(tmp_path):
    import tensorflow as tf

    model, rows = model_of(attention), rows_of()
    wrapped, archive = kp.wrap(model), keras.export.ExportArchive()
    signature = [tf.TensorSpec((None, None, 3))]
    traced = tf.function(wrapped).get_concrete_function(*signature)
    archive.track(wrapped)
    archive.add_endpoint("serve", lambda batch: traced(batch), signature)
    archive.write_out(tmp_path, verbose=False)
    restored = tf.saved_model.load(tmp_path)
    functions = restored.serve.concrete_functions[0].graph.as_graph_def().library.function
    assert "UnsortedSegmentMax" in {node.op for each in functions for node in each.node_def}
    assert_close(restored.serve(batch_of(rows)), np.concatenate([model(r[None]) for r in rows]))


def test_equal_steps_share_the_gradient_of_their_maximum():
    dense = layers.Dense(2)
    wrapped = kp.wrap(model_of(lambda x: layers.GlobalMaxPooling1D()(dense(x))))
    x = pad([np.ones((11, 3), "float32")], mask := make_mask([11], 40))
    (gradient,) = gradients(lambda x: ops.sum(wrapped(x)), [x])
    assert_close(gradient, mask[..., None] * to_numpy(dense.kernel).sum(1) / 11)


def test_dropout_draws_anew_for_every_step_and_its_gradient_keeps_the_draw():
    dense = layers.Dense(3, use_bias=False)
    wrapped = kp.wrap(model_of(lambda x: layers.Dropout(0.5)(dense(x))))
    dense.kernel.assign(np.eye(3))
    x = pad([np.ones((n, 3), "float32") for n in (700, 324)], mask := make_mask((700, 324), 1024))

    def twice(x):
        first, second = wrapped(x, training=True), wrapped(x, training=True)
        return ops.sum(first), (first, second)

    (gradient,), (first, second) = gradients_and_extras(twice, [x])
    assert_close(gradient, first)
    assert set(np.unique(first)) == {0, 2}
    assert np.abs([first[mask].mean() - 1, np.abs(first - second)[mask].mean() - 1]).max() < 0.1
    assert len(np.unique(first[mask].reshape(-1, 16 * 3), axis=0)) == 64


def test_attention_drops_other_scores_in_every_row():
    attend = layers.MultiHeadAttention(1, 2, dropout=0.5)
    wrapped = kp.wrap(model_of(lambda x: attend(x, x)))
    x = batch_of(rows_of([70]) * 4)
    _, y = gradients_and_extras(lambda x: (ops.sum(x), wrapped(x, training=True)), [x])
    assert len(np.unique(y, axis=0)) == 4


def test_mixed_precision():
    policy = {"dtype": "mixed_bfloat16"}
    model = model_of(lambda x: layers.Dense(2, **policy)(layers.Conv1D(2, 2, **policy)(x)))
    (row,) = rows_of([70])
    y = kp.wrap(model).predict_on_batch(pad([row], make_mask([70], 80)))
    expected = model.predict_on_batch(row[None])
    assert y.dtype == expected.dtype
    assert_close(y[:, :69].astype("float32"), expected.astype("float32"), 2**-5)


@pytest.mark.backends("jax")
def test_forward_mode_second_derivatives_and_vmap():
    import jax

    model = model_of(
        lambda x: layers.GlobalAveragePooling1D()(layers.Conv1D(2, 2, activation="tanh")(x))
    )
    wrapped, (row,), direction = kp.wrap(model), rows_of([9]), random(9, 3, seed=7)

    def derivatives(loss):
        slope = jax.jvp(loss, [row], [direction])[1]
        curvature = jax.grad(lambda row: (jax.grad(loss)(row) * direction).sum())(row)
        return slope, curvature, jax.vmap(jax.grad(loss))(np.stack([row, direction]))

    def padded(row):
        return wrapped(jax.numpy.pad(row[None], [(0, 1), (2, 30), (0, 0)]))[0].sum()

    actual = jax.jit(lambda: derivatives(padded))()
    assert_close(actual, jax.jit(lambda: derivatives(lambda row: model(row[None]).sum()))())
