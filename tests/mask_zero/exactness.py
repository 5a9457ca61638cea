"""The wrapper's contract as an assertion: compare with the stock layer on each row alone."""

import keras
import numpy as np
from keras import ops, tree

from keras_prep import MaskZero
from tests.support import (
    LAYOUTS,
    ReadMask,
    assert_close,
    gradients_and_extras,
    make_mask,
    pad,
    random,
    randomize,
)

PAD_VALUES = (0.0, -1.0, np.nan)


def _loss(outputs):
    return sum(ops.sum(ops.sin(output)) for output in tree.flatten(outputs))


def assert_exact(layer, lengths=(5, 8), features=(3,), alone=None, by_length=False, **kwargs):
    """Check outputs, masks and gradients for each length under every layout and pad value.

    An empty row must come out as zeros. `by_length` is whether some part should run that way.
    """
    alone = alone or layer
    steps = max(lengths) + 1
    groups = [random(len(LAYOUTS), n, *features, seed=n) for n in lengths]
    rows = [row for group in groups for row in group]
    extras = [random(0, *features)]
    layouts = LAYOUTS * len(lengths) + ("gaps",) * len(extras)
    mask = make_mask([len(row) for row in rows + extras], steps, layouts)
    values = [PAD_VALUES[(i + i // 3) % 3] for i in range(len(rows))] + [np.nan] * len(extras)
    x = pad(rows + extras, mask, values)

    wrapper = MaskZero(layer, mask_value=None)
    wrapper(keras.Input((None, *features)), mask=keras.Input((None,), dtype="bool"), **kwargs)
    assert bool(randomize(wrapper).by_length) == by_length

    def wrapped(x):
        outputs = tree.flatten(wrapper(x, mask=mask, **kwargs))
        masks = [ReadMask()(output) for output in outputs]
        return _loss(outputs), (outputs, {i: m for i, m in enumerate(masks) if m is not None})

    def stock(*groups):
        outputs = [tree.flatten(alone(group, **kwargs)) for group in groups]
        return _loss(outputs), outputs

    weights = layer.trainable_weights
    (by_input, *by_weight), (outputs, masks) = gradients_and_extras(
        wrapped, [x], weights, not by_length
    )
    expected_gradients, expected = gradients_and_extras(stock, groups, weights)

    for i, output in enumerate(outputs):
        wanted = [row for group in expected for row in group[i]]
        if i in masks:
            assert masks[i].sum(1).tolist() == [*map(len, wanted)] + [0] * len(extras)
            assert np.abs(output[~masks[i]]).max() < 1e-29
            assert_close(output[masks[i]], np.concatenate(wanted), 2e-5)
        else:
            assert_close(output[: len(rows)], np.stack(wanted), 2e-5)
            assert np.abs(output[len(rows) :]).max() < 1e-29
    real = mask.copy()
    real[len(rows) :] = False
    assert not by_input[~real].any()
    by_group = [g.reshape(-1, *features) for g in expected_gradients[: len(groups)]]
    assert_close(by_input[real], np.concatenate(by_group), 1e-4)
    assert_close(by_weight, expected_gradients[len(groups) :], 1e-4)
    return mask, masks
