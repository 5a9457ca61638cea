"""The updaters' state as the one flat array that DL4J saves."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

import keras

from keras_prep.dl4j.describe.parameters import Parameter
from keras_prep.dl4j.read.arrays import Parameters
from keras_prep.dl4j.training.optimizer import DL4JOptimizer


def dl4j_optimizer(model: keras.Model) -> DL4JOptimizer | None:
    """The optimizer that `load_model` gave the model, if it still has it."""
    optimizer = getattr(model, "optimizer", None)
    optimizer = getattr(optimizer, "inner_optimizer", optimizer)  # under mixed precision
    return optimizer if isinstance(optimizer, DL4JOptimizer) else None


def state_size(optimizer: DL4JOptimizer) -> int:
    return sum(parameter.size for parameter, _ in stretches(optimizer))


def read_state(optimizer: DL4JOptimizer, stored: Parameters) -> None:
    """Fill a built optimizer from a flat array of `state_size` values."""
    for parameter, variable in stretches(optimizer):
        values = stored.take(parameter.shape, parameter.order, variable.dtype)
        variable.assign(parameter.to_keras(values))
    stored.expect_end()


def stretches(optimizer: DL4JOptimizer) -> Iterator[tuple[Parameter, keras.Variable]]:
    """In the flat order. A block holds its first array for all its parameters, then its second."""
    blocks = defaultdict(list)
    for rule, state in zip(optimizer.rules, optimizer.state, strict=True):
        if rule.block is not None:
            blocks[rule.block].append([(rule.parameter, array) for array in state])
    for number in sorted(blocks):
        yield from chain.from_iterable(zip(*blocks[number], strict=True))
