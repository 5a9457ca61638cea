"""Dropout, weight penalties and constraints."""

from collections.abc import Sequence
from typing import Any

import keras

from keras_prep.dl4j.convert.conversion import Part, Slot
from keras_prep.dl4j.convert.schedules import scheduled
from keras_prep.dl4j.convert.signal import Signal
from keras_prep.dl4j.describe.config import Config
from keras_prep.dl4j.training.rule import Amount

_DROPOUT_UNTIL_BETA3 = (
    "ActivationLayer",
    "SubsamplingLayer",
    "Subsampling1DLayer",
    "Pooling1D",
    "Pooling2D",
)
# The fields that hold the least and the greatest norm, and their defaults.
_NORM_LIMITS = {
    "MaxNormConstraint": (("min", 0), ("maxNorm", None)),
    "MinMaxNormConstraint": (("min", None), ("max", None)),
    "UnitNormConstraint": (("min", 1), ("max", 1)),
}


def dropout_layer(node: Part, x: Signal) -> keras.Layer | None:
    """The layer for a node's dropout. DL4J stores the probability of keeping a value."""
    if _ignores_dropout(node):
        return None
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


def _ignores_dropout(node: Part) -> bool:
    """Every layer saves the network's dropout, but these apply it only in some releases."""
    kind = node.config.library_kind
    if kind in ("LSTM", "GravesLSTM"):  # from 1.0.0-alpha on, which renamed the field
        return "idropout" not in node.config.fields and not node.settings.flag(
            "useDropConnect", False
        )
    if kind in _DROPOUT_UNTIL_BETA3:
        return "dataType" in node.conversion.network.settings.fields
    return kind == "GravesBidirectionalLSTM"


def regularizer(node: Part, bias: bool) -> keras.Regularizer | None:
    """The fixed L1 and L2 of a node's weights or bias. DL4J halves the L2 term; Keras does not."""
    fixed = [pair for pair in _penalties(node, bias) if isinstance(pair[1], float)]
    l1, l2 = (sum(amount for name, amount in fixed if name == kind) for kind in ("l1", "l2"))
    return keras.regularizers.L1L2(l1, l2 / 2) if l1 or l2 else None


def kind_of(slot: Slot) -> str:
    """Which of its layer's settings a parameter gets. A user's converter names no biases."""
    if slot.owner.config.library_kind is None and len(slot.parameter.shape) == 1:
        return "bias"
    return slot.parameter.kind


def penalties_of(slot: Slot) -> list[tuple[str, Amount]]:
    kind = kind_of(slot)
    return _penalties(slot.owner, kind == "bias") if kind in ("weight", "bias") else []


def _penalties(node: Part, bias: bool) -> list[tuple[str, Any]]:
    key = "regularizationBias" if bias else "regularization"
    if key not in node.config.fields:
        return _plain(node, bias)
    found = []
    for term in node.config.children(key):
        name = (term.library_kind or "").removesuffix("Regularization").lower()
        if name in ("l1", "l2"):
            found.append((name, scheduled(node, term.child(name), 0.0)))
        elif name == "weightdecay":
            name = "decay_by_rate" if term.flag("applyLR", True) else "decay"
            found.append((name, scheduled(node, term.child("coeff"), 0.0)))
        else:
            node.note(f"{term.kind} is left out")
    return found


def _plain(node: Part, bias: bool) -> list[tuple[str, float]]:
    """Read the numbers that came before 1.0.0-beta4."""
    if not node.settings.flag("useRegularization", True):
        return []
    number = node.config.number
    factors = {
        f"l{n}": number(f"l{n}Bias", number(f"biasL{n}", 0)) if bias else number(f"l{n}", 0)
        for n in (1, 2)
    }
    return [(name, factor) for name, factor in factors.items() if factor]


def constraints_of(slot: Slot) -> list[tuple[Sequence[int], float, float]]:
    """A parameter's constraints, as `Rule` holds them."""
    layer, parameter = slot.owner.config, slot.parameter
    name = parameter.name.removeprefix(slot.owner.prefix)
    # DL4J gives these kernels an axis more, or joins them to their peepholes.
    reshaped = layer.kind.startswith("Convolution1D") or (
        layer.kind.startswith("Graves") and name.startswith("RW")
    )
    found: list[tuple[Sequence[int], float, float]] = []
    for each in layer.children("constraints"):
        if each.has("params") and name not in each.texts("params"):
            continue
        kind = each.library_kind
        if kind == "NonNegativeConstraint":
            found.append(((), 0, 0))
        elif kind in _NORM_LIMITS and each.number("rate", 1) == 1 and not reshaped:
            order = parameter.axes or range(len(parameter.shape))
            # DL4J's vectors are rows.
            dimensions = [0] if len(order) == 1 else each.integers("dimensions") or order
            axes = [position for position, axis in enumerate(order) if axis in dimensions]
            if not axes:
                each.reject("dimensions", f"axes of the parameter {name!r}")
            least, greatest = (each.number(key, default) for key, default in _NORM_LIMITS[kind])
            found.append((axes, least, greatest))
        else:
            slot.owner.note(f"{each.kind} is left out")
    return found


def _rate(config: Config, key: str) -> float:
    keep = config.number(key)
    if not 0 < keep <= 1:
        config.reject(key, "a probability above 0")
    return round(1 - keep, 12)
