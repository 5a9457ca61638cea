"""The layers beyond the core five, where DL4J's recordings and the contract do not reach."""

import keras
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from keras import layers, ops

import keras_prep as kp
from tests.support import (
    WithMask,
    assert_close,
    gradients,
    make_mask,
    mask_of,
    random,
    randomize,
    to_numpy,
    with_mask,
)

FIRST, LAST = "channels_first", "channels_last"
MASK = make_mask([3, 0, 5], 5, "gaps")


def assert_equal(actual, expected):
    assert_close(actual, np.asarray(expected, "float32"), 0)


def poisoned(x, mask):
    return with_mask(np.where(mask[..., None], x, np.float32("nan")), mask)


# The worked values of neuralODE4j and dllib.


def test_duplicate_scalar_to_shape_fills_the_shape_and_sums_the_gradient():
    layer, reference = kp.DuplicateScalarToShape((-1, 2, 3, 4)), np.zeros((13, 1), "float32")
    t = np.array([666], "float32")
    assert_equal(layer([t, reference]), np.full((13, 2, 3, 4), 666))
    (gradient,) = gradients(lambda t: ops.sum(layer([t, ops.convert_to_tensor(reference)])), [t])
    assert_equal(gradient, [13 * 2 * 3 * 4])


def test_shape_match_around_a_merge_adds_one_constant_channel():
    x, t = ops.convert_to_tensor(random(2, 3, 4, 5)), ops.convert_to_tensor([0.5])
    channel = kp.DuplicateScalarToShape((-1, 1, -1, -1))([t, x])
    expected = np.concatenate([to_numpy(x), np.full((2, 1, 4, 5), 0.5)], axis=1)
    assert_equal(layers.Concatenate(axis=1)([x, channel]), expected)


@pytest.mark.parametrize("rank", [2, 3, 4, 5])
def test_concat_zeros_appends_on_axis_1_and_its_gradient_drops_them(rank):
    x, layer = random(*range(2, rank + 2)), kp.ConcatZeros(4, FIRST)
    expected = np.concatenate([x, np.zeros((2, 4, *x.shape[2:]))], axis=1)
    assert_equal(layer(x), expected)
    upstream = random(*expected.shape, seed=1)
    (gradient,) = gradients(lambda x: ops.sum(ops.multiply(layer(x), upstream)), [x])
    assert_equal(gradient, upstream[:, :3])


def test_shift_dim_is_padding_then_cropping():
    x = np.arange(1, 7, dtype="float32").reshape(1, 6, 1)
    later = layers.Cropping1D((0, 2))(layers.ZeroPadding1D((2, 0))(x))
    earlier = layers.Cropping1D((2, 0))(layers.ZeroPadding1D((0, 2))(x))
    assert_equal(later[0, :, 0], [0, 0, 1, 2, 3, 4])
    assert_equal(earlier[0, :, 0], [3, 4, 5, 6, 0, 0])


def test_flatten_channels_joins_them_end_to_end():
    x = np.array([[[1, 2, 3], [2, 3, 4], [3, 4, 5]]], "float32")
    expected = [[1, 2, 3, 2, 3, 4, 3, 4, 5]]
    assert_equal(kp.FlattenChannels(3, 3)(x), expected)
    assert_equal(kp.FlattenChannels(3, 3)(list(x.swapaxes(0, 1))), expected)


# Any mask, against NumPy.

any_mask = st.lists(st.booleans(), min_size=15, max_size=15).map(lambda m: np.reshape(m, (3, 5)))


@settings(max_examples=8)
@given(any_mask, st.sampled_from([FIRST, LAST]))
def test_sequence_layers_follow_numpy_under_any_mask(mask, data_format):
    def laid_out(array):
        return array.swapaxes(1, 2) if data_format == FIRST else array

    values = random(3, 5, 4)
    clean = values * mask[..., None]
    x = with_mask(laid_out(np.where(mask[..., None], values, np.float32("nan"))), mask)

    last = [
        row[real][-1] if real.any() else np.zeros(4) for row, real in zip(values, mask, strict=True)
    ]
    assert_equal(kp.LastTimeStep(data_format)(x), last)

    rows = kp.RnnToFeedForward(data_format)(x)
    assert_equal(rows, [clean[b, t] for t in range(5) for b in range(3)])
    restored = kp.FeedForwardToRnn(data_format)([rows, laid_out(values)])
    assert_equal(restored, laid_out(clean))
    np.testing.assert_array_equal(mask_of(restored), mask)

    norms = np.maximum(np.linalg.norm(clean, axis=(1, 2), keepdims=True), 1e-8)
    assert_close(kp.L2Normalize(data_format=data_format)(x), laid_out(clean / norms), 1e-6)


@pytest.mark.parametrize("data_format", [FIRST, LAST])
def test_channels_last_images_are_dl4j_images_transposed(data_format):
    x = random(5, 6, 24)
    sequence = x.swapaxes(1, 2) if data_format == FIRST else x
    images = kp.RnnToCnn(3, 4, 2, data_format, LAST)(sequence)
    assert_equal(images, x.swapaxes(0, 1).reshape(30, 2, 3, 4).transpose(0, 2, 3, 1))
    assert_equal(kp.CnnToRnn(3, 4, 2, data_format, LAST)([images, sequence]), sequence)


# Masks of rows and of images.


@pytest.mark.parametrize("image_format", [FIRST, LAST])
def test_batch_normalization_after_a_fold_counts_real_steps_only(image_format):
    x = random(3, 5, 12)
    images = kp.RnnToCnn(2, 3, 2, LAST, image_format)(poisoned(x, MASK))
    axis = 1 if image_format == FIRST else -1
    images = layers.BatchNormalization(axis, epsilon=1e-9)(images, training=True)
    output = to_numpy(kp.CnnToRnn(2, 3, 2, LAST, image_format)([images, x]))
    steps = x[MASK].reshape(-1, 2, 6)
    expected = (steps - steps.mean((0, 2), keepdims=True)) / steps.std((0, 2), keepdims=True)
    assert_close(output[MASK], expected.reshape(-1, 12))
    assert not output[~MASK].any()


@pytest.mark.parametrize("image_format", [FIRST, LAST])
def test_the_mask_of_images_survives_changes_of_channels(image_format):
    x = random(3, 5, 12)
    images = kp.RnnToCnn(2, 3, 2, LAST, image_format)(poisoned(x, MASK))
    images = kp.ConcatZeros(2, image_format)(kp.Subset(1, 1, image_format)(images))
    assert mask_of(images).shape == tuple(images.shape[:-1])
    output = kp.CnnToRnn(2, 3, 3, LAST, image_format)([images, x])
    assert_equal(output, np.pad(x[..., 6:], [(0, 0), (0, 0), (0, 12)]) * MASK[..., None])
    np.testing.assert_array_equal(mask_of(output), MASK)


def test_a_distance_between_folded_sequences_is_one_for_each_step():
    a, b, other = random(3, 5, 4), random(3, 5, 4, seed=1), make_mask([4, 2, 3], 5)
    fold = kp.RnnToFeedForward()
    distance = kp.L2Distance()([fold(poisoned(a, MASK)), fold(poisoned(b, other))])
    output = kp.FeedForwardToRnn()([distance, a])
    assert_close(output, np.linalg.norm(a - b, axis=2, keepdims=True) * (MASK & other)[..., None])
    np.testing.assert_array_equal(mask_of(output), MASK & other)


def test_a_masked_row_is_duplicated_as_padding():
    x = with_mask(np.array([[1], [np.nan]], "float32"), np.array([True, False]))
    output = kp.DuplicateToTimeSeries()([x, np.zeros((2, 3), "int32")])
    assert_equal(output, [[[1], [1], [1]], [[0], [0], [0]]])
    np.testing.assert_array_equal(mask_of(output), [[1, 1, 1], [0, 0, 0]])


@pytest.mark.parametrize("layer", [kp.ApplyMask, kp.LastTimeStep])
def test_a_step_is_real_only_if_both_masks_say_so(layer):
    x, other = random(3, 5, 4), make_mask([4, 2, 3], 5)
    output = layer()([poisoned(x, MASK), with_mask(x, other)])
    assert_equal(output, to_numpy(layer()(x, mask=(MASK & other).astype("float32"))))


def test_masks_that_depend_on_sizes_reach_later_layers_after_saving(tmp_path):
    # Keras 3.15 writes these masks into the graph while the sizes are still unknown.
    long, short = keras.Input((None, 4)), keras.Input((None, 4))
    mask = keras.Input((None,), dtype="bool")
    x = WithMask()([long, mask])
    stacked = kp.Stack()([x, short])
    unfolded = kp.FeedForwardToRnn()([kp.RnnToFeedForward()(x), long])
    framed = kp.CnnToRnn(1, 2, 2)([kp.RnnToCnn(1, 2, 2)(x), long])
    sequences = [
        layers.Add()([kp.Unstack(0, 2)(stacked), unfolded, framed]),
        kp.Unstack(1, 2)(stacked),
    ]
    sequences.append(kp.Stack()([long, short]))
    model = keras.Model(
        [long, short, mask], [layers.GlobalAveragePooling1D()(y) for y in sequences]
    )
    model.save(tmp_path / "model.keras")
    model = keras.saving.load_model(tmp_path / "model.keras")
    for batch, steps, short_steps in [(3, 5, 2), (2, 4, 4)]:
        a, b = random(batch, steps, 4), random(batch, short_steps, 4, seed=1)
        real = make_mask([2] * batch, steps, "gaps")
        expected = [
            3 * a[real].reshape(batch, 2, 4).mean(1),
            b.mean(1),
            np.vstack([a.mean(1), b.mean(1)]),
        ]
        assert_close(model.predict_on_batch([a, b, real]), expected)


def test_a_layer_added_for_a_mask_does_not_take_the_name_of_a_loaded_one():
    # A loaded layer keeps its name, which may be the next default one.
    name = f"unstack_{keras.backend.get_uid('unstack')}"
    x = keras.Input((None, 1))
    part = kp.Unstack(1, 2, name=name)(layers.Masking()(x))
    model = keras.Model(x, layers.GlobalAveragePooling1D()(part))
    assert_equal(model(np.array([[[1], [3]], [[4], [0]]], "float32")), [[4]])


def test_a_convolution_between_the_folds_acts_on_each_frame():
    x, conv = random(3, 5, 24), layers.Conv2D(5, 2)
    conv.build((None, 3, 4, 2))
    randomize(conv)
    masked = poisoned(x, MASK)
    with pytest.warns(UserWarning, match="destroy the mask"):
        images = conv(kp.RnnToCnn(3, 4, 2)(masked))
    output = kp.CnnToRnn(2, 3, 5)([images, masked])
    frames = to_numpy(conv(x.reshape(15, 2, 3, 4).transpose(0, 2, 3, 1)))
    assert_close(output, frames.transpose(0, 3, 1, 2).reshape(3, 5, 30) * MASK[..., None])
    np.testing.assert_array_equal(mask_of(output), MASK)


# Numbers at the edges.


@pytest.mark.parametrize("eps", [1e-8, 0])
def test_a_norm_of_zero_has_a_finite_gradient(eps):
    def loss(x):
        return ops.sum(kp.L2Normalize(eps=eps)(x)) + ops.sum(kp.L2Distance(eps)([x, x * 2]))

    (gradient,) = gradients(loss, [np.zeros((2, 3), "float32")])
    assert np.isfinite(gradient).all()


def test_half_precision_does_not_overflow_in_the_squares():
    x = np.array([[3000, 4000], [0, 0]], "float32")
    assert_close(kp.L2Normalize(dtype="mixed_float16")(x), np.array([[0.6, 0.8], [0, 0]]), 1e-3)
    assert_equal(kp.L2Distance(dtype="mixed_float16")([x, 0 * x]), [[5000], [0]])


def test_integers_have_a_distance_in_floats():
    a, b = np.array([[0, 0]], "uint8"), np.array([[30, 40]], "uint8")
    assert_equal(kp.L2Distance()([a, b]), [[50]])


def test_an_empty_batch_passes():
    x = with_mask(np.zeros((0, 5, 4), "float32"), np.zeros((0, 5), bool))
    for output in [
        kp.FeedForwardToRnn()([kp.RnnToFeedForward()(x), x]),
        kp.CnnToRnn(1, 2, 2)([kp.RnnToCnn(1, 2, 2)(x), x]),
        kp.Unstack(0, 2)(kp.Stack()([x, x])),
    ]:
        assert tuple(output.shape) == (0, 5, 4)


# Errors.


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: kp.LastTimeStep("NCW"), "data_format='NCW'"),
        (lambda: kp.RnnToCnn(0, 1, 1), "input_height=0"),
        (lambda: kp.CnnToRnn(1, 1, 1, LAST, "NCHW"), "image_data_format='NCHW'"),
        (lambda: kp.Subset(-1, 2), "from_=-1"),
        (lambda: kp.Subset(3, 2), "`to` must be an integer of at least 3"),
        (lambda: kp.Unstack(2, 2), "`stack_size` must be an integer of at least 3"),
        (lambda: kp.L2Normalize([0, 1]), "other than the batch axis"),
        (lambda: kp.L2Distance(float("nan")), "eps=nan"),
        (lambda: kp.ConcatZeros(1.5), "nrof_zeros=1.5"),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize(
    ("make", "shapes", "message"),
    [
        (kp.LastTimeStep, (2, 3), "rank 3 or more"),
        (kp.LastTimeStep, (2, 0, 3), "at least one step"),
        (kp.ApplyMask, [(2, 3, 4)] * 3, r"or `\[x, reference\]`"),
        (kp.DuplicateToTimeSeries, (2, 3), r"expects `\[x, reference\]`"),
        (kp.DuplicateToTimeSeries, [(2, 3), (4, 5, 6)], "one batch size"),
        (kp.RnnToFeedForward, (2, 3, 4, 5), "rank 3,"),
        (kp.FeedForwardToRnn, (6, 4), "the sequence that was folded"),
        (kp.FeedForwardToRnn, [(8, 4), (2, 3, 4)], "2 sequences of 3 steps. Received 8 rows"),
        (lambda: kp.RnnToCnn(3, 4, 2), (2, 24, 5), "24 features. Received 5"),
        (lambda: kp.CnnToRnn(3, 4, 2), [(6, 2, 3, 4), (2, 3, 1)], r"shape \(3, 4, 2\)"),
        (lambda: kp.Subset(1, 4), (2, 4), "`to` is included"),
        (kp.Stack, (2, 4), "a list of tensors"),
        (kp.Stack, [(2, 3, 4), (2, 3, 5)], "agree on axis 2"),
        (kp.Stack, [(2, 3, 4), (2, 3)], "rank 3,"),
        (lambda: kp.L2Normalize(-2), (2, 4), "other than the batch axis"),
        (kp.L2Distance, [(2, 4), (2, 1)], "one shape"),
    ],
)
def test_bad_shapes_are_named(make, shapes, message):
    is_list = isinstance(shapes, list)
    inputs = [keras.KerasTensor(s) for s in shapes] if is_list else keras.KerasTensor(shapes)
    layer = make()
    with pytest.raises(ValueError, match=f"{layer.name}.*{message}"):
        layer(inputs)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: kp.ApplyMask(FIRST)(x, mask=MASK), r"Received a mask of shape \(3, 5\)"),
        (lambda x: kp.Subset(0, 1)(x, mask=MASK[0]), r"Received a mask of shape \(5,\)"),
        (lambda x: kp.Stack()([x, x], mask=[MASK]), "for each of its 2 inputs"),
        (lambda x: kp.L2Distance()([x, x], mask=[MASK, MASK[:, 0]]), "one rank"),
        (lambda x: kp.DuplicateToTimeSeries()([with_mask(x, MASK), x]), "order of the inputs"),
    ],
)
def test_bad_masks_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(ops.zeros((3, 5, 4)))
