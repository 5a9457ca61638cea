"""How the wrapper finds padding, and what it passes on to its layer and to later ones."""

import collections

import keras
import numpy as np
import pytest
from keras import layers, ops

from keras_prep import MaskZero
from tests.support import (
    assert_close,
    gradients,
    make_mask,
    mask_of,
    pad,
    random,
    randomize,
    to_numpy,
    with_mask,
)


def steps(*values, dtype="float32"):
    return np.array(values, dtype).reshape(1, -1, 1)


def running_sum(bias=0.0, **kwargs):
    return layers.SimpleRNN(
        1,
        activation=None,
        kernel_initializer="ones",
        recurrent_initializer="ones",
        bias_initializer=keras.initializers.Constant(bias),
        **kwargs,
    )


def sequential(*stack):
    return keras.Sequential([keras.Input((None, 1)), *stack])


def values(tensor):
    return to_numpy(tensor).ravel().tolist()


X = steps(1, 2, 0, 0)


def test_stacked_recurrences_before_and_after_saving(tmp_path):
    model = sequential(MaskZero(running_sum(return_sequences=True)), MaskZero(running_sum(), None))
    model.save(tmp_path / "model.keras")
    assert values(model(X)) == values(keras.saving.load_model(tmp_path / "model.keras")(X)) == [4]


def test_an_initial_state_does_not_hide_the_mask(tmp_path):
    x, state = keras.Input((None, 1)), keras.Input((1,))
    wrapper = MaskZero(running_sum(bias=1.0, return_state=True), mask_value=None)
    model = keras.Model([x, state], wrapper(layers.Masking()(x), initial_state=state))
    model.save(tmp_path / "model.keras")
    inputs = [np.concatenate([X, X * 0]), np.array([[0.0], [7.0]])]
    for candidate in (model, keras.saving.load_model(tmp_path / "model.keras")):
        output, final_state = candidate(inputs)
        assert values(output) == [5, 0]
        assert values(final_state) == [5, 7]


def test_the_gradient_reaches_the_initial_state():
    wrapper, row = MaskZero(layers.LSTM(2)), random(3, 3)
    x = pad([row], make_mask([3], 5, "gaps"))
    wrapper(x)
    randomize(wrapper)
    states = [random(1, 2), random(1, 2, seed=1)]
    assert_close(
        gradients(lambda *s: ops.sum(wrapper(x, initial_state=list(s))), states),
        gradients(lambda *s: ops.sum(wrapper.layer(row[None], initial_state=list(s))), states),
    )


def test_worked_examples():
    average = layers.GlobalAveragePooling1D
    backwards = MaskZero(running_sum(return_sequences=True, go_backwards=True))
    assert values(sequential(backwards, average())(X)) == [2.5]
    convolution = MaskZero(layers.Conv1D(1, 3, padding="same", kernel_initializer="ones"))
    assert values(sequential(convolution, average())(X)) == [3]
    x = keras.Input((None, 1))
    attended = layers.MultiHeadAttention(1, 1, kernel_initializer="zeros")(x, x)
    assert values(MaskZero(keras.Model(x, average()(layers.Add()([x, attended]))))(X)) == [1.5]
    assert values(MaskZero(layers.GlobalMaxPooling1D())(-X)) == [-1]
    normalized = MaskZero(layers.GroupNormalization(1, epsilon=1e-9))(steps(1, 3, 0, 0))
    assert_close(normalized, steps(-1, 1, 0, 0))


def test_a_layer_that_two_wrappers_share_is_shared_after_loading(tmp_path):
    x, layer = keras.Input((None, 1)), layers.Dense(2)
    model = randomize(keras.Model(x, MaskZero(layer)(x) + MaskZero(layer)(x * 2)))
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert len(loaded.weights) == 2
    assert_close(loaded(X), model(X))


@pytest.mark.parametrize("policy", ["float32", "mixed_float16"])
@pytest.mark.parametrize("loss", ["categorical_crossentropy", "sparse_categorical_crossentropy"])
def test_cross_entropy_is_that_of_the_real_steps(policy, loss):
    keras.config.set_dtype_policy(policy)
    head = layers.TimeDistributed(layers.Dense(4, "softmax", kernel_initializer="zeros"))
    labels = np.zeros((1, 4), int) if "sparse" in loss else np.eye(4)[None]
    per_step = keras.losses.get(loss)(labels, MaskZero(head)(X))
    assert np.isfinite(to_numpy(per_step)).all()
    assert_close(per_step[0, :2], np.full(2, np.log(4)), 1e-3)


def test_an_empty_row_keeps_cross_entropy_finite():
    model = MaskZero(keras.Sequential([layers.GlobalMaxPooling1D(), layers.Dense(4, "softmax")]))
    probabilities = model(X * 0)
    assert to_numpy(probabilities).max() < 1e-29
    assert_close(keras.losses.categorical_crossentropy(np.eye(4)[:1], probabilities), np.log([4]))


def test_a_resized_mask_survives_a_file(tmp_path):
    model = sequential(MaskZero(layers.MaxPooling1D(2), np.nan), layers.GlobalAveragePooling1D())
    model.save(tmp_path / "model.keras")
    x = steps(np.nan, 1, 2, np.nan, 3, 4, 5)
    assert values(keras.saving.load_model(tmp_path / "model.keras")(x)) == [3]


def test_a_loss_counts_real_steps_and_nan_padding_trains():
    model = sequential(MaskZero(running_sum(return_sequences=True), mask_value=np.nan))
    x = steps(1, 2, np.nan)
    assert values(mask_of(model(x))) == [True, True, False]
    model.compile("sgd", "mse")
    history = model.fit(x, steps(2, 4, 10), verbose=0)
    assert history.history["loss"] == pytest.approx([1.0])
    assert all(np.isfinite(weight).all() for weight in model.get_weights())


@pytest.mark.parametrize(
    ("policy", "x"),
    [
        ("mixed_float16", steps(1, -1000, -999.9)),
        ("mixed_float16", steps(1e-8, -70000, -99999)),
        ("mixed_bfloat16", steps(1, -1000, -999)),
        ("float32", steps(1, 16777216, 16777217, dtype="int32")),
        ("float32", steps(0, 1, 255, dtype="uint8")),
        ("float32", steps(1, -np.inf, np.inf)),
    ],
)
def test_padding_is_found_before_any_cast(policy, x):
    keras.config.set_dtype_policy(policy)
    mask_value = np.float64(-999.9) if x[0, -1, 0] == np.float32(-999.9) else x[0, -1, 0]
    wrapper = MaskZero(layers.Identity(), mask_value)
    inputs = keras.Input((None, 1), dtype=x.dtype.name)
    for call in (wrapper, keras.Model(inputs, wrapper(inputs))):
        assert values(mask_of(call(x))) == [True, True, False]


def test_a_step_is_padding_only_if_all_its_values_are_or_the_mask_says_so():
    x = np.array([[[0, 1], [0, 0], [2, 2]]], "float32")
    wrapper = MaskZero(layers.Identity(), 0.0)
    assert values(mask_of(wrapper(x))) == [True, False, True]
    assert values(mask_of(wrapper(x, mask=[[1.0, 1.0, 0.0]]))) == [True, False, False]
    assert values(mask_of(wrapper(with_mask(x, np.array([[0, 1, 1]]))))) == [False, False, True]


def test_channels_first_sequences():
    wrapper = MaskZero(layers.Conv1D(2, 2), data_format="channels_first")
    row = random(3, 4)
    x = pad([row], make_mask([3], 6, "left")).transpose(0, 2, 1)
    assert wrapper.compute_output_shape(x.shape) == (1, 2, 5)
    output = randomize(wrapper)(x)
    assert_close(to_numpy(output)[0, :, :2].T, wrapper.layer(row[None])[0])


def test_a_stateful_layer_carries_its_state_over_padding_until_reset():
    for layer in (running_sum(stateful=True), layers.RNN(running_sum().cell, stateful=True)):
        wrapper = MaskZero(layer)
        assert wrapper.stateful
        assert [values(wrapper(x)) for x in (X, X * 0, X)] == [[3], [0], [6]]
        wrapper.reset_state()
        assert values(wrapper(X)) == [3]


def test_trainable_reaches_the_layer_and_a_partly_frozen_model_stays_so():
    assert not MaskZero(layers.Dense(1), trainable=False).layer.trainable
    model = sequential(layers.Dense(1, trainable=False), layers.Dense(1, dtype="mixed_float16"))
    copy = MaskZero.from_config(MaskZero(model).get_config())
    assert [layer.trainable for layer in copy.layer.layers] == [False, True]
    assert [layer.compute_dtype for layer in copy.layer.layers] == ["float32", "float16"]


def test_the_dtype_policy_reaches_the_layer():
    wrapper = MaskZero(layers.Bidirectional(layers.GRU(2)), dtype="mixed_float16")
    assert keras.backend.standardize_dtype(wrapper(X).dtype) == "float16"
    for candidate in (wrapper, MaskZero.from_config(wrapper.get_config())):
        assert candidate.compute_dtype == candidate.layer.forward_layer.cell.compute_dtype
        assert (candidate.compute_dtype, candidate.variable_dtype) == ("float16", "float32")


def test_penalties_count_weights_once_and_real_steps_only():
    dense = layers.Dense(
        1,
        kernel_initializer="ones",
        bias_initializer="ones",
        kernel_regularizer=keras.regularizers.L2(0.5),
        activity_regularizer=keras.regularizers.L1(1.0),
    )
    wrapper = MaskZero(dense)
    wrapper(X)
    assert sorted(float(to_numpy(loss)) for loss in wrapper.losses) == [0.5, 5.0]


def test_constraints_hold_in_fit():
    dense = layers.Dense(1, kernel_initializer="ones", kernel_constraint="non_neg")
    model = sequential(MaskZero(dense))
    model.compile(keras.optimizers.SGD(1.0), "mse")
    model.fit(X, -X, verbose=0)
    assert values(dense.kernel) == [0]


def test_by_default_an_incoming_mask_decides_alone():
    model = sequential(MaskZero(layers.ReLU()), MaskZero(layers.GlobalAveragePooling1D()))
    assert values(model(steps(-1, 3, 0))) == [1.5]


@pytest.mark.filterwarnings("ignore:.*does not support masking")
def test_by_default_the_models_own_masking_gives_the_value():
    model = sequential(layers.Masking(-1.0), layers.GlobalMaxPooling1D())
    assert values(MaskZero(model)(steps(-3, 0, -1))) == [0]
    assert values(MaskZero(model)(steps(-3, -2, -1))) == [-2]


def test_a_value_for_each_input_and_an_ordered_dict(tmp_path):
    inputs = {name: keras.Input((None, 1), name=name) for name in ("b", "a")}
    model = keras.Model(inputs, ops.concatenate([ops.min(inputs[name], 1) for name in "ab"], 1))
    x = collections.OrderedDict(b=steps(5, np.nan), a=steps(-1, 0, 2))
    wrapper = MaskZero(model, {"a": ops.convert_to_tensor(-1.0), "b": np.nan})
    assert values(wrapper(x)) == values(MaskZero.from_config(wrapper.get_config())(x)) == [0, 5]


def test_a_mask_input_whose_ones_mark_padding():
    x, is_padding = keras.Input((None, 1)), keras.Input((None,), name="pad_mask")
    model = keras.Model([x, is_padding], ops.mean(x * (1 - is_padding[..., None]), 1))
    assert values(MaskZero(model)([steps(1, 0, 9), np.array([[0, 0, 1]], "float32")])) == [0.5]


def test_a_square_mask_input_moves_with_its_steps():
    x, allowed = keras.Input((None, 2)), keras.Input((None, None), dtype="bool")
    model = randomize(
        keras.Model([x, allowed], layers.MultiHeadAttention(1, 2)(x, x, attention_mask=allowed))
    )
    row, own = random(1, 3, 2), np.tri(3, dtype=bool)[None]
    padded = [np.pad(row, [(0, 0), (2, 0), (0, 0)]), np.pad(own, [(0, 0), (2, 0), (2, 0)])]
    assert_close(MaskZero(model)(padded)[:, 2:], model([row, own]))


def test_a_clone_keeps_a_layer_shared_and_makes_new_weights():
    x, layer = keras.Input((None, 1)), layers.Dense(2)
    clone = keras.models.clone_model(keras.Model(x, [MaskZero(layer)(x), MaskZero(layer)(x)]))
    assert len(clone.weights) == 2
    assert not set(map(id, clone.weights)) & set(map(id, layer.weights))


def test_a_compiled_model_inside_does_not_hide_the_outer_metrics():
    inner = sequential(layers.GlobalMaxPooling1D(), layers.Dense(1, kernel_initializer="ones"))
    inner.compile("sgd", "mse", metrics=["mae"])
    inner.evaluate(X, np.zeros(1), verbose=0)
    model = sequential(MaskZero(inner))
    model.compile("sgd", "mse", metrics=["mae"])
    assert model.evaluate(X, np.zeros(1), verbose=0) == [4, 2]


@pytest.mark.backends("tensorflow")
@pytest.mark.parametrize("pools", [False, True])
def test_a_confidently_wrong_step_keeps_its_logits(pools, always_packing):
    head = layers.Dense(
        2,
        "softmax",
        kernel_initializer="zeros",
        bias_initializer=keras.initializers.Constant([30, 0]),
    )
    output = MaskZero(sequential(*[layers.GlobalMaxPooling1D()] * pools, head))(steps(0, 1))
    loss = keras.losses.sparse_categorical_crossentropy(np.ones(output.shape[:-1]), output)
    assert values(loss)[-1] == pytest.approx(30)


@pytest.mark.parametrize(
    "head",
    [
        lambda x: layers.Softmax()(x),
        lambda x: (ops.softmax(x) + ops.softmax(-x)) / 2,
        lambda x: ops.exp(x) / ops.sum(ops.exp(x), -1, keepdims=True),
    ],
)
def test_cross_entropy_is_finite_after_any_softmax(head):
    x = keras.Input((None, 1))
    output = MaskZero(keras.Model(x, head(layers.Dense(4)(x))))(X)
    assert np.isfinite(values(keras.losses.categorical_crossentropy(np.eye(4)[None], output))).all()


@pytest.mark.parametrize(
    "make",
    [
        lambda: layers.Bidirectional(
            layers.GRU(2, return_sequences=True, activity_regularizer="l2")
        ),
        lambda: layers.MultiHeadAttention(1, 2, activity_regularizer="l2"),
        lambda: layers.TimeDistributed(
            keras.Sequential([layers.Dense(2, activity_regularizer="l1")])
        ),
        lambda: layers.Dense(2, activity_regularizer=lambda y: ops.mean(ops.abs(y))),
    ],
)
def test_inner_penalties_are_those_of_the_row_alone(make):
    layer, row = make(), random(3, 2)
    wrapper, x = MaskZero(layer), pad([row], make_mask([3, 0], 5, "gaps"))
    wrapper(x)
    randomize(wrapper)(x)
    penalty = sum(to_numpy(wrapper.losses))
    layer(*[row[None]] * (1 + isinstance(layer, layers.MultiHeadAttention)))
    assert penalty == pytest.approx(sum(to_numpy(layer.losses)), rel=1e-5)


@pytest.mark.backends("tensorflow", "torch")
def test_double_precision_stays():
    layer, x = layers.GRU(2, dtype="float64"), X.astype("float64")
    assert MaskZero(layer)(x).dtype == layer(x).dtype


@pytest.mark.filterwarnings("ignore:.*does not support masking")
def test_a_mask_for_a_span_is_not_taken_for_padding():
    def model(mask_zero):
        ids, span = keras.Input((None,), dtype="int32"), keras.Input((None,), name="entity_mask")
        x = layers.Conv1D(2, 3, padding="same")(layers.Embedding(9, 2, mask_zero=mask_zero)(ids))
        return randomize(keras.Model([ids, span], ops.sum(x * span[..., None], 1)))

    stock, x = model(True), [np.array([[3, 4, 5, 0]]), np.array([[0, 1, 0, 0]], "float32")]
    assert_close(MaskZero(stock)(x), stock([each[:, :3] for each in x]))
    with pytest.raises(ValueError, match="whether the input 'entity_mask'"):
        MaskZero(model(False))(x)
