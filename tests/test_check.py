import random as python_random
import warnings

import keras
import numpy as np
import pytest
from keras import layers, ops

from keras_prep import MaskZero, PaddingReport, check_padding, wrap
from keras_prep.check.report import LayerReport
from tests.padding_cases import CASES
from tests.support import assert_close, make_mask, pad, random, to_numpy

# These models are meant to lose their masks.
pytestmark = pytest.mark.filterwarnings("ignore:.*does not support masking")

on_one_backend = pytest.mark.backends("torch")

mean = layers.GlobalAveragePooling1D


def sequential(*stack, shape=(None, 4), **options):
    return keras.Sequential([keras.Input(shape, **options), *stack])


def masked(*stack, **options):
    return sequential(layers.Masking(), *stack, **options)


def functional(body, *inputs):
    inputs = list(inputs or [keras.Input((None, 4))])
    return keras.Model(inputs if len(inputs) > 1 else inputs[0], body(*inputs))


def fixes(report):
    return {layer.name: layer.fix for layer in report.layers if layer.fix}


def assert_untested(report, reason):
    assert not report.ok
    assert not report
    assert reason in " ".join(report.untested)
    assert "Not tested" in str(report)
    assert "OK" not in str(report)


def test_the_change_is_measured_on_the_given_data():
    model = masked(layers.GlobalMaxPooling1D(name="pool"), shape=(None, 1))
    report = check_padding(model, [[[-1], [-2], [0], [0]], [[3], [4], [5], [0]]])
    assert report.leaks == ["pool"]
    assert report.changes == {"right": 1, "left": 1, "gaps": 1}
    assert [(row.mask_in, row.mask_out, row.change) for row in report.layers] == [
        (False, True, 0),
        (True, False, 1),
    ]


@pytest.mark.parametrize("pool", ["max", "min"])
def test_made_up_data_lets_padding_win_an_extreme(pool):
    model = functional(lambda x: getattr(ops, pool)(x, axis=1), keras.Input((None, 1)))
    assert not check_padding(model).ok


@pytest.mark.parametrize("seed", range(5))
@on_one_backend
def test_a_maximum_over_embeddings_is_caught(seed):
    keras.utils.set_random_seed(seed)
    stack = [layers.Embedding(50, 4, mask_zero=True), layers.GlobalMaxPooling1D(name="pool")]
    assert check_padding(sequential(*stack, shape=(None,))).leaks == ["pool"]


def test_zero_biases_hide_nothing():
    model = functional(lambda x: ops.sum(layers.Dense(4)(x), axis=1))
    x = random(1, 3, 4)
    assert_close(model(np.pad(x, [(0, 0), (0, 2), (0, 0)])), model(x))
    report = check_padding(model)
    assert not report.ok
    assert "noise added" in str(report)
    without_bias = functional(lambda x: ops.sum(layers.Dense(4, use_bias=False)(x), axis=1))
    assert check_padding(without_bias).ok


def test_leaks_on_each_branch_are_listed_in_order_and_later_layers_are_not():
    def body(x):
        x = layers.Masking()(x)
        first = layers.Dense(4)(layers.Dense(4)(layers.GlobalMaxPooling1D(name="first")(x)))
        return {"a": first, "b": mean(name="second")(x * 2), "c": mean()(x)}

    assert check_padding(functional(body)).leaks == ["first", "second"]


def test_nested_models_are_opened():
    inner = sequential(layers.Dense(4), layers.GlobalMaxPooling1D(name="pool"))
    inner.name = "inner"
    report = check_padding(masked(inner))
    assert report.leaks == ["pool"]
    assert [row.path for row in report.layers if row.leaks] == ["inner/pool"]


def test_a_shared_layer_is_judged_call_by_call():
    pool = mean(name="pool")
    report = check_padding(functional(lambda x: [pool(layers.Masking()(x)), pool(x * 2)]))
    assert sorted(row.leaks for row in report.layers if row.name == "pool") == [False, True]


def test_masking_by_hand_is_right_although_a_step_on_the_way_changes():
    def body(x):
        real = ops.cast(ops.any(ops.not_equal(x, 0), axis=-1, keepdims=True), "float32")
        return ops.mean(layers.Dense(4)(x) * real, axis=1) / ops.mean(real, axis=1)

    report = check_padding(functional(body))
    assert report.ok
    assert report.leaks == []


class Subclassed(keras.Model):
    def __init__(self, pool, **kwargs):
        super().__init__(**kwargs)
        self.masking, self.dense, self.pool = layers.Masking(), layers.Dense(4), pool

    def call(self, x):
        return self.pool(self.dense(self.masking(x)))


@pytest.mark.parametrize("given", [True, False])
@pytest.mark.parametrize(
    ("pool", "leaks"),
    [
        (mean, []),
        (lambda: layers.GlobalMaxPooling1D(name="pool"), ["pool"]),
        (lambda: lambda x: ops.mean(x, axis=1), ["own"]),
    ],
)
def test_subclassed_models(pool, leaks, given):
    model, x = Subclassed(pool(), name="own"), random(6, 12, 4)
    model(x)
    report = check_padding(model, x - 2 if given else None)
    assert (report.ok, report.leaks) == (not leaks, leaks)
    assert ("wrap(model)" in str(report)) == bool(leaks)
    assert check_padding(wrap(model), x - 2 if given else None).ok


@pytest.mark.parametrize("dtype", ["int32", "float32"])
@pytest.mark.parametrize("steps", [None, 12])
@pytest.mark.parametrize("mask_zero", [True, False])
@on_one_backend
def test_token_ids(dtype, steps, mask_zero):
    stack = [layers.Embedding(3, 4, mask_zero=mask_zero), mean(name="pool")]
    report = check_padding(sequential(*stack, shape=(steps,), dtype=dtype))
    assert (report.ok, report.leaks) == (mask_zero, [] if mask_zero else ["pool"])
    assert mask_zero or "mask_zero=True" in fixes(report)["pool"]


def test_several_inputs_with_their_own_kinds_and_pad_values():
    inputs = {
        "ids": keras.Input((9,), name="ids"),
        "readings": keras.Input((None, 4), name="readings"),
        "static": keras.Input((4,), name="static"),
    }
    words = mean()(layers.Embedding(5, 4, mask_zero=True)(inputs["ids"]))
    readings = mean()(layers.Masking(-1, name="masking")(inputs["readings"]))
    model = keras.Model(inputs, words + readings + inputs["static"])
    assert check_padding(model, mask_value=[0, -1, 0]).ok
    x = {
        "ids": make_mask([9, 3], 9) * 4,
        "readings": pad([random(2, 4), random(5, 4)], make_mask([2, 5], 6, "left"), -1),
        "static": random(2, 4),
    }
    assert check_padding(model, x, mask_value=[0, -1, 0]).ok
    assert "Check with mask_value=-1.0" in fixes(check_padding(model))["masking"]


def test_a_mask_input_marks_the_real_steps():
    inputs = keras.Input((None, 4)), keras.Input((None,), name="steps_mask")
    model = functional(lambda x, mask: mean()(x, mask=mask), *inputs)
    assert check_padding(model, mask_value=-5).ok
    assert check_padding(model, [random(2, 6, 4), make_mask([3, 5], 6)]).ok


@on_one_backend
def test_the_inputs_that_are_padded_can_be_named():
    def body(x, kinds):
        return mean()(layers.Masking()(x)) + mean(name="pool")(layers.Embedding(5, 4)(kinds))

    model = functional(body, keras.Input((None, 4), name="x"), keras.Input((12,), name="kinds"))
    report = check_padding(model)
    assert report.ok
    assert "padded as sequences=[['x']]" in str(report)
    report = check_padding(model, sequences=[["x"], ["kinds"]])
    assert report.leaks == ["pool"]
    assert "wrap(model, sequences=[['x'], ['kinds']])" in str(report)
    assert check_padding(wrap(model, sequences=[["x"], ["kinds"]])).ok

    model = functional(body, keras.Input((9, 4)), keras.Input((12,), name="kinds"))
    assert check_padding(model).leaks == ["pool"]
    assert check_padding(model, mask_value=[0, None]).ok
    assert check_padding(model, mask_value={"kinds": None}).ok


def test_masking_that_comes_too_late_is_explained():
    model = sequential(layers.Rescaling(1.0, 1.0), layers.Masking(name="masking"), mean())
    assert "Move it to the model's start" in fixes(check_padding(model))["masking"]


def test_a_long_fixed_length_does_not_hide_padding_that_is_soon_forgotten():
    model = functional(lambda x: ops.mean(x[:, -6:], axis=1), keras.Input((24, 4)))
    assert check_padding(model).changes["left"]


def test_a_wrapped_softmax_is_no_leak():
    assert check_padding(sequential(MaskZero(layers.Dense(4, activation="softmax")))).ok


def test_time_on_the_last_axis():
    pool = mean(data_format="channels_first", name="pool")
    assert check_padding(sequential(pool, shape=(4, None))).leaks == ["pool"]
    assert check_padding(sequential(MaskZero(mean(), data_format="channels_first"), shape=(4, 12)))


def test_time_folded_into_the_batch_axis():
    assert check_padding(functional(lambda x: layers.Dense(2)(ops.reshape(x, (-1, 4))))).ok


@on_one_backend
def test_longer_sequences_are_made_up_when_a_window_needs_them():
    model = masked(layers.Conv1D(2, 20, name="conv"))
    report = check_padding(model)
    assert (report.leaks, report.untested) == (["conv"], [])


def test_fixed_length_models_are_run_without_their_padding():
    nested = functional(mean(name="pool"), keras.Input((12, 4)))
    assert check_padding(sequential(nested, shape=(12, 4))).leaks == ["pool"]
    assert check_padding(masked(nested, shape=(12, 4))).ok
    with pytest.raises(ValueError, match="incompatible"):
        nested(random(1, 5, 4))


def test_a_model_that_needs_its_length():
    def build(flatten):
        return masked(flatten, layers.Dense(2), shape=(12, 4))

    report = check_padding(build(layers.Flatten(name="flatten")))
    assert report.leaks == ["flatten"]
    assert set(report.changes) == {"left", "gaps"}
    assert "wrap(model)" in str(report)
    assert not check_padding(build(layers.Flatten()), padding="post").ok
    assert check_padding(build(MaskZero(layers.Flatten()))).ok
    assert check_padding(wrap(build(layers.Flatten())), padding="post").changes["right"] == 0
    # The mean counts the padding, but moving it changes nothing.
    hidden = masked(layers.Reshape((12, 2, 2)), layers.GlobalAveragePooling2D(), shape=(12, 4))
    assert_untested(check_padding(hidden), "moved but not taken away")


def test_batch_statistics_are_checked_in_training():
    def build(between):
        stack = [between, layers.Dropout(0.5), layers.BatchNormalization(name="norm")]
        return masked(*stack, layers.GaussianNoise(1.0))

    assert check_padding(build(layers.Dense(4))).changes["training"] == 0
    report = check_padding(build(layers.Lambda(lambda x: x * 2)))
    assert report.leaks == ["norm"]
    assert [layout for layout, change in report.changes.items() if change] == ["training"]


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_low_precision_rounding_is_no_leak(policy):
    keras.config.set_dtype_policy(policy)
    assert check_padding(masked(layers.Dense(4), mean())).ok
    assert not check_padding(sequential(layers.Dense(4), mean())).ok


def test_nothing_about_the_model_changes():
    rnn = layers.SimpleRNN(2, stateful=True, return_sequences=True, dropout=0.5)
    stack = [layers.Dropout(0.5), layers.BatchNormalization(), rnn, mean()]
    model = sequential(*stack, batch_size=6)
    rnn.states[0].assign(random(6, 2))
    model.compile("sgd", "mse")

    def snapshot():
        parts = [model, *model.layers, rnn.cell]
        attributes = [
            {k: len(v) if isinstance(v, list) else 0 for k, v in vars(p).items()} for p in parts
        ]
        values = [to_numpy(variable).tolist() for variable in model.variables]
        seeds = python_random.getstate(), np.random.get_state()[1].tolist()
        return attributes, values, seeds, model.get_config(), warnings.filters[:]

    check_padding(model)  # Keras adds some attributes of its own in the first call.
    model.set_weights([np.ones_like(weight) for weight in model.get_weights()])
    before = snapshot()
    report = check_padding(model)
    assert (report.ok, report.untested) == (False, [])
    assert snapshot() == before
    assert (rnn.cell.dropout, stack[0].rate) == (0.5, 0.5)
    assert not any("call" in vars(layer) for layer in [model, *stack])


def test_a_stateful_layer_starts_every_run_from_the_same_state():
    rnn = layers.SimpleRNN(2, stateful=True)
    model = masked(rnn, batch_size=4)
    rnn.states[0].assign(random(4, 2))
    assert check_padding(model).ok
    assert_close(rnn.states[0], random(4, 2))


class Sampling(keras.Layer):
    def call(self, x):
        return x + keras.random.normal(ops.shape(x))

    def compute_output_shape(self, input_shape):
        return input_shape


def saturated():
    model = sequential(mean(), layers.Rescaling(1e6), layers.Activation("sigmoid"))
    return model, np.concatenate([np.ones((1, 5, 4)), -np.ones((1, 5, 4))])


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda: [keras.Sequential([mean()])], "not built"),
        (lambda: [sequential(layers.Dense(2), shape=(4,))], "No input is a sequence"),
        (lambda: [masked(mean()), np.zeros((2, 5, 4))], "two real steps"),
        (lambda: [masked(mean(), Sampling(name="sample"))], "'sample' gives another result"),
        (lambda: [sequential(mean(), layers.Rescaling(0.0))], "same output"),
        (lambda: [functional(lambda x: ops.log(-ops.abs(x)))], "NaN"),
        (lambda: [functional(ops.sum)], "no batch axis"),
        (saturated, "too coarse"),
    ],
)
def test_what_cannot_be_tested_is_not_ok(build, reason):
    assert_untested(check_padding(*build()), reason)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": random(2, 5, 3)}, r"shapes \[\(None, None, 4\)\]"),
        ({"x": [random(2, 5, 4)] * 2}, "takes 1 inputs"),
        ({"x": [[[1, 2, 3, 4]], [[1, 2, 3, 4]] * 2]}, "padded to one length"),
        ({"x": random(0, 5, 4)}, "batch of padded sequences"),
        ({"mask_value": None}, "mask_value"),
        ({"mask_value": [0, 0]}, "mask_value"),
        ({"padding": "right"}, "`padding` must be one of"),
        ({"sequences": ["x"]}, "list of groups"),
        ({"sequences": [["words"]]}, "names the input 'words'"),
        ({"model": "model.keras"}, "must be a Keras model"),
    ],
)
@on_one_backend
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        check_padding(**{"model": masked(mean()), **arguments})


def test_masking_of_nan_is_explained():
    report = check_padding(sequential(layers.Masking(np.nan, name="masking"), mean()), None, np.nan)
    assert "Masking(nan) masks nothing" in fixes(report)["masking"]
    assert check_padding(sequential(MaskZero(mean(), np.nan)), mask_value=np.nan).ok


@pytest.mark.parametrize(
    "name",
    ["Conv1D, causal -> GAP", "Add([x, attention(x, x)]) -> GAP", "Lambda -> GAP", "Flatten"],
)
@on_one_backend
def test_wrapping_the_layers_that_the_report_names_cures_the_model(name):
    model = next(case for case in CASES if case.name == name).stock()
    advice = fixes(check_padding(model))

    def rebuild(layer, x, *others, **kwargs):
        if "MaskZero(layer)" in advice.get(layer.name, ""):
            return MaskZero(layer)(x)
        return layer(x, *others, **kwargs)

    cured = keras.models.clone_model(model, clone_function=lambda op: op, call_function=rebuild)
    assert check_padding(cured).ok


@on_one_backend
def test_wrapping_is_not_suggested_for_what_the_wrapper_refuses():
    mixing = layers.Lambda(lambda x: ops.mean(x, axis=1) - ops.flip(x, axis=0)[:, 0], name="mixing")
    report = check_padding(masked(mixing))
    assert report.leaks == ["mixing"]
    assert "Wrap it" not in fixes(report)["mixing"]
    assert "One fix" not in str(report)
    assert "wrap(model) raises RefusalError" in str(report)


class Tokens(keras.Layer):
    """Embeds ids and at most 20 positions, and loses the mask that it makes."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.words = layers.Embedding(30, 4, mask_zero=True, name="words")
        self.places = layers.Embedding(20, 4)

    def build(self, input_shape):
        self.words.build(input_shape)
        self.places.build(input_shape)

    def call(self, ids):
        return self.words(ids) + self.places(ops.arange(ops.shape(ids)[1]))

    def compute_output_shape(self, input_shape):
        return (*input_shape, 4)


@on_one_backend
def test_positions_in_the_data_stay_within_the_rows():
    def body(x, positions):
        return ops.take_along_axis(layers.Dense(2)(x), positions[..., None], axis=1)

    model = wrap(functional(body, keras.Input((None, 4)), keras.Input((2,), dtype="int32")))
    x = random(3, 12, 4) * make_mask([3, 12, 7], 12)[..., None]
    assert check_padding(model, [x, np.array([[0, 2], [11, 9], [6, 0]])]).ok


@on_one_backend
def test_advice_is_nothing_that_the_model_already_does():
    images = sequential(layers.GlobalAveragePooling2D(name="pool"), shape=(None, None, 3))
    assert "MaskZero(layer)" in fixes(check_padding(images))["pool"]
    report = check_padding(sequential(Tokens(), mean(name="pool"), shape=(None,)), padding="post")
    assert "mask that 'words' makes" in fixes(report)["pool"]
    report = check_padding(wrap(sequential(mean())), mask_value=-1)
    assert "does not find the padding" in " ".join(fixes(report).values())
    assert "wrap(" not in str(report)
    inputs = keras.Input((None, 4)), keras.Input((None, 4))
    model = functional(lambda *xs: [mean()(layers.Masking()(x)) for x in xs], *inputs)
    (fix,) = fixes(check_padding(model, mask_value=[0, -1])).values()
    assert "does not find the padding" in fix


@pytest.mark.parametrize(
    ("pad_values", "arguments"),
    [([0, 0], ""), ([-1, -1], ", mask_value=-1"), ([np.nan, 2], ", mask_value=[float('nan'), 2]")],
)
@on_one_backend
def test_the_fix_for_the_whole_model_works_as_printed(pad_values, arguments):
    model = functional(lambda a, b: mean()(a) * mean()(b), *[keras.Input((None, 4)) for _ in "ab"])
    assert f"keras_prep.wrap(model{arguments})" in str(check_padding(model, None, pad_values))
    rows = [random(3, 4), random(3, 4, seed=1)]
    x = [pad([row], make_mask([3], 5), value) for row, value in zip(rows, pad_values, strict=True)]
    wrapped = eval(f"wrap(model{arguments})", {"wrap": wrap, "model": model})
    assert_close(wrapped(x)[0], rows[0].mean(0) * rows[1].mean(0))


def test_one_side_is_judged_alone():
    def body(ids, mask):
        return mean()(Tokens(name="tokens")(ids), mask=mask)

    inputs = keras.Input((None,), dtype="int32"), keras.Input((None,), dtype="bool")
    model = functional(body, *inputs)
    report = check_padding(model, padding="post")
    assert (report.ok, report.changes) == (True, {"right": 0})
    assert "OK: padding on the right changes" in str(report)
    report = check_padding(model, padding="pre")
    assert (report.leaks, list(report.changes)) == (["tokens"], ["left"])
    assert 'check with padding="post"' in str(check_padding(model))
    # The batch is as wide as the table of positions.
    mask = make_mask([20, 7, 20, 20], 20)
    assert check_padding(model, [mask * np.arange(1, 21), mask], padding="post").ok

    last = functional(lambda x: x[:, -1])
    assert check_padding(last, padding="pre").ok
    assert not check_padding(last, padding="post").ok


@pytest.mark.skipif(keras.__version__ != "3.15.1", reason="keras-hub imports on Keras 3.15.1 only")
def test_a_real_bert_batch():
    bert = pytest.importorskip("keras_hub").models.BertBackbone(30, 1, 2, 8, 8, 0.1, 16)
    mask = make_mask([16, 9, 5], 16).astype("int32")
    x = {"token_ids": mask * np.arange(1, 17), "segment_ids": mask * 0, "padding_mask": mask}
    report = check_padding(bert, x, padding="post")
    assert report.ok, report
    # The table of positions is the same, but it is added to other tokens.
    assert check_padding(bert, x, padding="pre").leaks == ["embeddings_add"]


@on_one_backend
def test_an_input_that_is_all_zeros_takes_its_steps_from_the_mask_input():
    def body(segments, ids, mask):
        return mean(name="pool")(
            layers.Embedding(2, 4)(segments) + layers.Embedding(9, 4)(ids), mask
        )

    names = "segment_ids", "token_ids", "padding_mask"
    model = functional(body, *[keras.Input((None,), dtype="int32", name=name) for name in names])
    mask = make_mask([8, 3, 5], 8).astype("int32")
    x = dict(zip(names, [mask * 0, mask * np.arange(1, 9), mask], strict=True))
    assert check_padding(model, x).ok
    assert check_padding(model, x, sequences=[names[::-1]]).ok


@pytest.mark.parametrize("x", [None, random(2, 6, 5, 3)])
@on_one_backend
def test_a_free_axis_beside_time(x):
    stack = [layers.Conv2D(2, 3, padding="same"), layers.GlobalAveragePooling2D(name="pool")]
    model = sequential(*stack, shape=(None, None, 3))
    report = check_padding(model, x, padding="post")
    assert (report.leaks, report.untested) == (["pool"], [])
    assert check_padding(sequential(layers.Dense(2), shape=(None, None, 3)), x).ok


@pytest.mark.parametrize("x", [None, random(2, 9, 4)])
@pytest.mark.parametrize("dilation", [64, 300])
@on_one_backend
def test_a_leak_through_a_wide_dilation(dilation, x):
    def conv(padding):
        return layers.Conv1D(2, 2, dilation_rate=dilation, padding=padding, name="conv")

    model = sequential(layers.Dense(4), conv("causal"))
    assert check_padding(model, x, padding="post").ok
    assert check_padding(model, x, padding="pre").leaks == ["conv"]
    changes = check_padding(masked(conv("causal")), x).changes
    assert [layout for layout, change in changes.items() if change] == ["gaps"]


@pytest.mark.parametrize("huge", [1, 3])
@on_one_backend
def test_a_leak_beside_a_huge_column(huge):
    def build(pool):
        def body(x):
            large = layers.Dense(huge)(mean()(layers.Masking()(x))) * 1e6
            return ops.concatenate([large, layers.Dense(1)(pool(x))], axis=1)

        return functional(body)

    assert check_padding(build(mean(name="pool"))).leaks == ["pool"]
    assert check_padding(build(MaskZero(mean()))).ok


def test_rounding_in_large_outputs_is_no_leak():
    stack = [layers.Rescaling(1e5), layers.Dense(64), mean(), layers.Dense(64, activation="relu")]
    assert check_padding(masked(*stack, layers.Dense(2))).ok


@on_one_backend
def test_a_wide_dilation_is_found_behind_a_recurrent_layer():
    rnn = MaskZero(layers.SimpleRNN(2, return_sequences=True))
    conv = layers.Conv1D(2, 3, dilation_rate=64, padding="same", name="conv")
    assert check_padding(sequential(rnn, layers.Dense(2), conv), padding="post").leaks == ["conv"]


def test_a_fresh_lstm_does_not_hide_zeros_in_front():
    assert check_padding(sequential(layers.LSTM(2, name="lstm")), padding="pre").leaks == ["lstm"]


def test_a_wrapper_must_change_nothing_on_a_batch_with_no_padding():
    def build(mask_value):
        return masked(layers.ReLU(), MaskZero(mean(), mask_value, name="wrapper"), shape=(None, 2))

    x = [[[1, 2], [-1, -1], [3, 1]]]  # The ReLU makes zeros of the second step.
    report = check_padding(build(0.0), x)
    assert report.leaks == ["wrapper"]
    assert report.changes["unpadded"] > 0.1
    assert "takes real steps for padding" in fixes(report)["wrapper"]
    report = check_padding(build("auto"), x)
    assert (report.ok, report.changes["unpadded"]) == (True, 0)


def test_expected_values_do_not_come_from_the_wrapper():
    class Doubling(MaskZero):
        def call(self, inputs, mask=None, training=None):
            return super().call(inputs, mask=mask, training=training) * 2

    report = check_padding(sequential(Doubling(mean())))
    assert set(report.changes) == {"right", "left", "gaps", "unpadded"}
    assert all(report.changes.values())


@on_one_backend
def test_a_wrapper_of_an_input_that_is_not_padded_is_left_on():
    def body(x, tags):
        return MaskZero(mean())(x) + MaskZero(mean())(tags)

    model = functional(body, keras.Input((None, 4)), keras.Input((5, 4)))
    tags = pad([random(2, 4), random(3, 4)], make_mask([2, 3], 5))
    assert check_padding(model, [random(2, 6, 4), tags], sequences=[[0]]).ok


def test_the_report_prints_names_as_text(monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    name = "[bold]:smile: 層\x1b[2J"
    row = LayerReport(name, name, "Dense", True, False, 0.5, leaks=True, fix="")
    text = str(PaddingReport("model", [row], {"right": 0.5}))
    assert text.count("[bold]:smile: 層\\x1b[2J") == 2
    assert "\x1b" not in text
