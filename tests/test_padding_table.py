"""Every case of docs/padding-table.md: what stock Keras does, and that `MaskZero` cures it."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from keras import ops

from keras_prep import MaskZero, check_padding
from tests.padding_cases import CASES, PAD_VALUES, RNNS_KEEP_MASK
from tests.support import (
    LAYOUTS,
    ReadMask,
    assert_close,
    gradients,
    make_mask,
    pad,
    random,
    with_mask,
)

LAYOUT_OF_ROW, VALUE_OF_ROW = zip(*itertools.product(LAYOUTS, PAD_VALUES), strict=True)
ROWS = len(LAYOUT_OF_ROW)
WIDEST_OUTPUT = 96


def for_each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


@pytest.mark.backends("torch")
@for_each(CASES)
def test_check_padding_judges_the_stock_model(case):
    model = case.stock()
    report = check_padding(model)
    leaks = [layer.kind for layer in report.layers if layer.leaks]
    assert leaks[:1] == ([case.leak] if case.leak else [])
    assert bool(report.untested) == case.raises
    assert report.ok == (not case.leak and not case.raises)
    suggests_wrapping = any("check: keras_prep.wrap(model)" in note for note in report.notes)
    assert case.raises or suggests_wrapping != report.ok


def project(y, weights):
    """A loss whose gradient by `weights` is `y` itself, flattened and filled up with zeros."""
    y = ops.reshape(y, (len(weights), -1))
    return ops.sum(y * weights[:, : y.shape[1]])


def real_steps_first(y):
    mask = ReadMask(autocast=False)(y)
    if mask is None:
        return y
    counts = ops.cast(mask, "int32")
    place = ops.one_hot(ops.cumsum(counts, axis=1) * counts - 1, y.shape[1])
    return ops.einsum("bts,bt...->bs...", place * ops.cast(mask, "float32")[..., None], y)


@for_each(CASES)
def test_wrapped_outputs_and_gradients_are_those_of_unpadded_rows(case):
    model = case.unmasked()
    wrapped = MaskZero(model, mask_value=None)
    steps, step_shape = case.shape[0] or 8, case.shape[1:]
    wrapped.build((None, steps, *step_shape))
    # Batch statistics are those of all real steps, which one unpadded batch has to hold.
    groups = [random(ROWS, case.lengths[0], *step_shape)]
    groups += [] if case.training else [random(ROWS, case.lengths[1], *step_shape, seed=1)]
    rows = [row for group in groups for row in group]
    mask = make_mask([len(row) for row in rows], steps, LAYOUT_OF_ROW * len(groups))
    weights = random(len(rows), WIDEST_OUTPUT, seed=2)
    variables = model.trainable_variables

    def padded_loss(weights, x):
        y = wrapped(with_mask(x, ops.convert_to_tensor(mask)), training=case.training)
        return project(real_steps_first(y), weights)

    def unpadded_loss(weights, *groups):
        # `call` skips the check of the length, which matters to Flatten alone.
        call = model.call if case.shape[0] else model
        return sum(
            project(call(x, training=case.training), weights[i * ROWS : (i + 1) * ROWS])
            for i, x in enumerate(groups)
        )

    x = pad(rows, mask, VALUE_OF_ROW * len(groups))
    outputs, by_x, *by_variables = gradients(padded_loss, [weights, x], variables)
    expected, *rest = gradients(unpadded_loss, [weights, *groups], variables)
    by_rows = [row for group in rest[: len(groups)] for row in group]

    assert expected.any(axis=1).all()
    assert_close(outputs, expected)
    assert_close(by_x, pad(by_rows, mask))
    assert_close(by_variables, rest[len(groups) :], tolerance=1e-4)  # Sums over the whole batch.


@for_each([case for case in CASES if case.name in ("Attention", "MultiHeadAttention", "GAP")])
def test_nan_under_the_mask_gets_into_stock_attention(case):
    report = check_padding(case.stock(np.nan), mask_value=np.nan)
    assert report.ok == (case.name == "GAP")
    assert all(np.isnan(change) != report.ok for change in report.changes.values())


def test_the_page_shows_every_case_as_it_is_tested_here():
    page = (Path(__file__).parents[1] / "docs" / "padding-table.md").read_text()
    table = [line.split(" | ") for line in page.splitlines() if line.startswith("| `")]
    assert [cells[0] for cells in table] == [f"| `{case.name}`" for case in CASES]
    for case, (_, zero, _, _, wrapped) in zip(CASES, table, strict=True):
        assert wrapped == "exact |"
        if not RNNS_KEEP_MASK and not case.raises:  # The page is made with the newer Keras.
            assert (zero == "exact") == (case.leak is None)
