"""Running a layer's own `call` on stand-ins, and seeing each layer and operation that they reach.

Keras hands anything that is given a `KerasTensor` to `symbolic_call`. While stand-ins
are in use, that method passes calls on stand-ins to their handler, and all others on to Keras.
"""

import contextlib
import inspect
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import keras
from keras import ops, tree

_OPS_SHAPE = inspect.unwrap(ops.shape).__code__
_OPERATORS = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or")
_COMPARISONS = ("lt", "le", "gt", "ge")


class Signal(BaseException):
    """Passes through users' code and through Keras, which rewrites any ordinary exception."""


class StandIn(keras.KerasTensor):
    """A `KerasTensor` that stands for a real tensor. Subclasses say what happens to it."""

    # With these, NumPy's and JAX's operators leave the work to ours.
    __array_ufunc__ = None
    __jax_array__ = None
    _sparse = _ragged = False
    _ragged_rank = _row_splits_dtype = None
    _keras_mask: Any = None
    name = "padded"

    def __init__(self, dtype: Any) -> None:
        self._dtype = keras.backend.standardize_dtype(dtype)

    def handle(self, operation: keras.Operation, args: Any, kwargs: Any) -> Any:
        """The result of a layer or operation that was given this."""
        raise NotImplementedError

    def shape_for(self, reader: str) -> tuple[Any, ...]:
        """The shape for a reader: `"ops.shape"`, `"input_spec"`, `"keras"` or `"user"`."""
        raise NotImplementedError

    @property
    def shape(self) -> tuple[Any, ...]:
        # For a KerasTensor, `ops.shape` is this property, but it must not give None for a size.
        caller = sys._getframe(1)
        module = caller.f_globals.get("__name__", "")
        if caller.f_code is _OPS_SHAPE:
            return self.shape_for("ops.shape")
        if module.endswith("layers.input_spec"):
            return self.shape_for("input_spec")
        return self.shape_for("keras" if module.startswith(("keras.", "keras_prep.")) else "user")

    @property
    def keras_mask(self) -> Any:
        """The mask that the model has attached."""
        return self._keras_mask

    @keras_mask.setter
    def keras_mask(self, mask: Any) -> None:
        self._keras_mask = mask

    def __eq__(self, other: Any) -> Any:
        return other is not None and ops.equal(self, other)

    __hash__ = object.__hash__


_lock = threading.Lock()
_patches: dict[tuple[Any, str], list[Any]] = {}
_NODE = type(keras.layers.InputLayer((), name="any")._inbound_nodes[0])


@contextlib.contextmanager
def patched(owner: Any, name: str, wrap: Callable[[Any], Any]) -> Iterator[None]:
    """Replace a method or function for as long as any thread needs that."""
    with _lock:
        if (owner, name) not in _patches:
            _patches[owner, name] = [0, vars(owner).get(name)]
            setattr(owner, name, wrap(getattr(owner, name)))
        _patches[owner, name][0] += 1
    try:
        yield
    finally:
        with _lock:
            _patches[owner, name][0] -= 1
            if not _patches[owner, name][0]:
                _, own = _patches.pop((owner, name))
                delattr(owner, name) if own is None else setattr(owner, name, own)


def first_stand_in(args: Any, kwargs: Any) -> StandIn | None:
    if args and isinstance(args[0], StandIn):
        return args[0]
    return next((x for x in tree.flatten((args, kwargs)) if isinstance(x, StandIn)), None)


def _handing_over(symbolic_call: Any) -> Any:
    def hand_over(operation: keras.Operation, /, *args: Any, **kwargs: Any) -> Any:
        stand_in = first_stand_in(args, kwargs)
        if stand_in is None:
            return symbolic_call(operation, *args, **kwargs)
        return stand_in.handle(operation, args, kwargs)

    return hand_over


def _without_nodes(init: Any) -> Any:
    """`Layer.__call__` would link the stand-ins into the layer's graph, and so keep them alive."""

    def make(
        node: Any,
        operation: Any,
        call_args: Any = None,
        call_kwargs: Any = None,
        outputs: Any = None,
    ) -> None:
        if first_stand_in(call_args, call_kwargs) is None:
            init(node, operation, call_args, call_kwargs, outputs)

    return make


def _deferring(operator: Any) -> Any:
    return lambda variable, x: NotImplemented if isinstance(x, StandIn) else operator(variable, x)


@contextlib.contextmanager
def intercepting() -> Iterator[None]:
    """Let stand-ins be used."""
    with contextlib.ExitStack() as stack:
        for owner in (keras.Layer, keras.Operation):
            stack.enter_context(patched(owner, "symbolic_call", _handing_over))
        for name in (*_OPERATORS, *_COMPARISONS):  # So that `weight * x` works as `x * weight`.
            stack.enter_context(patched(keras.Variable, f"__{name}__", _deferring))
        stack.enter_context(patched(_NODE, "__init__", _without_nodes))
        yield


def intercepting_call(base: type) -> contextlib.AbstractContextManager[None]:
    """Hand a subclass's `super().call` on stand-ins over, as an `InheritedCall`."""

    def wrap(call: Any) -> Any:
        def hand_over(layer: keras.Layer, /, *args: Any, **kwargs: Any) -> Any:
            stand_in = first_stand_in(args, kwargs)
            if stand_in is None:
                return call(layer, *args, **kwargs)
            return stand_in.handle(InheritedCall(layer, base), args, kwargs)

        hand_over.__wrapped__ = call  # type: ignore[attr-defined]
        return hand_over

    return patched(base, "call", wrap)


class InheritedCall:
    """A layer's use of the `call` of one of its base classes."""

    def __init__(self, layer: keras.Layer, base: type) -> None:
        self.layer, self.base = layer, base
