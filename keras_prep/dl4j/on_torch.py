"""Prediction on torch without Keras's bookkeeping, which outlasts a small batch's arithmetic.

TensorFlow and JAX trace a model once for each shape. Here torch's operations are recorded for a
shape that keeps coming, and then replayed. They are the same operations on the same weights.
"""

import operator
from collections import Counter
from collections.abc import Callable
from typing import Any

import keras
import torch
from keras import ops

from keras_prep.internals.layers import sublayers
from keras_prep.typing import Tensor

CALLS_BEFORE_RECORDING = 10  # which takes as long as some dozens of calls
MAX_SHAPES = 8

_READING = ("__array__", "__bool__", "__float__", "__index__", "__int__", "item", "numpy", "tolist")
_METHODS = {
    keras.activations.sigmoid: operator.methodcaller("sigmoid"),
    keras.activations.tanh: operator.methodcaller("tanh"),
}


def quickest_form(activation: Any) -> Any:
    """Keras's functions take several times as long as the tensor's own methods."""
    return _METHODS.get(activation, activation)


class _NoReading(torch.overrides.TorchFunctionMode):
    """A value that reaches Python would be a constant of the recording."""

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(function, "__name__", "") in _READING:
            raise RuntimeError("The model's steps depend on its data.")
        return function(*args, **(kwargs or {}))


class _Recording:
    def __init__(self, model: keras.Model, step: Callable[..., Any], inputs: list[Tensor]) -> None:
        from torch.fx.experimental.proxy_tensor import make_fx

        def run(*tensors: Tensor) -> Any:
            with _NoReading():
                return step((list(tensors) if tensors[1:] else tensors[0],))

        # Copies, as one tensor that is given twice would be recorded as one input.
        graph = make_fx(run)(*(x.clone() for x in inputs))
        tags = [tag for node in graph.graph.nodes for tag in getattr(node.target, "tags", ())]
        if {torch.Tag.dynamic_output_shape, torch.Tag.nondeterministic_seeded} & set(tags):
            raise RuntimeError("The model's steps depend on its data, or on chance.")
        self.run = graph.forward
        self._variables = model.variables
        self._attributes = [vars(layer) for layer in sublayers(model)[1:]]
        self._hooks = [
            value
            for attributes in (vars(model), *self._attributes)
            for name, value in attributes.items()
            if name.endswith(("forward_hooks", "forward_pre_hooks"))
        ]
        self._seen = self._look()

    def _look(self) -> list[Any]:
        found = [variable.value for variable in self._variables]
        for attributes in self._attributes:
            found += attributes.values()
        return found

    def holds(self) -> bool:
        """Whether the layers still have the settings and the weight tensors that were recorded."""
        now = self._look()
        same = len(now) == len(self._seen) and all(map(operator.is_, now, self._seen))
        return same and not any(self._hooks)


class Replaying:
    """Takes the place of a loaded model's `predict_step`."""

    def __init__(self, model: keras.Model) -> None:
        self._model, self._step = model, model.predict_step
        self._dtypes = [x.dtype for x in model.inputs]
        self._calls: Counter[Any] = Counter()
        self.recordings: dict[Any, _Recording | None] = {}

    def __call__(self, data: Any) -> Any:
        inputs = self._inputs(data)
        if inputs is None:
            return self._step(data)
        shapes = tuple(x.shape for x in inputs)
        if (recording := self.recordings.get(shapes)) is not None:
            if recording.holds():
                return recording.run(*inputs)
            self.recordings.clear()
            self._calls.clear()
        outputs = self._step(data)
        if shapes not in self.recordings and len(self.recordings) < MAX_SHAPES:
            self._calls[shapes] += 1
            if self._calls[shapes] >= CALLS_BEFORE_RECORDING:
                try:
                    self.recordings[shapes] = _Recording(self._model, self._step, inputs)
                except Exception:  # torch has no one class for what it cannot record
                    self.recordings[shapes] = None
        return outputs

    def _inputs(self, data: Any) -> list[Tensor] | None:
        """The batch as tensors, if this is a plain prediction on the CPU."""
        model = self._model
        if model.jit_compile or model.run_eagerly or torch.is_grad_enabled():
            return None
        x = data[0] if isinstance(data, tuple) else data
        arrays = x if isinstance(x, list | tuple) else [x]
        if len(arrays) != len(self._dtypes) or not all(hasattr(each, "dtype") for each in arrays):
            return None
        if torch.is_autocast_enabled("cpu") or any(hasattr(each, "_keras_mask") for each in arrays):
            return None
        tensors = list(map(ops.convert_to_tensor, arrays, self._dtypes))
        plain = all(each.is_cpu and each.layout == torch.strided for each in tensors)
        return [each.contiguous() for each in tensors] if plain else None


def speed_up(model: keras.Model) -> None:
    """Let `predict` replay, unless a user's converter has brought code that may do anything.

    A recurrent network is left out too: recording each of its steps takes seconds, for little gain.
    """
    layers = sublayers(model)
    parts = [*map(type, layers), *(getattr(layer, "activation", None) for layer in layers)]
    modules = [getattr(part, "__module__", "") or "" for part in parts if part is not None]
    known = all(module.startswith(("keras.", "keras_prep.")) for module in modules)
    if known and not any(isinstance(x, keras.layers.Lambda | keras.layers.RNN) for x in layers):
        model.predict_step = Replaying(model)
