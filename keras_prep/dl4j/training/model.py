"""The `DL4JModel`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import keras
from keras import ops

from keras_prep.dl4j.layers.class_centres import ClassCentres
from keras_prep.dl4j.training.state import dl4j_optimizer
from keras_prep.dl4j.training.statistics import propose_steps
from keras_prep.dl4j.training.summing_model import SummingModel
from keras_prep.dl4j.training.windows import Windows, carry_state, for_each_window, repeat
from keras_prep.graph import Call, trace
from keras_prep.serialization import serializable
from keras_prep.typing import Tensor

_STATES = "recurrent_states"


class _Inputs(NamedTuple):
    """Inputs for which the model also returns what training needs from inside it."""

    inputs: Any
    states: list[Tensor]


class _Outputs(NamedTuple):
    outputs: Any
    features: list[Tensor]
    states: list[Tensor]


@dataclass(frozen=True)
class _Extras:
    """What Keras would take for parts of the model if they were plain attributes."""

    windows: Windows | None
    centres: dict[str, int]
    statistics: dict[str, str]
    repeats: int
    opened: Any


@serializable
class DL4JModel(SummingModel):
    """A functional model for the networks that need a training step of their own.

    Args:
        windows: The fields of `Windows`, for truncated backpropagation through time.
        centres: For the name of each `ClassCentres` layer, the index of its output.
        statistics: For DL4J's name of each batch normalization under a gradient normalization,
            the name of its Keras layer.
        repeats: How many steps are taken on each batch, which DL4J before 1.0 called `iterations`.
    """

    def __init__(
        self,
        *args: Any,
        windows: Any = None,
        centres: Any = None,
        statistics: Any = None,
        repeats: int = 1,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        windows, centres = windows and Windows(**windows), dict(centres or {})
        opened = _opened(self, windows, centres) if windows or centres else None
        self._extras = _Extras(windows, centres, dict(statistics or {}), repeats, opened)

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(inputs, _Inputs):
            return self._run_opened(inputs, **kwargs)
        return super().__call__(inputs, *args, **kwargs)

    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        if isinstance(inputs, _Inputs):
            return self._run_opened(inputs, training)
        return super().call(inputs, training=training, mask=mask)

    def _run_opened(self, given: _Inputs, training: bool | None = None) -> _Outputs:
        opened, inputs = self._extras.opened, _in_order(given.inputs, self._input_names)
        batch = ops.shape(inputs[0])[0]
        states = given.states or [
            ops.zeros((batch, each.shape[1]), each.dtype) for each in opened.inputs[len(inputs) :]
        ]
        outputs, features, states = opened([*inputs, *states], training=training)
        outputs = keras.tree.pack_sequence_as(self.output, outputs)
        return _Outputs(outputs, features, [ops.stop_gradient(each) for each in states])

    @property
    def _input_names(self) -> list[str]:
        return [each.name for each in self.inputs]

    def train_step(self, *arguments: Any) -> Any:
        *state, data = arguments  # JAX passes the variables in and out; the others do not
        extras, optimizer, train_step = self._extras, dl4j_optimizer(self), super().train_step

        def once(carry: Any, data: Any, carried: list[Tensor]) -> Any:
            _, _, *state = carry
            x = data[0] if extras.opened is None else _Inputs(data[0], carried)
            finish = None
            if extras.statistics and optimizer is not None:
                finish, *state = self._under(
                    state, propose_steps, self, optimizer, extras.statistics, x
                )
            result = train_step(*state, (x, *data[1:]))
            logs, *state = result if state else (result,)
            if finish is not None:
                _, *state = self._under(state, finish)
            carried = logs.pop(_STATES, [])
            return logs, carried, *state

        def step(carry: Any, data: Any) -> Any:
            first = carry[1]
            carry = once(carry, data, first)
            return repeat(lambda carry, _: once(carry, data, first), carry, extras.repeats - 1)

        data = keras.utils.unpack_x_y_sample_weight(data)
        carry: Any = ({}, [], *state)
        if extras.windows is None:
            carry = step(carry, data)
        else:
            data, axes = self._timed(extras.windows, *data)
            carry = for_each_window(step, carry, data, axes, extras.windows.length)
        return (carry[0], carry[2]) if state else carry[0]

    def _under(self, state: list[Any], function: Callable[..., Any], *args: Any) -> tuple[Any, ...]:
        """The result of a function that assigns to variables, and JAX's state after it."""
        if not state:
            return (function(*args),)
        own = [self.trainable_variables, self.non_trainable_variables, self.optimizer.variables]
        variables = [*chain(*own), *self.metrics_variables]
        mapping = list(zip(variables, keras.tree.flatten(state[0]), strict=True))
        with keras.StatelessScope(mapping) as scope:
            result = function(*args)
        values = [scope.get_current_value(variable) for variable in variables]
        return result, keras.tree.pack_sequence_as(state[0], values)

    def _timed(self, windows: Windows, x: Any, y: Any, weights: Any) -> tuple[Any, list[Any]]:
        """A batch in the order of the model's inputs and outputs, and each array's time axis."""
        x, y = _in_order(x, self._input_names), _in_order(y, self.output_names)
        weights = _in_order(weights, self.output_names)
        weights = weights * len(y) if len(weights) == 1 else weights
        axes = list(windows.input_axes)
        for arrays in (y, weights):
            for array, axis in zip(arrays, windows.output_axes, strict=True):
                rank = 0 if array is None or axis is None else len(array.shape)
                axes.append({3: axis, 2: 1}.get(rank))  # (batch, time) lacks the features
        return (x, *(keras.tree.pack_sequence_as(self.output, each) for each in (y, weights))), axes

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Tensor:
        centres, labels = self._extras.centres, _in_order(y, self.output_names)
        if not isinstance(y_pred, _Outputs):
            features = self._run_opened(_Inputs(x, []), training).features if centres else []
            y_pred = _Outputs(y_pred, features, [])
        loss = super().compute_loss(x, y, y_pred.outputs, sample_weight, training)
        for (name, index), features in zip(centres.items(), y_pred.features, strict=True):
            term = self.get_layer(name).centre_loss(features, labels[index])
            loss = loss + ops.cast(term, loss.dtype)
        return loss

    def compute_metrics(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        if not isinstance(y_pred, _Outputs):
            return super().compute_metrics(x, y, y_pred, sample_weight)
        # The logs are the one thing that leaves every backend's step.
        logs = super().compute_metrics(x.inputs, y, y_pred.outputs, sample_weight)
        return {**logs, _STATES: y_pred.states}

    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: Any = "auto",
        callbacks: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        optimizer = dl4j_optimizer(self)
        if optimizer is not None and not isinstance(callbacks, keras.callbacks.CallbackList):
            count = optimizer.epochs.assign_add
            counter = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: count(1))
            callbacks = [counter, *keras.tree.flatten(callbacks or [])]
        return super().fit(x, y, batch_size, epochs, verbose, callbacks, *args, **kwargs)

    def get_config(self) -> dict[str, Any]:
        extras = self._extras
        return {
            **super().get_config(),
            "windows": extras.windows and extras.windows._asdict(),
            "centres": extras.centres,
            "statistics": extras.statistics,
            "repeats": extras.repeats,
        }


def _in_order(arrays: Any, names: list[str]) -> list[Tensor]:
    if isinstance(arrays, Mapping):
        return [arrays.get(name) for name in names]
    return list(keras.tree.flatten(arrays))


def _opened(model: keras.Model, windows: Windows | None, centres: Mapping[str, int]) -> keras.Model:
    """The same layers, with their recurrent states and the centres' features laid open."""
    features, first, last = {}, [], []

    def visit(call: Call, *args: Any, **kwargs: Any) -> Any:
        layer = call.operation
        if isinstance(layer, ClassCentres):
            features[layer.name] = args[0]
        if windows is None or not isinstance(layer, keras.layers.RNN):
            return layer(*args, **kwargs)
        outputs, before, after = carry_state(layer, args[0], windows.restarted)
        first.extend(before)
        last.extend(after)
        return outputs

    axes = windows.input_axes if windows else [None] * len(model.inputs)
    inputs = [
        keras.Input(
            batch_shape=[None if i == axis else size for i, size in enumerate(each.shape)],
            dtype=each.dtype,
        )
        for each, axis in zip(model.inputs, axes, strict=True)
    ]
    graph = trace(model)
    outputs = keras.tree.flatten(graph.evaluate(graph.arranged(inputs), visit))
    return keras.Model([*inputs, *first], (outputs, [features[name] for name in centres], last))
