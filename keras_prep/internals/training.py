"""Reaching the losses and metrics that `compile` has set up."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import keras

from keras_prep.internals.interception import patched

_SCORING = ("_compile_loss", "_compile_metrics", "_losses_override", "loss", "optimizer")


def compile_arguments(model: keras.Model) -> dict[str, Any]:
    """What `compile` was given, as objects: a function of the user's may have no config."""
    return dict(model._compile_config.config)


def unshared(x: Any) -> Any:
    """A fresh copy of an optimizer or a metric, as a file cannot hold one that two models share."""
    if isinstance(x, keras.metrics.MeanMetricWrapper) and wraps_a_users_function(x):
        return keras.metrics.MeanMetricWrapper(x._fn, x.name, x.dtype, **x._fn_kwargs)
    if not isinstance(x, keras.Optimizer | keras.Metric):
        return x
    schedule = type(getattr(x, "_learning_rate", None))
    with keras.saving.custom_object_scope({schedule.__name__: schedule}):
        try:
            return type(x).from_config(x.get_config())
        except (TypeError, NotImplementedError):  # No file can hold it, so it may be shared.
            getattr(x, "reset_state", lambda: None)()
            return x


def function_of(metric: keras.Metric) -> Callable[..., Any] | None:
    """The function whose mean a metric is, if it is one."""
    if not isinstance(metric, keras.metrics.MeanMetricWrapper):
        return None
    return lambda y_true, y_pred: metric._fn(y_true, y_pred, **metric._fn_kwargs)


def scored_axis(scorer: keras.Metric | keras.Loss) -> Any:
    """The axis that a loss or metric reads as one vector. Not every config has it."""
    return {"axis": -1, **scorer.get_config(), **getattr(scorer, "_fn_kwargs", {})}["axis"]


def wraps_a_users_function(scorer: keras.Metric | keras.Loss) -> bool:
    function = getattr(scorer, "_fn", None) or getattr(scorer, "fn", None)
    return function is not None and not str(getattr(function, "__module__", "")).startswith(
        "keras."
    )


def function_name(scorer: keras.Metric | keras.Loss) -> str:
    """The name of the function that a loss or metric wraps, or else of its class."""
    function = getattr(scorer, "_fn", None) or getattr(scorer, "fn", None)
    name = getattr(function, "__name__", "<lambda>")
    return type(scorer).__name__ if name == "<lambda>" else name


def copy_direction(source: keras.Metric, target: keras.Metric) -> None:
    """Tell callbacks such as `EarlyStopping` whether more of the target is better."""
    if hasattr(source, "_direction"):
        target._direction = source._direction


def loss_tracker(model: keras.Model) -> Any:
    """The metric that a compiled model reports as `loss`, or None."""
    return model._loss_tracker


def compiled_loss(model: keras.Model) -> Any:
    """What a model's `compute_loss` calls on targets, predictions and weights, or None."""
    return model._compile_loss


def adapt_scoring(
    model: keras.Model,
    for_building: Callable[[Any, Any], tuple[Any, Any]],
    total: Any,
    loss: Callable[[keras.Loss, float, Any], Any],
    metric: Callable[[keras.Metric], Any],
) -> None:
    """Put other objects in the place of a compiled model's losses and metrics.

    Keras pairs those with outputs and targets when it first sees them, as `for_building` shows
    them.

    Args:
        total: The metric to report as `loss`. Its `terms` become the results of `loss`.
        loss: Takes a loss, its weight, and the metric that reports it, if there is one. The result
            is called as the loss is, and its `mean` is reported.
        metric: Its result is called as `update_state` is, and its `reported` is reported.
    """

    def adapt_losses(compiled: Any) -> None:
        entries, means = compiled._flat_losses, compiled.metrics
        total.terms = [
            loss(entry.loss, 1.0 if entry.loss_weights is None else entry.loss_weights, mean)
            for entry, mean in itertools.zip_longest(entries, means)
        ]
        entries[:] = [e._replace(loss=term) for e, term in zip(entries, total.terms, strict=True)]
        means[:] = [term.mean for term in total.terms[: len(means)]]

    def adapt_metrics(compiled: Any) -> None:
        for group in filter(None, compiled._flat_metrics + compiled._flat_weighted_metrics):
            updates = list(map(metric, group.metrics))
            group.metrics = [update.reported for update in updates]
            group.update_state = lambda *args, updates=updates: [f(*args) for f in updates]

    vars(model)["_loss_tracker"] = total
    for compiled, adapt in (
        (model._compile_loss, adapt_losses),
        (model._compile_metrics, adapt_metrics),
    ):
        if compiled is not None and "build" not in vars(compiled):

            def build(
                y_true: Any, y_pred: Any, compiled: Any = compiled, adapt: Any = adapt
            ) -> None:
                type(compiled).build(compiled, *for_building(y_true, y_pred))
                adapt(compiled)

            compiled.build = build


@contextlib.contextmanager
def lending_scoring(
    lender: keras.Model, borrower: keras.Model, loss: Any = None, penalties: Any = None
) -> Iterator[None]:
    """Let the borrower's `super().compute_loss` and `compute_metrics` use the lender's settings.

    Args:
        loss: What to call in place of `compiled_loss(lender)`.
        penalties: What the borrower's `losses` returns.
    """
    own = {name: vars(borrower)[name] for name in _SCORING if name in vars(borrower)}
    lent = {name: getattr(lender, name, None) for name in _SCORING}
    others = {"_compile_loss": loss, "_losses_override": penalties}
    vars(borrower).update(lent | {name: x for name, x in others.items() if x is not None})
    try:
        yield
    finally:
        for name in _SCORING:
            del vars(borrower)[name]
        vars(borrower).update(own)


class CarriesToMetrics:
    """For a model whose metrics need more of a prediction than its values.

    On JAX, a prediction reaches `compute_metrics` as a new tensor, out of the differentiated
    function. This sends `self.pack_prediction(y_pred)` that way instead.
    """

    pack_prediction: Callable[[Any], Any]

    def compute_loss_and_updates(self, *args: Any, **kwargs: Any) -> Any:
        loss, (unscaled, y_pred, *rest) = super().compute_loss_and_updates(*args, **kwargs)  # type: ignore[misc]
        return loss, (unscaled, self.pack_prediction(y_pred), *rest)


def preparing_predictions(prepare: Callable[[Any], Any]) -> contextlib.AbstractContextManager[None]:
    """Have every loss object take `prepare(y_pred)` for its prediction."""

    def wrap(stock: Any) -> Any:
        @functools.wraps(stock)  # What is stock is told by a function's module.
        def call(loss: keras.Loss, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Any:
            return stock(loss, y_true, prepare(y_pred), sample_weight)

        return call

    return patched(keras.Loss, "__call__", wrap)
