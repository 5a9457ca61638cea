"""Dropout and weight penalties."""

import keras

from keras_prep.dl4j.convert.conversion import Part
from keras_prep.dl4j.convert.signal import Signal
from keras_prep.dl4j.describe.config import Config


def dropout_layer(node: Part, x: Signal) -> keras.Layer | None:
    """The layer for a node's dropout. DL4J stores the probability of keeping a value."""
    if not node.config.has("idropout"):
        if not node.config.number("dropOut", 0):
            return None
        if node.settings.flag("useDropConnect", False):
            node.note("DropConnect is left out")
            return None
        return keras.layers.Dropout(_rate(node.config, "dropOut"))

    dropout = node.config.child("idropout")
    if any(dropout.has(key) for key in dropout.fields if key.lower().endswith("schedule")):
        node.note("dropout on a schedule is left out")
        return None
    match dropout.library_kind:
        case "Dropout":
            return keras.layers.Dropout(_rate(dropout, "p"))
        case "SpatialDropout":
            shared = [None if axis < 2 or x.folded else 1 for axis in x.axes]
            return keras.layers.Dropout(_rate(dropout, "p"), noise_shape=tuple(shared))
        case "AlphaDropout":
            return keras.layers.AlphaDropout(_rate(dropout, "p"))
        case "GaussianDropout":
            return keras.layers.GaussianDropout(dropout.number("rate"))
        case "GaussianNoise" if dropout.number("stddev") <= 1:  # Keras takes no more
            return keras.layers.GaussianNoise(dropout.number("stddev"))
    node.note(f"{dropout.kind} is left out")
    return None


def regularizer(node: Part, bias: bool) -> keras.Regularizer | None:
    """The penalty of a node's weights or bias. DL4J halves the L2 term, and Keras does not."""
    key = "regularizationBias" if bias else "regularization"
    l1, l2 = _listed(node, key) if key in node.config.fields else _plain(node, bias)
    return keras.regularizers.L1L2(l1, l2 / 2) if l1 or l2 else None


def _listed(node: Part, key: str) -> tuple[float, float]:
    factors = {"l1": 0.0, "l2": 0.0}
    for term in node.config.children(key):
        name = (term.library_kind or "").removesuffix("Regularization").lower()
        if name not in factors:
            node.note(f"{term.kind} is left out")
        elif term.child(name).library_kind != "FixedSchedule":
            node.note("L1 or L2 on a schedule is left out")
        else:
            factors[name] += term.child(name).number("value")
    return factors["l1"], factors["l2"]


def _plain(node: Part, bias: bool) -> tuple[float, float]:
    """Read the numbers that came before 1.0.0-beta4."""
    if not node.settings.flag("useRegularization", True):
        return 0, 0
    number = node.config.number
    l1, l2 = (
        number(f"l{n}Bias", number(f"biasL{n}", 0)) if bias else number(f"l{n}", 0) for n in (1, 2)
    )
    if (l1 or l2) and node.conversion.network.settings.flag("legacyBatchScaledL2", True):
        node.note("L1 and L2 are not divided by the batch size, as DL4J did before 1.0.0-beta3")
    return l1, l2


def _rate(config: Config, key: str) -> float:
    keep = config.number(key)
    if not 0 < keep <= 1:
        config.reject(key, "a probability above 0")
    return round(1 - keep, 12)
