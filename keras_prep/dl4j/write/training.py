"""A compiled model's optimizer and a layer's penalties, as DL4J's settings."""

from typing import Any

import keras
from keras import ops, regularizers
from keras.optimizers import schedules

from keras_prep.dl4j.training.updaters import UPDATERS
from keras_prep.dl4j.write.builder import Builder
from keras_prep.dl4j.write.flow import Json, java
from keras_prep.internals.layers import is_stock

_ND4J = "org.nd4j.linalg"
# Each optimizer's updater, and the attributes that give its settings in the order of `UPDATERS`.
_MOMENTS = ("beta_1", "beta_2", "epsilon")
_OPTIMIZERS = {
    "SGD": ("Sgd", ("momentum",)),
    "Adam": ("Adam", _MOMENTS),
    "AdamW": ("Adam", _MOMENTS),
    "Adamax": ("AdaMax", _MOMENTS),
    "Nadam": ("Nadam", _MOMENTS),
    "Adadelta": ("AdaDelta", ("rho", "epsilon")),
    "Adagrad": ("AdaGrad", ("epsilon",)),
    "RMSprop": ("RmsProp", ("rho", "epsilon")),
}
_LEFT_OUT = ("global_clipnorm", "use_ema", "gradient_accumulation_steps", "centered")


def updating(out: Builder, optimizer: Any) -> Json:
    """The fields that an optimizer gives each layer. Without one, the updater is Adam."""
    optimizer = getattr(optimizer, "inner_optimizer", optimizer)
    # By name, because on torch Keras hands out a subclass.
    stock = type(optimizer).__name__ if is_stock(type(optimizer)) else None
    if stock not in _OPTIMIZERS:
        if optimizer is not None:
            out.note(f"Adam replaces the optimizer {type(optimizer).__name__}")
        settings = dict(UPDATERS["Adam"].settings, learningRate=1e-3)
        return {"iupdater": java(f"{_ND4J}.learning.config.Adam", **settings)}

    config = optimizer.get_config()
    kind, attributes = _OPTIMIZERS[stock]
    if config.get("amsgrad"):
        kind = "AMSGrad"
    if kind == "Sgd" and config["momentum"]:
        kind = "Nesterovs"
    differences = {
        "the momentum becomes Nesterov's": kind == "Nesterovs" and not config["nesterov"],
        "DL4J's Nadam does not warm its momentum up": kind == "Nadam",
        "DL4J's AdaDelta has a learning rate of 1": kind == "AdaDelta"
        and config["learning_rate"] != 1,
        "DL4J's AdaGrad has no initial_accumulator_value": config.get("initial_accumulator_value"),
        "DL4J's RmsProp has no momentum": kind == "RmsProp" and config["momentum"],
        **{f"the optimizer's {name} is left out": config.get(name) for name in _LEFT_OUT},
    }
    for text in filter(differences.get, differences):
        out.note(text)

    pairs = zip(UPDATERS[kind].settings, attributes, strict=False)
    settings = {field: config[attribute] for (field, _), attribute in pairs}
    if kind != "AdaDelta":
        settings |= _learning_rate(out, optimizer, config["learning_rate"])
    fields: Json = {"iupdater": java(f"{_ND4J}.learning.config.{kind}", **settings)}
    for name, method in (("clipvalue", "ElementWiseAbsoluteValue"), ("clipnorm", "L2PerParamType")):
        if config[name]:
            fields["gradientNormalization"] = f"Clip{method}"
            fields["gradientNormalizationThreshold"] = config[name]
    if config["weight_decay"]:
        decay = _penalty("WeightDecay", "coeff", config["weight_decay"]) | {"applyLR": True}
        fields["regularization"] = fields["regularizationBias"] = [decay]
    return fields


def _learning_rate(out: Builder, optimizer: Any, saved: Any) -> Json:
    """A schedule goes on from the optimizer's step, though DL4J counts from zero."""
    rate = float(f"{float(ops.convert_to_numpy(optimizer.learning_rate)):.7g}")
    if isinstance(saved, float):
        return {"learningRate": rate}
    schedule = saved if isinstance(saved, dict) else {}
    if schedule.get("class_name") != schedules.ExponentialDecay.__name__:
        out.note(f"the learning rate stays at {rate:g}")
        return {"learningRate": rate}
    decay, steps = schedule["config"]["decay_rate"], schedule["config"]["decay_steps"]
    fields = {"scheduleType": "ITERATION", "initialValue": rate}
    if schedule["config"]["staircase"]:
        found = java(f"{_ND4J}.schedule.StepSchedule", decayRate=decay, step=steps, **fields)
    else:
        found = java(f"{_ND4J}.schedule.ExponentialSchedule", gamma=decay ** (1 / steps), **fields)
    return {"learningRate": rate, "learningRateSchedule": found}


def penalties(out: Builder, layer: keras.Layer, *kernels: str) -> Json:
    """The penalties of a layer. DL4J has one for all the named kernels, and one for the bias."""

    def terms(name: str) -> list[Json]:
        penalty = getattr(layer, f"{name}_regularizer", None)
        if type(penalty) not in (type(None), regularizers.L1, regularizers.L2, regularizers.L1L2):
            out.note(f"the regularizer {type(penalty).__name__} is left out")
            return []
        # DL4J halves the L2 term, and Keras does not.
        factors = {"l1": getattr(penalty, "l1", 0), "l2": 2 * getattr(penalty, "l2", 0)}
        return [_penalty(f"{k.upper()}Regularization", k, v) for k, v in factors.items() if v]

    weights = [terms(name) for name in kernels if hasattr(layer, f"{name}_regularizer")]
    if any(each != weights[0] for each in weights):
        out.note("the penalty of a layer's first kernel applies to all its kernels")
    if any(variable.constraint for variable in layer.weights):
        out.note("constraints are left out")
    if not kernels and any(variable.regularizer for variable in layer.weights):
        out.note("penalties on batch normalization are left out")
    return {"regularization": weights[0] if weights else [], "regularizationBias": terms("bias")}


def _penalty(name: str, field: str, factor: float) -> Json:
    value = java(f"{_ND4J}.schedule.FixedSchedule", value=float(factor))
    return java(f"{_ND4J}.learning.regularization.{name}", **{field: value})
