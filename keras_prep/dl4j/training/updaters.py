"""The arithmetic of DL4J's updaters."""

from collections.abc import Callable
from typing import NamedTuple

from keras import ops

from keras_prep.typing import Tensor

# What to subtract from the parameter, then the new state.
Step = tuple[Tensor, ...]


class Updater(NamedTuple):
    """One of DL4J's updaters.

    Attributes:
        step: Called with the gradient, the learning rate, the number of this step (from 1), the
            state and the settings.
        state: The names of the arrays that it keeps, in the order in which DL4J stores them.
        settings: The defaults of the Java fields that `step` takes, in its order.
        primed: Whether the state starts at epsilon instead of zero.
    """

    step: Callable[..., Step]
    state: tuple[str, ...] = ()
    settings: tuple[tuple[str, float], ...] = ()
    primed: bool = False


def _mix(old: Tensor, new: Tensor, keep: float) -> Tensor:
    return keep * old + (1 - keep) * new


def _warmed(beta: float, count: Tensor) -> Tensor:
    return 1 - ops.power(ops.convert_to_tensor(beta, count.dtype), count)


def _descent(gradient: Tensor, rate: Tensor, count: Tensor) -> Step:
    return (rate * gradient,)


def _nesterovs(gradient: Tensor, rate: Tensor, count: Tensor, v: Tensor, momentum: Tensor) -> Step:
    new = momentum * v - rate * gradient
    return momentum * v - (1 + momentum) * new, new


def _adagrad(gradient: Tensor, rate: Tensor, count: Tensor, v: Tensor, epsilon: float) -> Step:
    v = v + ops.square(gradient)
    return rate * gradient / (ops.sqrt(v) + epsilon), v


def _rmsprop(gradient: Tensor, rate: Tensor, count: Tensor, v: Tensor, *settings: float) -> Step:
    decay, epsilon = settings
    v = _mix(v, ops.square(gradient), decay)
    return rate * gradient / (ops.sqrt(v) + epsilon), v


def _adadelta(gradient: Tensor, rate: Tensor, count: Tensor, *arguments: Tensor) -> Step:
    gradients, steps, rho, epsilon = arguments
    gradients = _mix(gradients, ops.square(gradient), rho)
    step = gradient * ops.sqrt(steps + epsilon) / ops.sqrt(gradients + epsilon)
    return rate * step, gradients, _mix(steps, ops.square(step), rho)


def _amsgrad(gradient: Tensor, rate: Tensor, count: Tensor, *arguments: Tensor) -> Step:
    m, v, *peak, beta1, beta2, epsilon = arguments  # Adam keeps no peak
    m, v = _mix(m, gradient, beta1), _mix(v, ops.square(gradient), beta2)
    state = (m, v, *(ops.maximum(each, v) for each in peak))
    rate = rate * ops.sqrt(_warmed(beta2, count)) / _warmed(beta1, count)
    return rate * m / (ops.sqrt(state[-1]) + epsilon), *state


def _adabelief(gradient: Tensor, rate: Tensor, count: Tensor, *arguments: Tensor) -> Step:
    m, s, beta1, beta2, epsilon = arguments
    m = _mix(m, gradient, beta1)
    s = _mix(s, ops.square(gradient - m), beta2) + epsilon
    rate = rate * ops.sqrt(_warmed(beta2, count)) / _warmed(beta1, count)
    return rate * m / (ops.sqrt(s) + epsilon), m, s


def _adamax(gradient: Tensor, rate: Tensor, count: Tensor, *arguments: Tensor) -> Step:
    m, u, beta1, beta2, _ = arguments  # DL4J does not use the epsilon that it saves
    m, u = _mix(m, gradient, beta1), ops.maximum(beta2 * u, ops.abs(gradient)) + 1e-32
    return rate / _warmed(beta1, count) * (m / u), m, u


def _nadam(gradient: Tensor, rate: Tensor, count: Tensor, *arguments: Tensor) -> Step:
    m, v, beta1, beta2, epsilon = arguments
    m, v = _mix(m, gradient, beta1), _mix(v, ops.square(gradient), beta2)
    rate = rate / _warmed(beta1, count)  # and, unlike Keras's, no correction for v
    return rate * _mix(m, gradient, beta1) / (ops.sqrt(v) + epsilon), m, v


_MOMENTS = (("beta1", 0.9), ("beta2", 0.999), ("epsilon", 1e-8))
UPDATERS = {
    "AdaBelief": Updater(_adabelief, ("m", "s"), (*_MOMENTS[:2], ("epsilon", 1e-14))),
    "AdaDelta": Updater(_adadelta, ("msg", "msdx"), (("rho", 0.95), ("epsilon", 1e-6))),
    "AdaGrad": Updater(_adagrad, ("v",), (("epsilon", 1e-6),), primed=True),
    "Adam": Updater(_amsgrad, ("m", "v"), _MOMENTS),
    "AdaMax": Updater(_adamax, ("m", "u"), _MOMENTS),
    "AMSGrad": Updater(_amsgrad, ("m", "v", "peak"), _MOMENTS),
    "Nadam": Updater(_nadam, ("m", "v"), _MOMENTS),
    "Nesterovs": Updater(_nesterovs, ("v",), (("momentum", 0.9),)),
    "NoOp": Updater(_descent),
    "RmsProp": Updater(_rmsprop, ("v",), (("rmsDecay", 0.95), ("epsilon", 1e-8)), primed=True),
    "Sgd": Updater(_descent),
}
