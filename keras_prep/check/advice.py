"""Say why padding gets into a layer, and what to change."""

from typing import Any

import keras
import numpy as np

from keras_prep import layers
from keras_prep.check.recording import Call, record
from keras_prep.check.sequences import Feed
from keras_prep.check.trial import Finding
from keras_prep.internals.layers import sublayers

# What to use for operations that are no layers, and so never see a mask.
REPLACEMENTS = {
    "Add": "keras.layers.Add",
    "Subtract": "keras.layers.Subtract",
    "Multiply": "keras.layers.Multiply or Rescaling",
    "Concatenate": "keras.layers.Concatenate",
    "Flip": "keras_prep.ReverseTimeSeries",
}
UNMASKED_INPUT = "One of its inputs has no mask. Give each of them one."


def fixes(model: Any, findings: list[Finding], feed: Feed) -> list[str]:
    """Return a fix, or "", for each call. Use it inside `sandbox`."""
    masked = [
        found.call.has_mask or any(value.mask is not None for value in found.call.outputs)
        for found in findings
    ]
    # A lost mask matters only if a later layer leaks for want of it.
    last_in_need = max(
        (n for n, found in enumerate(findings) if found.leaks and found.takes_unmasked_steps),
        default=-1,
    )
    wrong_value = _wrong_mask_value(model, {spec.pad_value for spec in feed.inputs})
    has_mask_input = any(spec.is_mask for spec in feed.inputs)
    advice = []
    for index, found in enumerate(findings):
        call, fix = found.call, ""
        is_model = isinstance(call.operation, keras.Model)
        if found.leaks and is_model:
            fix = "Its own call() uses padded steps. Pass the mask to that code."
        elif found.leaks:
            fix = wrong_value or _leak(found, any(masked[:index]), has_mask_input)
        elif index < last_in_need and not is_model:
            if call.erases_mask:
                copy = "Give it a copy, such as keras.layers.Rescaling(1.0)(x)."
                fix = f"Erases the mask on its input. {_wrapping(call) or copy}"
            elif found.drops_mask and found.takes_unmasked_steps:
                fix = f"Drops the mask. {UNMASKED_INPUT}"
            elif found.drops_mask:
                fix = f"Drops the mask. {_remedy(call)}"
        advice.append(fix)
    return advice


def _leak(found: Finding, mask_made: bool, has_mask_input: bool) -> str:
    call = found.call
    if call.has_mask and not found.takes_unmasked_steps:
        return f"Has a mask, but padding gets in. {_remedy(call)}"
    if call.has_mask:
        return UNMASKED_INPUT
    if isinstance(call.operation, keras.layers.Masking):
        return "The padding has been changed before it gets here. Move it to the model's start."
    if has_mask_input:
        return "The model's mask input does not keep padding out of this layer."
    if not mask_made:
        return "Gets no mask. Start with Masking or Embedding(mask_zero=True), and check again."
    if not isinstance(call.operation, keras.Layer):
        return _remedy(call)
    return "The mask is lost before it gets here. Restore it, and check again."


def _remedy(call: Call) -> str:
    operation = call.operation
    kind = type(operation).__name__
    if isinstance(operation, keras.Layer):
        if wrapping := _wrapping(call):
            return wrapping
        if isinstance(operation, keras.layers.Lambda):
            return "Write it as a layer that uses the mask and passes it on."
        if isinstance(operation, keras.layers.Flatten | layers.FlattenRnn):
            return "Pool over time, or use padding on one side only, and keras_prep.FlattenRnn."
        return "MaskZero cannot wrap it: it has to use the mask and pass it on by itself."
    steps_gone = all(out.array.ndim < call.inputs[0].array.ndim for out in call.outputs)
    if kind == "GetItem" and steps_gone:
        return "For the last real step, use keras_prep.LastTimeStep."
    return f"Operations ignore masks. Use {REPLACEMENTS.get(kind, 'a layer that supports them')}."


def _wrapping(call: Call) -> str | None:
    """Suggest `MaskZero` only after seeing it take the layer, on the input that it really gets."""
    first = call.inputs[0].array if call.inputs else None
    if first is None or isinstance(call.operation, layers.MaskZero):
        return None
    attention = keras.layers.MultiHeadAttention | keras.layers.GroupQueryAttention
    others = [value.array for value in call.inputs[1:]]
    if isinstance(call.operation, attention | keras.layers.Attention):
        if not all(np.array_equal(first, other) for other in others):
            return None
    elif others and not isinstance(call.operation, keras.layers.RNN | keras.layers.Bidirectional):
        return None
    wrapper = wrap(call.operation, 0.0)
    if wrapper is None or record(wrapper, first).error:
        return None
    # Without `mask_value=None`, a real step that a ReLU has zeroed would count as padding.
    return "Wrap it: keras_prep.MaskZero(layer, mask_value=None)."


def wrap(layer: Any, mask_value: float, **options: Any) -> Any:
    """Return `MaskZero` around a layer, or None if it is refused at once."""
    try:
        return layers.MaskZero(layer, mask_value=mask_value, name="mask_zero", **options)
    except ValueError:
        return None


def _wrong_mask_value(model: Any, pad_values: set[float]) -> str | None:
    """A model that masks another value than the check pads with was never shown any padding."""
    masking = keras.layers.Masking | layers.MaskZero
    values = [
        float(layer.mask_value)
        for layer in sublayers(model)
        if isinstance(layer, masking) and layer.mask_value is not None
    ]
    if not values:
        return None
    if np.isnan([*pad_values]).any() and np.isnan(values).any():
        if any(isinstance(layer, keras.layers.Masking) for layer in sublayers(model)):
            return "Masking(nan) masks nothing. keras_prep.MaskZero takes NaN as its mask_value."
        return None
    if pad_values.isdisjoint(values):
        return f"The model takes {values[0]} for padding. Check with mask_value={values[0]}."
    return None
