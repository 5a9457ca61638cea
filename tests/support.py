"""Backend-neutral helpers for the tests."""

import keras
import numpy as np
from keras import ops, tree

BACKEND = keras.backend.backend()
LAYOUTS = ("right", "left", "gaps")


def to_numpy(tensors):
    def convert(tensor):
        if keras.backend.standardize_dtype(tensor.dtype) == "bfloat16":
            tensor = ops.cast(tensor, "float32")
        return ops.convert_to_numpy(tensor)

    return tree.map_structure(convert, tensors)


def assert_close(actual, expected, tolerance=1e-5):
    actual, expected = tree.flatten(to_numpy(actual)), tree.flatten(to_numpy(expected))
    for got, wanted in zip(actual, expected, strict=True):
        assert got.shape == wanted.shape
        np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance, equal_nan=False)


def random(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype("float32")


def randomize(layer, seed=0):
    """Give a built layer random weights: a zero bias would hide a leak."""
    rng = np.random.default_rng(seed)
    for weight in layer.weights:
        low = 0.5 if "variance" in weight.name or "stddev" in weight.name else -0.7
        weight.assign(rng.uniform(low, low + 1.4, weight.shape).astype("float32"))
    return layer


def make_mask(lengths, steps, layouts="right", seed=0):
    """A (batch, steps) mask. `layouts` is one of `LAYOUTS`, or one for each row."""
    rng = np.random.default_rng(seed)
    layouts = [layouts] * len(lengths) if isinstance(layouts, str) else layouts
    mask = np.zeros((len(lengths), steps), bool)
    for row, length, layout in zip(mask, lengths, layouts, strict=True):
        order = {"right": range(steps), "left": range(steps)[::-1], "gaps": rng.permutation(steps)}
        row[list(order[layout])[:length]] = True
    return mask


def pad(rows, mask, value=0.0):
    """Lay each row's steps where `mask` is true. `value` is one number, or one for each row."""
    batch = np.empty(mask.shape + rows[0].shape[1:], rows[0].dtype)
    batch[:] = np.reshape(value, (-1,) + (1,) * (batch.ndim - 1))
    batch[mask] = np.concatenate(rows)
    return batch


class WithMask(keras.Layer):
    """Attaches a mask to a copy of a tensor, leaving the values under it as they are."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.autocast = False

    def call(self, inputs):
        return ops.copy(inputs[0])

    def compute_output_spec(self, inputs):
        return keras.KerasTensor(inputs[0].shape, inputs[0].dtype)

    def compute_mask(self, inputs, previous_mask=None):
        return ops.cast(inputs[1], "bool")


class ReadMask(keras.Layer):
    """Returns the mask that the next layer would see."""

    def call(self, inputs, mask=None):
        return mask

    def compute_mask(self, inputs, previous_mask=None):
        return None


keras.saving.register_keras_serializable("tests")(WithMask)


def with_mask(x, mask):
    return WithMask()([x, mask])


def mask_of(tensor):
    """The Keras mask on a real tensor, as a NumPy array or None."""
    mask = ReadMask(autocast=False)(tensor)
    return None if mask is None else to_numpy(mask)


def gradients(loss_of, inputs, variables=()):
    """The gradients of `loss_of(*inputs)` by each input, then by each Keras variable."""
    return gradients_and_extras(lambda *xs: (loss_of(*xs), []), inputs, variables)[0]


def gradients_and_extras(function, inputs, variables=(), compiled=True):
    """As `gradients`, for a function that returns a loss and some other tensors to keep."""
    inputs = [ops.convert_to_tensor(x) for x in inputs]
    if BACKEND == "tensorflow":
        import tensorflow as tf

        with tf.GradientTape() as tape:
            tape.watch(inputs)
            loss, extras = function(*inputs)
        sources = inputs + [variable.value for variable in variables]
        found = tape.gradient(loss, sources, unconnected_gradients="zero")
        found = [tf.convert_to_tensor(gradient) for gradient in found]
    elif BACKEND == "jax":
        import jax

        def pure(inputs, values):
            with keras.StatelessScope(state_mapping=list(zip(variables, values, strict=True))):
                return function(*inputs)

        # One compilation costs less than compiling every operation of both passes.
        differentiate = jax.grad(pure, argnums=(0, 1), has_aux=True)
        differentiate = jax.jit(differentiate) if compiled else differentiate
        (by_input, by_variable), extras = differentiate(inputs, [v.value for v in variables])
        found = [*by_input, *by_variable]
    else:
        import torch

        inputs = [x.detach().requires_grad_() for x in inputs]
        loss, extras = function(*inputs)
        sources = inputs + [variable.value for variable in variables]
        found = list(torch.autograd.grad(loss, sources, materialize_grads=True)) if sources else []
    return to_numpy(found), to_numpy(extras)
