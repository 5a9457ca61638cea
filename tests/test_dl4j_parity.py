"""Each counterpart gives the output, the mask and the gradients that real DL4J recorded."""

import dataclasses
from fnmatch import fnmatch

import numpy as np
import pytest

from tests.dl4j_recordings import COUNTERPARTS, OURS, RECORDINGS, keras_mask, real, replay

# test_dl4j_differences.py pins both sides of each of these.
DIFFERENT = [
    "MaskZeroLayer/*-gaps",
    "MaskZeroLayer/*-incoming_mask",
    "Bidirectional/*-gaps",
    "Bidirectional/*-LSTM-*",
    "LastTimeStep/*-gaps",
    "LastTimeStep/*-empty_row",
    "LastTimeStepVertex/*-empty_row",
    "TimeDistributed/*-right",
    "TimeDistributed/*-left",
    "TimeDistributed/*-gaps",
    "MaskLayer/NWC-*",
    "SubsetVertex/NWC-*",
    "StackVertex/NWC-uneven",
    "UnstackVertex/remainder",
    "ReshapeVertex/f",
    "L2NormalizeVertex/*-dirty",
    "L2Vertex/*-dirty",
]
DIFFERENT_MASK = [
    "MaskZeroLayer/*",
    "KerasFlattenRnnPreprocessor/*",
    "L2Vertex/*",
    "ReverseTimeSeriesVertex/*-other_mask",
    "ReverseTimeSeriesVertex/*-right-unnamed",
    "StackVertex/*-uneven-none",
    "StackVertex/*-one_mask",
    "UnstackVertex/*-stacked_input",
]
DIFFERENT_GRADIENT = [
    "FrozenLayer/*",
    "MaskZeroLayer/*-unmasked_loss",
    "L2NormalizeVertex/below_eps",
    "L2NormalizeVertex/NCW-axis_1",
    "PermutePreprocessor/NCHW",
    "PoolHelperVertex/NCHW",
]
# The stock layer would drop the mask or, for Concatenate on axis 1, misread it.
STOCK_TAKES_NO_MASK = [
    "ComposableInputPreProcessor/*",
    "PermutePreprocessor/*",
    "ReshapePreprocessor/*",
    "MergeVertex/NCW-*",
]
ARITHMETIC = {
    *("MaskZeroLayer", "Bidirectional", "LastTimeStep", "TimeDistributed"),
    *("ElementWiseVertex", "ScaleVertex", "ShiftVertex", "L2NormalizeVertex", "L2Vertex"),
    *("FrozenVertex", "FrozenLayer", "FrozenLayerWithBackprop"),
}
SUMS_GRADIENTS = {"DuplicateToTimeSeriesVertex", "RepeatVector"}
ONLY_NCW_IN_DL4J = {
    *("LastTimeStepVertex", "DuplicateToTimeSeriesVertex", "ReverseTimeSeriesVertex"),
    *("MaskLayer", "SubsetVertex", "StackVertex"),
}


def label(r):
    return f"{r.java_class}/{r.name}"


def listed(r, patterns):
    return any(fnmatch(label(r).removesuffix("-transposed"), pattern) for pattern in patterns)


CASES = [r for r in RECORDINGS if not listed(r, DIFFERENT)]
CASES += [
    r.in_keras_layout() for r in CASES if r.java_class in ONLY_NCW_IN_DL4J and "NCW" in r.name
]


def assert_same(actual, expected, where, tolerance, zero_elsewhere):
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual[where], expected[where], 0, tolerance, equal_nan=False)
    assert not (zero_elsewhere and actual[~where].any())


@pytest.mark.parametrize("r", CASES, ids=label)
def test_counterpart_matches_the_recording(r):
    if listed(r, STOCK_TAKES_NO_MASK):
        r = dataclasses.replace(r, masks=[None] * len(r.masks), output_mask=None)
    output, mask, gradients = replay(r)
    is_ours, is_flattened = r.java_class in OURS, r.java_class == "KerasFlattenRnnPreprocessor"
    input_masks = [mask] if r.java_class == "MaskZeroLayer" else map(keras_mask, r.masks)
    real_inputs = [real(x, m, r.data_format) for x, m in zip(r.inputs, input_masks, strict=True)]

    if not listed(r, DIFFERENT_MASK):
        if r.output_mask is None:
            assert mask is None or mask.all()
        else:
            expected = keras_mask(r.output_mask)
            np.testing.assert_array_equal(mask, real(mask, expected, "channels_last"), strict=True)

    where = real(output, mask, r.data_format)
    where = real_inputs[0].reshape(output.shape) if is_flattened else where
    tolerance = 1e-6 if r.java_class in ARITHMETIC else 0
    assert_same(output, r.output, where, tolerance, is_ours)
    if r.java_class in ("MaskZeroLayer", "Bidirectional", "MaskLayer"):
        # DL4J writes zeros too, and only there, so this also proves the mask.
        np.testing.assert_array_equal(r.output != 0, where)

    if not listed(r, DIFFERENT_GRADIENT):
        tolerance = 1e-6 if r.java_class in SUMS_GRADIENTS else tolerance
        # A reference has no gradient in DL4J.
        expected = r.input_gradients + [
            np.zeros_like(x) for x in r.inputs[len(r.input_gradients) :]
        ]
        for got, wanted, where in zip(gradients, expected, real_inputs, strict=True):
            # DL4J's flatten gives its gradient the NCW shape, whatever the input's was.
            wanted = wanted.reshape(got.shape) if is_flattened else wanted
            assert_same(got, wanted, where, tolerance, is_ours)


def test_every_class_is_compared_and_every_exception_is_in_use():
    assert {r.java_class for r in CASES} == {r.java_class for r in RECORDINGS} == set(COUNTERPARTS)
    for pattern in DIFFERENT + DIFFERENT_MASK + DIFFERENT_GRADIENT + STOCK_TAKES_NO_MASK:
        assert any(listed(r, [pattern]) for r in RECORDINGS), pattern
