"""Keras's activations as DL4J's: the reader's table, read backwards."""

from functools import cache
from typing import Any

import keras

from keras_prep.dl4j.convert.activations import ACTIVATIONS, keras_activation
from keras_prep.dl4j.describe.config import Config
from keras_prep.dl4j.write.builder import Builder
from keras_prep.dl4j.write.flow import Flow, Json, Refusal, java, kind_of
from keras_prep.dl4j.write.layout import arrange, unfold

# The Java fields, and the attributes of a Keras layer that could supply them.
_FIELDS = {
    "ELU": {"alpha": "alpha"},
    "LReLU": {"alpha": "negative_slope"},
    "ReLU": {"max": "max_value", "negativeSlope": "negative_slope", "threshold": "threshold"},
    "ThresholdedReLU": {"theta": "threshold"},
    "RReLU": {"l": "lower", "u": "upper"},
}


def named(name: str, **fields: Any) -> Json:
    return java(f"org.nd4j.linalg.activations.impl.Activation{name}", **fields)


IDENTITY, SOFTMAX = named("Identity"), named("Softmax")


def dl4j_activation(activation: Any) -> Json:
    """The activation that the reader would turn into this function or layer."""
    meaning = _meaning(activation)
    candidates = [named(name) for name in ACTIVATIONS] + [named("GELU", precise=True)]
    if isinstance(meaning, tuple):
        for name, fields in _FIELDS.items():
            values = {field: meaning[1].get(source) for field, source in fields.items()}
            candidates.append(named(name, **{k: v for k, v in values.items() if v is not None}))
    for candidate in candidates:
        if _read_back(tuple(candidate.items())) == meaning:
            return candidate
    name = getattr(activation, "__name__", type(activation).__name__)
    raise Refusal(f"DL4J has no activation that equals this {name}")


@cache
def _read_back(items: tuple[tuple[str, Any], ...]) -> Any:
    return _meaning(keras_activation(Config.parse(dict(items), "An activation")))


def _meaning(activation: Any) -> Any:
    """A function, or a layer's class and settings. Equal activations get equal answers."""
    if activation is keras.activations.leaky_relu:
        return keras.layers.LeakyReLU, {"negative_slope": 0.2}
    if not isinstance(activation, keras.Layer):
        return keras.activations.get(activation)
    config = activation.get_config()
    settings = {k: v for k, v in config.items() if k not in ("name", "trainable", "dtype")}
    plain = {"negative_slope": 0, "threshold": 0}
    for kind, fields, function in (
        (keras.layers.ELU, {"alpha": 1}, "elu"),
        (keras.layers.ReLU, {**plain, "max_value": None}, "relu"),
        (keras.layers.ReLU, {**plain, "max_value": 6}, "relu6"),
    ):
        if (type(activation), settings) == (kind, fields):
            return keras.activations.get(function)
    return type(activation), settings


def activate(out: Builder, x: Flow, activation: Json, role: str | None = "activation") -> Flow:
    """Apply an activation as a layer of its own, which later joins the one before if it can."""
    if activation == IDENTITY:
        return x
    if x.rows is not None:
        y = unfold(out, activate(out, x.rows, activation, role), x.shape[1])
    else:
        source = arrange(x) if kind_of(activation) == "ActivationSoftmax" else x
        y = out.layer(java("layers.ActivationLayer", activationFn=activation), source, role=role)
    return y.then(rows=y.rows, logits=(x, activation))
