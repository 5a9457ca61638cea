"""Where a counterpart departs from DL4J: what DL4J recorded, and what happens here instead."""

import dataclasses

import numpy as np
import pytest
from keras import layers

import keras_prep as kp
from tests.dl4j_recordings import COUNTERPARTS, keras_mask, recording, replay
from tests.support import assert_close, to_numpy, with_mask

NCW = "channels_first"


def assert_near(actual, expected):
    assert_close(actual, expected.astype("float32"), 1e-6)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def numpy_rnn(r, x, mask, resets, prefix=""):
    """The recorded layer on (batch, time, features). A masked step resets the state or keeps it."""
    kernel, recurrent, bias = (r.weights[prefix + name] for name in ("W", "RW", "b"))
    h = c = np.zeros((len(x), len(recurrent)))
    outputs = []
    for step, is_real in zip(x.swapaxes(0, 1), mask.T[..., None], strict=True):
        z = step @ kernel + h @ recurrent + bias
        new_h = new_c = np.tanh(z)
        if r.args["underlying"] == "LSTM":
            candidate, forget, output, write = np.split(z, 4, axis=1)
            new_c = sigmoid(forget) * c + sigmoid(write) * np.tanh(candidate)
            new_h = sigmoid(output) * np.tanh(new_c)
        h = np.where(is_real, new_h, 0 if resets else h)
        c = np.where(is_real, new_c, 0 if resets else c)
        outputs.append(h * is_real)
    return np.stack(outputs, axis=1)


def time_second(r, array):
    return array.swapaxes(1, 2) if r.data_format == NCW and array.ndim == 3 else array


def mask_zero_reference(r, x, resets):
    return numpy_rnn(r, x, (x != r.args["maskingValue"]).any(axis=2), resets)


def bidirectional_reference(r, x, resets):
    mask = keras_mask(r.masks[0])
    backward = numpy_rnn(r, x[:, ::-1], mask[:, ::-1], resets, "b")[:, ::-1]
    return np.concatenate([numpy_rnn(r, x, mask, resets, "f"), backward], axis=2)


def last_step_reference(r, x, resets):
    mask = keras_mask(r.masks[0])
    last = (mask * np.arange(mask.shape[1])).argmax(axis=1)
    return numpy_rnn(r, x, mask, resets)[np.arange(len(x)), last]


@pytest.mark.parametrize("layout", ["NCW", "NWC"])
@pytest.mark.parametrize(
    ("java_class", "name", "reference"),
    [
        ("MaskZeroLayer", "LSTM-{}-gaps", mask_zero_reference),
        ("MaskZeroLayer", "SimpleRnn-{}-gaps", mask_zero_reference),
        ("Bidirectional", "CONCAT-SimpleRnn-{}-gaps", bidirectional_reference),
        ("LastTimeStep", "{}-gaps", last_step_reference),
    ],
)
def test_dl4j_resets_the_state_at_a_gap_and_we_carry_it(java_class, name, reference, layout):
    r = recording(java_class, name.format(layout))
    x, output = time_second(r, r.inputs[0]), replay(r)[0]
    assert_near(time_second(r, r.output), reference(r, x, resets=True))
    assert_near(time_second(r, output), reference(r, x, resets=False))
    assert np.abs(output - r.output).max() > 1e-3


def test_dl4j_bidirectional_lstm_ignores_the_mask_and_we_use_it():
    r = recording("Bidirectional", "CONCAT-LSTM-NWC-right")
    unmasked = dataclasses.replace(r, masks=[np.ones_like(r.masks[0])])
    assert_near(r.output, bidirectional_reference(unmasked, r.inputs[0], resets=False))
    assert_near(replay(r)[0], bidirectional_reference(r, r.inputs[0], resets=False))


def test_dl4j_lstm_takes_gradients_from_padded_outputs_and_we_do_not():
    r = recording("MaskZeroLayer", "LSTM-NCW-unmasked_loss")
    is_real = r.inputs[0].any(axis=1, keepdims=True)
    (gradient,) = replay(r)[2]
    masked_loss = dataclasses.replace(r, output_gradient=r.output_gradient * is_real)
    assert_near(gradient, replay(masked_loss)[2][0])
    assert np.abs((gradient - r.input_gradients[0]) * is_real).max() > 1e-3


def test_dl4j_drops_the_mask_after_mask_zero_and_we_pass_it_on():
    r = recording("MaskZeroLayer", "LSTM-NCW-right")
    assert r.output_mask is None
    np.testing.assert_array_equal(replay(r)[1], r.inputs[0].any(axis=1))


def test_dl4j_mask_zero_replaces_an_incoming_mask_and_we_add_to_it():
    r = recording("MaskZeroLayer", "LSTM-NCW-incoming_mask")
    x = time_second(r, r.inputs[0])
    own = x.any(axis=2)
    assert_near(time_second(r, r.output), numpy_rnn(r, x, own, resets=True))
    expected = numpy_rnn(r, x, own & keras_mask(r.masks[0]), resets=False)
    assert_near(time_second(r, replay(r)[0]), expected)


@pytest.mark.parametrize("layout", ["NCW", "NWC"])
def test_dl4j_last_time_step_throws_on_an_empty_row_and_we_give_zeros(layout):
    r = recording("LastTimeStep", f"{layout}-empty_row")
    assert "entirely masked out" in r.errors["forward"]
    r = dataclasses.replace(r, output_gradient=np.ones((3, 2), "float32"))
    output = replay(r)[0]
    assert_near(output, last_step_reference(r, time_second(r, r.inputs[0]), resets=False))
    assert not output[1].any()


def test_dl4j_last_time_step_vertex_reads_step_0_of_an_empty_row_and_we_give_zeros():
    r = recording("LastTimeStepVertex", "NCW-empty_row")
    output, _, (gradient, _) = replay(r)
    np.testing.assert_array_equal(r.output[1], r.inputs[0][1, :, 0])
    assert not output[1].any()
    assert not gradient[1].any()
    np.testing.assert_array_equal(output[[0, 2]], r.output[[0, 2]])


@pytest.mark.parametrize(("name", "row"), [("NCW-both_ends", 0), ("NCW-empty_row", 1)])
def test_dl4j_reverse_reads_past_some_rows_and_we_give_zeros(name, row):
    r = recording("ReverseTimeSeriesVertex", name)
    # The step after the last of one feature is, in memory, the first of the next feature.
    np.testing.assert_array_equal(r.output[row, :-1, -1], r.inputs[0][row, 1:, 0])
    assert not replay(r)[0][row, :, -1].any()


def test_dl4j_reverse_passes_on_a_mask_that_does_not_fit_and_ours_fits():
    r = recording("ReverseTimeSeriesVertex", "NCW-right-unnamed")
    np.testing.assert_array_equal(r.output_mask, r.masks[0])
    np.testing.assert_array_equal(replay(r)[1], r.masks[0][:, ::-1])
    r = recording("ReverseTimeSeriesVertex", "NCW-other_mask")
    assert r.output_mask is None
    np.testing.assert_array_equal(replay(r)[1], r.masks[1])


@pytest.mark.parametrize("padding", ["right", "left", "gaps"])
@pytest.mark.parametrize("layout", ["NCW", "NWC"])
def test_dl4j_time_distributed_masks_the_wrong_steps_and_we_mask_the_right_ones(layout, padding):
    r = recording("TimeDistributed", f"{layout}-{padding}")
    mask = r.masks[0]
    dense = np.tanh(time_second(r, r.inputs[0]) @ r.weights["W"] + r.weights["b"])
    assert_near(time_second(r, r.output), dense * mask.T.reshape(mask.shape)[..., None])
    assert_near(time_second(r, replay(r)[0]), dense * mask[..., None])


@pytest.mark.parametrize(
    ("java_class", "name"),
    [
        ("KerasFlattenRnnPreprocessor", "NCW-right"),
        ("DuplicateToTimeSeriesVertex", "NCW-right"),
        ("RnnToFeedForwardPreProcessor", "NCW-right"),
        ("RnnToCnnPreProcessor", "NCW-mixed"),
        ("SubsetVertex", "NCW-right"),
        ("StackVertex", "NCW-right"),
        ("L2NormalizeVertex", "NCW-dirty"),
        ("L2Vertex", "NCW-dirty"),
    ],
)
def test_dl4j_uses_values_under_the_mask_and_we_do_so_only_without_one(java_class, name):
    r = recording(java_class, name)
    assert_near(replay(dataclasses.replace(r, masks=[None] * len(r.masks)))[0], r.output)
    assert np.abs(replay(r)[0] - r.output).max() > 0.1


@pytest.mark.parametrize("java_class", ["KerasFlattenRnnPreprocessor", "L2Vertex"])
def test_dl4j_keeps_a_mask_for_steps_that_are_gone_and_we_end_it(java_class):
    r = recording(java_class, "NCW-right")
    np.testing.assert_array_equal(r.output_mask, r.masks[0])
    assert replay(r)[1] is None


def test_dl4j_stack_leaves_its_own_padding_unmasked_and_we_mask_it():
    r = recording("StackVertex", "NCW-uneven-none")
    assert r.output_mask is None
    np.testing.assert_array_equal(replay(r)[1], [[1] * 5] * 3 + [[1, 1, 0, 0, 0]] * 3)


def test_dl4j_stack_throws_when_one_input_has_no_mask_and_we_take_it_as_real():
    r = recording("StackVertex", "NCW-one_mask")
    assert "NullPointerException" in r.errors["mask"]
    np.testing.assert_array_equal(replay(r)[1], np.vstack([r.masks[0], np.ones((3, 5))]))


def test_dl4j_unstack_throws_on_the_mask_of_a_stacked_input_and_we_slice_it():
    r = recording("UnstackVertex", "NCW-stacked_input")
    assert "out of range" in r.errors["mask"]
    np.testing.assert_array_equal(replay(r)[1], r.masks[0][3:])


def test_dl4j_unstack_drops_a_remainder_and_we_refuse_it():
    r = recording("UnstackVertex", "remainder")
    np.testing.assert_array_equal(r.output, r.inputs[0][3:6])
    with pytest.raises(ValueError, match=r"multiple of stack_size=2 rows\. Received 7"):
        kp.Unstack(1, 2)(r.inputs[0])


def test_dl4j_assumes_ncw_where_we_follow_the_data_format():
    r = recording("SubsetVertex", "NWC-none")
    np.testing.assert_array_equal(r.output, r.inputs[0][:, 1:3])
    np.testing.assert_array_equal(to_numpy(kp.Subset(1, 2)(r.inputs[0])), r.inputs[0][..., 1:3])

    r = recording("MaskLayer", "NWC-right")
    assert "forward" in r.errors
    np.testing.assert_array_equal(replay(r)[0], r.inputs[0] * r.masks[0][..., None])

    r = recording("StackVertex", "NWC-uneven")
    assert "forward" in r.errors
    short, long = (x * mask[..., None] for x, mask in zip(r.inputs, r.masks, strict=True))
    expected = np.vstack([np.pad(short, [(0, 0), (0, 3), (0, 0)]), long])
    np.testing.assert_array_equal(replay(r)[0], expected)


def test_dl4j_normalize_has_a_wrong_gradient_below_eps_and_ours_is_the_derivative():
    r = recording("L2NormalizeVertex", "below_eps")
    derivative = r.output_gradient / r.args["eps"]
    assert np.abs(r.input_gradients[0] - derivative).max() > 0.1
    assert_near(replay(r)[2][0], derivative)


def test_dl4j_normalize_has_no_gradient_over_some_axes_and_ours_is_the_derivative():
    r = recording("L2NormalizeVertex", "NCW-axis_1")
    assert "Invalid broadcast" in r.errors["backward"]
    along = (r.output_gradient * r.output).sum(axis=1, keepdims=True) * r.output
    norm = np.linalg.norm(r.inputs[0], axis=1, keepdims=True)
    assert_near(replay(r)[2][0], (r.output_gradient - along) / norm)


def test_dl4j_permute_repeats_its_permutation_backwards_and_keras_inverts_it():
    r = recording("PermutePreprocessor", "NCHW")
    np.testing.assert_array_equal(r.input_gradients[0], r.output_gradient.transpose(0, 2, 3, 1))
    np.testing.assert_array_equal(replay(r)[2][0], r.output_gradient.transpose(0, 3, 1, 2))


def test_dl4j_pool_helper_has_a_gradient_only_for_squares_and_keras_for_any_image():
    r = recording("PoolHelperVertex", "NCHW")
    assert "out of range" in r.errors["backward"]
    expected = np.pad(r.output_gradient, [(0, 0), (0, 0), (1, 0), (1, 0)])
    np.testing.assert_array_equal(replay(r)[2][0], expected)


def test_dl4j_frozen_layer_stops_the_gradient_and_trainable_false_does_not():
    r = recording("FrozenLayer", "rows")
    assert r.input_gradients == [None]
    assert_near(replay(r)[2][0], (r.output_gradient * (1 - r.output**2)) @ r.weights["W"].T)


def test_a_reshape_in_fortran_order_needs_two_permutes():
    r = recording("ReshapeVertex", "f")
    reversed_sizes = layers.Reshape(r.args["newShape"][:0:-1])
    output, _, (gradient,) = replay(
        r, lambda x: layers.Permute((2, 1))(reversed_sizes(layers.Permute((2, 1))(x)))
    )
    np.testing.assert_array_equal(output, r.output)
    np.testing.assert_array_equal(gradient, r.input_gradients[0])


def test_dl4j_merge_drops_a_lone_mask_and_concatenate_marks_every_step_real():
    r = recording("MergeVertex", "NWC-right_and-none")
    assert r.output_mask is None
    assert replay(r)[1].all()


@pytest.mark.parametrize("java_class", ["PermutePreprocessor", "ReshapePreprocessor"])
def test_dl4j_keeps_a_mask_that_the_stock_layer_drops(java_class):
    r = recording(java_class, "NWC-right")
    np.testing.assert_array_equal(r.output_mask, r.masks[0])
    with pytest.warns(UserWarning, match="destroy the mask"):
        COUNTERPARTS[java_class](r)(with_mask(r.inputs[0], r.masks[0]))
