"""Sends each layer and operation that a wrapped model reaches down the way chosen for it."""

import collections
import contextlib
import enum
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import keras

from keras_prep.internals.interception import InheritedCall, intercepting_call
from keras_prep.internals.layers import altered, in_precision, is_stock, parameters
from keras_prep.padded.batch import Batch
from keras_prep.padded.signals import NoRule
from keras_prep.padded.tensor import padded_in
from keras_prep.padded.timeline import Timeline
from keras_prep.rules.base import has_stock_activation, rule_for, ruled_base
from keras_prep.rules.penalties import add_activity_loss
from keras_prep.running.findings import Findings

Decision = TypeVar("Decision")
_ACTIVATED = keras.layers.Dense, keras.layers.EinsumDense


class Way(enum.Enum):
    """The ways that need nothing more than their name. The others are `ByLength` and `Whole`."""

    RULE = enum.auto()
    """The rule for the layer's class."""
    FOLLOW = enum.auto()
    """The layer's own `call`, on `Padded` tensors."""


class Runner:
    """One run of a wrapped model.

    Args:
        batch: The lengths of the rows.
        findings: The analysis.
        training: The mode of the whole call.
        is_quiet: Whether to switch dropout off, so that two runs can be compared.

    Attributes:
        chosen: Ways for this run alone, by the layer's id.
    """

    def __init__(
        self, batch: Batch, findings: Findings, training: bool | None, is_quiet: bool = False
    ) -> None:
        self.batch, self.findings, self.training, self.is_quiet = (
            batch,
            findings,
            training,
            is_quiet,
        )
        self.frames: list[tuple[Any, collections.Counter[str]]] = [(None, collections.Counter())]
        self.chosen: dict[int, Any] = {}
        batch.handle = self.handle

    def handle(self, operation: Any, args: Any, kwargs: Any) -> Any:
        """Run what Keras has intercepted."""
        if isinstance(operation, InheritedCall):
            layer = altered(operation.layer, operation.base)
            with self.frame((self.frames[-1][0], operation.base)):
                return self.by_rule(layer, args, kwargs)
        outputs = self.dispatch(operation, args, kwargs)
        if isinstance(operation, keras.Layer):
            add_activity_loss(operation, outputs)
        return outputs

    def dispatch(self, operation: keras.Operation, args: Any, kwargs: Any) -> Any:
        key = self.key(operation, args, kwargs)
        is_layer = isinstance(operation, keras.Layer)
        try:
            # Rules run operations of their own, which the analysis need not have seen.
            way = self.findings.decisions.get(key, None if is_layer else Way.RULE)
            return self.go(self.chosen.get(id(operation), way), key, operation, args, kwargs)
        except NoRule as signal:
            if is_layer and signal.layer is None:
                signal.layer = operation
            raise

    def key(self, operation: keras.Operation, args: Any, kwargs: Any) -> Any:
        """What tells this use from all others, in every call."""
        axes = tuple(x.axes for x in padded_in((args, kwargs)))
        if id(operation) in self.findings.layers:  # Unlike one that is made in each call.
            given = {} if is_stock(type(operation)) else kwargs  # A user's may branch on these.
            flags = tuple(item for item in given.items() if item[1] is True or type(item[1]) is str)
            return bool(self.training), id(operation), axes, flags
        owner, seen = self.frames[-1]
        name = type(operation).__name__
        seen[name] += 1
        return owner, name, seen[name], axes

    @contextlib.contextmanager
    def frame(self, key: Any) -> Iterator[None]:
        self.frames.append((key, collections.Counter()))
        try:
            yield
        finally:
            self.frames.pop()

    def go(self, way: Any, key: Any, operation: keras.Operation, args: Any, kwargs: Any) -> Any:
        if way is None:
            raise NoRule
        with self.frame(key):
            if way is Way.RULE:
                return self.by_rule(operation, args, kwargs)
            if way is Way.FOLLOW:
                return self.follow(operation, args, kwargs)
            return way.run(operation, args, kwargs, self.training)

    def by_rule(self, operation: keras.Operation, args: Any, kwargs: Any) -> Any:
        rule = rule_for(operation)
        if rule is None:
            raise NoRule
        if has_own_activation(operation):
            linear = altered(operation, activation=keras.activations.linear)
            return operation.activation(self.by_rule(linear, args, kwargs))
        if rule.needs_front and any(x.time_axes for x in padded_in((args, kwargs))):
            self.require_front()
        if not args:  # Rules give the first argument names of their own.
            kwargs = dict(kwargs)
            args = (kwargs.pop(parameters(operation)[0]),)
        if not (self.is_quiet and rule.is_random and kwargs.get("training")):
            return rule(operation, self).run(*args, **kwargs)
        try:
            return rule(operation, self).run(*args, **{**kwargs, "training": False})
        finally:  # Keras would hand that False on to every later layer.
            in_precision(operation, list, [], training=True)

    def follow(self, layer: keras.Layer, args: Any, kwargs: Any) -> Any:
        if layer.quantization_mode is not None and layer.weights:
            raise NoRule
        layer_class: Any = type(layer)
        base = ruled_base(layer_class)
        inherits = base is not None and base is not type(layer)
        with intercepting_call(base) if inherits else contextlib.nullcontext():  # type: ignore[arg-type]
            return layer.call(*args, **kwargs)

    # What rules may ask.

    def remember(self, decide: Callable[[], Decision], *context: Any) -> Decision:
        key = "remembered", self.frames[-1][0], context
        if key not in self.findings.decisions:
            raise NoRule
        decision: Decision = self.findings.decisions[key]
        return decision

    def timeline_read_as(self, size: Any, *context: Any) -> Timeline | None:
        return self.findings.decisions.get(("read as", self.frames[-1][0], context))

    def require_front(self) -> None:
        if not self.batch.at_front:
            raise NoRule


def has_own_activation(layer: keras.Operation) -> bool:
    """Whether a stock layer ends in a user's function, which may do anything and so is followed."""
    is_activated = isinstance(layer, _ACTIVATED) or hasattr(layer, "kernel_size")
    return (
        is_activated and not isinstance(layer, keras.layers.RNN) and not has_stock_activation(layer)
    )
