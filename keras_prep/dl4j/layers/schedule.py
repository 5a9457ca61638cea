"""The learning rate schedules of DL4J."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from keras_prep.serialization import serializable
from keras_prep.typing import Tensor


def _piecewise(step: Tensor, steps: list[float], values: list[float]) -> Tensor:
    reached = ops.sum(ops.cast(ops.array(steps, "float32") <= step, "int32"))
    return ops.take(ops.array(values, "float32"), ops.maximum(reached - 1, 0))


def _polynomial(step: Tensor, initial: float, power: float, last: float) -> Tensor:
    return ops.where(step < last, initial * ops.power(1 + step / last, power), 0.0)


def _cycle(step: Tensor, low: float, high: float, *shape: float) -> Tensor:
    length, annealing, decay = shape
    position, climb = ops.mod(step, length), (length - annealing) // 2
    peaked = high - (high - low) * ops.abs(position - climb) / max(climb, 1)
    annealed = low * ops.power(decay, annealing - length + position)
    return ops.where(position < 2 * climb, peaked, annealed)


_FORMULAS: dict[str, Callable[..., Tensor]] = {
    "Cycle": _cycle,
    "Exponential": lambda step, initial, gamma: initial * ops.power(gamma, step),
    "Inverse": lambda step, initial, gamma, power: initial / ops.power(1 + gamma * step, power),
    "Map": _piecewise,
    "Poly": _polynomial,
    "Sigmoid": lambda step, initial, gamma, middle: initial * ops.sigmoid(gamma * (step - middle)),
    "Step": lambda step, initial, rate, length: initial * ops.power(rate, ops.floor(step / length)),
}


@serializable
class DL4JSchedule(keras.optimizers.schedules.LearningRateSchedule):
    """A DL4J schedule by iteration, which goes on from where DL4J's training stopped.

    Args:
        kind: DL4J's class name without `Schedule`, such as `"Step"`.
        arguments: The numbers in its formula, in the order of the Java constructor.
        start: The number of iterations already run.
    """

    def __init__(self, kind: str, arguments: list[Any], start: int = 0) -> None:
        self.kind = kind
        self.arguments = arguments
        self.start = start

    def __call__(self, step: Tensor) -> Tensor:
        return _FORMULAS[self.kind](ops.cast(step, "float32") + self.start, *self.arguments)

    def get_config(self) -> dict[str, Any]:
        return {"kind": self.kind, "arguments": self.arguments, "start": self.start}
