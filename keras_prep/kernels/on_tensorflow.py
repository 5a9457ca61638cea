"""TensorFlow's gradient of a gather is a slow sum. Rows that are distinct can be gathered back."""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from keras_prep.internals.callers import is_compiling_with_xla, is_exporting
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
    if tf.is_tensor(x) and x.dtype.is_floating and not tf.executing_eagerly():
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


def is_readable(x: Tensor) -> bool:
    return bool(tf.executing_eagerly())


def takes_any_shape(mask: Tensor) -> bool:
    return tf.executing_eagerly() or not (is_compiling_with_xla() or is_exporting())


def run_eagerly(function: Callable[..., Any], tensors: list[Tensor], dtypes: list[str]) -> Any:
    if is_compiling_with_xla():
        return None

    # The gradient of a `py_function` takes floats alone.
    def floats(xs: list[Tensor]) -> list[Tensor]:
        return [x if x.dtype.is_floating else tf.cast(x, "float64") for x in xs]

    given = [x.dtype for x in tensors]
    results = tf.py_function(
        lambda *xs: floats(function(*map(tf.cast, xs, given))),
        floats(tensors),
        [dtype if tf.as_dtype(dtype).is_floating else "float64" for dtype in dtypes],
    )
    results[0].set_shape(())
    return list(map(tf.cast, results, dtypes))


def compiles_by_default() -> bool:
    return any(device.device_type != "CPU" for device in tf.config.get_visible_devices())


def true_positions(flags: Tensor) -> Tensor:
    return tf.cast(tf.where(flags)[:, 0], "int32")


def gather_rows(table: Tensor, sources: Tensor) -> Tensor:
    return tf.gather(table, sources)


def scatter_rows(table: Tensor, targets: Tensor, size: Any, fill: float = 0) -> Tensor:
    targets = tf.where(targets < size, targets, -1)
    if not (fill or table.dtype.is_bool):
        return _add_at(targets, table, size)
    # An update of a filled matrix would first copy it.
    filler = tf.fill((1, tf.shape(table)[1]), tf.cast(fill, table.dtype))
    counted_from_one = _add_at(targets, tf.range(tf.size(targets)) + 1, size)
    return tf.gather(tf.concat([filler, table], 0), counted_from_one)


def pool_rows(table: Tensor, rows: Tensor, count: Any, takes_largest: bool) -> Tensor:
    pool = tf.math.unsorted_segment_max if takes_largest else tf.math.unsorted_segment_sum
    return pool(table, rows, count)


def split_rows(table: Tensor, counts: list[Any]) -> Any:
    return tf.split(table, tf.stack(counts))


def as_size(x: Tensor) -> Any:
    return int(x) if tf.executing_eagerly() else x


attention = functools.partial(portable.attention, softmax=tf.nn.softmax)
invert = functools.partial(portable.invert, scatter=_add_at)
move_steps = functools.partial(portable.move_steps, copy=_copy_rows)
