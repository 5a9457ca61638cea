"""Under `wrap`, losses and metrics are those of the real steps."""

import inspect

import keras
import numpy as np
import pytest
from keras import layers, losses, metrics, ops

import keras_prep as kp
from keras_prep.dl4j.layers.loss import DL4JLoss
from tests.support import assert_close, make_mask, pad, random, randomize, to_numpy

LENGTHS, CLASSES = (2, 0, 5, 3), 3
MASK = make_mask(LENGTHS, 6, ["right", "right", "gaps", "left"])
ROWS = [random(n, 2, seed=n) for n in LENGTHS]
X = pad(ROWS, MASK)
LABELS = np.random.default_rng(0).integers(0, CLASSES, sum(LENGTHS))
ONE_HOT = np.eye(CLASSES, dtype="float32")[LABELS]
ARGUMENTS = {
    "k": 2,
    "num_classes": CLASSES,
    "target_class_ids": [0, 1],
    "precision": 0.3,
    "recall": 0.5,
    "sensitivity": 0.5,
    "specificity": 0.5,
}


def tagger(units=CLASSES, activation="softmax"):
    return randomize(keras.Sequential([keras.Input((None, 2)), layers.Dense(units, activation)]))


def every(module, base, without):
    for name, kind in inspect.getmembers(module, inspect.isclass):
        if issubclass(kind, base) and name not in without:
            wanted = inspect.signature(kind).parameters if name not in ("BinaryIoU", "AUC") else ()
            yield lambda kind=kind, wanted=wanted: kind(
                **{k: v for k, v in ARGUMENTS.items() if k in wanted}
            )


def split(scorers):
    """By the targets that they take, and whether they take classes for predictions."""
    made = [make for make in scorers if type(make()).__name__ not in ("IoU", "MeanIoU")]
    is_sparse = [type(make()).__name__.startswith("Sparse") for make in made]
    return {
        sparse: [m for m, each in zip(made, is_sparse, strict=True) if each == sparse]
        for sparse in (False, True)
    }


METRICS = split(every(metrics, keras.Metric, {"Metric", "Mean", "Sum", "MeanMetricWrapper"}))
LOSSES = split(
    every(
        losses,
        keras.Loss,
        {"Loss", "CTC", "Circle", "Dice", "Tversky", "CategoricalGeneralizedCrossEntropy"},
    )
)


def targets(sparse):
    return (LABELS, pad([LABELS], MASK, -1)) if sparse else (ONE_HOT, pad([ONE_HOT], MASK, np.nan))


@pytest.fixture(params=["padded", "packed"])
def _either_way(request):
    if request.param == "packed":
        request.getfixturevalue("always_packing")


@pytest.mark.usefixtures("_either_way")
@pytest.mark.parametrize("sparse", [False, True])
def test_every_stock_metric_in_fit_and_evaluate(sparse):
    model, (real, padded) = tagger(), targets(sparse)
    predictions = model.layers[0](X[MASK])
    used = [make() for make in METRICS[sparse]]
    expected = {
        m.name: make()(real, predictions) for m, make in zip(used, METRICS[sparse], strict=True)
    }
    wrapped = kp.wrap(model)
    loss = "sparse_categorical_crossentropy" if sparse else "categorical_crossentropy"
    expected["loss"] = losses.get(loss)(real, predictions)
    expected["loss"] = ops.mean(expected["loss"])
    wrapped.compile(keras.optimizers.SGD(0.0), loss, metrics=used)
    fitted = {name: values[0] for name, values in wrapped.fit(X, padded, verbose=0).history.items()}
    for logs in (fitted, wrapped.evaluate(X, padded, verbose=0, return_dict=True)):
        assert logs.keys() == expected.keys()
        for name, value in expected.items():
            np.testing.assert_allclose(
                ops.convert_to_numpy(logs[name]), to_numpy(value), 1e-4, 1e-6, err_msg=name
            )
    assert all(np.isfinite(weight).all() for weight in wrapped.get_weights())


@pytest.mark.backends("torch")
@pytest.mark.usefixtures("_either_way")
@pytest.mark.parametrize("sparse", [False, True])
def test_every_stock_loss(sparse):
    model, (real, padded) = tagger(), targets(sparse)
    wrapped = kp.wrap(model)
    for make in LOSSES[sparse]:
        wrapped.compile("sgd", make())
        expected = float(make()(real, model(X[MASK][None])[0]))
        assert wrapped.evaluate(X, padded, verbose=0) == pytest.approx(expected, rel=1e-4), (
            make().name
        )


@pytest.mark.usefixtures("_either_way")
@pytest.mark.parametrize(("kind", "sparse"), [("Poisson", False), ("SparseMCXENT", True)])
def test_a_dl4j_loss_sums_over_each_rows_real_steps(kind, sparse):
    model, (real, padded), loss = tagger(), targets(sparse), DL4JLoss(kind)
    wrapped = kp.wrap(model)
    wrapped.compile("sgd", loss)
    total = float(loss(real[None], model(X[MASK][None])))
    assert wrapped.evaluate(X, padded, batch_size=2, verbose=0) == pytest.approx(total / 3, 1e-5)


def test_an_ignored_class_stays_ignored():
    model, loss = tagger(), losses.SparseCategoricalCrossentropy(ignore_class=1)
    wrapped = kp.wrap(model)
    wrapped.compile("sgd", loss)
    expected = float(loss(LABELS, model(X[MASK][None])[0]))
    assert wrapped.evaluate(X, targets(True)[1], verbose=0) == pytest.approx(expected, rel=1e-4)


def root_mean_square(y_true, y_pred):
    return ops.sqrt(ops.mean(ops.square(y_true - y_pred)))


@pytest.mark.parametrize("loss", [root_mean_square, losses.Dice(), lambda t, p: ops.abs(t - p)])
def test_functions_that_reduce_over_time_themselves(loss):
    model, (real, padded) = tagger(), targets(False)
    wrapped, predictions = kp.wrap(model), model(X[MASK][None])
    wrapped.compile(keras.optimizers.SGD(0.0), loss, metrics=[root_mean_square])
    history = wrapped.fit(X, padded, verbose=0).history
    expected = [
        ops.mean(f(ops.convert_to_tensor(real[None]), predictions))
        for f in (loss, root_mean_square)
    ]
    assert_close(np.float32(history["loss"] + history["root_mean_square"]), ops.stack(expected))


def native_crossentropy(y_true, y_pred):
    import tensorflow as tf

    return tf.identity(losses.sparse_categorical_crossentropy(y_true, y_pred))


@pytest.mark.backends("tensorflow")
@pytest.mark.filterwarnings("ignore::keras_prep.ByLengthWarning")
@pytest.mark.parametrize(
    ("activation", "loss", "expected"),
    [
        ("softmax", lambda t, p: 2 * losses.sparse_categorical_crossentropy(t, p), 120),
        ("softmax", native_crossentropy, 60),
        ("sigmoid", lambda t, p: losses.binary_crossentropy(t[..., None] * (1, 1), p), 15),
    ],
)
def test_a_users_loss_sees_the_logits_of_a_confident_mistake(activation, loss, expected):
    model = tagger(2, activation)
    model.set_weights([np.zeros((2, 2)), np.array([30, -30])])
    wrapped = kp.wrap(model)
    wrapped.compile("sgd", loss)
    assert wrapped.evaluate(X, np.ones(MASK.shape), verbose=0) == pytest.approx(expected)


def test_a_users_crossentropy_is_followed():
    model, (real, padded) = tagger(), targets(True)
    wrapped = kp.wrap(model)
    wrapped.compile("sgd", lambda t, p: ops.mean(losses.sparse_categorical_crossentropy(t, p)))
    expected = ops.mean(losses.sparse_categorical_crossentropy(real, model.layers[0](X[MASK])))
    assert wrapped.evaluate(X, padded, verbose=0) == pytest.approx(float(expected), rel=1e-4)


def test_scorers_with_an_axis_of_their_own():
    model = tagger(activation=None)
    wrapped = kp.wrap(model)
    wrapped.compile("sgd", losses.CosineSimilarity(1), metrics=[metrics.CosineSimilarity(axis=2)])
    y = np.cos(to_numpy(model(X)) + 1)
    alone = [
        (t[real], to_numpy(model(x[real][None]))[0])
        for x, t, real in zip(X, y, MASK, strict=True)
        if real.any()
    ]
    over_time = np.mean([to_numpy(losses.cosine_similarity(t, p, axis=0)) for t, p in alone])
    by_step = -np.concatenate([to_numpy(losses.cosine_similarity(t, p)) for t, p in alone]).mean()
    assert wrapped.evaluate(X, y, verbose=0) == pytest.approx([over_time, by_step], rel=1e-4)


@pytest.mark.backends("tensorflow")
def test_an_eager_batch_with_no_padding_keeps_its_logits():
    model = keras.Sequential([layers.Embedding(3, 1, mask_zero=True), layers.Activation("sigmoid")])
    model(ids := np.ones((2, 3), "int32"))
    model.set_weights([np.full((3, 1), 30)])
    assert_close(
        losses.binary_crossentropy(np.zeros((2, 3, 1)), kp.wrap(model)(ids)), np.full((2, 3), 30.0)
    )


def test_ctc_counts_each_rows_frames():
    model, labels = tagger(4, None), np.array([[1, 0], [0, 0], [3, 2], [2, 1]])
    wrapped = kp.wrap(model)
    wrapped.compile("sgd", losses.CTC())
    alone = [
        losses.CTC()(y[None], model(row[None]))
        for y, row in zip(labels, ROWS, strict=True)
        if len(row)
    ]
    assert wrapped.evaluate(X, labels, verbose=0) == pytest.approx(
        np.mean(to_numpy(alone)), rel=1e-4
    )
    assert wrapped.output_lengths(X).tolist() == list(LENGTHS)
    np.testing.assert_array_equal(wrapped.output_mask(X), MASK)


def test_an_empty_row_does_not_count_after_pooling():
    model = keras.Sequential([keras.Input((None, 2)), layers.GlobalMaxPooling1D(), layers.Dense(1)])
    wrapped, y = kp.wrap(randomize(model)), np.array([1, np.nan, 2, 3], "float32")
    wrapped.compile("sgd", "mae", metrics=["mae"])
    errors = [
        abs(to_numpy(model(row[None])).item() - t)
        for row, t in zip(ROWS, y, strict=True)
        if len(row)
    ]
    assert wrapped.evaluate(X, y, verbose=0) == pytest.approx([np.mean(errors)] * 2, rel=1e-5)


def test_channels_first_outputs_are_scored_over_their_channels():
    model = tagger()
    wrapped, predictions = kp.wrap(model, data_format="channels_first"), model(X[MASK][None])[0]
    wrapped.compile("sgd", "categorical_crossentropy", metrics=["accuracy"])
    expected = [
        losses.CategoricalCrossentropy()(ONE_HOT, predictions),
        metrics.CategoricalAccuracy()(ONE_HOT, predictions),
    ]
    logs = wrapped.evaluate(X.transpose(0, 2, 1), targets(False)[1].transpose(0, 2, 1), verbose=0)
    assert_close(np.float32(logs), ops.stack(expected))


@pytest.mark.parametrize("from_logits", [False, True])
def test_an_output_that_points_at_a_step(from_logits):
    x = keras.Input((None, 2))
    scores = layers.Dense(1)(x)[..., 0]
    model = randomize(keras.Model(x, scores if from_logits else ops.softmax(scores)))
    wrapped, loss = kp.wrap(model), losses.SparseCategoricalCrossentropy(from_logits)
    wrapped.compile("sgd", loss)
    alone = [loss(np.zeros(1), model(row[None])) for row in ROWS if len(row)]
    assert wrapped.evaluate(X, MASK.argmax(1), verbose=0) == pytest.approx(
        np.mean(to_numpy(alone)), rel=1e-4
    )


def test_weights_for_steps_and_one_value_for_each_step():
    x = keras.Input((None, 2))
    model = randomize(keras.Model(x, layers.Dense(1)(x)[..., 0]))
    wrapped, weights = kp.wrap(model), np.linspace(1, 2, MASK.sum(), dtype="float32")
    wrapped.compile("sgd", "mae", weighted_metrics=["mae"])
    errors = np.abs(to_numpy(model(X[MASK][None]))[0] - LABELS) * weights
    logs = wrapped.evaluate(
        X, pad([LABELS], MASK, -1), sample_weight=pad([weights], MASK, np.nan), verbose=0
    )
    assert logs == pytest.approx([errors.mean(), errors.sum() / weights.sum()], rel=1e-5)


@keras.saving.register_keras_serializable("tests")
class DoublesItsLoss(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.dense, self.seen = layers.Dense(1), metrics.Mean("seen")

    def call(self, x):
        return self.dense(x)

    def compute_loss(self, x, y, y_pred, sample_weight=None):
        loss = super().compute_loss(x, y, y_pred, sample_weight)
        self.seen.update_state(loss)
        return 2 * loss


def test_compile_settings_optimizer_state_and_compute_loss_are_kept(tmp_path):
    model, y = DoublesItsLoss(), pad([ONE_HOT[:, :1]], MASK)
    model.compile(keras.optimizers.Adam(0.25), "mae", metrics=[metrics.MeanAbsoluteError("error")])
    model.fit(X, y, verbose=0)
    wrapped = kp.wrap(model)
    assert_close(
        [v.value for v in wrapped.optimizer.variables],
        [v.value for v in model.optimizer.variables],
        0,
    )
    error = np.abs(to_numpy(model(X)) - y)[MASK].mean()
    expected = pytest.approx({"loss": 2 * error, "error": error, "seen": error}, rel=1e-5)
    assert wrapped.evaluate(X, y, verbose=0, return_dict=True) == expected
    wrapped.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert loaded.evaluate(X, y, verbose=0, return_dict=True) == expected
    assert int(loaded.optimizer.iterations) == 1


class Distils(keras.Model):
    def __init__(self):
        super().__init__()
        self.student, self.teacher = layers.Dense(CLASSES, kernel_regularizer="l2"), tagger()

    def call(self, x):
        return self.student(x)

    def compute_loss(self, x, y, y_pred, sample_weight=None):
        soft = losses.KLDivergence()(self.teacher(x), ops.softmax(y_pred))
        return super().compute_loss(x, y, y_pred) + soft + ops.mean(ops.square(y - y_pred))


class TotalError(keras.Metric):
    """It ignores weights, and its config cannot make another."""

    def __init__(self):
        super().__init__(name="total")
        self.total = self.add_variable((), "zeros")

    def update_state(self, y_true, y_pred, sample_weight=None):
        self.total.assign_add(ops.sum(1 + ops.abs(y_true - y_pred)))

    def result(self):
        return self.total.value


def test_a_loss_and_a_metric_written_by_hand_count_real_steps():
    model, (real, padded) = Distils(), targets(False)
    model.compile(keras.optimizers.SGD(0.5), "mae", metrics=[TotalError()])
    model(X)
    before = model.get_weights()
    expected = model.fit(X[MASK][None], real[None], verbose=0).history
    after = model.get_weights()
    model.set_weights(before)
    history = kp.wrap(model).fit(X, padded, verbose=0).history
    assert history == {name: pytest.approx(value, 1e-5) for name, value in expected.items()}
    assert_close(model.get_weights(), after)


@pytest.mark.backends("torch")
def test_a_teacher_that_only_the_loss_calls_gets_no_padding():
    class Student(keras.Model):
        def call(self, x):
            return ops.max(x, 1)

        def compute_loss(self, x, y, y_pred, sample_weight=None):
            return ops.mean(ops.square(ops.mean(x, 1) - y_pred) + y)

    wrapped = kp.wrap(Student())
    wrapped.compile("sgd")
    expected = np.mean([np.square(row.mean(0) - row.max(0)) + 1 for row in ROWS if len(row)])
    assert wrapped.evaluate(X, np.ones((len(X), 2)), verbose=0) == pytest.approx(expected, 1e-5)


@pytest.mark.backends("torch")
def test_a_loss_written_by_hand_with_time_last_or_in_other_operations():
    class Restores(keras.Model):
        def call(self, x):
            return 3 * x + 1

        def compute_loss(self, x, y, y_pred, sample_weight=None):
            return self.mean(ops.abs(y_pred - x))

    model, x = Restores(), X.transpose(0, 2, 1)
    model.mean = ops.mean
    model.compile("sgd")
    loss = kp.wrap(model, data_format="channels_first").evaluate(x, verbose=0)
    assert loss == pytest.approx(np.abs(2 * X[MASK] + 1).mean(), 1e-5)
    model.mean = lambda errors: errors.flatten().median()
    with pytest.warns(UserWarning, match="cannot keep padding out of the `compute_loss`"):
        kp.wrap(model).evaluate(X, verbose=0)


@pytest.mark.backends("torch")
def test_rows_of_several_lengths_get_advice_in_every_method():
    wrapped, y = kp.wrap(tagger()), targets(False)[1]
    wrapped.compile("sgd", "mae")
    for attempt in (
        lambda: wrapped.predict_on_batch(ROWS),
        lambda: wrapped.test_on_batch(ROWS, y),
        lambda: wrapped.train_on_batch(ROWS, y),
        lambda: wrapped.fit(X, y, validation_data=(ROWS, y), verbose=0),
    ):
        with pytest.raises(ValueError, match="pad_sequences"):
            attempt()


def test_outputs_keep_their_names():
    x = keras.Input((None, 2), name="steps")
    model = keras.Model(
        x, [layers.Dense(1, name="tags")(x), layers.GlobalMaxPooling1D(name="peak")(x)]
    )
    model.compile("sgd", {"tags": "mse", "peak": "mae"}, loss_weights={"tags": 1.0, "peak": 3.0})
    x, y = random(2, 3, 2), {"tags": random(2, 3, 1), "peak": random(2, 2)}
    assert kp.wrap(model).evaluate({"steps": x}, y, verbose=0, return_dict=True) == pytest.approx(
        model.evaluate(x, y, verbose=0, return_dict=True)
    )


def test_a_model_whose_first_call_is_in_fit():
    dense = layers.Dense(1)
    wrapped = kp.wrap(keras.Sequential([layers.Dropout(0.0), dense, layers.GlobalMaxPooling1D()]))
    wrapped.compile(keras.optimizers.SGD(0.0), "mae")
    (loss,) = wrapped.fit(X, np.zeros(len(X)), verbose=0).history["loss"]
    peaks = [to_numpy(dense(row)).max() for row in ROWS if len(row)]
    assert loss == pytest.approx(np.abs(peaks).mean(), rel=1e-5)


def two_heads():
    x = keras.Input((None, 2))
    tags = layers.Dense(1, name="tags", activity_regularizer="l1")(x)
    return randomize(keras.Model(x, [tags, layers.GlobalMaxPooling1D(name="peak")(x)]))


def test_reported_losses_ignore_empty_rows_and_the_batch_size():
    model = two_heads()
    tags = np.abs(to_numpy(model(X[MASK][None])[0])).mean()
    peak = np.mean([np.square(row.max(0)) for row in ROWS if len(row)])
    total = 2 * tags + 3 * peak + 0.01 * tags * MASK.sum() / np.count_nonzero(LENGTHS)
    expected = {"loss": total, "tags_loss": tags, "peak_loss": peak, "tags_mae": tags}
    model.compile(keras.optimizers.SGD(0.0), ["mae", "mse"], [2, 3], metrics=[["mae"], []])
    wrapped, y = kp.wrap(model), [0 * X[..., :1], 0 * X[:, 0]]
    history = wrapped.fit(X, y, batch_size=2, epochs=2, verbose=0).history
    assert {name: values[1] for name, values in history.items()} == pytest.approx(expected, 1e-5)
    logs = wrapped.evaluate(X, y, batch_size=1, verbose=0, return_dict=True)
    assert logs == pytest.approx(expected, 1e-5)


@pytest.mark.backends("torch")
def test_batches_of_several_widths():
    model, rows = tagger(1, None), [row[None] for row in ROWS if len(row)]
    model.compile("sgd", "mae", metrics=["mae"])
    wrapped = kp.wrap(model)

    def evaluate(model, batches):
        return model.evaluate(((x, 0 * x[..., :1]) for x in batches), steps=3, verbose=0)

    assert evaluate(wrapped, rows) == pytest.approx(evaluate(model, rows), 1e-5)
    padded = [np.pad(x, [(0, 0), (0, 4), (0, 0)]) for x in rows]
    error = np.abs(to_numpy(model(X[MASK][None]))).mean()
    assert evaluate(wrapped, padded) == pytest.approx([error] * 2, 1e-5)


def test_a_function_that_reduces_over_rows_itself_leaves_out_empty_ones():
    model = keras.Sequential([keras.Input((None, 2)), layers.GlobalMaxPooling1D()])
    wrapped = kp.wrap(model)
    wrapped.compile("sgd", root_mean_square, metrics=[root_mean_square])
    expected = np.sqrt(np.mean([np.square(row.max(0)) for row in ROWS if len(row)]))
    assert wrapped.evaluate(X, 0 * X[:, 0], verbose=0) == pytest.approx([expected] * 2, 1e-5)


@pytest.mark.backends("torch")
def test_callbacks_know_which_way_a_metric_improves():
    wrapped, stopping = kp.wrap(tagger()), keras.callbacks.EarlyStopping("accuracy")
    wrapped.compile("sgd", "sparse_categorical_crossentropy", metrics=["accuracy"])
    wrapped.fit(X, targets(True)[1], callbacks=[stopping], verbose=0)
    assert stopping.monitor_op(1, 0)


def test_a_clone_scores_real_steps_only():
    model, (real, padded) = tagger(), targets(False)
    model.compile("sgd", "mae", metrics=[metrics.RootMeanSquaredError()])
    clone = keras.models.clone_model(kp.wrap(model))
    assert clone.weights[0] is not model.weights[0]
    clone.set_weights(model.get_weights())
    errors = to_numpy(model(X[MASK][None]))[0] - real
    expected = [np.abs(errors).mean(), np.sqrt(np.square(errors).mean())]
    assert clone.evaluate(X, padded, verbose=0) == pytest.approx(expected, 1e-5)
    with pytest.raises(ValueError, match="must keep its one MaskZero"):
        keras.models.clone_model(clone, clone_function=lambda wrapper: wrapper.layer)
