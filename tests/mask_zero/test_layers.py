"""The contract around single layers."""

import keras
import numpy as np
import pytest
from keras import layers, ops

import keras_prep as kp
from keras_prep.internals.quirks import REPEATS_EDGES
from tests.mask_zero.exactness import assert_exact
from tests.support import (
    BACKEND,
    assert_close,
    make_mask,
    mask_of,
    pad,
    random,
    randomize,
    to_numpy,
)


class ProjectingCell(keras.Layer):
    """Its output is not its state, and has another width."""

    state_size, output_size = 2, 4

    def build(self, input_shape):
        self.kernel = self.add_weight(shape=(input_shape[-1] + 2, 2))

    def call(self, inputs, states):
        state = ops.tanh(ops.concatenate([inputs, states[0]], -1) @ self.kernel)
        return ops.concatenate([state * 2, state + 1], -1), [state]


class PositionAware(keras.Layer):
    def call(self, inputs, mask=None):
        return inputs + ops.cumsum(ops.ones_like(inputs), axis=1)


class MaskedTotal(keras.Layer):
    def call(self, inputs, mask=None):
        inputs = ops.cos(inputs)
        return ops.sum(inputs if mask is None else ops.where(mask[..., None], inputs, 0), axis=1)


def both(layer, **kwargs):
    return layers.Bidirectional(layer, **kwargs)


KEEP_POSITIONS = {
    "lstm": lambda: layers.LSTM(2, return_sequences=True, return_state=True),
    "cell": lambda: layers.RNN(ProjectingCell(), return_sequences=True),
    "bidirectional": lambda: both(layers.GRU(2, return_sequences=True, return_state=True)),
    "bidirectional_unmerged": lambda: both(
        layers.SimpleRNN(2, return_sequences=True), merge_mode=None
    ),
    "dense": lambda: layers.Dense(2, "tanh"),
    "einsum": lambda: layers.EinsumDense("abc,cde->abde", (None, 2, 2), bias_axes="e"),
    "time_distributed": lambda: layers.TimeDistributed(layers.Dense(2)),
    "conv_same": lambda: layers.Conv1D(2, 4, padding="same", dilation_rate=2),
    "conv_causal": lambda: layers.Conv1D(2, 3, padding="causal", dilation_rate=2),
    "average_same": lambda: layers.AveragePooling1D(4, 1, "same"),
    "layer_norm": layers.LayerNormalization,
    "layer_norm_over_time": lambda: layers.LayerNormalization([1, 2], center=False, scale=False),
    "group_norm": lambda: layers.GroupNormalization(3),
    "unit_norm_over_time": lambda: layers.UnitNormalization(1),
    "softmax": layers.Softmax,
    "softmax_over_time": lambda: layers.Softmax(1),
    "reshape": lambda: layers.Reshape((-1, 3, 1)),
    "lambda": lambda: layers.Lambda(lambda x: x - ops.mean(x, 1, True), output_shape=(None, 3)),
    "takes_mask": PositionAware,
    "reverse": lambda: kp.ReverseTimeSeries(use_mask=False),
}
LEFT_ALIGNED = {
    "lstm_backwards": lambda: layers.LSTM(2, return_sequences=True, go_backwards=True),
    "bidirectional_backwards": lambda: both(
        layers.SimpleRNN(2, return_sequences=True, go_backwards=True),
        backward_layer=layers.SimpleRNN(2, return_sequences=True),
        merge_mode="mul",
    ),
    "conv_strided_same": lambda: layers.Conv1D(2, 5, strides=3, padding="same"),
    "conv_strided_causal": lambda: layers.Conv1D(2, 3, strides=2, padding="causal"),
    "separable": lambda: layers.SeparableConv1D(2, 3, strides=2, padding="same"),
    "depthwise": lambda: layers.DepthwiseConv1D(2, strides=4, padding="same", depth_multiplier=2),
    "transposed_same": lambda: layers.Conv1DTranspose(2, 3, strides=2, padding="same"),
    "transposed_valid": lambda: layers.Conv1DTranspose(2, 2, strides=3),
    "max_same": lambda: layers.MaxPooling1D(3, 2, "same"),
    "average_strided_same": lambda: layers.AveragePooling1D(5, 3, "same"),
    "zero_padding": lambda: layers.ZeroPadding1D((1, 2)),
    "up_sampling": lambda: layers.UpSampling1D(3),
}
if BACKEND != "tensorflow":  # There the stock layer runs on some CPUs only.
    LEFT_ALIGNED["transposed_dilated"] = lambda: layers.Conv1DTranspose(2, 3, dilation_rate=2)
NEED_FOUR_STEPS = {
    "conv_valid": lambda: layers.Conv1D(2, 2, dilation_rate=3),
    "conv_strided_valid": lambda: layers.Conv1D(2, 4, strides=2),
    "max_valid": lambda: layers.MaxPooling1D(4, 3),
    "average_valid": lambda: layers.AveragePooling1D(4),
    "cropping": lambda: layers.Cropping1D((1, 2)),
}
POOLED = {
    "gru": lambda: layers.GRU(2),
    "lstm_zero_output": lambda: layers.LSTM(2, zero_output_for_mask=True),
    "simple_backwards": lambda: layers.SimpleRNN(2, go_backwards=True),
    "bidirectional_cell": lambda: both(layers.RNN(layers.GRUCell(2)), merge_mode="ave"),
    "projecting_cell": lambda: layers.RNN(ProjectingCell()),
    "stacked_cells": lambda: layers.RNN([layers.SimpleRNNCell(4), layers.GRUCell(2)]),
    "global_average": lambda: layers.GlobalAveragePooling1D(keepdims=True),
    "global_max": layers.GlobalMaxPooling1D,
    "takes_mask": MaskedTotal,
}


@pytest.mark.parametrize("name", KEEP_POSITIONS)
def test_an_output_with_a_step_for_each_step_keeps_its_positions(name):
    by_length = REPEATS_EDGES and name == "average_same"
    mask, output_masks = assert_exact(KEEP_POSITIONS[name](), (5,), by_length=by_length)
    np.testing.assert_array_equal(output_masks[0], mask)


@pytest.mark.parametrize("name", LEFT_ALIGNED)
def test_any_other_sequence_is_left_aligned(name):
    lengths = (4,) if "backwards" in name else (1, 5, 6)
    by_length = REPEATS_EDGES and name == "average_strided_same"
    _, output_masks = assert_exact(LEFT_ALIGNED[name](), lengths, by_length=by_length)
    assert (np.diff(output_masks[0].astype(int)) <= 0).all()


@pytest.mark.parametrize("name", NEED_FOUR_STEPS)
def test_a_row_shorter_than_the_window_is_lengthened_with_zeros(name):
    layer = NEED_FOUR_STEPS[name]()
    assert_exact(layer, lengths=(4, 9))
    rows, wrapper = [random(1, 3), random(3, 3)], kp.MaskZero(layer)
    expected = layer(pad(rows, make_mask((1, 3), 4)))
    for steps in (3, 7):
        output = wrapper(pad(rows, make_mask((1, 3), steps, "left")))
        assert_close(to_numpy(output)[mask_of(output)], expected[:, 0])
    assert wrapper.shortest_length == 4


@pytest.mark.parametrize("name", POOLED)
def test_an_output_with_no_time_axis_has_no_mask(name):
    _, output_masks = assert_exact(POOLED[name](), lengths=(5,))
    assert not output_masks


@pytest.mark.parametrize(
    ("make", "features"),
    [
        (lambda: layers.ConvLSTM1D(2, 2, return_sequences=True, return_state=True), (3, 2)),
        (lambda: layers.ConvLSTM2D(1, 2, padding="same"), (2, 3, 1)),
        (lambda: layers.Permute((1, 3, 2)), (3, 2)),
        (lambda: layers.TimeDistributed(layers.Flatten()), (3, 2)),
        (lambda: layers.GroupNormalization(2), (3, 4)),
    ],
    ids=["conv_lstm_1d", "conv_lstm_2d", "permute", "flatten_features", "group_norm"],
)
def test_steps_with_several_axes(make, features):
    assert_exact(make(), lengths=(3,), features=features)


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (lambda: layers.MultiHeadAttention(2, 2), {}),
        (lambda: layers.MultiHeadAttention(2, 2, dropout=0.5), {"use_causal_mask": True}),
        (lambda: layers.GroupQueryAttention(2, 2, 1), {}),
        (lambda: layers.Attention(use_scale=True), {"use_causal_mask": True}),
        (layers.AdditiveAttention, {}),
    ],
    ids=["multi_head", "causal", "grouped", "dot", "additive"],
)
def test_self_attention(make, options):
    layer = make()

    def alone(x, **kwargs):
        takes_list = isinstance(layer, layers.Attention)
        return layer([x, x], **kwargs) if takes_list else layer(x, x, **kwargs)

    assert_exact(layer, lengths=(5,), alone=alone, **options)


def test_attention_to_another_sequence():
    queries, values = [random(3, 2), random(1, 2)], [random(2, 4), random(5, 4, seed=1)]
    query_mask, value_mask = make_mask((3, 1), 4, "left"), make_mask((2, 5), 6, "gaps")
    inputs = [pad(queries, query_mask, np.nan), pad(values, value_mask, np.nan)]
    wrapper = kp.MaskZero(layers.MultiHeadAttention(2, 2), np.nan)
    wrapper(inputs)
    output = randomize(wrapper)(inputs)
    alone = [wrapper.layer(q[None], v[None])[0] for q, v in zip(queries, values, strict=True)]
    np.testing.assert_array_equal(mask_of(output), query_mask)
    assert_close(to_numpy(output)[query_mask], np.concatenate(to_numpy(alone)))


def test_every_stock_activation():
    names = [n for n in dir(keras.activations) if n[0] != "_"]
    x = pad([random(3, 4)], mask := make_mask([3], 5, "gaps"), np.nan)
    for name in set(names) - {"get", "serialize", "deserialize", "threshold"}:
        layer = layers.Activation(name)
        assert_close(to_numpy(kp.MaskZero(layer, np.nan)(x))[mask], layer(x[mask]))


def test_embedding_takes_one_id_per_step():
    wrapper = kp.MaskZero(layers.Embedding(5, 2), mask_value=-1)
    output = wrapper(np.array([[3, -1, 0]]))
    table = wrapper.get_weights()[0]
    assert_close(output, np.array([[table[3], [0, 0], table[0]]], "float32"))
    assert mask_of(output).tolist() == [[True, False, True]]


def test_flatten_gives_the_real_steps_then_zeros():
    output = kp.MaskZero(layers.Flatten())(np.array([[[0, 0], [1, 2], [0, 0], [3, 4]]], "float32"))
    assert to_numpy(output).tolist() == [[1, 2, 3, 4, 0, 0, 0, 0]]
    assert mask_of(output) is None


def test_layer_normalization_gives_the_first_weights_to_the_first_real_steps():
    row, mask = random(2, 3), make_mask([2], 4, "left")
    wrapper = kp.MaskZero(layers.LayerNormalization([1, 2]))
    wrapper.build((1, 4, 3))
    gamma, beta = randomize(wrapper).get_weights()
    expected = (row - row.mean()) / np.sqrt(row.var() + 1e-3) * gamma[:2] + beta[:2]
    assert_close(to_numpy(wrapper(pad([row], mask)))[mask], expected)


@pytest.mark.parametrize(
    ("features", "options"),
    [
        ((3,), {}),
        ((1,), {}),
        ((2, 3), {"axis": 2, "center": False}),
        ((3,), {"synchronized": BACKEND == "tensorflow"}),
        ((3,), {"renorm": True}),
    ],
)
def test_batch_statistics_come_from_real_steps(features, options):
    rows = [random(n, *features, seed=n) + 2 for n in (4, 0, 2)]
    mask = make_mask((4, 0, 2), 6, "gaps")
    inner, stock = (layers.BatchNormalization(momentum=0.6, **options) for _ in range(2))
    wrapper = kp.MaskZero(inner, np.nan)
    wrapper.build((None, None, *features))
    stock.build((None, None, *features))
    stock.set_weights(randomize(wrapper).get_weights())
    for training in (True, False):
        expected = stock(np.concatenate(rows)[None], training=training)[0]
        assert_close(to_numpy(wrapper(pad(rows, mask, np.nan), training=training))[mask], expected)
        assert_close(wrapper.weights, stock.weights)


@pytest.mark.parametrize("renorm", [False, True])
def test_a_batch_of_empty_rows_leaves_the_moving_statistics(renorm):
    wrapper = kp.MaskZero(layers.BatchNormalization(renorm=renorm))
    wrapper.build((None, None, 2))
    before = randomize(wrapper).get_weights()
    assert not to_numpy(wrapper(np.zeros((2, 3, 2), "float32"), training=True)).any()
    assert_close(wrapper.weights, before, 0)


def test_batch_statistics_of_a_table_of_real_steps(always_packing):
    rows, mask = [random(4, 3) + 2, random(2, 3)], make_mask((4, 0, 2), 6, "gaps")
    model = keras.Sequential(
        [keras.Input((None, 3)), layers.Dense(2), layers.BatchNormalization(momentum=0.6)]
    )
    wrapper, stock = kp.MaskZero(randomize(model), np.nan), keras.models.clone_model(model)
    stock.set_weights(model.get_weights())
    output = wrapper(pad(rows, mask, np.nan), training=True)
    assert_close(to_numpy(output)[mask], stock(np.concatenate(rows)[None], training=True)[0])
    assert not to_numpy(wrapper(np.full((2, 3, 3), np.nan, "float32"), training=True)).any()
    assert_close(model.weights, stock.weights)


def test_time_distributed_takes_the_statistics_of_each_step():
    rows, mask = (
        [random(2, 3), random(1, 3, seed=1), random(2, 3, seed=2)],
        make_mask((2, 1, 2), 3, "left"),
    )
    inner, stock = (layers.BatchNormalization(momentum=0.6) for _ in range(2))
    output = to_numpy(kp.MaskZero(layers.TimeDistributed(inner))(pad(rows, mask), training=True))
    assert_close(
        output[[0, 1, 2], [1, 2, 1]], stock(np.stack([row[0] for row in rows]), training=True)
    )
    assert_close(output[[0, 2], 2], stock(np.stack([rows[0][1], rows[2][1]]), training=True))
    assert_close(inner.weights, stock.weights)


def test_a_query_whose_window_holds_no_key():
    layer, queries, values = (
        layers.MultiHeadAttention(2, 2, sliding_window=2),
        random(1, 6, 3),
        random(2, 3),
    )
    padded = pad([values], make_mask([2], 6, "gaps"))
    assert_close(kp.MaskZero(layer)([queries, padded]), layer(queries, values[None]))


@pytest.mark.parametrize(
    "make",
    [
        lambda: layers.LSTM(2, return_sequences=True, return_state=True),
        lambda: layers.GRU(2, zero_output_for_mask=True),
        lambda: layers.GRU(2, return_sequences=True, go_backwards=True),
        lambda: layers.SimpleRNN(2, go_backwards=True, zero_output_for_mask=True),
        lambda: both(layers.SimpleRNN(2, return_sequences=True)),
    ],
)
@pytest.mark.filterwarnings("ignore:.*does not support masking")
def test_real_steps_that_the_model_masks_itself_are_treated_as_keras_does(make):
    x = keras.Input((None, 3))
    model = randomize(keras.Model(x, make()(layers.Masking()(x))))
    row = random(6, 3) * np.array([[0], [1], [0], [1], [1], [0]], "float32")
    outputs = kp.MaskZero(model, np.nan)(pad([row], make_mask([6], 8), np.nan))
    for got, wanted in zip(*map(keras.tree.flatten, (outputs, model(row[None]))), strict=True):
        assert_close(got[:, : wanted.shape[1]], wanted)
