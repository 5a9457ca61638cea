"""The `Rule` base class, and the registry of rules."""

import enum
import inspect
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import keras
from keras import tree

from keras_prep.graph import trace_between
from keras_prep.invocation import invoke
from keras_prep.rules.values import Fill, Layout, layouts_in, specs_of
from keras_prep.validation import describe, differ


class Refusal(ValueError):
    """`MaskZero` cannot make a layer exact."""


class Rule:
    """Keeps padding out of one use of a layer. Subclasses define two methods.

    `plan(x, ...)` runs at build. It gets the layer's arguments with a `Layout` in place of each
    tensor, and returns the layout of each output, or calls `refuse`.

    `run(x, ..., training=None)` gets a `Padded` in place of each tensor, and returns tensors.
    Only their real steps need be right.

    Attributes:
        layer: The layer or operation.
        needs_packing: Whether `run` needs each row's real steps to be at the front.
        leaves: What `run` leaves under its output's mask.
        counts_rows: Whether the rule is needed even without a time axis, to skip empty rows.
    """

    needs_packing = True
    leaves = Fill.ANYTHING
    counts_rows = False
    plan: Callable[..., Any]
    run: Callable[..., Any]

    def __init__(self, layer: keras.Operation) -> None:
        self.layer = layer
        self.inner: list[Any] = []

    def stock(self, *args: Any, **kwargs: Any) -> Any:
        """The layer's own computation."""
        return invoke(self.layer, *args, **kwargs)

    def output_spec(self, *args: Any, **kwargs: Any) -> Any:
        """The layer's symbolic outputs for these layouts. Builds the layer if need be."""
        if isinstance(self.layer, keras.Layer):
            if not self.layer.built:
                # Fresh tensors, lest Keras connect the layer to the graph that ours came from.
                fresh = tree.map_structure(_fresh_spec, (args, kwargs))
                return self.layer(*fresh[0], **fresh[1])
            self._check_built_for(layouts_in(args)[0])
        return self.layer.compute_output_spec(*specs_of(args), **specs_of(kwargs))

    def _check_built_for(self, x: Layout) -> None:
        expected = getattr(self.layer.input_spec, "axes", {})
        for axis, size in expected.items():
            if differ(size, x.shape[axis]):
                raise ValueError(
                    f"{describe(self.layer)} was built for size {size} on axis {axis}, but "
                    f"MaskZero would give it shape {x.shape}. Check the input and `data_format`."
                )

    def refuse(self, reason: str, fix: str) -> NoReturn:
        """Stop the build with a `ValueError` that names the layer, the reason and the fix."""
        raise Refusal(
            f"MaskZero cannot keep padding out of {describe(self.layer)}: {reason}. {fix}."
        )

    def refuse_mixing_rows(self) -> NoReturn:
        self.refuse("it mixes the rows of a batch", "Apply it outside the wrapper")

    def require_time_second(self) -> None:
        if getattr(self.layer, "data_format", None) == "channels_first":
            self.refuse(
                "it has data_format='channels_first', but is given time on axis 1",
                "Create it with data_format='channels_last', and give your layout to MaskZero",
            )

    def require_features(self, x: Layout) -> None:
        if x.rank < 3:
            self.refuse(
                f"it needs a feature axis, but an input of shape {x.shape} has one value per step",
                "Give it (batch, time, features), or put an Embedding in front of it",
            )

    def require_stepwise_activation(self, rank: int) -> None:
        """Refuse an activation of the user's that is seen to work along time."""
        activation = self.layer.activation
        if inspect.isfunction(activation) and is_stock(activation):
            return
        probe = keras.Input((None,) * (rank - 1))
        try:
            calls = trace_between(probe, activation(probe)).calls
        except Exception:
            return  # Written for one backend, so it is taken to be what its name says.
        for operation in (call.operation for call in calls):
            if 1 in self.axes(getattr(operation, "axis", -1), rank):
                self.refuse("its activation works along time", "Make that a layer of its own")

    def axes(self, axis: Any, rank: int) -> tuple[int, ...]:
        """An `axis` argument as sorted, non-negative axes. Refuses the batch axis."""
        given = range(rank) if axis is None else tree.flatten(axis)
        axes = tuple(sorted(int(entry) % rank for entry in given))
        if 0 in axes:
            self.refuse_mixing_rows()
        return axes

    def fits(self, *args: Any, **kwargs: Any) -> bool:
        """Whether `plan` takes these arguments."""
        try:
            inspect.signature(self.plan).bind(*args, **kwargs)
        except TypeError:
            return False
        return True


def _fresh_spec(x: Any) -> Any:
    return keras.KerasTensor(x.shape, x.spec.dtype) if isinstance(x, Layout) else x


class Kind(enum.Enum):
    """Layers that share a rule but no class."""

    MODEL = "a Sequential or Functional model"
    TAKES_MASK = "a user's layer that takes a mask"
    COMPOSITE = "any other layer of a user's"


RuleClass = TypeVar("RuleClass", bound=type[Rule])
_RULES: dict[type | str | Kind, type[Rule]] = {}


def register(*targets: type | str | Kind) -> Callable[[RuleClass], RuleClass]:
    """A class decorator that makes a `Rule` the one for these layer classes.

    It also serves their subclasses, unless those override `call`. The operations behind
    `keras.ops` have no public classes, so they go by name.

    Example:

    >>> class Halve(keras.Layer):
    ...     def call(self, x):
    ...         return x / 2
    >>> _ = keras_prep.rules.register(Halve)(keras_prep.rules.StepWise)
    """

    def decorate(rule: RuleClass) -> RuleClass:
        for target in targets:
            if target in _RULES:
                raise ValueError(f"{target} already has a rule: {_RULES[target].__name__}")
            _RULES[target] = rule
        return rule

    return decorate


def is_stock(thing: Any) -> bool:
    """Whether a class or function comes with Keras."""
    return str(getattr(thing, "__module__", "")).startswith("keras.")


def rule_for(target: type | Kind) -> type[Rule]:
    return _RULES[target]


def registered_rule(layer: keras.Operation) -> type[Rule] | None:
    layer_class = type(layer)
    if not isinstance(layer, keras.Layer) and is_stock(layer_class):
        return _RULES.get(layer_class.__name__)
    for base in layer_class.__mro__:
        if base in _RULES and getattr(base, "call", None) is layer_class.call:
            return _RULES[base]
    return None
