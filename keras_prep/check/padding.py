"""`check_padding`: the comparison, the advice and the report, put together."""

from collections.abc import Sequence
from typing import Any

import keras

from keras_prep.check.advice import fixes, wrap
from keras_prep.check.recording import sandbox
from keras_prep.check.report import LayerReport, PaddingReport
from keras_prep.check.sequences import Feed, UntestableError
from keras_prep.check.trial import Finding, Trial


def check_padding(
    model: keras.Model, x: Any = None, mask_value: float | Sequence[float | None] = 0.0
) -> PaddingReport:
    """Find out whether padding changes what a model returns, where, and what to do about it.

    Runs the model on sequences without padding, then on the same sequences padded on the right,
    on the left and with gaps, and compares the runs layer by layer. A model with batch
    normalization is also compared in training. Weights, states and random seeds are left as they
    were. Do not use the model from another thread meanwhile.

    Args:
        model: Any built Keras model that takes sequences.
        x: A batch of padded sequences, as you would pass to `predict`. A few short and a few long
            ones are used. By default they are made up, token ids included.
        mask_value: The value that padded steps hold, or one value for each input. It may be NaN.
            In a list, None stands for an input that is no sequence, such as a row of categories.

    Returns:
        A `PaddingReport`. It is `ok` only if everything could be tested and nothing changed.

    Example:

    >>> model = keras.Sequential([
    ...     keras.Input((None, 3)),
    ...     keras.layers.GlobalMaxPooling1D(name="pool"),
    ... ])
    >>> report = check_padding(model)
    >>> report.ok, report.leaks
    (False, ['pool'])
    >>> check_padding(keras.Sequential([keras.Input((None, 3)), keras_prep.MaskZero(model)])).ok
    True
    """
    if not isinstance(model, keras.Layer):
        raise ValueError(
            f"`model` must be a Keras model. Received: an object of type {type(model).__name__}"
        )
    if not model.built:
        reason = "The model is not built. Give it a keras.Input, or call it once on some data."
        return PaddingReport(model.name, untested=[reason])
    with sandbox(model) as untrained:
        try:
            feed = Feed(model, x, mask_value)
            trial = Trial(model, feed)
        except UntestableError as error:
            return PaddingReport(model.name, untested=[str(error)])
        findings = list(trial.findings.values())
        advice, notes = [""] * len(findings), []
        if not trial.ok:
            advice = fixes(model, findings, feed)
            notes += _whole_model_fix(model, feed) + _doubtful_sequences(feed)
    if trial.one_length and trial.ok:
        notes.append("The model takes one length only, so its padding was moved, not taken away.")
    if untrained and not trial.ok:
        notes.append(
            "Weights that still had a constant initial value were checked with noise added, "
            "because a zero bias hides leaks that appear in training."
        )
    layers = [
        _layer_report(found, fix, leaks=bool(found.leaks) and not trial.ok)
        for found, fix in zip(findings, advice, strict=True)
        if found.call.parents or found.leaks or len(findings) == 1
    ]
    return PaddingReport(model.name, layers, trial.changes, trial.untested, notes)


def _whole_model_fix(model: keras.Model, feed: Feed) -> list[str]:
    """Suggest wrapping the whole model, if the same check passes with the wrapper."""
    if len(feed.inputs) > 1:
        return []
    spec = feed.inputs[0]
    options = {"data_format": "channels_first"} if spec.time_axis != 1 else {}
    wrapped = wrap(model, spec.pad_value, **options)
    if wrapped is None or not Trial(wrapped, feed).ok:
        return []
    arguments = "".join(f', {name}="{value}"' for name, value in options.items())
    if spec.pad_value:
        number = (
            spec.pad_value if abs(spec.pad_value) < float("inf") else f'float("{spec.pad_value}")'
        )
        arguments = f", mask_value={number}{arguments}"
    return [
        f"One fix for all of it, which passes this check: keras_prep.MaskZero(model{arguments})"
    ]


def _doubtful_sequences(feed: Feed) -> list[str]:
    """Beside a sequence, a fixed number of ids may be a text or a row of categories."""
    padded = [spec for spec in feed.inputs if spec.time_axis and not spec.is_mask]
    names = [repr(spec.name) for spec in padded if spec.steps and len(spec.shape) == 2]
    if len(padded) < 2 or not names:
        return []
    return [
        f"Taken for sequences, and padded: {', '.join(names)}. If one is not, give a `mask_value` "
        "for each input, and None for that one."
    ]


def _layer_report(found: Finding, fix: str, leaks: bool) -> LayerReport:
    call = found.call
    return LayerReport(
        name=call.operation.name,
        path="/".join(part.name for part in (*call.parents[1:], call.operation)),
        kind=type(call.operation).__name__,
        mask_in=call.has_mask,
        mask_out=any(value.mask is not None for value in call.outputs),
        change=found.change.absolute if found.change else None,
        leaks=leaks,
        fix=fix,
    )
