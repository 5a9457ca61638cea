"""Mask arithmetic against NumPy, at sizes on both sides of the kernels' thresholds."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from keras import ops

from keras_prep import masks
from tests.support import LAYOUTS, assert_close, gradients_and_extras, make_mask, random

STEPS = 5


def cleared(x, mask):
    return np.where(mask[..., None], x, 0)


def moved(x, sources, targets):
    result = np.zeros_like(x)
    result[targets] = x[sources]
    return result


def at_front(mask):
    return np.sort(mask, axis=1)[:, ::-1]


def reversed_rows(x, mask):
    return np.stack([moved(row[::-1], keep[::-1], keep) for row, keep in zip(x, mask, strict=True)])


def packed(x, mask):
    return moved(x, mask, at_front(mask))


def unpacked(x, mask):
    return moved(x, at_front(mask), mask)


@pytest.mark.parametrize("width", [2, 2**12])
@pytest.mark.parametrize(
    ("function", "forward", "backward"),
    [
        (masks.clear, cleared, cleared),
        (masks.reverse, reversed_rows, reversed_rows),
        (masks.to_front, packed, unpacked),
        (masks.put_back, unpacked, packed),
    ],
    ids=["clear", "reverse", "pack", "unpack"],
)
@settings(max_examples=6)
@given(st.lists(st.integers(0, STEPS), min_size=3, max_size=3), st.sampled_from(LAYOUTS))
def test_values_and_gradients(function, forward, backward, width, lengths, layout):
    mask = make_mask(lengths, STEPS, layout)
    x, weights = random(3, STEPS, width), random(3, STEPS, width, seed=1)
    x[~(at_front(mask) if function is masks.put_back else mask)] = np.nan

    def weighted(x):
        y = function(x, ops.convert_to_tensor(mask))
        return ops.sum(y * ops.convert_to_tensor(weights)), y

    (gradient,), output = gradients_and_extras(weighted, [x])
    assert_close([output, gradient], [forward(x, mask), backward(weights, mask)], 0)
