"""Users' layers and functions, followed into the layers and operations that they call."""

import inspect
from dataclasses import replace
from typing import Any, NoReturn

import keras
from keras import layers, ops, tree

from keras_prep.graph import Graph, trace_between
from keras_prep.invocation import accepts, in_precision, sublayers
from keras_prep.rules.base import Kind, Refusal, Rule, is_stock, register, registered_rule
from keras_prep.rules.composites import PlannedGraph
from keras_prep.rules.mask_aware import MaskAware, require_no_mask_of_its_own
from keras_prep.rules.normalization import GroupNormalization
from keras_prep.rules.operations import Elementwise
from keras_prep.rules.reductions import Maximum
from keras_prep.rules.stepwise import Smooth
from keras_prep.rules.values import Layout, Padded, layouts_in
from keras_prep.rules.windows import Resizing
from keras_prep.typing import Tensor

_OVER_THE_LAST_AXIS = ("glu", "log_softmax", "softmax", "sparsemax")
# The rules of the stock layers that reach across steps and take no mask.
_BLIND = (GroupNormalization, Maximum, Resizing)


@register(Kind.COMPOSITE, layers.Lambda)
class Traced(Rule):
    """A layer whose `call` only uses other layers and `keras.ops`: it is traced into a graph."""

    needs_packing = False

    def plan(self, *args: Any, **kwargs: Any) -> Any:
        self.output_spec(*args, **kwargs)
        if isinstance(args[0], Layout):
            require_no_mask_of_its_own(self, args[0])
        modes = [False, True] if accepts(self.layer, "training") else [False]
        graphs = [self._trace(args, kwargs, training) for training in modes]
        self._check_nothing_is_frozen(graphs)
        self.graphs = [PlannedGraph(self, graph, layouts_in((args, kwargs))) for graph in graphs]
        return self.graphs[0].outputs

    def _refuse_opaque(self, reason: str) -> NoReturn:
        self.refuse(
            reason,
            "If it mixes no steps, declare that with "
            f"`keras_prep.rules.register({type(self.layer).__name__})(keras_prep.rules.StepWise)`"
            "; otherwise give its `call` a `mask` argument and respect it"
            if not is_stock(type(self.layer))
            else "Write its function with `keras.ops`, or make it a layer that takes `mask`",
        )

    def _trace(self, args: Any, kwargs: Any, training: bool) -> Graph:
        inputs = []

        def placeholder(x: Any) -> Any:
            if not isinstance(x, Layout):
                return x
            inputs.append(keras.Input(x.with_any_length().shape[1:], dtype=x.spec.dtype))
            return inputs[-1]

        leaves = list(map(placeholder, tree.flatten((args, kwargs))))
        args, kwargs = tree.pack_sequence_as((args, kwargs), leaves)
        if accepts(self.layer, "training"):
            kwargs["training"] = training
        try:
            with keras.StatelessScope(collect_losses=True) as scope:  # It must update nothing.
                graph = trace_between(inputs, self.layer.call(*args, **kwargs))
        except Exception as error:  # Users' code fails on symbolic tensors in every way.
            reason = str(error).strip().splitlines()[:1]
            self._refuse_opaque(f"its `call` cannot be followed symbolically ({''.join(reason)})")
        if scope.losses:
            self._refuse_opaque("it adds a loss, which a trace would drop")
        return graph

    def _check_nothing_is_frozen(self, graphs: list[Graph]) -> None:
        """What is computed from weights alone enters a trace as a constant, and would not train."""
        calls = [call for graph in graphs for call in graph.calls]
        operands = tree.flatten([(call.args, call.kwargs) for call in calls])
        variables = [x for x in operands if isinstance(x, keras.Variable)]
        variables += [v for call in calls for v in getattr(call.operation, "variables", ())]
        computed = any(ops.is_tensor(x) and not isinstance(x, keras.Variable) for x in operands)
        if computed or not set(map(id, self.layer.variables)) <= set(map(id, variables)):
            self._refuse_opaque("it computes with values that do not come from its input")

    def run(self, *args: Any, training: bool | None = None, **kwargs: Any) -> Any:
        inputs = [x for x in tree.flatten((args, kwargs)) if isinstance(x, Padded)]

        def run_graph(*tensors: Tensor) -> Any:
            cast = [replace(x, values=t) for x, t in zip(inputs, tensors, strict=True)]
            return self.graphs[-1 if training else 0].run(cast, training)

        return in_precision(self.layer, run_graph, [x.values for x in inputs], training)


@register(Kind.TAKES_MASK)
class TracedOrTrusted(Rule):
    """A user's layer that takes a mask. The stock layers inside it may lose that mask all the same.

    So one that holds layers is traced, as it runs with no mask. If that fails, it is trusted,
    unless it holds a layer that cannot be told of padding.
    """

    needs_packing = False

    def plan(self, *args: Any, **kwargs: Any) -> Any:
        self.output_spec(*args, **kwargs)  # It may make its parts when it is built.
        parts = sublayers(self.layer)[1:]
        if parts:
            try:
                return self._use(Traced, *args, **kwargs)
            except Refusal:
                if any(issubclass(registered_rule(part) or Rule, _BLIND) for part in parts):
                    raise
        return self._use(MaskAware, *args, **kwargs)

    def _use(self, rule_class: type[Rule], /, *args: Any, **kwargs: Any) -> Any:
        self.chosen = rule_class(self.layer)
        outputs = self.chosen.plan(*args, **kwargs)
        self.inner, self.needs_packing = self.chosen.inner, self.chosen.needs_packing
        return outputs

    def run(self, *args: Any, **kwargs: Any) -> Any:
        return self.chosen.run(*args, **kwargs)


@register(layers.Activation)
class Activation(Traced):
    """Traced where it may reach across steps: a user's function, or softmax with no features."""

    def plan(self, x: Layout) -> Any:
        function = self.layer.activation
        is_known = inspect.isfunction(function) and is_stock(function)
        self.stepwise = None
        if not is_known or (x.rank < 3 and function.__name__ in _OVER_THE_LAST_AXIS):
            return super().plan(x)
        self.stepwise = (Elementwise if function.__name__ == "exponential" else Smooth)(self.layer)
        self.leaves = self.stepwise.leaves
        return self.stepwise.plan(x)

    def run(self, *args: Any, **kwargs: Any) -> Any:
        return (self.stepwise.run if self.stepwise else super().run)(*args, **kwargs)
