"""DL4J's activations as Keras's."""

from collections.abc import Callable, Iterator
from typing import Any

import keras

from keras_prep.dl4j.describe.config import Config
from keras_prep.dl4j.layers import activations as ours
from keras_prep.dl4j.layers.randomized_relu import RandomizedReLU
from keras_prep.dl4j.layers.rectifier import Rectifier


def _relu(config: Config) -> Any:
    threshold, slope = config.number("threshold", 0), config.number("negativeSlope", 0)
    limit = config.number("max") if config.has("max") else None
    if threshold or slope < 0 or (limit or 0) < 0:
        return Rectifier(threshold, slope, limit)
    return "relu" if limit is None and not slope else keras.layers.ReLU(limit, slope)


def _leaky_relu(config: Config) -> Any:
    slope = config.number("alpha", 0.01)
    return Rectifier(negative_slope=slope) if slope < 0 else keras.layers.LeakyReLU(slope)


def _thresholded_relu(config: Config) -> Any:
    theta = config.number("theta", 1)
    return Rectifier(theta, inclusive=False) if theta < 0 else keras.layers.ReLU(threshold=theta)


def _elu(config: Config) -> Any:
    alpha = config.number("alpha", 1)
    return "elu" if alpha == 1 else keras.layers.ELU(alpha)


ACTIVATIONS: dict[str, Callable[[Config], Any]] = {
    "Cube": lambda _: ours.cube,
    "ELU": _elu,
    "GELU": lambda config: ours.tanh_gelu if config.flag("precise", False) else ours.sigmoid_gelu,
    "HardSigmoid": lambda _: ours.steep_hard_sigmoid,
    "HardTanH": lambda _: "hard_tanh",
    "Identity": lambda _: "linear",
    "LReLU": _leaky_relu,
    "Mish": lambda _: "mish",
    "RationalTanh": lambda _: ours.rational_tanh,
    "RectifiedTanh": lambda _: ours.rectified_tanh,
    "ReLU": _relu,
    "ReLU6": lambda _: "relu6",
    "RReLU": lambda config: RandomizedReLU(config.number("l", 1 / 8), config.number("u", 1 / 3)),
    "SELU": lambda _: "selu",
    "Sigmoid": lambda _: "sigmoid",
    "Softmax": lambda _: "softmax",
    "SoftPlus": lambda _: "softplus",
    "SoftSign": lambda _: "softsign",
    "Swish": lambda _: "silu",
    "TanH": lambda _: "tanh",
    "ThresholdedReLU": _thresholded_relu,
}
_BY_LOWER_CASE = {name.lower(): function for name, function in ACTIVATIONS.items()} | {
    "leakyrelu": _leaky_relu
}
_FIELDS = ("activationFn", "gateActivationFn", "pzxActivationFn")


def activation_config(layer: Config, key: str) -> Config:
    """Read an activation field. Up to 0.7.1 activations were plain names."""
    if key == "activation":  # the layers that SameDiff defines have an enum, and no leak
        return Config(layer.text(key), {"alpha": 0} if layer.text(key) == "LEAKYRELU" else {})
    old_key = key.replace("Fn", "Function")
    if not layer.has(key) and layer.has(old_key):
        return Config(layer.text(old_key), {})
    if not layer.has(key) and key == "gateActivationFn":
        return Config("Sigmoid", {})
    return layer.child(key)


def keras_activation(config: Config) -> Any:
    function = _find(config)
    if function is None:
        raise ValueError(f"The activation {config.java_class!r} is not supported.")
    return function(config)


def unknown_activations(layer: Config) -> Iterator[Config]:
    for key in _FIELDS:
        if layer.has(key) or layer.has(key.replace("Fn", "Function")):
            config = activation_config(layer, key)
            if _find(config) is None:
                yield config


def _find(config: Config) -> Callable[[Config], Any] | None:
    return _BY_LOWER_CASE.get((config.library_kind or "").removeprefix("Activation").lower())
