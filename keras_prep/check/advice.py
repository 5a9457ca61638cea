"""Say why padding gets into a layer, and what to change."""

from typing import Any

import keras
import numpy as np

from keras_prep import layers, sentinel
from keras_prep.check.inputs import Inputs
from keras_prep.check.recording import Visit, record
from keras_prep.check.trial import UNPADDED, Finding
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


def fixes(model: Any, findings: list[Finding], inputs: Inputs) -> list[str]:
    """Return a fix, or "", for each finding. Use it inside `sandbox`."""
    # A lost mask matters only if a later layer leaks for want of it.
    last_in_need = max(
        (n for n, found in enumerate(findings) if found.leaks and found.takes_unmasked_steps),
        default=-1,
    )
    wrong_value = _wrong_mask_value(model, inputs)
    advice = []
    for index, found in enumerate(findings):
        visit, fix = found.visit, ""
        is_model = isinstance(visit.operation, keras.Model)
        if found.leaks and is_model:
            fix = "The code in its own call() uses padded steps."
        elif found.leaks:
            fix = wrong_value or _leak(model, found, findings[:index], inputs)
        elif index < last_in_need and not is_model:
            if visit.erases_mask:
                copy = "Give it a copy, such as keras.layers.Rescaling(1.0)(x)."
                fix = f"Erases the mask on its input. {_wrapping(visit) or copy}"
            elif found.drops_mask and found.takes_unmasked_steps:
                fix = f"Drops the mask. {UNMASKED_INPUT}"
            elif found.drops_mask:
                fix = f"Drops the mask. {_remedy(found)}"
        advice.append(fix.strip())
    return advice


def _leak(model: Any, found: Finding, earlier: list[Finding], inputs: Inputs) -> str:
    visit, operation = found.visit, found.visit.operation
    if UNPADDED in found.leaks:
        cause = "It takes real steps for padding. Use the default mask_value, which follows a mask."
        tests_values = visit.has_mask and operation.mask_value not in (sentinel.AUTO, None)
        return f"Differs from the stock layer with no padding. {cause if tests_values else ''}"
    if visit.has_mask and not found.takes_unmasked_steps:
        return f"Has a mask, but padding gets in. {_remedy(found)}"
    if visit.has_mask:
        return UNMASKED_INPUT
    if isinstance(operation, keras.layers.Masking | layers.MaskZero):
        steps = visit.inputs[0].array
        values = [inputs.pad_values[i] for i in inputs.roots]
        if any(np.isclose(steps, value, equal_nan=True).any() for value in values):
            return f"It does not find the padding with mask_value={operation.mask_value!r}."
        return "The padding has been changed before it gets here. Move it to the model's start."
    if inputs.masks:
        return "The model's mask input does not keep padding out of this layer."
    if any(each.drops_mask or each.visit.erases_mask for each in earlier):
        if not isinstance(operation, keras.Layer):
            return _remedy(found)
        return "The mask is lost before it gets here. Restore it, and check again."
    for layer in sublayers(model):
        if isinstance(layer, keras.layers.Masking) or getattr(layer, "mask_zero", False):
            return f"The mask that '{layer.name}' makes does not keep padding out of this layer."
    if any(len(inputs.each[i].shape) > 3 for i in inputs.roots):  # `Masking` would mark pixels.
        return f"Gets no mask. {_remedy(found)}"
    return "Gets no mask. Start with Masking or Embedding(mask_zero=True), and check again."


def _remedy(found: Finding) -> str:
    visit, kind = found.visit, type(found.visit.operation).__name__
    if isinstance(visit.operation, keras.Layer):
        return _wrapping(visit)
    steps_gone = all(out.array.ndim < visit.inputs[0].array.ndim for out in visit.outputs)
    if kind == "GetItem" and steps_gone and "right" in found.leaks:
        return "For the last real step, use keras_prep.LastTimeStep."
    replacement = f" Use {REPLACEMENTS[kind]}." if kind in REPLACEMENTS else ""
    return f"Operations ignore masks.{replacement}"


def _wrapping(visit: Visit) -> str:
    """Suggest `MaskZero` only after seeing it take the layer, on the input that it really gets."""
    layer, arrays = visit.operation, [value.array for value in visit.inputs]
    if not arrays or isinstance(layer, layers.MaskZero) or not isinstance(layer, keras.Layer):
        return ""
    attention = keras.layers.MultiHeadAttention | keras.layers.GroupQueryAttention
    if isinstance(layer, attention | keras.layers.Attention):
        if not all(np.array_equal(arrays[0], other) for other in arrays):
            return ""
    elif arrays[1:] and not isinstance(layer, keras.layers.RNN | keras.layers.Bidirectional):
        return ""
    if record(layers.MaskZero(layer, name="mask_zero"), arrays[0]).error:
        return ""
    return "Wrap it: keras_prep.MaskZero(layer)."


def _wrong_mask_value(model: Any, inputs: Inputs) -> str | None:
    """A model that masks another value than the check pads with was never shown any padding."""
    masking = [x for x in sublayers(model) if isinstance(x, keras.layers.Masking | layers.MaskZero)]
    given = keras.tree.flatten([layer.mask_value for layer in masking])
    values = [float(value) for value in given if value not in (sentinel.AUTO, None)]
    pad_values = [inputs.pad_values[i] for i in inputs.roots if i not in inputs.masks]
    if not values:
        return None
    if not any(sentinel.same(value, pad) for value in values for pad in pad_values):
        return f"The model takes {values[0]} for padding. Check with mask_value={values[0]}."
    if np.isnan(values).any() and not any(isinstance(x, layers.MaskZero) for x in masking):
        return "Masking(nan) masks nothing. keras_prep.MaskZero takes NaN as its mask_value."
    return None
