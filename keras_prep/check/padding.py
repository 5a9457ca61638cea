"""`check_padding`: the comparison, the advice and the report, put together."""

import re
from collections.abc import Sequence
from typing import Any

import keras

from keras_prep.check.advice import fixes
from keras_prep.check.examples import LAYOUTS, Examples
from keras_prep.check.inputs import OWNER, Inputs, UntestableError, whole_wrapper
from keras_prep.check.recording import sandbox
from keras_prep.check.report import LayerReport, PaddingReport
from keras_prep.check.trial import Finding, Trial
from keras_prep.model import wrap
from keras_prep.text import cause_of
from keras_prep.wrapping.options import checked_mask_value, checked_sequences

SIDES = {"any": LAYOUTS, "post": ("right",), "pre": ("left",)}


def check_padding(
    model: keras.Model,
    x: Any = None,
    mask_value: Any = 0.0,
    *,
    padding: str = "any",
    sequences: Sequence[Sequence[int | str]] | None = None,
) -> PaddingReport:
    """Find out whether padding changes what a model returns, where, and what to do about it.

    Runs the model on sequences without padding, then on the same sequences padded, and compares
    the runs layer by layer. A model with batch normalization is also compared in training. If the
    model holds wrappers, the unpadded runs use the stock layers inside them, and the wrappers must
    also change nothing on a batch with no padding. Weights, states and random seeds are left as
    they were. Do not use the model from another thread meanwhile.

    Args:
        model: Any built Keras model that takes sequences.
        x: A batch of padded sequences, as you would pass to `predict`. A few short and a few long
            ones are used. By default they are made up, token ids included.
        mask_value: The value that padded steps hold, which may be NaN, or a list or dict with one
            for each input. There, None stands for an input that is no sequence.
        padding: `"post"` judges padding on the right only, and `"pre"` on the left only. `"any"`
            judges both, and gaps.
        sequences: The groups of inputs that share their steps, as for `MaskZero`. By default this
            is read from the model, as `wrap` reads it.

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
    >>> check_padding(keras_prep.wrap(model)).ok
    True
    """
    if not isinstance(model, keras.Layer):
        raise ValueError(
            f"`model` must be a Keras model. Received: an object of type {type(model).__name__}"
        )
    if not isinstance(padding, str) or padding not in SIDES:
        raise ValueError(f"`padding` must be one of {list(SIDES)}. Received: padding={padding!r}")
    values = checked_mask_value(OWNER, mask_value)
    if not isinstance(values, dict) and all(v is None for v in keras.tree.flatten(values)):
        raise ValueError(
            "`mask_value` must be the number that padded steps hold, or one for each of the "
            f"model's inputs. Received: mask_value={mask_value}"
        )
    values = values[0] if isinstance(values, list) and len(values) == 1 else values
    sequences = checked_sequences(OWNER, sequences)
    with sandbox(model) as untrained:
        try:
            inputs = Inputs(model, x, values, sequences)
            examples = Examples(inputs)
        except UntestableError as error:
            return PaddingReport(model.name, untested=[str(error)])
        trial = Trial(model, examples, SIDES[padding])
        findings = list(trial.findings.values())
        advice, notes = [""] * len(findings), _what_was_padded(inputs)
        if not trial.ok:
            advice = fixes(model, findings, inputs)
            notes += _one_side(trial) + _whole_model_fix(model, examples, SIDES[padding])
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
        if found.visit.parents or found.leaks or len(findings) == 1
    ]
    return PaddingReport(model.name, layers, trial.changes, trial.untested, notes)


def _whole_model_fix(model: Any, examples: Examples, layouts: Sequence[str]) -> list[str]:
    """Suggest wrapping the whole model, if the same check passes with the wrapper."""
    inputs = examples.inputs
    if whole_wrapper(model) or not isinstance(model, keras.Model):
        return []
    values = {inputs.pad_values[i] for i in inputs.roots if i not in inputs.masks}
    options = inputs.options
    if any(values):
        options = {"mask_value": inputs.pad_values if len(values) > 1 else values.pop(), **options}
    try:
        wrapped = wrap(model, **options)
        if not wrapped.built:
            wrapped(inputs.structure)
    except Exception as error:  # The model's own errors come through as they are.
        return [f"keras_prep.wrap(model) raises {cause_of(error)}"]
    if not Trial(wrapped, examples, layouts).ok:
        return []
    arguments = "".join(f", {name}={value!r}" for name, value in options.items())
    arguments = re.sub(r"(?<=[=\[ ])(nan|-?inf)\b", r"float('\1')", arguments)
    return [f"One fix for all of it, which passes this check: keras_prep.wrap(model{arguments})"]


def _one_side(trial: Trial) -> list[str]:
    changed = {layout for layout, change in trial.changes.items() if change}
    for padding, (side,) in (("post", SIDES["post"]), ("pre", SIDES["pre"])):
        if side in trial.changes and changed <= {*LAYOUTS} - {side} and not trial.untested:
            return [f'If you pad on the {side} only, check with padding="{padding}".']
    return []


def _what_was_padded(inputs: Inputs) -> list[str]:
    names = [x.name or i for i, x in enumerate(inputs.each)]
    groups = [[names[i] for i in group] for group in inputs.sequences]
    if len(names) == 1 or "sequences" in inputs.options:
        return []
    return [f"The inputs were padded as sequences={groups}. Pass `sequences` if that is wrong."]


def _layer_report(found: Finding, fix: str, leaks: bool) -> LayerReport:
    visit = found.visit
    return LayerReport(
        name=visit.operation.name,
        path="/".join(part.name for part in (*visit.parents[1:], visit.operation)),
        kind=type(visit.operation).__name__,
        mask_in=visit.has_mask,
        mask_out=any(value.mask is not None for value in visit.outputs),
        change=found.change.absolute if found.change else None,
        leaks=leaks,
        fix=fix,
    )
