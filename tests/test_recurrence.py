"""The fast recurrences against the portable path, and against the stock layer on unpadded rows."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from keras import Input, Sequential, layers, ops, optimizers, tree

from keras_prep import MaskZero, recurrence
from keras_prep.recurrence import fast, portable, schedule, segments
from keras_prep.recurrence.cells import Cell
from tests.support import (
    BACKEND,
    LAYOUTS,
    assert_close,
    gradients,
    gradients_and_extras,
    make_mask,
    random,
    randomize,
    to_numpy,
)

FEATURES, UNITS, STEPS = 2, 3, 37
# Long enough for rows to span several tiles and to wrap from one lane into the next.
LENGTHS = [37, 0, 20, 35, 1, 17, 33, 16, 36]
MASK = make_mask(LENGTHS, STEPS, LAYOUTS * 3)
EVERYTHING = {"return_sequences": True, "return_state": True}


def built(layer, batch=None):
    layer.build((batch, None, FEATURES))
    return randomize(layer)


def batch_for(mask, seed=0):
    return np.where(mask[..., None], random(*mask.shape, FEATURES, seed=seed), np.float32("nan"))


def run_fast(layer, x, mask, state=None, training=None):
    with mock.patch.object(portable, "run", side_effect=AssertionError("not the fast path")):
        return run(layer, x, mask, state, training)


def run_portable(layer, x, mask, state=None, training=None):
    with mock.patch.object(fast, "_BACKEND", None):
        return run(layer, x, mask, state, training)


def run(layer, x, mask, state=None, training=None):
    x, mask = ops.convert_to_tensor(x), ops.convert_to_tensor(mask)
    state = state and [ops.convert_to_tensor(part) for part in state]
    return recurrence.run(layer, x, mask, state or None, training)


def score(results):
    """A number that depends on every result, each entry differently."""
    return sum(
        ops.sum(ops.sin(y) * ops.convert_to_tensor(random(*y.shape, seed=seed)))
        for seed, y in enumerate(tree.flatten(results))
    )


CASES = {
    "lstm": (lambda: layers.LSTM(UNITS, **EVERYTHING), 2),
    "lstm_last": (lambda: layers.LSTM(UNITS), 2),
    "lstm_both_ways": (lambda: layers.Bidirectional(layers.LSTM(UNITS, return_sequences=True)), 0),
    "lstm_backwards": (lambda: layers.LSTM(UNITS, go_backwards=True, **EVERYTHING), 0),
    "cell_without_bias": (lambda: layers.RNN(layers.LSTMCell(UNITS, use_bias=False)), 0),
    "gru_both_ways": (lambda: layers.Bidirectional(layers.GRU(UNITS, **EVERYTHING)), 2),
    "simple_backwards": (lambda: layers.SimpleRNN(UNITS, go_backwards=True), 1),
    "other_activations": (
        lambda: layers.LSTM(
            UNITS, activation="softsign", recurrent_activation="hard_sigmoid", return_state=True
        ),
        2,
    ),
}


def assert_paths_agree(layer, mask, state):
    x = batch_for(mask)

    def evaluate(path):
        def loss(x, *state):
            return score(path(layer, x, mask, state, training=True))

        return path(layer, x, mask, state, True), gradients(loss, [x, *state], layer.weights)

    actual, expected = evaluate(run_fast), evaluate(run_portable)
    assert type(actual[0]) is type(expected[0])
    assert_close(actual, expected, 5e-5)


@pytest.mark.parametrize("case", CASES)
def test_results_and_gradients_equal_the_portable_path(case):
    make, state_count = CASES[case]
    state = [random(len(MASK), UNITS, seed=seed) for seed in range(state_count)]
    assert_paths_agree(built(make()), MASK, state)


@pytest.mark.backends("tensorflow")  # Only there does the size change the plan.
@pytest.mark.parametrize(
    ("units", "lengths"), [(48, LENGTHS * 2 + [9]), (730, [STEPS, 0] + [5] * 15), (730, [30] * 17)]
)
def test_larger_cells_equal_the_portable_path(units, lengths):
    layer = layers.SimpleRNN(units, go_backwards=True, **EVERYTHING)
    layer.build((None, None, FEATURES))
    layer.cell.bias.assign(random(units))
    layer.cell.recurrent_kernel.assign(layer.cell.recurrent_kernel / 2)
    mask = make_mask(lengths, STEPS, "gaps")
    assert_paths_agree(layer, mask, [random(len(mask), units)])


def lstm_in_numpy(layer, row):
    """The outputs and the last state of an LSTM on one unpadded row."""
    kernel, recurrent_kernel, bias = (w.astype("float64") for w in layer.get_weights())
    h = c = np.zeros(UNITS)
    outputs = np.empty((len(row), UNITS))
    for step, projected in enumerate(row @ kernel + bias):
        gates = (projected + h @ recurrent_kernel).reshape(4, UNITS)
        write, keep, _, read = 1 / (1 + np.exp(-gates))
        c = keep * c + write * np.tanh(gates[2])
        outputs[step] = h = read * np.tanh(c)
    return outputs, h, c


def assert_equals_numpy(layer, mask, rows=None):
    x = batch_for(mask)
    outputs, h, c = to_numpy(run(layer, x, mask))
    assert outputs.shape == (*mask.shape, UNITS)
    assert h.shape == c.shape == (len(mask), UNITS)
    assert not outputs[~mask].any()
    for row in rows or range(len(mask)):
        actual = outputs[row, mask[row]], h[row], c[row]
        assert_close(actual, lstm_in_numpy(layer, x[row, mask[row]]))


@given(st.lists(st.integers(0, STEPS), min_size=9, max_size=9), st.sampled_from(LAYOUTS))
def test_any_lengths_equal_numpy(lengths, layout):
    layer = built(layers.LSTM(UNITS, **EVERYTHING))
    assert_equals_numpy(layer, make_mask(lengths, STEPS, layout))


@pytest.mark.parametrize(
    ("lengths", "steps", "rows"),
    [
        ([], 5, None),
        ([0] * 9, STEPS, None),
        ([1, 0], 1, None),
        ([3, 20_000], 100_000, None),
        ([0, 5, 20, 17] * 2500, 20, [0, 1, 5002, 9999]),
    ],
    ids=["no_rows", "empty_rows", "one_step", "long", "wide"],
)
def test_extreme_shapes(lengths, steps, rows):
    layer = built(layers.LSTM(UNITS, **EVERYTHING))
    assert_equals_numpy(layer, make_mask(lengths, steps, "gaps"), rows)


def test_a_row_of_nan_leaves_the_others_alone():
    layer = built(layers.LSTM(UNITS))
    x = batch_for(MASK)
    spoiled = np.concatenate([np.full_like(x[:1], np.nan), x[1:]])

    def evaluate(x):
        (gradient,) = gradients(lambda x: score(run_fast(layer, x, MASK, None, True)[1:]), [x])
        return run_fast(layer, x, MASK, None, True)[1:], gradient[1:]

    assert_close(evaluate(spoiled), evaluate(x))


def test_stateful_layers_carry_their_state():
    def two_batches(path):
        layer = built(layers.LSTM(UNITS, stateful=True), batch=len(MASK))
        masks = [MASK, MASK[::-1].copy()]
        outputs = [path(layer, batch_for(mask), mask, None, True) for mask in masks]
        return outputs, [state.value for state in layer.states]

    assert_close(two_batches(run_fast), two_batches(run_portable))


DROPOUTS = {
    "lstm": lambda: layers.LSTM(UNITS, dropout=0.3, recurrent_dropout=0.4, seed=7, **EVERYTHING),
    "gru": lambda: layers.GRU(UNITS, recurrent_dropout=0.4, seed=7, go_backwards=True),
    "simple": lambda: layers.SimpleRNN(UNITS, dropout=0.3, recurrent_dropout=0.4, seed=7),
}


def assert_draws_agree(make):
    def evaluate(path):
        layer = built(make())

        def loss(x):
            results = path(layer, x, MASK, None, True)
            return score(results), results

        return gradients_and_extras(loss, [batch_for(MASK)], layer.weights)

    assert_close(evaluate(run_fast), evaluate(run_portable), 5e-5)


@pytest.mark.parametrize("case", DROPOUTS if BACKEND == "torch" else ["lstm", "gru"])
def test_dropout_for_each_gate_draws_what_the_stock_layer_draws(case):
    assert_draws_agree(DROPOUTS[case])


@pytest.mark.backends("tensorflow")
def test_a_search_over_sizes_shares_compiled_code(monkeypatch):
    from keras_prep.recurrence import on_tensorflow

    monkeypatch.setattr(on_tensorflow, "_MOST_EXACT_SIZES", 0)
    monkeypatch.setattr(on_tensorflow, "_EXACT_SIZES", set())
    with mock.patch.object(on_tensorflow, "_compiled", wraps=on_tensorflow._compiled) as compiled:
        for units in (3, 5):
            assert_draws_agree(lambda n=units: layers.GRU(n, recurrent_dropout=0.4, seed=1))
        assert_draws_agree(lambda: layers.LSTM(3, activation="softmax"))
    widths = [call.args[1].state[0].shape[-1] for call in compiled.call_args_list]
    assert widths == [8, 8, 3]


def test_input_dropout_draws_what_the_stock_layer_draws():
    def two_calls(path):
        layer = built(layers.LSTM(UNITS, dropout=0.5, seed=7))
        return [to_numpy(path(layer, batch_for(MASK), MASK, None, True)) for _ in range(2)]

    first, second = two_calls(run_fast)
    assert not np.allclose(first, second)
    assert_close([first, second], two_calls(run_portable))


class DoubledCell(layers.SimpleRNNCell):
    def call(self, sequence, states, training=False):
        return super().call(2 * sequence, states, training)


@pytest.mark.parametrize(
    "make",
    [
        lambda: layers.RNN(DoubledCell(UNITS)),
        lambda: layers.RNN([layers.GRUCell(UNITS), layers.GRUCell(UNITS)]),
        lambda: layers.SimpleRNN(UNITS, activation=lambda x: x),
        lambda: layers.GRU(UNITS, reset_after=False),
        lambda: layers.LSTM(UNITS, dtype="mixed_float16"),
    ],
)
def test_other_layers_take_the_portable_path(make):
    with mock.patch.object(portable, "run") as fallback:
        assert run(built(make()), batch_for(MASK), MASK, None, True) is fallback.return_value


@given(
    st.lists(st.lists(st.booleans(), min_size=11, max_size=11), min_size=7, max_size=7),
    st.booleans(),
)
@pytest.mark.backends("tensorflow", "jax")  # torch has no use for this schedule.
def test_the_schedule_runs_each_row_in_order_in_the_fewest_rounds(mask, reverse):
    mask, span, lanes = np.array(mask), 2, 3

    def put(table, indices, values):
        return ops.scatter_update(table, ops.expand_dims(indices, 1), values)

    plan = schedule.plan(ops.convert_to_tensor(mask), reverse, span, lanes, put)
    rounds, _, steps, busy, rows = to_numpy(tuple(plan))
    tiles = -(-mask.sum(1) // span)
    assert rounds == max(tiles.max(), -(-tiles.sum() // lanes))
    for row in range(len(mask)):
        its_rounds, its_lanes = np.nonzero(rows[:rounds] == row)
        assert len(set(its_rounds)) == tiles[row]
        ran = steps[its_rounds, :, its_lanes][busy[its_rounds, :, its_lanes]]
        expected = np.flatnonzero(mask[row]) + row * mask.shape[1]
        assert ran.tolist() == expected[:: -1 if reverse else 1].tolist()


@given(st.lists(st.integers(0, 300), min_size=1, max_size=40).filter(any), st.booleans())
def test_segments_run_each_row_in_order_on_its_own_steps(lengths, overrun):
    mask = make_mask(lengths, 300, "gaps")
    plan = segments.plan(mask, False, overrun)
    sizes = np.cumsum([span * width for span, width in plan.shapes])
    blocks = [
        b.reshape(s) for b, s in zip(np.split(plan.sources, sizes), plan.shapes, strict=False)
    ]
    for column, row in enumerate(plan.order[: np.count_nonzero(lengths)]):
        ran = np.concatenate([block[:, column] for block in blocks if column < block.shape[1]])
        expected = np.flatnonzero(mask[row]) + row * 300
        assert ran[: len(expected) if overrun else None].tolist() == expected.tolist()
        assert set(ran) == set(expected)
        assert plan.sources[plan.last_slots[row]] == expected[-1]


def test_fresh_lengths_bring_few_new_block_shapes():
    rng = np.random.default_rng(0)
    masks = (np.arange(256) < rng.lognormal(4.2, 0.6, (64, 1)) for _ in range(500))
    assert len({shape for mask in masks for shape in segments.plan(mask, False, True).shapes}) < 100


@pytest.mark.backends("tensorflow")
def test_xla_around_the_whole_layer_gives_the_same_gradients():
    import tensorflow as tf

    layer = built(layers.LSTM(UNITS, **EVERYTHING))

    def loss(x):
        return score(run_fast(layer, x, MASK))

    x = batch_for(MASK)
    compiled = tf.function(lambda x: tf.gradients(loss(x), x), jit_compile=True, autograph=False)
    assert_close(compiled(tf.constant(x)), gradients(loss, [x]))


@pytest.mark.backends("tensorflow")
def test_eager_calls_of_new_shapes_trace_nothing():
    layer = built(layers.LSTM(UNITS, **EVERYTHING))
    run_fast(layer, batch_for(MASK), MASK)
    with mock.patch.object(Cell, "update", side_effect=AssertionError("traced again")):
        for mask in (MASK[:8], MASK[:, :35], ~MASK):
            assert_equals_numpy(layer, mask)


def test_training_equals_the_portable_path_and_new_weights_take_effect():
    x, y = batch_for(MASK), random(len(MASK), UNITS)

    def new_model():
        layer = layers.GRU(UNITS, dropout=0.4, seed=7)
        return randomize(Sequential([Input(x.shape[1:]), MaskZero(layer, np.nan)]))

    def train(model):
        model.compile(optimizers.SGD(0.5), "mse")
        first = model.get_weights()
        losses = [model.train_on_batch(x, y) for _ in range(3)]
        trained = model.get_weights(), model.predict_on_batch(x)
        model.set_weights(first)
        return np.array(losses), trained, model.predict_on_batch(x)

    model = new_model()
    with mock.patch.object(portable, "run", side_effect=AssertionError("not the fast path")):
        actual = train(model)
    with mock.patch.object(fast, "_BACKEND", None):
        assert_close(actual, train(new_model()))
    assert np.abs(actual[1][1] - actual[2]).max() > 0.01


@pytest.mark.backends("tensorflow")
def test_exports_after_a_prediction_need_xla_only_for_a_function_traced_before(tmp_path):
    import tensorflow as tf

    layer = built(layers.LSTM(UNITS))
    model = Sequential([Input((None, FEATURES)), MaskZero(layer, np.nan)])
    x = batch_for(MASK)
    expected = np.array([lstm_in_numpy(layer, row[m])[1] for row, m in zip(x, MASK, strict=True)])
    assert_close(model.predict_on_batch(x), expected)
    traced = tf.function(model.__call__).get_concrete_function(
        tf.TensorSpec((None, None, FEATURES))
    )

    model.export(tmp_path / "keras", verbose=False)
    tf.saved_model.save(model, tmp_path / "tensorflow")
    tf.saved_model.save(model, tmp_path / "traced", signatures=traced)

    for name in ("keras", "tensorflow", "traced"):
        needs_xla = b"_XlaMustCompile" in (tmp_path / name / "saved_model.pb").read_bytes()
        assert needs_xla == (name == "traced")
        restored = tf.saved_model.load(tmp_path / name)
        assert_close(restored.signatures["serving_default"](tf.constant(x)), expected)


@pytest.mark.backends("torch")
@pytest.mark.filterwarnings("error:.*lru_cache")
def test_torch_compile_keeps_the_fast_path_and_meets_no_cache():
    import torch

    layer = built(layers.LSTM(UNITS))
    x, mask = torch.tensor(batch_for(MASK)), torch.tensor(MASK)
    with mock.patch.object(portable, "run", side_effect=AssertionError("not the fast path")):
        actual = torch.compile(recurrence.run, backend="eager")(layer, x, mask)
    assert_close(actual, run_portable(layer, x, mask))
