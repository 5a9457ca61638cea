"""TensorFlow's gradient of a gather is a slow sum. Rows that are distinct can be gathered back."""

import functools
from typing import Any

import tensorflow as tf

from keras_prep.kernels import portable
from keras_prep.typing import Tensor


def in_forward_mode(tensors: Any) -> bool:
    """Whether a ForwardAccumulator watches in a graph, where a custom gradient gives it zero."""
    if tf.executing_eagerly():
        return False
    asked = []

    def gradient(*cotangents: Tensor) -> Any:
        asked.append(True)  # Only forward mode asks at once.
        return cotangents

    tf.custom_gradient(lambda *leaves: (leaves, gradient))(*tf.nest.flatten(tensors))
    return bool(asked)


def select(keep: Tensor, x: Tensor, fill: float = 0) -> Tensor:
    if x.dtype.is_floating and not tf.executing_eagerly():
        # tf2onnx turns a `where` into products, which keep NaN, unless it tests an `is_nan`.
        keep = tf.math.is_nan(tf.where(keep, float("nan"), 0.0))
    return portable.select(keep, x, fill)


def _add_at(targets: Tensor, values: Tensor, size: Any) -> Tensor:
    return tf.math.unsorted_segment_sum(values, targets, size)


def _copy(table: Tensor, sources: Tensor, keep: Tensor, fill: float = 0) -> Tensor:
    return select(tf.expand_dims(keep, 1), tf.gather(table, sources), fill)


def _copy_rows(table: Tensor, sources: Tensor, keep: Tensor, fill: float) -> Tensor:
    if not table.dtype.is_floating or in_forward_mode(table):
        return _copy(table, sources, keep, fill)

    @tf.custom_gradient
    def copy(table: Tensor, sources: Tensor, keep: Tensor) -> Any:
        def gradient(cotangent: Tensor) -> Any:
            counted_from_one = tf.where(keep, tf.range(tf.size(sources)) + 1, 0)
            copies = _add_at(sources, counted_from_one, tf.shape(table)[0])
            rows = tf.convert_to_tensor(cotangent)
            return _copy(rows, tf.maximum(copies - 1, 0), copies > 0), None, None

        return _copy(table, sources, keep, fill), gradient

    return copy(table, sources, keep)


invert = functools.partial(portable.invert, scatter=_add_at)
move_steps = functools.partial(portable.move_steps, copy=_copy_rows)
