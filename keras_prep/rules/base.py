"""The `Rule` base class, and the registry of rules."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, Protocol, TypeVar

import keras
from keras import tree

from keras_prep.internals.layers import forward, is_stock, operation_name
from keras_prep.padded.batch import Batch
from keras_prep.padded.signals import NoRule
from keras_prep.padded.tensor import ROWS, Fill, Padded
from keras_prep.padded.timeline import Timeline
from keras_prep.typing import Tensor
from keras_prep.validation import differ

Decision = TypeVar("Decision")


class Site(Protocol):
    """What a rule may ask of the run that it is part of."""

    batch: Batch
    training: bool | None
    is_quiet: bool

    def remember(self, decide: Callable[[], Decision], *context: Any) -> Decision:
        """Decide in the analysis, where sizes are known and all differ, and recall it later."""

    def timeline_read_as(self, size: Any, *context: Any) -> Timeline | None:
        """The timeline whose width a user's code has read and used as this number, if any."""

    def require_front(self) -> None:
        """Ask for each row's real steps to come first."""

    def dispatch(self, operation: keras.Operation, args: Any, kwargs: Any) -> Any:
        """Run a layer's `call`, or an operation, in the best way that there is."""


class Rule:
    """Runs one use of a layer or operation on `Padded` tensors.

    `run` takes the arguments of the layer's `call`. It raises `NoRule` for a use that it does not
    cover, which then runs by length.

    Attributes:
        needs_front: Whether `run` always needs each row's real steps to come first.
        skips_empty_rows: Whether the rule also serves tensors that have no time axis.
        is_random: Whether `training` only switches random numbers on.
        is_verified: Whether the analysis must compare `run` with the layer itself.
    """

    needs_front = True
    skips_empty_rows = False
    is_random = False
    is_verified = False
    run: Callable[..., Any]

    def __init__(self, layer: keras.Operation, site: Site) -> None:
        self.layer, self.site, self.batch = layer, site, site.batch

    def stock(self, /, *args: Any, **kwargs: Any) -> Any:
        """The layer's own computation, on real tensors."""
        return forward(self.layer, *args, **kwargs)

    def axis_of_size(self, size: Any, *context: Any) -> Timeline | None:
        """What an axis of a plain tensor means: time, if its size was read from a time axis."""
        timeline = self.site.timeline_read_as(size, *context)
        if timeline is not None and differ(size, self.batch.width(timeline)):
            raise NoRule  # The two were equal in the analysis only.
        return timeline

    def as_padded(self, x: Tensor) -> Padded:
        """A tensor with a batch axis that may not come from the inputs, such as learned queries."""
        if isinstance(x, Padded):
            return x
        axes = (ROWS, *[None] * (len(x.shape) - 1))
        return Padded(self.batch, axes, x, fill=Fill.FINITE, origins=frozenset())


def axes_of(axis: Any, rank: int) -> tuple[int, ...]:
    """An `axis` argument as sorted, non-negative axes."""
    given = range(rank) if axis is None else tree.flatten(axis)
    return tuple(sorted(int(entry) % rank for entry in given))


def require_features(x: Padded, axes: Iterable[int]) -> None:
    """Give up unless these axes are neither rows nor time."""
    if any(x.axes[axis] is not None for axis in axes):
        raise NoRule


def has_stock_activation(layer: Any) -> bool:
    """Whether the layer has no activation, or one of Keras's, which read the last axis at most."""
    activation = getattr(layer, "activation", None)
    return activation is None or (inspect.isfunction(activation) and is_stock(activation))


RuleClass = TypeVar("RuleClass", bound=type[Rule])
_RULES: dict[type | str, type[Rule]] = {}
# Methods that a subclass may override without changing what the layer computes.
_HARMLESS = {"build", "get_config", "compute_mask", "compute_output_shape", "compute_output_spec"}


def register(*targets: type | str) -> Callable[[RuleClass], RuleClass]:
    """A class decorator that makes a rule the one for these layer classes.

    It also serves their subclasses, unless those override a method that takes part in the
    computation. The operations behind `keras.ops` have no public classes, so they go by name.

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
        ruled_base.cache_clear()
        return rule

    return decorate


@functools.lru_cache(maxsize=1024)
def ruled_base(layer_class: type) -> type | None:
    """The nearest class with a rule, if `layer_class` computes as that does, `call` aside."""
    for i, base in enumerate(layer_class.__mro__):
        if base in _RULES:
            overridden = {
                name
                for subclass in layer_class.__mro__[:i]
                for name, value in vars(subclass).items()
                if inspect.isfunction(value) and not name.startswith("__") and hasattr(base, name)
            }
            return base if overridden <= {*_HARMLESS, "call"} else None
    return None


def rule_for(operation: keras.Operation, as_class: type | None = None) -> type[Rule] | None:
    """The rule for an operation or a layer, or for the `call` that it inherits from `as_class`."""
    if not isinstance(operation, keras.Layer):
        return _RULES.get(operation_name(operation) or type(operation))
    own: Any = as_class or type(operation)
    base: Any = ruled_base(own)
    if base is None or inspect.unwrap(own.call) is not inspect.unwrap(base.call):
        return None
    return _RULES[base]
