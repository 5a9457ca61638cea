"""Functions of `keras.ops` and `keras.activations` that a model calls between its layers."""

import math
import numbers
from typing import Any

import keras
import numpy as np
from keras import layers

from keras_prep.dl4j.write import arithmetic, layout
from keras_prep.dl4j.write.builder import Builder
from keras_prep.dl4j.write.exporters.stepwise import apply_activation, softmax_along
from keras_prep.dl4j.write.flow import Flow, Refusal, java
from keras_prep.dl4j.write.masking import final_step, global_pooling
from keras_prep.dl4j.write.registry import exports

_ACTIVATIONS = {
    **{name: name.lower() for name in ("Relu", "Relu6", "Selu", "Sigmoid", "Silu", "Tanh")},
    **{name: name.lower() for name in ("Softplus", "Softsign")},
    **{f"Hard{name}": f"hard_{name.lower()}" for name in ("Sigmoid", "Silu", "Tanh")},
}
_WITH_SETTINGS = {
    "Elu": (layers.ELU, ("alpha",)),
    "LeakyRelu": (layers.LeakyReLU, ("negative_slope",)),
    "ReLU": (layers.ReLU, ("max_value", "negative_slope", "threshold")),
}
_REDUCTIONS = {"Max": "MAX", "Mean": "AVG", "Sum": "SUM"}


def _result_sizes(operation: Any, x: Flow) -> Any:
    return operation.compute_output_spec(keras.KerasTensor(x.shape)).shape


@exports(*_ACTIVATIONS, *_WITH_SETTINGS, masks="kept")
def activation(out: Builder, operation: Any, x: Flow) -> Flow:
    kind = type(operation).__name__
    if kind in _ACTIVATIONS:
        return apply_activation(out, x, keras.activations.get(_ACTIVATIONS[kind]), None)
    make, names = _WITH_SETTINGS[kind]
    return apply_activation(out, x, make(*(getattr(operation, name) for name in names)), None)


@exports("Softmax", masks="kept")
def softmax(out: Builder, operation: Any, x: Flow) -> Flow:
    return softmax_along(out, x, range(x.rank) if operation.axis is None else operation.axis)


@exports("Negative", masks="kept")
def negative(out: Builder, operation: Any, x: Flow) -> Flow:
    return arithmetic.linear(out, x, -1)


@exports("Reshape", "ExpandDims", "Squeeze")
def reshape(out: Builder, operation: Any, x: Flow) -> Flow:
    # With a batch size that no other axis has, it shows whether the rows stay what they are.
    batch = 10007
    try:
        rows, *sizes = _result_sizes(operation, x.then(shape=(batch, *x.shape[1:])))
    except ValueError:
        rows = None
    if rows != batch:
        raise Refusal("DL4J reshapes each example alone, and only if it has a fixed size")
    return layout.reshape(out, x, tuple(sizes))


@exports("Transpose")
def transpose(out: Builder, operation: Any, x: Flow) -> Flow:
    if operation.axes is None or operation.axes[0] % x.rank:
        raise Refusal("it moves the batch axis")
    return x.transposed([axis % x.rank for axis in operation.axes])


@exports(*_REDUCTIONS)
def reduction(out: Builder, operation: Any, x: Flow) -> Flow:
    pooled = [0] if operation.axis is None else sorted(np.ravel(operation.axis) % x.rank)
    if not pooled or 0 in pooled or getattr(operation, "initial", None) is not None:
        raise Refusal("DL4J reduces only within each example, and with no initial value")
    kept = [axis for axis in range(1, x.rank) if axis not in pooled]
    y, keep_axes = x.transposed((0, *kept, *pooled)), operation.keepdims
    config = global_pooling(_REDUCTIONS[type(operation).__name__], keep_axes)
    if len(kept) == 1 and x.rank <= 5:  # the channels of a sequence or an image of any size
        shape = (*y.shape[:2], *[1] * len(pooled) * keep_axes)
        y = out.layer(config, layout.arrange(y), shape=shape)
        return y.transposed(np.argsort((0, *kept, *pooled))) if keep_axes else y
    y = layout.flatten(out, y, len(kept))
    y = layout.reshape(out, y, (math.prod(size or 0 for size in y.shape[1:-1]), y.shape[-1]))
    y = out.layer(config, layout.arrange(y), shape=(*y.shape[:2], *[1] * keep_axes))
    return layout.reshape(out, y, _result_sizes(operation, x)[1:])


@exports("GetItem")
def get_item(out: Builder, operation: Any, x: Flow, *key: Any) -> Flow:
    whole, keys = slice(None), list(key)
    if not isinstance(x, Flow) or not all(map(_is_plain, keys)):
        raise Refusal("DL4J indexes only with numbers, and with slices that have no step")
    place = keys.index(...) if ... in keys else len(keys)
    keys[place : place + 1] = [whole] * (x.rank - len(keys) + (... in keys))
    if keys[0] != whole:
        raise Refusal("it works along the batch axis")
    for axis in reversed(range(1, x.rank)):
        if keys[axis] == -1 and x.rank == 3:
            x = final_step(out, x if axis == 1 else x.swapped(1, 2))
        elif keys[axis] != whole:
            x = _cut(out, x, axis, keys[axis])
    return x.then()


def _is_plain(key: Any) -> bool:
    if isinstance(key, slice):
        parts = (key.start, key.stop, key.step)
        known = all(part is None or isinstance(part, numbers.Integral) for part in parts)
        return known and key.step in (None, 1)
    return key is ... or (isinstance(key, numbers.Integral) and not isinstance(key, bool))


def _cut(out: Builder, x: Flow, axis: int, key: Any) -> Flow:
    size = x.shape[axis]
    if size is None or x.rank > 4:
        raise Refusal("DL4J cuts only an axis of a fixed size, in an array of up to 4 axes")
    places = range(size)[key] if isinstance(key, slice) else [range(size)[key]]
    if not places:
        raise Refusal("its result is empty")
    config = java("graph.SubsetVertex", **{"from": places[0], "to": places[-1]})
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    y = out.vertex(config, layout.channels_first(x, axis), shape=(*before, len(places), *after))
    return y if isinstance(key, slice) else layout.reshape(out, y, (*before[1:], *after))
