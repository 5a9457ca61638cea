"""Gradient normalization of a batch normalization's moving statistics.

DL4J moves them by a made-up gradient, so it scales and clips their step with the real ones.
"""

from collections.abc import Callable, Mapping
from typing import Any

import keras
from keras import ops

from keras_prep.dl4j.training.optimizer import DL4JOptimizer
from keras_prep.typing import Tensor


def propose_steps(
    model: keras.Model, optimizer: DL4JOptimizer, layers: Mapping[str, str], inputs: Any
) -> Callable[[], None]:
    """Tell the optimizer how a batch will move the statistics. This takes a forward pass.

    Returns the function that, after the training step, moves them as the optimizer has decided.
    `layers` gives the Keras layer's name for each of DL4J's.
    """
    fixed = model.non_trainable_variables
    values = ([each.value for each in part] for part in (model.trainable_variables, fixed))
    _, moved = model.stateless_call(*values, inputs, training=True)
    after = {id(variable): value for variable, value in zip(fixed, moved, strict=True)}
    pending = []
    for rule, step in optimizer.statistic_steps:
        variable = getattr(model.get_layer(layers[rule.layer]), rule.parameter.key)
        log_std = rule.parameter.log_std
        before = _stored(ops.copy(variable.value), log_std)
        step.assign(before - _stored(after[id(variable)], log_std))
        pending.append((variable, before, step, log_std))

    def finish() -> None:
        for variable, before, step, log_std in pending:
            stored = before - step.value
            variable.assign(ops.power(100.0, stored) if log_std else stored)
            step.assign(ops.zeros(step.shape, step.dtype))

    return finish


def _stored(value: Tensor, log_std: bool) -> Tensor:
    return ops.stop_gradient(ops.log10(value) / 2 if log_std else value)
