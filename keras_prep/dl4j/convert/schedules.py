"""Settings that change as training goes on."""

from typing import Any

from keras_prep.dl4j.convert.conversion import Part
from keras_prep.dl4j.describe.config import Config
from keras_prep.dl4j.training.rule import Amount

_FIELDS = {
    "Cycle": (
        *("initialLearningRate", "maxLearningRate"),
        *("cycleLength", "annealingLength", "annealingDecay"),
    ),
    "Exponential": ("initialValue", "gamma"),
    "Inverse": ("initialValue", "gamma", "power"),
    "Poly": ("initialValue", "power", "maxIter"),
    "Sigmoid": ("initialValue", "gamma", "stepSize"),
    "Step": ("initialValue", "decayRate", "step"),
}


def is_comparable(schedule: Config) -> bool:
    """Whether DL4J takes two such schedules for equal just when their fields are."""
    return _kind(schedule) in ("Fixed", "Map", *_FIELDS)


def scheduled(node: Part, schedule: Config, default: float) -> Amount:
    """Read a schedule. `default` replaces one of an unknown class."""
    kind = _kind(schedule)
    arguments: list[Any]
    if kind == "Fixed":
        return schedule.number("value")
    if kind in _FIELDS:
        arguments = [schedule.number(key) for key in _FIELDS[kind]]
    elif kind == "Map":
        values = _by_step(schedule, "values")
        if 0 not in values:
            schedule.reject("values", "numbers by step, starting at 0")
        arguments = [list(values), list(values.values())]
    else:
        node.note(f"the constant {default:g} replaces the {schedule.kind}")
        return default
    by_epoch = schedule.choice("scheduleType", ("ITERATION", "EPOCH")) == "EPOCH"
    return {"kind": kind, "arguments": arguments, "by_epoch": by_epoch}


def under_policy(node: Part, rate: float) -> Amount:
    """The learning rate of a release before 1.0, which had reached `rate` when it saved."""
    policy = node.settings.text("learningRatePolicy")
    if policy != "Schedule":
        node.note(f"the learning rate policy {policy} is left out")
        return rate
    start = node.conversion.network.settings.integer("iterationCount", 0)
    coming = _by_step(node.config, "learningRateSchedule")
    values = {0: rate} | {step: value for step, value in coming.items() if step >= start}
    return {"kind": "Map", "arguments": [list(values), list(values.values())], "by_epoch": False}


def _kind(schedule: Config) -> str:
    return (schedule.library_kind or "").removesuffix("Schedule")


def _by_step(config: Config, key: str) -> dict[int, float]:
    values = config.section(key)
    if not all(step.isdecimal() and len(step) <= 10 for step in values.fields):
        config.reject(key, "numbers by step")
    return {int(step): values.number(step) for step in sorted(values.fields, key=int)}
