"""The two laws as assertions. What is expected always comes from the stock model."""

import keras
import numpy as np
from keras import ops, tree

import keras_prep as kp
from keras_prep.internals.attachments import mask_of
from tests.support import (
    BACKEND,
    LAYOUTS,
    assert_close,
    gradients_and_extras,
    make_mask,
    pad,
    randomize,
    to_numpy,
)


def for_each_input(function, rows):
    """`rows` is a list of rows or an array, or a list or dict of those for several inputs."""
    if isinstance(rows, dict):
        return {name: function(each) for name, each in rows.items()}
    is_several = isinstance(rows, list) and any(isinstance(each, list) for each in rows)
    return [function(each) for each in rows] if is_several else function(rows)


def row_alone(rows, i):
    return for_each_input(lambda each: ops.convert_to_tensor(each[i][None]), rows)


def padded_batch(rows, steps=None):
    """The rows, padded with zeros on the right, on the left and in gaps, and then an empty row."""

    def padded(each):
        if isinstance(each, np.ndarray):
            return np.concatenate([each, each[:1]])
        lengths = [*map(len, each), 0]
        layouts = [LAYOUTS[i % 3] for i in range(len(lengths))]
        return pad(each, make_mask(lengths, steps or max(lengths) + 2, layouts))

    return for_each_input(padded, rows)


def _loss(outputs):
    return sum(ops.sum(ops.sin(ops.cast(y, "float32"))) for y in outputs)


def _masks(outputs):
    return {i: mask for i, y in enumerate(outputs) if (mask := mask_of(y)) is not None}


def assert_padding_is_invisible(model, wrapped, rows, steps=None, alone=None):
    """Outputs and the weights' gradients are those of each row alone."""
    x = padded_batch(rows, steps)
    count, weights = len(tree.flatten(x)[0]) - 1, model.trainable_weights

    def together():
        outputs = tree.flatten(wrapped(tree.map_structure(ops.convert_to_tensor, x)))
        # The empty row is multiplied by zero, which would let a NaN gradient through.
        return _loss(y[:count] for y in outputs) + 0 * _loss(outputs), (outputs, _masks(outputs))

    def apart():
        outputs = [tree.flatten((alone or model)(row_alone(rows, i))) for i in range(count)]
        return sum(map(_loss, outputs)), (outputs, list(map(_masks, outputs)))

    gradients, (outputs, masks) = gradients_and_extras(
        together, [], weights, compiled=not wrapped.by_length
    )
    expected_gradients, (expected, own_masks) = gradients_and_extras(apart, [], weights)
    for i, row in enumerate(expected):
        for j, (y, (wanted,)) in enumerate(zip(outputs, row, strict=True)):
            wanted = wanted[own_masks[i][j][0]] if j in own_masks[i] else wanted
            assert_close(y[i][masks[j][i]] if j in masks else y[i], wanted, 1e-4)
    for j, mask in masks.items():
        assert np.abs(outputs[j][~mask]).max() < 1e-20
    assert_close(gradients, expected_gradients, 5e-4)


def assert_wrapping_is_invisible(model, x):
    """With no padding, `evaluate` and `fit` report and change what they do for the stock model."""
    start = [np.array(to_numpy(variable.value)) for variable in model.variables]
    targets = tree.map_structure(lambda y: np.cos(to_numpy(y)), model(x))

    def train(candidate):
        for variable, value in zip(model.variables, start, strict=True):
            variable.assign(value)
            if BACKEND == "torch":  # Stock Keras never clears the gradient of T5's position bias.
                variable.value.grad = None
        loss, metrics = (tree.map_structure(lambda _, v=v: v, targets) for v in ("mse", "mae"))
        candidate.compile(
            keras.optimizers.SGD(0.1),
            loss,
            metrics=metrics if tree.is_nested(metrics) else [metrics],
            weighted_metrics=None,
        )
        history = candidate.fit(x, targets, shuffle=False, verbose=0).history
        logs = candidate.evaluate(x, targets, verbose=0, return_dict=True)
        return history, logs, [np.array(weight) for weight in model.get_weights()]

    wrapped = kp.wrap(model)
    wrapped(x)
    by_length = wrapped.by_length
    actual, expected = train(wrapped), train(model)
    assert wrapped.by_length == by_length, "Training went another way than the analysis."
    for got, wanted in zip(actual[:2], expected[:2], strict=True):
        assert got.keys() == wanted.keys()
        assert_close(
            [np.array(got[key]) for key in wanted], list(map(np.array, wanted.values())), 1e-4
        )
    assert_close(actual[2], expected[2], 1e-4)


def unpadded_batch(rows):
    """Two rows of one length."""
    return for_each_input(lambda each: np.stack([each[1], each[1][::-1]]), rows)


def built(entry):
    """The entry's model with random weights."""
    entry.model(padded_batch(entry.rows, entry.steps))
    return randomize(entry.model)
