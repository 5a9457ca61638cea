"""Each workaround in `keras_prep.internals` against the behaviour of Keras that it leans on."""

import re
import sys

import keras
import numpy as np
import pytest
from keras import layers, ops

import keras_prep as kp
from keras_prep.internals import attachments, callers, quirks, shapes, training
from keras_prep.internals import layers as insides
from keras_prep.internals.interception import StandIn, intercepting
from keras_prep.internals.scopes import Sandbox, eagerly
from keras_prep.rules.base import _RULES
from tests.support import assert_close, mask_of, random, to_numpy


class Spy(StandIn):
    def __init__(self):
        super().__init__("float32")
        self.met, self.readers = [], []

    def handle(self, operation, args, kwargs):
        self.met.append(type(operation).__name__)
        return self

    def shape_for(self, reader):
        self.readers.append(reader)
        return (2, 3)


def test_layers_operations_and_weights_hand_stand_ins_over_and_keep_no_trace():
    spy, layer, weight = Spy(), layers.Dense(3), keras.Variable(np.ones(3, "float32"))
    layer.build((None, 3))
    before = keras.Layer.symbolic_call, keras.Variable.__mul__
    with intercepting():
        ops.tanh(np.ones(3) - ops.ones(3) * (weight * layer(spy)))
        assert type(layers.Dense(1)(keras.Input((2,)))) is keras.KerasTensor
    assert spy.met == ["Dense", "Multiply", "Multiply", "Subtract", "Tanh"]
    assert (keras.Layer.symbolic_call, keras.Variable.__mul__) == before
    assert not layer._inbound_nodes


def test_a_stand_in_knows_who_reads_its_shape():
    spy, layer = Spy(), layers.Dense(3)
    layer.build((None, 3))
    assert ops.shape(spy) == spy.shape
    with intercepting():
        layer(spy)
    assert spy.readers[:2] == ["ops.shape", "user"]
    assert "input_spec" in spy.readers


@pytest.mark.backends("tensorflow")
def test_every_operation_with_a_rule_still_has_that_name():
    def descendants(kind):
        return {kind.__name__}.union(*map(descendants, kind.__subclasses__()))

    assert {name for name in _RULES if isinstance(name, str)} <= descendants(keras.Operation)


def test_masks_are_attached_where_layers_look_for_them():
    x, mask = ops.ones((1, 2, 1)), ops.array([[True, False]])
    masked = attachments.with_mask(x, mask)
    assert (
        mask_of(masked).tolist()
        == to_numpy(attachments.mask_of(masked)).tolist()
        == [[True, False]]
    )
    assert mask_of(x) is mask_of(attachments.detach_mask(masked)) is None


@pytest.mark.backends("tensorflow")
def test_a_softmax_keeps_its_logits():
    assert_close(attachments.logits_of(ops.softmax(random(2, 3))), random(2, 3))


def test_looking_into_a_layer():
    inner = layers.Dense(2, "relu")
    model = keras.Sequential([keras.Input((3,)), layers.Identity(), keras.Sequential([inner])])
    model.count = keras.metrics.Sum()
    model.compile("sgd", "mse")
    assert inner in insides.sublayers(model)
    assert insides.own_metrics(model) == [model.count]
    assert insides.has_value(inner.kernel)
    linear = insides.altered(inner, activation=keras.activations.linear)
    assert_close(
        insides.forward(linear, ops.array(random(4, 3))),
        random(4, 3) @ to_numpy(inner.kernel.value),
    )
    with keras.StatelessScope(initialize_variables=False):
        assert not insides.has_value(keras.Variable(keras.initializers.Ones(), (1,)))


def test_the_parts_of_attention_make_up_the_layer():
    layer, x = layers.MultiHeadAttention(2, 2, sliding_window=2), ops.array(random(2, 5, 3))
    expected = layer(x, x, use_causal_mask=True)
    projected = [layer.query_dense(x), layer.key_dense(x), layer.value_dense(x)]
    mask = insides.attention_mask(layer, x, x, use_causal_mask=True)
    assert_close(
        layer.output_dense(insides.attend(layer, projected, mask, False, False)[0]), expected
    )
    assert insides.sliding_window(layer) == 2
    dropping = layers.MultiHeadAttention(2, 2, dropout=0.3)
    dropping(x, x)
    assert insides.attention_dropout(dropping).rate == 0.3
    assert insides.has_gate(layers.MultiHeadAttention(2, 2, use_gate=True))


def test_a_layer_that_sets_its_own_masks_is_not_asked_for_them():
    class Silent(insides.SetsItsOwnMasks):
        def call(self, x):
            return x * 2

        def compute_mask(self, x, previous_mask=None):
            raise AssertionError

    assert mask_of(Silent()(ops.ones((1, 2, 1)))) is None


def test_a_sandbox_sees_the_scope_around_it_and_changes_nothing():
    weight = keras.Variable(1.0)
    with keras.StatelessScope([(weight, 2.0)]):
        assert to_numpy(eagerly(lambda: weight.value)) == 1
        with Sandbox() as sandbox:
            weight.assign_add(1.0)
        assert to_numpy(weight.value) == 2
    assert [to_numpy(value) for _, value in sandbox.updates.values()] == [3]


def test_a_pass_for_shapes_and_a_cloning_are_seen():
    seen = []

    class Watcher(keras.Layer):
        def call(self, x):
            seen.append(callers.is_inferring_shapes())
            return x * 2

    model = keras.Sequential([keras.Input((1,)), Watcher()])
    assert set(seen) == {True}
    model(ops.ones((1, 1)))
    assert seen[-1] is False
    keras.models.clone_model(
        model, clone_function=lambda x: seen.append(callers.memory_of_cloning()) or x
    )
    assert any(isinstance(each, dict) for each in seen)
    assert callers.memory_of_cloning() is None


@pytest.mark.backends("tensorflow")
def test_xla_and_an_export_are_seen(tmp_path):
    import tensorflow as tf

    for uses_xla in (False, True):
        function = tf.function(
            lambda: callers.is_compiling_with_xla(), jit_compile=uses_xla, autograph=False
        )
        assert bool(function()) == uses_xla
    seen = []
    model = keras.Sequential(
        [keras.Input((1,)), layers.Lambda(lambda x: seen.append(callers.is_exporting()) or x)]
    )
    model.export(tmp_path / "model", verbose=False)
    assert (seen[0], seen[-1]) == (False, True)


@pytest.mark.backends("tensorflow")
def test_compiled_losses_and_metrics_can_be_replaced_and_lent():
    model, borrower, x = (
        keras.Sequential([keras.Input((1,)), layers.Identity()]),
        keras.Model(),
        np.ones((2, 1)),
    )
    model.compile("sgd", "mse", metrics=["mae"], run_eagerly=True)
    assert training.compile_arguments(model)["metrics"] == ["mae"]
    total = keras.metrics.Sum("loss")

    def tripled(loss, weight, mean):
        assert (weight, mean) == (1, None)
        return lambda *args: 3 * loss(*args)

    def renamed(metric):
        def update(y_true, y_pred, *_):
            update.reported.update_state(y_true, 5 * y_pred)

        update.reported = keras.metrics.MeanAbsoluteError("other")
        return update

    training.adapt_scoring(model, lambda *pair: pair, total, tripled, renamed)
    assert model.evaluate(x, 0 * x, verbose=0, return_dict=True) == {"loss": 3 * len(x), "other": 5}
    assert training.loss_tracker(model) is total
    with training.lending_scoring(model, borrower):
        assert borrower.compute_loss(None, 0 * x, x) == 3
    with training.lending_scoring(model, borrower, lambda *_: 2.0, [ops.array(5.0)]):
        assert borrower.compute_loss(None, 0 * x, x) == 7
    assert training.compiled_loss(model)(0 * x, x) == 3
    with training.preparing_predictions(lambda y: 4 * y):
        assert keras.losses.MeanAbsoluteError()(0 * x, x) == 4
    assert training.function_name(keras.losses.CTC()) == "ctc"


@pytest.mark.parametrize(
    "make",
    [
        lambda: layers.LSTM(2, zero_output_for_mask=True, use_cudnn=False),
        lambda: layers.GRU(2, return_sequences=True, return_state=True, go_backwards=True),
    ],
)
@pytest.mark.backends("tensorflow")
def test_masks_given_to_a_recurrent_layer_pass_the_assertion_for_cudnn(make, monkeypatch):
    layer, given = make(), []
    monkeypatch.setattr("keras_prep.recurrence.fast._BACKEND", None)  # As on a GPU.
    wrapper, x = kp.MaskZero(layer), np.array([[0, 1, 0, 2], [0, 0, 0, 0]], "float32")[..., None]
    wrapper(x)
    loop = type(layer).inner_loop
    monkeypatch.setattr(
        type(layer),
        "inner_loop",
        lambda self, *a, **k: given.append(k["mask"]) or loop(self, *a, **k),
    )
    wrapper(x)
    (assertion,) = {
        m._assert_valid_mask
        for n, m in list(sys.modules.items())
        if re.fullmatch(r"keras\..*tensorflow.*\.rnn", n) and hasattr(m, "_assert_valid_mask")
    }
    assertion(*given)
    with pytest.raises(Exception, match="cuDNN"):
        assertion(ops.array(x[..., 0] != 0))


def test_whether_same_pooling_repeats_the_edges():
    pool = layers.AveragePooling1D(4, 1, "same")
    last = to_numpy(pool(np.array([[[0.0], [0.0], [4.0]]], "float32")))[0, -1, 0]
    assert last == (3 if quirks.REPEATS_EDGES else 2)


@pytest.mark.backends("tensorflow")
def test_a_declared_shape_is_known_in_a_graph():
    import tensorflow as tf

    @tf.function
    def lost():
        return shapes.declare_shape(tf.py_function(lambda: [[1.0]], [], "float32"), (None, 1))

    assert lost.get_concrete_function().output_shapes.as_list() == [None, 1]


def succeeds(call):
    try:
        call()
    except Exception:
        return False
    return True


def test_whether_padding_reflects_repeatedly():
    widths = [(0, 0), (3, 0), (0, 0)]
    assert (
        succeeds(lambda: ops.pad(random(1, 2, 1), widths, "reflect")) == quirks.REFLECTS_REPEATEDLY
    )


@pytest.mark.filterwarnings("ignore:.*does not support masking")
def test_what_an_rnn_returns_before_its_first_step():
    layer, mask = layers.SimpleRNN(1, return_sequences=True), ops.array([[False, True]])
    first = layer(random(1, 2, 1), initial_state=[ops.ones((1, 1))], mask=mask)[0, 0, 0]
    assert to_numpy(first) == quirks.STARTS_FROM_THE_STATE


@pytest.mark.filterwarnings("ignore:.*does not support masking")
def test_whether_an_unrolled_rnn_goes_backwards_under_a_mask():
    layer, mask = layers.SimpleRNN(1, go_backwards=True, unroll=True), ops.array([[False, True]])
    assert succeeds(lambda: layer(random(1, 2, 1), mask=mask)) == quirks.UNROLLS_BACKWARDS


def test_a_layers_seeds_are_found():
    block = keras.Sequential([layers.Dropout(0.5), layers.Dense(1)])
    assert insides.seed_generators(block) == [block.layers[0].seed_generator]
