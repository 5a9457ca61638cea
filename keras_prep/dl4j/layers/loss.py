"""The loss functions of DL4J."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import keras
from keras import ops

from keras_prep.dl4j.read.arrays import EPS_THRESHOLD
from keras_prep.serialization import serializable
from keras_prep.typing import Tensor
from keras_prep.validation import differ

# The kinds that clip their predictions, the field in which DL4J saves by how much, and its default.
CLIPS = {
    "BinaryXENT": ("clipEps", 1e-5),
    "MCXENT": ("softmaxClipEps", 1e-10),
    "SparseMCXENT": ("softmaxClipEps", 1e-10),
}


def _log(x: Tensor) -> Tensor:
    return ops.log(ops.maximum(x, 1e-30))


def _with_gradient_of(x: Tensor, value: Tensor) -> Tensor:
    return ops.stop_gradient(value) + (x - ops.stop_gradient(x))


def _cross_entropy(true: Tensor, predicted: Tensor, clip: float) -> Tensor:
    # DL4J clips the score, but not the gradient.
    logs = _with_gradient_of(_log(predicted), _log(ops.maximum(predicted, clip)))
    # A row of zeros is one that the output layer has masked, and DL4J does not score it.
    real = ops.any(ops.not_equal(predicted, 0), axis=-1, keepdims=True)
    return ops.where(real, -true * logs, 0)


def _binary_cross_entropy(true: Tensor, predicted: Tensor, clip: float) -> Tensor:
    # DL4J clips the prediction, and still takes the gradient there.
    predicted = _with_gradient_of(predicted, ops.clip(predicted, clip, 1 - clip))
    return -true * _log(predicted) - (1 - true) * _log(1 - predicted)


def _divergence(true: Tensor, predicted: Tensor) -> Tensor:
    true, predicted = ops.clip(true, EPS_THRESHOLD, 1), ops.clip(predicted, EPS_THRESHOLD, 1)
    return true * ops.log(true / predicted)


def _unit(x: Tensor) -> Tensor:
    squares = ops.sum(ops.square(x), axis=-1, keepdims=True)
    return x * ops.rsqrt(ops.maximum(squares, EPS_THRESHOLD**2))


def _ranking(true: Tensor, predicted: Tensor) -> Tensor:
    """For each absent label, the mean of how far it rises above the present ones."""
    absent = ops.cast(true == 0, true.dtype)
    pairs = ops.sum(true, axis=-1, keepdims=True) * ops.sum(absent, axis=-1, keepdims=True)
    present = ops.sum(true * ops.exp(-predicted), axis=-1, keepdims=True)
    return absent * ops.exp(predicted) * present / ops.where(pairs == 0, 1.0, pairs)


def _mixture(true: Tensor, predicted: Tensor, mixtures: int) -> Tensor:
    """The predictions are the components' logits, their log deviations, and their means."""
    logits, spreads, means = ops.split(predicted, [mixtures, 2 * mixtures], axis=-1)
    offsets = ops.stack([true - mean for mean in ops.split(means, mixtures, axis=-1)], axis=-2)
    width = predicted.shape[-1] // mixtures - 2
    logs = -ops.sum(ops.square(offsets), axis=-1) / 2 * ops.exp(-2 * spreads)
    logs = logs - width * (spreads + math.log(2 * math.pi) / 2)
    return -ops.logsumexp(logs + ops.log_softmax(logits), axis=-1, keepdims=True)


def _f_measure(true: Tensor, predicted: Tensor, beta: float, mask: Tensor) -> Tensor:
    """One number for the whole batch, spread evenly over its rows. The last class is positive."""
    true, predicted = true[..., -1:], predicted[..., -1:]
    hits = (1 + beta**2) * ops.sum(mask * true * predicted)
    total = ops.sum(mask * (beta**2 * true + predicted))
    loss = ops.where(total == 0, 0.0, 1 - hits / ops.where(total == 0, 1.0, total))
    return ops.ones_like(predicted) * loss / ops.cast(ops.size(predicted), loss.dtype)


# Each kind's term per feature, and how the terms are reduced.
KINDS: dict[str, tuple[Callable[..., Tensor], Any]] = {
    "BinaryXENT": (_binary_cross_entropy, ops.sum),
    "CosineProximity": (lambda t, p: -_unit(t) * _unit(p), ops.sum),
    "FMeasure": (_f_measure, ops.sum),
    "Hinge": (lambda t, p: ops.relu(1 - t * p), ops.sum),
    "KLD": (_divergence, ops.sum),
    "L1": (lambda t, p: ops.abs(p - t), ops.sum),
    "L2": (lambda t, p: ops.square(p - t), ops.sum),
    "MAE": (lambda t, p: ops.abs(p - t), ops.mean),
    "MAPE": (lambda t, p: 100 * ops.abs((t - p) / t), ops.mean),
    "MCXENT": (_cross_entropy, ops.sum),
    "MixtureDensity": (_mixture, ops.sum),
    "MSE": (lambda t, p: ops.square(p - t), ops.mean),
    "MSLE": (lambda t, p: ops.square(ops.log1p(p) - ops.log1p(t)), ops.mean),
    "MultiLabel": (_ranking, ops.sum),
    "Poisson": (lambda t, p: p - t * ops.log(p), ops.sum),
    "SparseMCXENT": (_cross_entropy, ops.sum),
    "SquaredHinge": (lambda t, p: ops.square(ops.relu(1 - t * p)), ops.sum),
    "Wasserstein": (lambda t, p: t * p, ops.mean),
}


@serializable
class DL4JLoss(keras.losses.Loss):
    """A DL4J loss: summed over steps or pixels, and averaged over the batch.

    DL4J's label mask is `sample_weight` here. It has a value for each example, for each step or
    pixel, or, in the labels' shape, for each output.

    Args:
        kind: DL4J's class name without `Loss`, such as `"MCXENT"`.
        axis: The axis of the features.
        weights: One weight per feature.
        scale: With `offset`, maps labels and predictions to `x * scale + offset` first, which is
            how a normalizer's labels were seen in training. Both broadcast against the labels.
        offset: See `scale`.
        clip: How near to zero a cross-entropy lets a probability come, if not DL4J's default.
        beta: How much more recall counts than precision in `"FMeasure"`.
        mixtures: The number of components in `"MixtureDensity"`.
    """

    def __init__(
        self,
        kind: str,
        axis: int = -1,
        weights: Sequence[float] | None = None,
        scale: Any = None,
        offset: Any = None,
        clip: float | None = None,
        beta: float = 1.0,
        mixtures: int = 1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if kind not in KINDS:
            raise ValueError(f"`kind` must be one of {', '.join(KINDS)}. Received: {kind!r}")
        if clip is not None and kind not in CLIPS:
            raise ValueError(f"`clip` is for {', '.join(CLIPS)}. Received: kind={kind!r}")
        self.kind = kind
        self.axis = axis
        self.weights = weights
        self.scale = scale
        self.offset = offset
        self.clip = clip
        self.beta = beta
        self.mixtures = mixtures

    def __call__(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> Tensor:
        if sample_weight is None:
            return super().__call__(y_true, y_pred)
        weight, rank = ops.convert_to_tensor(sample_weight), len(y_pred.shape)
        if len(weight.shape) == rank:
            # Keras would apply it after the sum over the features, which is too late.
            return super().__call__((y_true, ops.moveaxis(weight, self.axis, -1)), y_pred)
        while len(weight.shape) < rank - 1:
            weight = ops.expand_dims(weight, -1)
        if self.kind == "FMeasure":
            return super().__call__((y_true, ops.expand_dims(weight, -1)), y_pred)
        return super().__call__(y_true, y_pred, weight)

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        y_true, mask = y_true if isinstance(y_true, tuple) else (y_true, 1.0)
        if len(y_true.shape) < len(y_pred.shape):
            y_true = ops.expand_dims(y_true, self.axis)
        if self.scale is not None:
            scale, offset = ops.array(self.scale, self.dtype), ops.array(self.offset, self.dtype)
            y_true, y_pred = y_true * scale + offset, y_pred * scale + offset
        y_true, y_pred = ops.moveaxis(y_true, self.axis, -1), ops.moveaxis(y_pred, self.axis, -1)
        if self.kind == "SparseMCXENT":
            classes = ops.cast(ops.squeeze(y_true, -1), "int32")
            y_true = ops.one_hot(classes, y_pred.shape[-1], dtype=self.dtype)
        width = y_pred.shape[-1]
        if self.kind == "MixtureDensity":
            width = width // self.mixtures - 2
        if differ(y_true.shape[-1], width):
            raise ValueError(
                f"The loss {self.kind} needs a label for each of the {width} outputs "
                f"(one-hot, for classes), but gets {y_true.shape[-1]}."
            )
        term, reduce = KINDS[self.kind]
        if self.kind == "FMeasure":
            terms = term(y_true, y_pred, self.beta, mask)
        elif self.kind == "MixtureDensity":
            terms = term(y_true, y_pred, self.mixtures) * mask
        elif self.kind in CLIPS:
            clip = CLIPS[self.kind][1] if self.clip is None else self.clip
            terms = term(y_true, y_pred, clip) * mask
        else:
            terms = term(y_true, y_pred) * mask
        if self.weights is not None:
            terms = terms * ops.array(self.weights, self.dtype)
        losses = reduce(terms, axis=-1)
        # Keras averages over every axis that is left, and DL4J over the batch only.
        for size in ops.shape(losses)[1:]:
            losses = losses * ops.cast(size, self.dtype)
        return losses

    def get_config(self) -> dict[str, Any]:
        names = ("kind", "axis", "weights", "scale", "offset", "clip", "beta", "mixtures")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}
