"""One Keras optimizer for DL4J's updaters."""

from typing import Any

import keras
from keras import optimizers

from keras_prep.dl4j.convert.conversion import Conversion
from keras_prep.dl4j.describe.config import Config
from keras_prep.dl4j.layers.schedule import DL4JSchedule

_OLD_FIELDS = {"adamMeanDecay": "beta1", "adamVarDecay": "beta2"}
_OLD_FIELDS |= {key: key for key in ("learningRate", "momentum", "rho", "rmsDecay", "epsilon")}
_SCHEDULE_FIELDS = {
    "Exponential": ("initialValue", "gamma"),
    "Inverse": ("initialValue", "gamma", "power"),
    "Poly": ("initialValue", "power", "maxIter"),
    "Sigmoid": ("initialValue", "gamma", "stepSize"),
    "Step": ("initialValue", "decayRate", "step"),
}
_CLIPPING = {"ClipElementWiseAbsoluteValue": "clipvalue", "ClipL2PerParamType": "clipnorm"}


def keras_optimizer(conversion: Conversion) -> keras.Optimizer:
    """The first trainable layer's optimizer, with a note for each layer that has another."""
    if not conversion.trained:
        return optimizers.SGD()
    first = conversion.trained[0].config
    updater = _updater(first)
    for node in conversion.trained:
        layer, rate = node.config, node.config.number("learningRate", 0)
        if _updater(layer) != updater or _clipping(layer) != _clipping(first):
            node.note("the first layer's updater and gradient clipping replace a layer's own")
        if layer.number("biasLearningRate", rate) != rate or (
            layer.has("biasUpdater") and layer.child("biasUpdater") != _updater(layer)
        ):
            node.note("biases have no updater or learning rate of their own")
        if node.settings.text("learningRatePolicy", "None") != "None":
            node.note("the learning rate policy is left out")
        if layer.fields.get("momentumSchedule") or updater.has("momentumISchedule"):
            node.note("the momentum schedule is left out")

    method, threshold = _clipping(first)
    arguments = {_CLIPPING[method]: threshold} if method in _CLIPPING else {}
    if method not in ("None", *_CLIPPING):
        conversion.note(f"the gradient normalization {method} is left out")
    return _optimizer(conversion, updater, _learning_rate(conversion, updater), arguments)


def _updater(layer: Config) -> Config:
    """A layer's updater. Before 0.9 its settings were fields of the layer."""
    if layer.has("iupdater"):
        return layer.child("iupdater")
    fields = {new: layer.fields[old] for old, new in _OLD_FIELDS.items() if layer.has(old)}
    return Config(layer.text("updater", "Sgd"), fields)


def _clipping(layer: Config) -> tuple[str, float | None]:
    method = layer.text("gradientNormalization", "None")
    return method, None if method == "None" else layer.number("gradientNormalizationThreshold")


def _optimizer(
    conversion: Conversion, updater: Config, rate: Any, arguments: dict[str, Any]
) -> keras.Optimizer:
    number = updater.number
    epsilon = number("epsilon", 1e-8)
    moments = {"beta_1": number("beta1", 0.9), "beta_2": number("beta2", 0.999), "epsilon": epsilon}
    match (updater.library_kind or "").lower():
        case "sgd":
            return optimizers.SGD(rate, **arguments)
        case "noop" | "none":
            return optimizers.SGD(1.0, **arguments)
        case "nesterovs":
            return optimizers.SGD(rate, number("momentum", 0.9), nesterov=True, **arguments)
        case "adam" | "amsgrad" as kind:
            return optimizers.Adam(rate, amsgrad=kind == "amsgrad", **moments, **arguments)
        case "adamax":
            return optimizers.Adamax(rate, **moments, **arguments)
        case "nadam":
            conversion.note("Keras's Nadam warms its momentum up, and DL4J's does not")
            return optimizers.Nadam(rate, **moments, **arguments)
        case "adadelta":
            return optimizers.Adadelta(
                1.0, number("rho", 0.95), number("epsilon", 1e-6), **arguments
            )
        case "adagrad":
            # DL4J starts the sum at epsilon, and adds epsilon outside the root.
            epsilon = number("epsilon", 1e-6)
            return optimizers.Adagrad(rate, epsilon, epsilon**2, **arguments)
        case "rmsprop":
            return optimizers.RMSprop(rate, number("rmsDecay", 0.95), epsilon=epsilon, **arguments)
    conversion.note(f"Adam replaces the updater {updater.kind}")
    return optimizers.Adam(rate, **moments, **arguments)


def _learning_rate(conversion: Conversion, updater: Config) -> Any:
    if not updater.has("learningRateSchedule"):
        return updater.number("learningRate", 1e-3)
    schedule = updater.child("learningRateSchedule")
    kind = (schedule.library_kind or "").removesuffix("Schedule")
    arguments: list[Any]
    if kind == "Fixed":
        return schedule.number("value")
    if kind in _SCHEDULE_FIELDS:
        arguments = [schedule.number(key) for key in _SCHEDULE_FIELDS[kind]]
    elif kind == "Map":
        values = schedule.section("values")
        if "0" not in values.fields or not all(key.isdecimal() for key in values.fields):
            schedule.reject("values", "learning rates by step, starting at 0")
        steps = sorted(values.fields, key=int)
        arguments = [[float(step) for step in steps], [values.number(step) for step in steps]]
    else:
        rate = schedule.number("initialLearningRate", 1e-3)
        conversion.note(f"a learning rate of {rate:g} replaces the {schedule.kind}")
        return rate

    progress = conversion.network.settings
    if schedule.choice("scheduleType", ("ITERATION", "EPOCH")) == "ITERATION":
        return DL4JSchedule(kind, arguments, progress.integer("iterationCount", 0))
    rate = float(DL4JSchedule(kind, arguments)(progress.integer("epochCount", 0)))
    conversion.note(f"the learning rate stays at {rate:g}, as Keras's schedules count no epochs")
    return rate
