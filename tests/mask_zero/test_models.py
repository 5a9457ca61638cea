"""The contract around whole models."""

import keras
import numpy as np
import pytest
from keras import layers, ops

import keras_prep as kp
from tests.mask_zero.exactness import assert_exact
from tests.support import (
    assert_close,
    make_mask,
    mask_of,
    pad,
    random,
    randomize,
    to_numpy,
)

# Stock models that lose their masks are what the wrapper is for.
stock_warns = pytest.mark.filterwarnings("ignore:.*does not support masking")


def functional(body, shape=(None, 3)):
    x = keras.Input(shape)
    return keras.Model(x, body(x))


def residual_network(x):
    main = layers.Conv1D(4, 3, strides=2, padding="same", activation="relu")(x)
    main = layers.Conv1D(4, 3)(layers.ZeroPadding1D(1)(layers.BatchNormalization()(main)))
    x = layers.Add()([main, layers.Conv1D(4, 1, strides=2)(x)])
    gate = layers.Dense(4, "sigmoid")(layers.GlobalAveragePooling1D()(x))
    x = layers.Multiply()([x, gate])
    return [x, layers.Dense(2)(layers.GlobalMaxPooling1D()(x))]


def shared_and_nested(x):
    shared = layers.Conv1D(3, 2, padding="same")
    block = keras.Sequential([layers.Dense(3), layers.SimpleRNN(3, return_sequences=True)])
    inner = functional(lambda h: h + block(shared(h)))
    return {"steps": inner(shared(x * 2 - 1)), "last": inner(x)[:, -1]}


def attention_pooling(x):
    scores = layers.Activation("softmax")(ops.squeeze(layers.Dense(1)(x), -1))
    return ops.sum(x * ops.expand_dims(scores, -1), axis=1)


def singular_operations(x):
    x = layers.Dense(3, use_bias=False)(x)
    spread = ops.std(x, axis=1, keepdims=True)
    return layers.Dense(2)(ops.log(ops.abs(x)) + spread / ops.sqrt(x * x + 1))


def slices(x):
    x = ops.flip(layers.Dense(4)(x), 1)[:, 1:-1:2, :2]
    return ops.concatenate([x[:, 0], x[:, -2], ops.min(ops.cumsum(x, 1), 1)], -1)


def encoder_decoder(x):
    _, *states = layers.LSTM(2, return_state=True)(x)
    return layers.LSTM(2, return_sequences=True)(x, initial_state=states)


def dot_pooling(x):
    return layers.Dot(1)(
        [layers.Softmax(1)(layers.Dense(1)(x)), layers.Lambda(lambda p: p[0] * p[1])([x, x])]
    )


def flattened_and_back(x):
    return layers.Conv1D(1, 2)(layers.Reshape((-1, 1))(layers.Flatten()(x)))


class DeclaresAMask(keras.Model):
    """As models are often written: the mask is declared, and reaches one layer of three."""

    def __init__(self):
        super().__init__()
        self.first, self.last = layers.SimpleRNN(2, return_sequences=True), layers.SimpleRNN(2)
        self.convolution = layers.Conv1D(2, 3, padding="same")

    def call(self, x, training=None, mask=None):
        return self.last(self.convolution(self.first(x, mask=mask)))


class TransformerBlock(keras.Layer):
    """A user's layer that knows nothing of masks."""

    def build(self, input_shape):
        self.attention = layers.MultiHeadAttention(1, 2)
        self.attention.build(input_shape, input_shape)
        self.norm, self.dropout = layers.LayerNormalization(), layers.Dropout(0.5)
        self.norm.build(input_shape)
        self.gain = self.add_weight(shape=input_shape[-1:])

    def call(self, x, training=False):
        return self.norm(x + self.dropout(self.attention(x, x), training=training) * self.gain)


@stock_warns
@pytest.mark.parametrize(
    "body",
    [
        residual_network,
        shared_and_nested,
        attention_pooling,
        singular_operations,
        slices,
        encoder_decoder,
        dot_pooling,
        flattened_and_back,
        lambda x: DeclaresAMask()(x),
        lambda x: TransformerBlock()(x),
    ],
)
def test_models(body):
    assert_exact(functional(body), lengths=(5, 6))


def test_a_reversing_slice():
    x = np.array([[[1, 2, 3], [0, 0, 0], [4, 5, 6], [0, 0, 0]]])
    output = kp.MaskZero(functional(lambda x: x[:, ::-1, 1:]))(x)
    assert to_numpy(output).tolist() == [[[5, 6], [0, 0], [2, 3], [0, 0]]]


def test_a_short_row_gets_the_same_answer_in_any_batch():
    branches = [keras.Sequential([layers.Conv1D(2, k), layers.GlobalMaxPool1D()]) for k in (2, 4)]
    model = randomize(functional(lambda x: layers.Concatenate()([b(x) for b in branches])))
    rows = [random(3, 3), random(1, 3)]
    for steps in (3, 9):
        output = kp.MaskZero(model)(pad(rows, make_mask((3, 1), steps, "gaps")))
        assert_close(output, model(pad(rows, make_mask((3, 1), 4))))


def test_an_odd_row_of_a_u_net_is_lengthened_and_blocks_no_other():
    model = randomize(
        functional(
            lambda x: layers.Conv1D(2, 3, padding="same")(
                x + layers.UpSampling1D()(layers.MaxPooling1D()(x))
            )
        )
    )
    rows, mask = [random(3, 3), random(4, 3, seed=1)], make_mask((3, 4), 7, "left")
    output = kp.MaskZero(model)(pad(rows, mask))
    np.testing.assert_array_equal(mask_of(output), mask)
    even = make_mask((3, 4), 4)
    assert_close(to_numpy(output)[mask], to_numpy(model(pad(rows, even)))[even])


def test_an_output_that_returns_to_the_inputs_length_stands_where_the_input_stood():
    model = keras.Sequential(
        [layers.Conv1D(2, 3, 2, "same"), layers.Conv1DTranspose(1, 3, 2, "same")]
    )
    rows = [random(4, 3), random(3, 3)]
    output = kp.MaskZero(model)(pad(rows, make_mask((4, 3), 6, "left")))
    np.testing.assert_array_equal(mask_of(output), make_mask((4, 4), 6, ["left", "right"]))
    assert_close(output[:1, 2:], model(rows[0][None]))


@stock_warns
@pytest.mark.parametrize("how", ["masking", "embedding", "by_hand", "wrapper"])
def test_a_model_that_masks_its_own_input(how):
    def body(x):
        if how == "by_hand":
            mask = ops.logical_not(ops.all(ops.equal(x, 0), axis=-1))
            x = layers.SimpleRNN(2, return_sequences=True)(x, mask=mask)
        else:
            first = {
                "masking": layers.Masking,
                "embedding": lambda: layers.Embedding(9, 2, mask_zero=True),
                "wrapper": lambda: kp.MaskZero(layers.Conv1D(2, 2, strides=2, padding="same")),
            }
            x = first[how]()(x)
        x = layers.SimpleRNN(2, return_sequences=True)(layers.Add()([x, layers.ReLU()(x)]))
        x = layers.Concatenate()([x, x * 2])
        return layers.GlobalAveragePooling1D()(layers.Conv1D(2, 3, padding="same")(x))

    row = np.array([3, 8, 1]) if how == "embedding" else random(3, 3)
    model = randomize(functional(body, (None, *row.shape[1:])))
    assert_close(kp.MaskZero(model)(pad([row], make_mask([3], 6, "gaps"))), model(row[None]))


def test_a_model_made_for_a_fixed_length_takes_any():
    stack = [layers.Conv1D(4, 2), layers.Reshape((9, 2, 2)), layers.Dense(1)]
    model = randomize(keras.Sequential([keras.Input((10, 3)), *stack]))
    row = random(4, 3)
    output = kp.MaskZero(model)(pad([row], make_mask([4], 10, "left")))
    assert_close(output[:, :3], stack[2](ops.reshape(stack[0](row[None]), (1, 3, 2, 2))))


def test_a_flattened_sequence_meets_the_first_rows_of_the_kernel():
    model = keras.Sequential([keras.Input((4, 3)), layers.Flatten(), layers.Dense(2)])
    row, (kernel, bias) = random(2, 3), randomize(model).get_weights()
    output = kp.MaskZero(model)(pad([row], make_mask([2], 4, "left")))
    assert_close(output, row.reshape(1, 6) @ kernel[:6] + bias)


def test_a_model_that_flattens_a_fixed_length_keeps_its_answer_for_right_padded_rows():
    ids, extra = keras.Input((6,), dtype="int32"), keras.Input((2,))
    x = layers.Flatten()(layers.Conv1D(2, 2)(layers.Embedding(9, 3)(ids)))
    model = randomize(keras.Model([ids, extra], layers.Dense(2)(layers.Concatenate()([x, extra]))))
    right, left = (
        pad([np.array([3, 4, 5])], make_mask([3], 6, side)) for side in ("right", "left")
    )
    wrapper = kp.MaskZero(model)
    assert_close(wrapper([left, random(1, 2)]), model([right, random(1, 2)]))
    assert (wrapper.shortest_length, wrapper.by_length) == (6, [])


@pytest.mark.parametrize(("width", "sequences"), [(None, None), (4, [["words"], ["steps"]])])
def test_a_model_with_ids_a_sequence_and_plain_features(width, sequences):
    shapes = {"words": (width,), "steps": (None, 3), "extra": (2,)}
    inputs = [keras.Input(shape, name=name) for name, shape in shapes.items()]
    embed = keras.Sequential([layers.Embedding(9, 2), layers.GlobalAveragePooling1D()])
    pool, head = layers.GlobalMaxPooling1D(), layers.Dense(2)

    def body(words, steps, extra):
        return head(layers.Concatenate()([embed(words), pool(steps), extra]))

    model = randomize(keras.Model(inputs, body(*inputs)))
    steps, extra = random(1, 3, 3), np.array([[0, 2]], "float32")
    padded = [np.array([[0, 4, 0, 7]]), pad(list(steps), make_mask([3], 5, "left")), extra]
    expected = body(np.array([[4, 7, 4, 7]]), steps, extra)
    assert_close(kp.MaskZero(model, sequences=sequences)(padded), expected)
    assert_close(
        kp.MaskZero(model, sequences=sequences)(dict(zip(shapes, padded, strict=True))), expected
    )


def test_a_hand_written_attention_mask_and_a_reshape_for_a_fixed_length():
    ids = keras.Input((5,), dtype="int32")
    embed, attend = layers.Embedding(9, 4), layers.MultiHeadAttention(1, 2)
    x = attend(embed(ids), embed(ids), attention_mask=ops.not_equal(ids, 0)[:, None, :])
    model = randomize(keras.Model(ids, ops.reshape(x, (-1, 5, 2, 2))))
    alone = embed(np.array([[3, 1]]))
    output = kp.MaskZero(model)(np.array([[0, 0, 0, 3, 1]]))
    assert_close(output[:, 3:], ops.reshape(attend(alone, alone), (1, 2, 2, 2)))


def test_batch_statistics_inside_a_users_layer_for_each_step():
    class Block(keras.Layer):
        def __init__(self):
            super().__init__()
            self.norm = layers.BatchNormalization(momentum=0.0)

        def call(self, x, training=None):
            return self.norm(x, training=training)

    block = Block()
    kp.MaskZero(layers.TimeDistributed(block))(np.array([[[2.0]], [[0.0]], [[4.0]]]), training=True)
    assert_close(block.norm.moving_mean, np.array([3.0]))


def test_the_original_model_is_shared_and_unchanged(tmp_path):
    model = randomize(functional(residual_network))
    model.compile("adam", lambda y, p: p - y)
    x = pad([random(5, 3)], make_mask([5], 8, "gaps"))
    config, weights, outputs = model.get_config(), model.get_weights(), model(x)

    wrapper = kp.MaskZero(model)
    exact = wrapper(x)
    assert [id(w) for w in wrapper.weights] == [id(w) for w in model.weights]
    assert model.get_config() == config
    assert_close([model.weights, model(x)], [weights, outputs], 0)

    model.compile()
    functional(wrapper).save(tmp_path / "exact.keras")
    assert_close(keras.saving.load_model(tmp_path / "exact.keras")(x), exact)


def test_training_reaches_the_layers_of_a_model_and_of_a_users_layer():
    x = pad([random(4, 3)], make_mask([4], 6))
    for layer in (keras.Sequential([layers.Dropout(0.5)]), TransformerBlock()):
        wrapper = kp.MaskZero(layer)
        wrapper(x)
        inferred = randomize(wrapper)(x)
        assert_close(wrapper(x, training=False), inferred, 0)
        assert not np.allclose(*to_numpy([wrapper(x, training=True), inferred]))


def test_layers_after_one_with_dropout_are_analysed_in_training_too():
    def body(x):
        x = layers.MultiHeadAttention(1, 2, dropout=0.5)(x, x)
        x = layers.RNN(layers.GRUCell(2, recurrent_dropout=0.5), return_sequences=True)(x)
        return layers.BatchNormalization()(layers.Dense(2)(x))

    wrapper = kp.MaskZero(functional(body))
    wrapper(pad([random(4, 3)], make_mask([4], 6)), training=True)
    assert wrapper.by_length == []


def test_batch_statistics_after_pooling_leave_out_empty_rows():
    norm = layers.BatchNormalization(momentum=0.0)
    wrapper = kp.MaskZero(keras.Sequential([layers.GlobalMaxPooling1D(), norm]))
    wrapper(np.array([[[2], [0]], [[0], [0]], [[0], [4]]], "float32"), training=True)
    assert_close([norm.moving_mean, norm.moving_variance], [np.array([3.0]), np.array([1.0])])


def test_an_output_keeps_its_positions_when_changes_of_length_cancel():
    model = keras.Sequential([layers.ZeroPadding1D(1), layers.Conv1D(2, 3)])
    mask = make_mask([2], 5, "left")
    np.testing.assert_array_equal(mask_of(kp.MaskZero(model)(pad([random(2, 3)], mask))), mask)
