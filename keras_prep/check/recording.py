"""Run a model eagerly, note what passes through each layer, and leave no trace on it."""

import contextlib
import random
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import keras
from keras import ops, tree

from keras_prep.analysis.samples import varied_weights
from keras_prep.check.comparison import Value
from keras_prep.internals.attachments import mask_of
from keras_prep.internals.layers import sublayers
from keras_prep.internals.patching import calling_through, overridden, without_noise
from keras_prep.text import cause_of

# An operation's id, and how often it has been called before.
Key = tuple[int, int]


@dataclass
class Visit:
    """What went into a layer or operation and came out. `parents` are the models around it."""

    operation: Any
    parents: tuple[Any, ...]
    inputs: list[Value]
    has_mask: bool
    outputs: list[Value] = field(default_factory=list)
    erases_mask: bool = False


@dataclass
class Recording:
    """The visits of one run in the order that they ended, so a whole run ends with the model's."""

    visits: dict[Key, Visit] = field(default_factory=dict)
    error: str | None = None

    @property
    def outputs(self) -> list[Value]:
        return [] if self.error else next(reversed(self.visits.values())).outputs


@contextlib.contextmanager
def sandbox(model: Any) -> Iterator[bool]:
    """Make a model fit to be compared with itself, for as long as the context lasts.

    Dropout is off, and every write to a variable is discarded at the end. Weights still at their
    initial value get noise, since a zero bias hides leaks. Yields whether there were such weights.
    """
    trained = [(weight, value) for weight, value in varied_weights(model) if weight.trainable]
    with contextlib.ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())  # Keras draws its seeds from here.
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        for layer in sublayers(model):
            stack.enter_context(without_noise(layer))
        stack.enter_context(keras.StatelessScope(trained))
        yield bool(trained)


def record(model: Any, inputs: Any, training: bool = False) -> Recording:
    """Call a model inside `sandbox`, on any length. A failure ends the recording, and is named."""
    recorder = _Recorder()
    # Seeds move on from run to run, so that chance shows. All other state is put back.
    variables = [v for v in model.non_trainable_weights if "float" in v.dtype]
    with contextlib.ExitStack() as stack:
        for layer in sublayers(model):
            if isinstance(layer, keras.layers.RNN) and layer.stateful:
                variables += tree.flatten(layer.states)
            if isinstance(layer, keras.Model):
                stack.enter_context(overridden(layer, "input_spec", None))
        states = [(variable, variable.value) for variable in variables]
        for operation in visible(model):
            stack.enter_context(calling_through(operation, recorder.visit))
        try:
            model(tree.map_structure(ops.convert_to_tensor, inputs), training=training)
        except Exception as error:  # A model can raise anything, and the report has to say so.
            recorder.recording.error = f"'{recorder.failed or model.name}' raised {cause_of(error)}"
    recorder.read_outputs()
    for variable, value in states:
        variable.assign(value)
    return recorder.recording


def visible(operation: Any) -> list[Any]:
    """What gets a line in the report: models are opened, other layers are not."""
    found = [operation]
    if isinstance(operation, keras.Model):
        for part in getattr(operation, "operations", operation.layers):
            found += visible(part)
    return list({id(part): part for part in found}.values())


class _Recorder:
    def __init__(self) -> None:
        self.recording = Recording()
        self.running: list[Any] = []
        self.failed: str | None = None
        self._unread: list[tuple[Visit, Any]] = []
        self._counts: Counter[int] = Counter()

    def visit(self, operation: Any, call: Any, /, *args: Any, **kwargs: Any) -> Any:
        if self.running and not isinstance(self.running[-1], keras.Model):
            return call(*args, **kwargs)
        self.read_outputs()
        data = [args, [value for key, value in kwargs.items() if not key.endswith("mask")]]
        given = [value for key, value in kwargs.items() if key.endswith("mask")]
        inputs = _values(data)
        masked = sum(value.mask is not None for value in inputs)
        visit = Visit(operation, tuple(self.running), inputs, bool(masked or _tensors(given)))
        self.running.append(operation)
        try:
            outputs = call(*args, **kwargs)
        except Exception:
            self.failed = self.failed or operation.name
            raise
        finally:
            self.running.pop()
        self.failed = None
        self.read_outputs()
        visit.erases_mask = sum(mask_of(x) is not None for x in _tensors(data)) < masked
        self.recording.visits[id(operation), self._counts[id(operation)]] = visit
        self._counts[id(operation)] += 1
        self._unread.append((visit, outputs))
        return outputs

    def read_outputs(self) -> None:
        """Outputs get their mask after `call` returns, and the next layer may erase it."""
        while self._unread:
            visit, outputs = self._unread.pop()
            visit.outputs = _values(outputs)


def _values(structure: Any) -> list[Value]:
    read = ops.convert_to_numpy
    try:
        return [
            Value(read(x), None if (mask := mask_of(x)) is None else read(mask).astype(bool))
            for x in _tensors(structure)
        ]
    except (TypeError, NotImplementedError, AttributeError):
        return []  # Inside a traced loop, tensors have no values.


def _tensors(structure: Any) -> list[Any]:
    return [item for item in tree.flatten(structure) if ops.is_tensor(item)]
