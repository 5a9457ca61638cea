"""Run a model eagerly, note what passes through each layer, and leave no trace on it."""

import contextlib
import functools
import random
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np
from numpy.typing import NDArray

from keras_prep.internals.layers import sublayers

Array = NDArray[Any]

# Attributes that set how much noise a layer adds in training.
NOISE_SETTINGS = ("rate", "stddev", "dropout", "recurrent_dropout")


@dataclass
class Value:
    """A tensor, and the mask that it carried."""

    array: Array
    mask: Array | None


@dataclass
class Call:
    """One call of a layer or operation. `parents` are the models around it, outermost first."""

    operation: Any
    parents: tuple[Any, ...]
    inputs: list[Value]
    has_mask: bool
    outputs: list[Value] = field(default_factory=list)
    erases_mask: bool = False


@dataclass
class Recording:
    """The calls of one run in the order that they ended, so a whole run ends with the model's."""

    calls: list[Call] = field(default_factory=list)
    error: str | None = None


def describe(error: Exception) -> str:
    """Return the line of an error that gives its cause, without Keras's framing."""
    lines = str(error).replace("\x1b[1m", "").replace("\x1b[0m", "").splitlines()
    causes = (line for line in lines if line.strip() and "Exception encountered" not in line)
    return f"{type(error).__name__}: {next(causes, '').strip()}"


@contextlib.contextmanager
def overridden(target: Any, name: str, value: Any) -> Iterator[None]:
    """Set an attribute, then take back whatever setting it stored on the object."""
    before = dict(vars(target))
    setattr(target, name, value)
    changed = [key for key, new in vars(target).items() if before.get(key, before) is not new]
    try:
        yield
    finally:
        for key in changed:
            if key in before:
                vars(target)[key] = before[key]
            else:
                del vars(target)[key]


@contextlib.contextmanager
def sandbox(model: Any) -> Iterator[bool]:
    """Make a model fit to be compared with itself, for as long as the context lasts.

    Dropout is off, inputs may have any length, and every write to a variable is discarded at the
    end. Weights still at a constant initial value get noise, since a zero bias hides leaks that
    training will open. Yields whether there were such weights.
    """
    rng = np.random.default_rng(0)
    trained = []
    for weight in model.trainable_weights:
        value = keras.ops.convert_to_numpy(weight)
        constant = value.size > 1 and (value == value.flat[0]).all()
        if "float" in weight.dtype and (constant or ((value == 0) | (value == 1)).all()):
            trained.append((weight, value + rng.uniform(0.05, 0.3, value.shape)))
    with contextlib.ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())  # Keras draws its seeds from here.
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        for layer in sublayers(model):
            if isinstance(layer, keras.Model):
                stack.enter_context(overridden(layer, "input_spec", None))
            # Only a layer that draws random numbers has seeds, which are not among its weights.
            if len(layer.variables) > len(layer.weights):
                for name in NOISE_SETTINGS:
                    if isinstance(vars(layer).get(name), float):
                        stack.enter_context(overridden(layer, name, 0.0))
        stack.enter_context(keras.StatelessScope(trained))
        yield bool(trained)


def record(model: Any, inputs: Any, training: bool = False) -> Recording:
    """Call a model inside `sandbox`. A failure ends the recording early, and is named in it."""
    recorder = _Recorder()
    # Seeds move on from run to run, so that chance shows. All other state is put back.
    variables = [v for v in model.non_trainable_weights if "float" in v.dtype]
    for layer in sublayers(model):
        if isinstance(layer, keras.layers.RNN) and layer.stateful:
            variables += keras.tree.flatten(layer.states)
    states = [(variable, variable.value) for variable in variables]
    with contextlib.ExitStack() as stack:
        for operation in {id(part): part for part in _visible(model)}.values():
            name = "quantized_call" if getattr(operation, "quantization_mode", None) else "call"
            spy = recorder.spy(operation, getattr(operation, name))
            stack.enter_context(overridden(operation, name, spy))
        try:
            model(keras.tree.map_structure(keras.ops.convert_to_tensor, inputs), training=training)
        except Exception as error:  # A model can raise anything, and the report has to say so.
            failed = recorder.running[-1] if recorder.running else model
            recorder.recording.error = f"'{failed.name}' raised {describe(error)}"
    recorder.read_outputs()
    for variable, value in states:
        variable.assign(value)
    return recorder.recording


def _visible(operation: Any) -> Iterator[Any]:
    """Yield what gets a line in the report: models are opened, other layers are not."""
    yield operation
    if isinstance(operation, keras.Model):
        for part in getattr(operation, "operations", operation.layers):
            yield from _visible(part)


class _MaskReader(keras.Layer):
    """Keras shows the mask on a tensor to layers only."""

    def __init__(self) -> None:
        super().__init__(name="mask_reader", autocast=False)
        self.supports_masking = True

    def build(self, input_shape: Any) -> None:
        pass

    def compute_mask(self, inputs: Any, mask: Any) -> None:
        return None

    def call(self, inputs: list[Any], mask: Any = None, *, keep: Callable[[Any], None]) -> None:
        keep(mask)


class _Recorder:
    def __init__(self) -> None:
        self.recording = Recording()
        self.running: list[Any] = []
        self._unread: list[tuple[Call, Any]] = []
        self._reader = _MaskReader()

    def spy(self, operation: Any, method: Any) -> Callable[..., Any]:
        # A `tf.function` would hide its tensors, and keep the sandbox's weights in its cache.
        method = getattr(method, "python_function", method)

        @functools.wraps(method)
        def call(*args: Any, **kwargs: Any) -> Any:
            if self.running and not isinstance(self.running[-1], keras.Model):
                return method(*args, **kwargs)
            self.read_outputs()
            data = [args, [value for key, value in kwargs.items() if not key.endswith("mask")]]
            given = [value for key, value in kwargs.items() if key.endswith("mask")]
            inputs = self._values(data)
            masked = sum(value.mask is not None for value in inputs)
            entry = Call(operation, tuple(self.running), inputs, bool(masked or _tensors(given)))
            self.running.append(operation)
            outputs = method(*args, **kwargs)
            self.running.pop()
            self.read_outputs()
            if masked:
                entry.erases_mask = len(_tensors(self._masks(_tensors(data)))) < masked
            self.recording.calls.append(entry)
            self._unread.append((entry, outputs))
            return outputs

        return call

    def read_outputs(self) -> None:
        """Outputs get their mask after `call` returns, and the next layer may erase it."""
        while self._unread:
            entry, outputs = self._unread.pop()
            entry.outputs = self._values(outputs)

    def _masks(self, tensors: list[Any]) -> list[Any]:
        masks: list[Any] = []
        if tensors:
            self._reader(tensors, keep=masks.extend)
        return masks

    def _values(self, structure: Any) -> list[Value]:
        tensors = _tensors(structure)
        read = keras.ops.convert_to_numpy
        try:
            return [
                Value(read(tensor), None if mask is None else read(mask).astype(bool))
                for tensor, mask in zip(tensors, self._masks(tensors), strict=True)
            ]
        except (TypeError, NotImplementedError, AttributeError):
            return []  # Inside a traced loop, tensors have no values.


def _tensors(structure: Any) -> list[Any]:
    return [item for item in keras.tree.flatten(structure) if keras.ops.is_tensor(item)]
