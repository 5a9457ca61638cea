"""Operators such as `x * 2`, element-wise functions and the layers that merge tensors."""

import numbers
from collections.abc import Callable, Sequence
from typing import Any

import keras
from keras import layers, ops

from keras_prep import sentinel
from keras_prep.internals.attachments import detach_mask, with_mask
from keras_prep.internals.layers import operation_name
from keras_prep.padded.signals import NoRule
from keras_prep.padded.tensor import (
    ROWS,
    Axis,
    Fill,
    Padded,
    Truth,
    broadcast_axes,
    combined,
    origins_of,
    padded_in,
    unless_all_true,
)
from keras_prep.padded.timeline import Timeline
from keras_prep.rules.base import Rule, register
from keras_prep.typing import Tensor

_SMOOTH = """
    Abs Absolute Add Arcsinh Arctan BitwiseAnd BitwiseInvert BitwiseNot BitwiseOr BitwiseXor Ceil
    Celu Clip Copy Cos Deg2rad Elu Erf Erfc Floor Fmax Fmin Gelu Greater GreaterEqual
    HardShrink HardSigmoid HardSilu HardTanh Heaviside Isclose Isfinite Isinf Isnan LeakyRelu Less
    LessEqual LogSigmoid LogicalNot LogicalXor Maximum Minimum Mish Multiply NanToNum Negative
    Rad2deg ReLU Relu Relu6 Round SaturateCast Selu Sigmoid Sign Silu Sin SoftShrink Softplus
    Softsign SparsePlus SparseSigmoid Square Squareplus StopGradient Subtract Tanh TanhShrink
    Threshold Trunc
"""
_SINGULAR = """
    Arccos Arccosh Arcsin Arctan2 Arctanh BinaryCrossentropy Cbrt Cosh DivideNoNan Erfinv Exp
    Exp2 Expm1 FloorDivide Fmod Hypot Log Log10 Log1p Log2 Logaddexp Logaddexp2 Mod Power Reciprocal
    Rsqrt Sinc Sinh Sqrt Tan
"""


def _rank(x: Any) -> int:
    return x.ndim if isinstance(x, Padded) else len(getattr(x, "shape", ()))


def _is_one(size: Any) -> bool:
    return isinstance(size, int) and size == 1


def _all_broadcast(operands: Sequence[Padded], axis: int) -> bool:
    return all(x.ndim < -axis or _is_one(x.shape[axis]) for x in operands)


class Joint(Rule):
    """A rule for tensors that meet entry by entry, on every axis or on all but one."""

    needs_front = False
    skips_empty_rows = True
    is_smooth = True

    def meeting(self, operands: Sequence[Any]) -> tuple[Axis, ...]:
        """What the axes mean where the operands broadcast together."""
        rank = max(map(_rank, operands))
        padded = padded_in(operands)
        axes = list(broadcast_axes(self.batch, [x.axes for x in padded], rank))
        for n, x in enumerate(operands):
            for i in range(-_rank(x), 0):
                is_plain = not isinstance(x, Padded) or x.axes[i] is None
                if axes[i] is None and not isinstance(x, Padded) and _all_broadcast(padded, i):
                    axes[i] = self.axis_of_size(x.shape[i], n, i)
                if is_plain and isinstance(axes[i], Timeline) and not _is_one(x.shape[i]):
                    self.site.require_front()  # It has an entry for each position.
                    self.is_smooth = False  # Past the end of a table of positions, that is NaN.
        return tuple(axes)

    def joined(
        self, compute: Callable[..., Any], operands: Sequence[Any], axes: Sequence[Axis]
    ) -> Padded:
        """`compute(*operands)` on the real steps if some operand is packed, or else padded."""
        padded = padded_in(operands)
        times = [axis for axis in axes if isinstance(axis, Timeline)]
        if (
            len(times) == 1
            and tuple(axes[:2]) == (ROWS, times[0])
            and any(x.is_packed for x in padded)
        ):
            tables = [self._table(x, times[0], len(axes)) for x in operands]
            return combined(padded, axes, table=self.batch.packing(times[0]).map(compute, *tables))
        origins = origins_of(padded)

        def prepare(x: Padded) -> Tensor:
            if x.origins != origins and not x.time_axes:  # An empty row's result counts as zeros.
                return x.zeroed()
            return x.finite() if self.is_smooth else x.benign()

        values = compute(*(prepare(x) if isinstance(x, Padded) else x for x in operands))
        return combined(padded, axes, values, fill=Fill.FINITE if self.is_smooth else Fill.ANYTHING)

    def _table(self, x: Any, timeline: Timeline, rank: int) -> Any:
        """An operand with an entry for each real step, or one that broadcasts to that."""
        if isinstance(x, Padded) and x.is_sequence:
            return x.table if self.is_smooth else x.packing.benign(x.table)
        if _rank(x) < rank - 1:
            return x
        x = x.zeroed() if isinstance(x, Padded) else ops.convert_to_tensor(x)
        x = x if _rank(x) == rank else ops.expand_dims(x, 0)
        packing = self.batch.packing(timeline)
        if _is_one(x.shape[0]) and _is_one(x.shape[1]):
            return x[0]
        if _is_one(x.shape[1]):
            return packing.gather(x[:, 0], packing.rows % ops.shape(x)[0])
        if _is_one(x.shape[0]) and isinstance(packing.width, int) and x.shape[1] == packing.width:
            return packing.gather(x[0], packing.positions)
        return packing.pack(ops.broadcast_to(x, (packing.batch, packing.width, *ops.shape(x)[2:])))


@register(*_SMOOTH.split())
class Elementwise(Joint):
    def run(self, /, *args: Any, **kwargs: Any) -> Padded:
        names = list(kwargs)
        operands = [
            ops.convert_to_tensor(x) if isinstance(x, list | tuple) else x
            for x in (*args, *kwargs.values())
        ]

        def compute(*values: Any) -> Tensor:
            return self.stock(
                *values[: len(args)], **dict(zip(names, values[len(args) :], strict=True))
            )

        return self.joined(compute, operands, self.meeting(operands))


@register(*_SINGULAR.split())
class Singular(Elementwise):
    is_smooth = False


@register("Divide", "TrueDivide")
class Quotient(Singular):
    """A divisor that was read as the number of steps is each row's own number, up to any cap."""

    def run(self, x1: Any, x2: Any) -> Padded:
        timeline = None if _rank(x2) else self.site.timeline_read_as(x2)
        if timeline is not None:
            shape = [-1 if axis == x1.rows_axis else 1 for axis in range(x1.ndim)]
            lengths = ops.reshape(x1.per_row(ops.maximum(self.batch.lengths(timeline), 1)), shape)
            axes = [x1.rows if n < 0 else None for n in shape]
            capped = ops.minimum(ops.cast(lengths, x1.dtype), ops.cast(x2, x1.dtype))
            x2 = x1.derive(capped, axes, Fill.FINITE)
        return super().run(x1, x2)


@register("CategoricalCrossentropy", "SparseCategoricalCrossentropy")
class Crossentropy(Joint):
    is_smooth = False

    def run(self, target: Any, output: Any) -> Padded:
        if not (isinstance(target, Padded) and isinstance(output, Padded)):
            raise NoRule
        if target.time_axes != output.time_axes:
            raise NoRule
        if self.layer.axis % output.ndim != output.ndim - 1 or output.axes[-1] is not None:
            raise NoRule
        is_sparse = operation_name(self.layer) == "SparseCategoricalCrossentropy"
        target = ops.cast(target, "int32") if is_sparse else target
        target = ops.expand_dims(target, -1) if target.ndim < output.ndim else target
        return self.joined(self.stock, [target, output], self.meeting([target, output])[:-1])


@register("Cast", "ConvertToTensor")
class Cast(Elementwise):
    def run(self, x: Padded) -> Padded:
        if self.layer.dtype is None or keras.backend.standardize_dtype(self.layer.dtype) == x.dtype:
            return x
        y = super().run(x)
        y.is_input = x.is_input
        y.padding_value = (
            x.padding_value if keras.backend.result_type(x.dtype, y.dtype) == y.dtype else None
        )
        y.truth = None if keras.backend.is_float_dtype(x.dtype) and y.dtype != "bool" else x.truth
        return y


@register("Equal", "NotEqual")
class Comparison(Elementwise):
    def run(self, x1: Any, x2: Any) -> Padded:
        y = super().run(x1, x2)
        value = getattr(x1, "padding_value", None)
        is_padding = (
            value is not None and isinstance(x2, numbers.Real) and sentinel.same(value, float(x2))
        )
        if is_padding and operation_name(self.layer) == "NotEqual":
            y.truth = Truth.EVERYWHERE if y.ndim == 2 else Truth.SOMEWHERE
        return y


@register("FullLike", "OnesLike", "ZerosLike")
class Like(Elementwise):
    def run(self, /, *args: Any, **kwargs: Any) -> Padded:
        y = super().run(*args, **kwargs)
        y.sources = frozenset()  # It takes the shape alone.
        y.truth = Truth.EVERYWHERE if operation_name(self.layer) == "OnesLike" else None
        return y


@register("LogicalAnd", "LogicalOr")
class Logic(Elementwise):
    def run(self, /, *args: Any, **kwargs: Any) -> Padded:
        y = super().run(*args, **kwargs)
        true = [unless_all_true(x) is None for x in args]
        if any(true) if operation_name(self.layer) == "LogicalOr" else all(true):
            y.truth = Truth.EVERYWHERE
        return y


@register("Where")
class Where(Elementwise):
    def run(self, condition: Any, x1: Any = None, x2: Any = None) -> Any:
        if x1 is None:
            raise NoRule
        keeps = (
            isinstance(x1, Padded) and unless_all_true(condition) is None and isinstance(x2, int)
        )
        if (
            keeps
            and condition.axes == x1.axes
            and _is_one(condition.shape[-1])
            and x1.dtype != "bool"
        ):
            return x1.alias()  # What `Masking` does, where the wrapper has done it.
        return super().run(condition, x1, x2)


@register(layers.Add, layers.Average, layers.Maximum, layers.Minimum, layers.Multiply)
@register(layers.Subtract)
class Merge(Joint):
    """These layers give an operand its missing axes right after the batch, and read its mask."""

    def run(self, inputs: Any) -> Padded:
        rank = max(map(_rank, inputs))
        own = [unless_all_true(getattr(x, "keras_mask", None)) for x in inputs]
        operands = [
            x if _rank(x) == rank else ops.expand_dims(x, tuple(range(1, 1 + rank - _rank(x))))
            for x in inputs
        ]
        count, hiding = len(operands), [i for i, mask in enumerate(own) if mask is not None]
        operands += [ops.expand_dims(own[i], -1) for i in hiding]

        def compute(*values: Tensor) -> Tensor:
            tensors = list(values[:count])
            if not hiding:
                return self.stock(tensors)
            for i, mask in zip(hiding, values[count:], strict=True):
                tensors[i] = with_mask(tensors[i], ops.squeeze(mask, -1))
            return detach_mask(self.stock(tensors))

        return self.joined(compute, operands, self.meeting(operands))
