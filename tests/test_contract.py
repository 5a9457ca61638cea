"""What every layer promises. A layer is held to it by being listed in a `CASES`."""

import functools
import json

import keras
import numpy as np
import pytest
from keras import ops, tree

import keras_prep
from tests import core_cases, family_cases
from tests.support import (
    BACKEND,
    WithMask,
    assert_close,
    gradients,
    make_mask,
    mask_of,
    pad,
    random,
    randomize,
    to_numpy,
    with_mask,
)

CASES = core_cases.CASES + family_cases.CASES
LENGTHS = (4, 0, 6, 1)
STEPS = 6
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


def rows_for(case, lengths=LENGTHS):
    return [random(length, *case.features, seed=i) for i, length in enumerate(lengths)]


def laid_out(case, x):
    return ops.moveaxis(x, 1, -1) if case.channels_first else x


def run(case, layer, x, mask):
    return case.wire(layer, with_mask(laid_out(case, x), mask))


def built(case):
    layer = case.make()
    run(case, layer, keras.Input((None, *case.features)), keras.Input((None,), dtype="bool"))
    return randomize(layer)


def real_part(case, output):
    """The output's real steps, once the others are seen to be zeros."""
    mask, values = mask_of(output), to_numpy(output)
    if mask is None:
        return values
    values = np.moveaxis(values, -1, 1) if case.channels_first else values
    assert mask.shape == values.shape[:2]
    assert not values[~mask].any()
    return values[mask]


def test_every_public_layer_is_listed():
    public = {getattr(keras_prep.layers, name) for name in keras_prep.layers.__all__}
    assert {type(case.make()) for case in CASES} == public
    assert all(getattr(keras_prep, layer.__name__) is layer for layer in public)


@each_case
def test_config_survives_strict_json(case):
    layer = case.make()
    text = json.dumps(keras.saving.serialize_keras_object(layer), allow_nan=False)
    assert json.loads(text)["registered_name"] == f"keras_prep>{type(layer).__name__}"
    restored = keras.saving.deserialize_keras_object(json.loads(text))
    assert json.dumps(keras.saving.serialize_keras_object(restored)) == text


@each_case
@pytest.mark.parametrize(
    ("policy", "dtype"),
    [("float32", "float32"), ("mixed_float16", "float32"), ("float32", "int32")],
)
def test_declared_shape_dtype_and_mask_are_the_real_ones(case, policy, dtype):
    dtype = dtype if case.integers else "float16" if dtype == "int32" else dtype
    keras.config.set_dtype_policy(policy)
    layer = case.make()
    mask = make_mask(LENGTHS, STEPS, "gaps")
    x = (pad(rows_for(case), mask) * 5).astype(dtype)
    calls = []

    def spy(inputs, **kwargs):
        calls.append((inputs, layer(inputs, **kwargs)))
        return calls[-1][1]

    run(case, spy, keras.Input(batch_shape=x.shape, dtype=dtype), keras.Input(batch_shape=(4, 6)))
    run(case, spy, ops.convert_to_tensor(x), mask)
    (symbolic_inputs, declared), (inputs, real) = calls

    shapes = tree.map_structure(lambda tensor: tuple(tensor.shape), inputs)
    assert tuple(layer.compute_output_shape(shapes)) == tuple(real.shape)
    assert all(size in (None, got) for size, got in zip(declared.shape, real.shape, strict=True))
    assert declared.dtype == keras.backend.standardize_dtype(real.dtype)
    if policy == "mixed_float16":
        assert declared.dtype == "float16"

    def placeholder(tensor):
        found = mask_of(tensor)
        return None if found is None else keras.KerasTensor(found.shape, "bool")

    declared_mask = layer.compute_mask(symbolic_inputs, tree.map_structure(placeholder, inputs))
    assert (declared_mask is None) == (mask_of(real) is None)


@each_case
def test_padding_changes_no_output_or_gradient(case):
    layer, rows = built(case), rows_for(case)

    def results(mask, value):
        def loss(x):
            return ops.sum(ops.sin(run(case, layer, x, mask)))

        x = pad(rows, mask, value)
        by_input, *by_weights = gradients(loss, [x], layer.trainable_weights)
        assert not by_input[~mask].any()
        return real_part(case, run(case, layer, x, mask)), by_input[mask], by_weights

    mask = make_mask(LENGTHS, STEPS, "gaps" if case.keeps_positions else "right")
    expected = results(mask, 0.0)
    assert np.any(expected[1])
    if not case.keeps_positions:
        mask = make_mask(LENGTHS, 9, ["gaps", "right", "left", "gaps"])
    assert_close(results(mask, [np.nan, np.nan, np.inf, -3.0]), expected)


@each_case
def test_rows_do_not_mix(case):
    layer, rows = built(case), rows_for(case)
    mask = make_mask(LENGTHS, STEPS, "gaps")
    expected = to_numpy(run(case, layer, pad(rows, mask), mask))
    rows[2] = rows[2] * np.nan
    actual = to_numpy(run(case, layer, pad(rows, mask), mask))
    assert_close(actual[[0, 1, 3]], expected[[0, 1, 3]])


@each_case
def test_the_callers_tensor_keeps_its_own_mask(case):
    layer = built(case)
    mask = make_mask(LENGTHS, STEPS, "left")
    x = ops.convert_to_tensor(laid_out(case, pad(rows_for(case), mask, -7.0)))
    masked = with_mask(x, mask)
    case.wire(layer, x)
    case.wire(layer, masked)
    assert mask_of(x) is None
    np.testing.assert_array_equal(mask_of(masked), mask)


class Together:
    """Cases as the outputs of one model, so that they are compiled, fitted and saved once."""

    def __init__(self, cases):
        self.cases = cases
        self.mask = keras.Input((None,), dtype="bool", name="mask")
        self.inputs = {"mask": self.mask}
        self.layers = {case.name: built(case) for case in self.cases}
        self.stems = {case.name: Scale() for case in self.cases}
        outputs = {case.name: self.wire(case) for case in self.cases}
        self.model = keras.Model(self.inputs, outputs)

    def wire(self, case):
        x = self.inputs[f"{case.name}_in"] = keras.Input(
            (None, *case.features), name=f"{case.name}_in"
        )
        masked = WithMask()([laid_out(case, self.stems[case.name](x)), self.mask])
        return case.wire(self.layers[case.name], masked)

    def data(self, lengths, steps, value=np.nan):
        mask = make_mask(lengths, steps, "gaps")
        return {"mask": mask} | {
            f"{c.name}_in": pad(rows_for(c, lengths), mask, value) for c in self.cases
        }

    def eager(self, case, data):
        x = self.stems[case.name](data[f"{case.name}_in"])
        return run(case, self.layers[case.name], x, data["mask"])


@keras.saving.register_keras_serializable("tests")
class Scale(keras.Layer):
    """A weight in front of each case, which trains only if gradients get through."""

    def build(self, input_shape):
        self.factor = self.add_weight(shape=(), initializer="ones")

    def call(self, inputs):
        return inputs * self.factor


# Without compilation, JAX's `predict` is the eager call that it is compared with.
@pytest.mark.parametrize("jit_compile", [True] if BACKEND == "jax" else [False, True])
def test_compiled_calls_follow_changing_batch_and_time(jit_compile, monkeypatch):
    cases = CASES
    if BACKEND == "torch" and jit_compile:
        import torch

        # Tracing takes seconds a layer, and generating C++ minutes. These use all the shared code.
        cases = [case for case in CASES if case.name in ("reverse", "mask_zero_model")]
        monkeypatch.setattr(torch, "compile", functools.partial(torch.compile, backend="eager"))
    joint = Together(cases)
    joint.model.compile(jit_compile=jit_compile)
    assert joint.model.jit_compile == jit_compile
    for lengths, steps in [(LENGTHS, STEPS), ((9, 3, 0, 5, 2, 7), 9)]:
        data = joint.data(lengths, steps)
        predicted = joint.model.predict_on_batch(data)
        for case in cases:
            assert_close(predicted[case.name], joint.eager(case, data))


def test_fit_reaches_every_weight_and_the_file_keeps_it(tmp_path):
    joint = Together(CASES)
    outputs = joint.model.output.values()
    total = sum(ops.sum(ops.sin(y), axis=tuple(range(1, y.ndim))) for y in outputs)
    trainer = keras.Model(joint.inputs, total)
    trainer.compile(keras.optimizers.SGD(1e-3), "mae")
    before = to_numpy(trainer.trainable_weights)
    trainer.fit(joint.data(LENGTHS, STEPS, 5.0), np.full(4, 1e3), verbose=0)
    for weight, old in zip(trainer.trainable_weights, before, strict=True):
        assert np.isfinite(to_numpy(weight)).all(), weight.path
        assert np.any(to_numpy(weight) != old), weight.path

    joint.model.save(tmp_path / "model.keras")
    data = joint.data(LENGTHS, STEPS)
    reloaded = keras.saving.load_model(tmp_path / "model.keras")(data)
    for case in CASES:
        assert_close(real_part(case, reloaded[case.name]), real_part(case, joint.eager(case, data)))
