"""Running code apart from the trace, or from the state, of its caller."""

import concurrent.futures
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import keras

from keras_prep.typing import Tensor

Result = TypeVar("Result")


def eagerly(function: Callable[[], Result]) -> Result:
    """Run on real values, whatever is being traced: Keras and the backends trace by thread."""
    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        return thread.submit(function).result()


class Sandbox(keras.StatelessScope):
    """A stateless scope that sees the values of the one around it, and lists what is assigned.

    Attributes:
        updates: Each assigned variable and its new value, by the variable's id.
    """

    def __init__(self, values: Iterable[tuple[keras.Variable, Tensor]] = ()) -> None:
        super().__init__(collect_losses=True)
        self.state_mapping.update((id(variable), value) for variable, value in values)
        self.updates: dict[int, tuple[keras.Variable, Tensor]] = {}

    def add_update(self, update: tuple[keras.Variable, Tensor]) -> None:
        super().add_update(update)
        self.updates[id(update[0])] = update

    def get_current_value(self, variable: keras.Variable) -> Any:
        value = super().get_current_value(variable)
        if value is None and self.original_scope is not None:
            return self.original_scope.get_current_value(variable)
        return value
