"""Ways of writing a model that mislead about its steps. The stock model on each row is right."""

import keras
import numpy as np
import pytest
from keras import layers, ops

import keras_prep as kp
from tests.mask_zero import laws
from tests.mask_zero.zoo import VOCABULARY, frames, ids, words
from tests.support import assert_close, make_mask, pad, randomize, to_numpy

pytestmark = pytest.mark.filterwarnings("ignore::keras_prep.ByLengthWarning")
ROWS = frames(2)
MASK = make_mask(list(map(len, ROWS)), 12)


def model_of(body):
    x = keras.Input((None, 2))
    return randomize(keras.Model(x, body(x)))


def layer_of(call, output_shape=lambda shape: shape):
    methods = {"call": call, "compute_output_shape": lambda _, shape: output_shape(shape)}
    return type("Own", (keras.Layer,), methods)()


def alone(model):
    return [to_numpy(model(row[None]))[0] for row in ROWS]


def attention_scores(x):
    return layers.MultiHeadAttention(2, 2)(x, x, return_attention_scores=True)[1]


@pytest.mark.parametrize(
    "body",
    [
        lambda x: layers.Flatten()(layers.Dense(1)(x)),
        lambda x: layers.Flatten()(layers.Dense(3)(x)),
        lambda x: kp.FlattenRnn()(layers.Dense(3)(x)),
        attention_scores,
    ],
)
def test_scores_count_the_real_entries(body):
    model = model_of(body)
    wrapped, expected = kp.wrap(model), alone(model)
    y = np.full(wrapped(pad(ROWS, MASK)).shape, np.nan, "float32")
    for target, row in zip(y, expected, strict=True):
        target[tuple(map(slice, row.shape))] = 1
    wrapped.compile("sgd", "mse", metrics=["mae"])
    errors = np.concatenate([row.ravel() for row in expected]) - 1
    history = wrapped.fit(pad(ROWS, MASK), y, shuffle=False, verbose=0).history
    assert history["loss"] == pytest.approx([np.mean(errors**2)], 1e-5)
    assert history["mae"] == pytest.approx([np.mean(np.abs(errors))], 1e-5)
    assert all(np.isfinite(weight).all() for weight in model.get_weights())


def test_a_users_loss_over_two_time_axes_is_refused():
    wrapped = kp.wrap(model_of(attention_scores))
    wrapped.compile("sgd", lambda y_true, y_pred: ops.mean(y_true - y_pred, axis=-1))
    with pytest.raises((ValueError, RuntimeError), match="several time axes"):
        wrapped.evaluate(pad(ROWS, MASK), np.ones((3, 2, 12, 12)), verbose=0)


def test_a_users_loss_is_not_known_by_its_name():
    def ctc(y_true, y_pred):
        return ops.sum(y_pred - y_true, axis=(1, 2))

    wrapped = kp.wrap(model_of(layers.Identity()))
    wrapped.compile("sgd", ctc)
    loss = wrapped.evaluate(pad(ROWS, MASK), np.ones((3, 12, 2)), verbose=0)
    assert loss == pytest.approx(np.mean([(row - 1).sum() for row in ROWS]), 1e-5)


def mean_of_the_first_steps(_, x):
    return ops.sum(x[:, :32], 1) / ops.minimum(ops.cast(ops.shape(x)[1], x.dtype), 32.0)


def first_steps_by_index(_, x):
    return ops.take_along_axis(x, ops.arange(min(int(x.shape[1]), 32))[None, :, None], 1)[:, -1]


@pytest.mark.parametrize("call", [mean_of_the_first_steps, first_steps_by_index])
def test_a_number_of_steps_with_a_cap(call):
    model, rows = model_of(layer_of(call, lambda shape: shape[::2])), frames(2, lengths=(5, 40))
    expected = ops.concatenate([model(row[None]) for row in rows])
    assert_close(kp.wrap(model)(pad(rows, make_mask([5, 40], 48))), expected)


def test_a_flattened_value_for_each_step_has_lengths():
    wrapped = kp.wrap(model_of(lambda x: layers.Flatten()(layers.Dense(1)(x))))
    assert wrapped.output_lengths(pad(ROWS, MASK)).tolist() == [4, 7, 10]


def last_of_a_scan(_, x):
    steps = ops.transpose(x, (1, 0, 2))
    return ops.scan(lambda state, step: (ops.tanh(state + step),) * 2, x[:, 0], steps)[0]


def pairs_after_padding_to_a_multiple(_, x):
    x = ops.pad(x, [(0, 0), (0, -ops.shape(x)[1] % 4), (0, 0)])
    return ops.reshape(x, (ops.shape(x)[0], -1, 8))


@pytest.mark.parametrize(
    ("call", "shape"),
    [(last_of_a_scan, (None, 2)), (pairs_after_padding_to_a_multiple, (None, None, 8))],
)
def test_a_layer_that_takes_every_length_gets_each_as_it_is(call, shape):
    model = model_of(layer_of(call, lambda _: shape))
    wrapped = kp.wrap(model)
    found, lengths = wrapped(pad(ROWS, MASK)), wrapped.output_lengths(pad(ROWS, MASK))
    for i, row in enumerate(alone(model)):
        assert_close(found[i] if lengths is None else found[i, : lengths[i]], row)


def test_a_layer_that_draws_noise_is_followed():
    def sample(layer, x):
        layer.add_loss(ops.mean(x * x))
        return x + keras.random.normal(ops.shape(x), seed=1)

    wrapped = kp.wrap(model_of(layer_of(sample)))
    wrapped(pad(ROWS, MASK))
    assert not wrapped.by_length
    assert_close(sum(wrapped.losses), np.mean(np.concatenate(ROWS) ** 2))


def test_noise_that_is_mixed_over_time_is_not_followed():
    def centred_noise(_, x):
        noise = keras.random.uniform(ops.shape(x), seed=1)
        return x + noise - ops.mean(noise, axis=1, keepdims=True)

    found = kp.wrap(model_of(layer_of(centred_noise)))(pad(ROWS, MASK))
    assert_close(ops.sum(found, axis=1), np.stack([row.sum(0) for row in ROWS]), 1e-4)


@pytest.mark.parametrize(("over_rows", "reduce"), [(ops.sum, np.sum), (ops.mean, np.mean)])
def test_a_penalty_that_runs_by_length_is_summed_or_averaged_as_written(over_rows, reduce):
    def penalise(layer, x):
        layer.add_loss(over_rows(ops.sum(x * x, axis=(1, 2))) * np.log(int(x.shape[1])))
        return x

    wrapped = kp.wrap(model_of(layer_of(penalise)))
    wrapped(pad(ROWS, MASK))
    assert wrapped.by_length
    assert_close(sum(wrapped.losses), reduce([(r**2).sum() * np.log(len(r)) for r in ROWS]))


@pytest.mark.parametrize("is_added", [False, True])
def test_a_mask_that_is_true_for_padding(is_added):
    x, hidden = keras.Input((None, 2)), keras.Input((None,), dtype="bool", name="key_padding_mask")
    if is_added:
        scores = ops.matmul(x, ops.swapaxes(x, 1, 2)) - 1e9 * ops.cast(hidden, "float32")[:, None]
        y = ops.matmul(ops.softmax(scores), x)
    else:
        y = layers.MultiHeadAttention(2, 2)(x, x, attention_mask=ops.logical_not(hidden)[:, None])
    model = randomize(keras.Model([x, hidden], layers.GlobalAveragePooling1D()(x + y)))
    expected = [model([row[None], np.zeros((1, len(row)), bool)])[0] for row in ROWS]
    assert_close(kp.wrap(model)([pad(ROWS, MASK, 5), ~MASK]), ops.stack(expected))


def test_position_zero_is_no_padding():
    x, chosen = keras.Input((None, 2)), ids()
    steps = layers.Conv1D(3, 3, padding="same")(x)
    model = randomize(keras.Model([x, chosen], ops.take_along_axis(steps, chosen[..., None], 1)))
    positions = np.array([[0, 3], [2, 0], [0, 0]], "int32")
    expected = [model([r[None], p[None]])[0] for r, p in zip(ROWS, positions, strict=True)]
    assert_close(kp.wrap(model)([pad(ROWS, MASK), positions]), ops.stack(expected))


def test_a_wrapped_sentence_encoder_leaves_out_the_padded_words():
    stack = [layers.Embedding(VOCABULARY, 3), layers.Conv1D(3, 2), layers.GlobalMaxPooling1D()]
    sentence, over_sentences = keras.Sequential([ids(), *stack]), layers.GRU(2)
    start = keras.Input((None, None), dtype="int32"), layers.TimeDistributed(kp.wrap(sentence))
    wrapped = kp.wrap(randomize(keras.Sequential([*start, over_sentences])))
    document = pad(words(), make_mask([4, 0, 7, 10], 12))
    expected = over_sentences(ops.stack([sentence(each[None]) for each in words()], 1))
    assert_close(wrapped.predict_on_batch(document[None]), expected)
    assert not wrapped.by_length


@pytest.mark.backends("jax", "torch")  # Eager TensorFlow traces its CTC anew for every call.
def test_ctc_with_the_padded_widths_as_its_lengths():
    def ctc(labels, logits):
        each = (ops.shape(z)[1] * ops.ones(ops.shape(z)[:1], "int32") for z in (labels, logits))
        return ops.ctc_loss(labels, logits, *each)

    class Endpoint(keras.Layer):
        def call(self, labels, logits):
            return ctc(labels, logits)

        def compute_output_shape(self, labels_shape, logits_shape):
            return logits_shape[:1]

    x, labels = keras.Input((None, 2)), ids()
    model = randomize(keras.Model([x, labels], Endpoint()(labels, layers.Dense(VOCABULARY)(x))))
    wrapped = kp.wrap(model)
    laws.assert_padding_is_invisible(model, wrapped, [ROWS, words((2, 3, 1))])
    assert not to_numpy(wrapped([np.zeros((1, 5, 2)), np.ones((1, 2), "int32")])).any()
    assert not wrapped.by_length


@pytest.mark.filterwarnings("error:.*cannot keep padding")
def test_a_compute_loss_that_updates_a_tracker():
    class Reconstructing(keras.Model):
        def __init__(self):
            super().__init__()
            self.dense, self.tracker = layers.Dense(2), keras.metrics.Mean(name="error")

        def call(self, x):
            return self.dense(x)

        def compute_loss(self, x=None, y=None, y_pred=None, sample_weight=None, training=True):
            loss = ops.mean((y_pred - x) ** 2)
            self.tracker.update_state(loss)
            return loss

    model, steps = Reconstructing(), np.concatenate(ROWS)
    model(steps[None])
    randomize(model).compile("sgd")
    logs = kp.wrap(model).evaluate(pad(ROWS, MASK), verbose=0, return_dict=True)
    expected = np.mean((to_numpy(model(steps[None])) - steps) ** 2)
    assert logs == pytest.approx({"loss": expected, "error": expected}, 1e-5)


def test_text_and_ragged_targets_get_a_message():
    wrapped = kp.wrap(model_of(layers.Dense(2)))
    wrapped.compile("sgd", "mse")
    with pytest.raises(ValueError, match="Turn the text into ids"):
        wrapped.predict(["a sentence", "another"])
    with pytest.raises(ValueError, match="pad_sequences"):
        wrapped.fit(pad(ROWS, MASK), ROWS)


@pytest.mark.backends("jax")
def test_the_warning_names_the_operation():
    median = layer_of(lambda _, x: ops.median(x, axis=1), lambda shape: shape[::2])
    with pytest.warns(kp.ByLengthWarning, match="for its Median"):
        kp.wrap(model_of(median))
