"""Operators such as `x * 2`, and the functions of `keras.ops`, as they appear in a model."""

from typing import Any

import numpy as np
from keras import layers, tree

from keras_prep.rules.base import register
from keras_prep.rules.stepwise import Smooth, StepWise
from keras_prep.rules.values import Layout, layouts_in

_SMOOTH = """
    Abs Absolute Add Cast Celu Clip ConvertToTensor Copy Cos Elu Equal Erf FullLike Gelu Greater
    GreaterEqual HardShrink HardSigmoid HardSilu HardTanh Isfinite Isinf Isnan LeakyRelu Less
    LessEqual LogSigmoid LogicalAnd LogicalNot LogicalOr LogicalXor Maximum Minimum Mish Multiply
    NanToNum Negative NotEqual OnesLike ReLU Relu Relu6 Selu Sigmoid Sign Silu Sin SoftShrink
    Softplus Softsign SparsePlus SparseSigmoid Square Squareplus StopGradient Subtract Tanh
    TanhShrink Threshold Where ZerosLike Arctan Arcsinh Ceil Floor Round Trunc
"""
_SINGULAR = """
    Arccos Arccosh Arcsin Arctan2 Arctanh Cbrt Cosh Divide DivideNoNan Exp Exp2 Expm1 FloorDivide
    Log Log10 Log1p Log2 Logaddexp Mod Power Reciprocal Rsqrt Sinh Sqrt Tan TrueDivide
"""
_ALONG_AN_AXIS = """
    All Any Argmax Argmin Cumprod Glu LogSoftmax Logsumexp Norm Normalize Prod Repeat Roll Sort
    Sparsemax Split Squeeze Unstack
"""


@register(*_SINGULAR.split())
class Elementwise(StepWise):
    needs_packing = False

    def check(self, /, *args: Any, **kwargs: Any) -> None:
        operands = [leaf for leaf in tree.flatten((args, kwargs)) if leaf is not None]
        shapes = [leaf.shape if hasattr(leaf, "shape") else np.shape(leaf) for leaf in operands]
        rank = max(map(len, shapes))
        for operand, shape in zip(operands, shapes, strict=True):
            if isinstance(operand, Layout) and len(shape) < rank:
                self.refuse(
                    f"broadcasting an operand of shape {shape} moves its batch axis",
                    "Give the operands one rank with `keras.ops.expand_dims`",
                )
            if not (isinstance(operand, Layout) and operand.timeline):
                self.require_broadcast_over_time(shape, rank)


@register(*_SMOOTH.split())
class SmoothElementwise(Smooth, Elementwise):
    pass


@register(*_ALONG_AN_AXIS.split())
class AlongFeatures(StepWise):
    """An operation that has an `axis`, which must not be time."""

    needs_packing = False
    new_axes = 0

    def check(self, /, *args: Any, **kwargs: Any) -> None:
        inputs = layouts_in((args, kwargs))
        if 1 in self.axes(self.layer.axis, inputs[0].rank + self.new_axes):
            self.refuse("it works along the time axis", "Apply it outside the wrapper")
        if len(inputs) < len(tree.flatten(args)) or not all(x.timeline for x in inputs):
            self.refuse(
                "it joins a sequence to a tensor whose length is not the row's",
                "Spread that tensor over the steps with `keras_prep.DuplicateToTimeSeries`",
            )


@register(layers.Concatenate, "Concatenate")
class Concatenate(Smooth, AlongFeatures):
    pass


@register("ExpandDims", "OneHot", "Stack")
class NewAxis(Smooth, AlongFeatures):
    new_axes = 1


@register("Dot", "Matmul")
class Matmul(Smooth):
    def check(self, x: Any, matrix: Any) -> None:
        if isinstance(matrix, Layout) or len(matrix.shape) > 2 or not isinstance(x, Layout):
            self.refuse("it may sum over the time axis", "Use a Dense or an attention layer")
        self.require_features(x)
