"""Layers made of other layers, which are exact when each of their parts is."""

import inspect
from dataclasses import replace
from typing import Any

import keras
from keras import layers, ops, tree

from keras_prep.invocation import accepts, in_precision
from keras_prep.rules.base import Kind, Refusal, Rule, is_stock, register
from keras_prep.rules.graph import Call, Graph, trace, trace_between
from keras_prep.rules.mask_aware import require_no_mask_of_its_own
from keras_prep.rules.planning import Planned
from keras_prep.rules.stepwise import Smooth, StepWise
from keras_prep.rules.stored_masks import without_stored_masks
from keras_prep.rules.timeline import Timeline
from keras_prep.rules.values import Layout, Masks, Padded, layouts_in
from keras_prep.typing import Tensor
from keras_prep.validation import describe

# Before 3.16, Keras stores a default `training` with every call, and overrides it when it runs.
_STORED_TRAINING_WINS = tuple(map(int, keras.version().split(".")[:2])) >= (3, 16)
_OVER_THE_LAST_AXIS = ("glu", "log_softmax", "softmax", "sparsemax")


class _PlannedGraph:
    """A rule for each call in a graph."""

    def __init__(self, owner: Rule, graph: Graph, inputs: Any) -> None:
        self.graph = without_stored_masks(graph, inputs)
        self.planned: dict[Call, Planned] = {}
        try:
            self.outputs = self.graph.evaluate(inputs, self._plan_call)
        except Refusal as refusal:
            raise Refusal(f"{refusal} It is inside {describe(owner.layer)}.") from None
        owner.inner += self.planned.values()

    def _plan_call(self, call: Call, /, *args: Any, training: Any = None, **kwargs: Any) -> Any:
        self.planned[call] = Planned(call.operation, *args, **kwargs)
        return self.planned[call].outputs

    def run(self, inputs: Any, training: bool | None) -> Any:
        def run_call(call: Call, /, *args: Any, **kwargs: Any) -> Any:
            stored = kwargs.pop("training", None)
            wins = stored is not None and (_STORED_TRAINING_WINS or training is None)
            return self.planned[call](*args, training=stored if wins else training, **kwargs)

        return self.graph.evaluate(inputs, run_call)


@register(Kind.MODEL)
class Model(Rule):
    """A Sequential or Functional model. It may have been made for another number of steps."""

    needs_packing = False

    def plan(self, inputs: Any) -> Any:
        graph = trace(self.layer)
        inputs = self._ordered(graph, inputs)
        self.dtypes = [x.dtype for x in self.layer.inputs] if self.layer.built else [None]
        if self.layer.built:
            self._check_shapes(layouts_in(inputs))
        self.graph = _PlannedGraph(self, graph, self._cast(inputs))
        if not self.layer.built:
            self.layer.build(tree.map_structure(lambda x: x.shape, inputs))
        outputs = self.graph.outputs
        return outputs[0] if isinstance(outputs, list | tuple) and len(outputs) == 1 else outputs

    def _ordered(self, graph: Graph, inputs: Any) -> Any:
        expected = tree.flatten(graph.inputs)
        if isinstance(inputs, dict) and not isinstance(graph.inputs, dict):
            inputs = [inputs.get(x.name) for x in expected]
        given = [x for x in tree.flatten(inputs) if x is not None]
        if len(given) != len(expected):
            raise ValueError(
                f"The model {self.layer.name!r} has {len(expected)} inputs, "
                f"but MaskZero would give it {len(given)}."
            )
        return tree.pack_sequence_as(graph.inputs, given)

    def _check_shapes(self, inputs: list[Layout]) -> None:
        for x, expected in zip(inputs, self.layer.inputs, strict=True):
            first = 2 if x.timeline else 1
            pairs = zip(x.shape[first:], expected.shape[first:], strict=False)
            if x.rank != len(expected.shape) or any(None not in p and p[0] != p[1] for p in pairs):
                raise ValueError(
                    f"The model {self.layer.name!r} expects shape {expected.shape}, but MaskZero "
                    f"would give it {x.shape}. Check the input and `data_format`."
                )

    def _cast(self, inputs: Any) -> Any:
        def cast(x: Any, dtype: str | None) -> Any:
            # Half precision would corrupt token ids, and layers cast down by themselves.
            if dtype in (None, "float16", "bfloat16"):
                return x
            if isinstance(x, Layout):
                return replace(x, spec=keras.KerasTensor(x.shape, dtype))
            return replace(x, values=ops.cast(x.values, dtype))

        return tree.pack_sequence_as(inputs, list(map(cast, tree.flatten(inputs), self.dtypes)))

    def run(self, inputs: Any, training: bool | None = None) -> Any:
        return self.graph.run(self._cast(self._ordered(self.graph.graph, inputs)), training)


@register(Kind.COMPOSITE, layers.Lambda)
class Composite(Rule):
    """A layer whose `call` only uses other layers and `keras.ops`: it is traced into a graph."""

    needs_packing = False

    def plan(self, *args: Any, **kwargs: Any) -> Any:
        self.output_spec(*args, **kwargs)
        if isinstance(args[0], Layout):
            require_no_mask_of_its_own(self, args[0])
        modes = [False, True] if accepts(self.layer, "training") else [False]
        graphs = [self._trace(args, kwargs, training) for training in modes]
        self._check_nothing_is_frozen(graphs)
        self.graphs = [_PlannedGraph(self, graph, layouts_in((args, kwargs))) for graph in graphs]
        return self.graphs[0].outputs

    def _refuse_opaque(self, reason: str) -> None:
        self.refuse(
            f"it takes no mask, and {reason}",
            "If it treats each step alone, declare that with "
            f"`keras_prep.rules.register({type(self.layer).__name__})(keras_prep.rules.StepWise)`"
            "; otherwise give its `call` a `mask` argument and respect it"
            if not is_stock(type(self.layer))
            else "Write its function with `keras.ops`, or make it a layer that takes `mask`",
        )

    def _trace(self, args: Any, kwargs: Any, training: bool) -> Graph:
        inputs = {
            x: keras.Input(x.with_any_length().shape[1:], dtype=x.spec.dtype)
            for x in layouts_in((args, kwargs))
        }
        if len(inputs) < len(layouts_in((args, kwargs))):
            self._refuse_opaque("it is given one tensor twice")
        args, kwargs = tree.map_structure(
            lambda x: inputs[x] if isinstance(x, Layout) else x, (args, kwargs)
        )
        if accepts(self.layer, "training"):
            kwargs["training"] = training
        try:
            with keras.StatelessScope():  # Tracing must not update the layer.
                return trace_between(list(inputs.values()), self.layer.call(*args, **kwargs))
        except Exception as error:  # Users' code fails on symbolic tensors in every way.
            reason = str(error).strip().splitlines()[:1]
            self._refuse_opaque(f"its `call` cannot be followed symbolically ({''.join(reason)})")
            raise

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


@register(layers.Activation)
class Activation(Composite):
    """Traced where it may reach across steps: a user's function, or softmax with no features."""

    def plan(self, x: Layout) -> Any:
        function = self.layer.activation
        is_known = inspect.isfunction(function) and is_stock(function)
        self.stepwise = None
        if not is_known or (x.rank < 3 and function.__name__ in _OVER_THE_LAST_AXIS):
            return super().plan(x)
        self.stepwise = (StepWise if function.__name__ == "exponential" else Smooth)(self.layer)
        self.leaves = self.stepwise.leaves
        return self.stepwise.plan(x)

    def run(self, *args: Any, **kwargs: Any) -> Any:
        return (self.stepwise.run if self.stepwise else super().run)(*args, **kwargs)


@register(layers.TimeDistributed)
class TimeDistributed(Rule):
    """Each step becomes a row, and each padded step an empty row."""

    needs_packing = False

    def plan(self, x: Layout) -> Layout:
        self.require_features(x)
        spec = self.output_spec(x)
        step = keras.KerasTensor((None, *x.shape[2:]), x.spec.dtype)
        self.step = Layout(step, None, frozenset([Timeline(0)]))
        self.inner = [Planned(self.layer.layer, self.step)]
        return x.stepwise(keras.KerasTensor(spec.shape, self.inner[0].outputs.spec.dtype))

    def run(self, x: Padded, training: bool | None = None) -> Tensor:
        batch, steps, *features = ops.shape(x.values)
        rows = ops.reshape(x.values, (batch * steps, *features))
        row_masks = Masks([ops.reshape(x.mask, (batch * steps, 1))])
        output = self.inner[0](Padded(rows, self.step, row_masks, x.fill), training=training).values
        return ops.reshape(output, (batch, steps, *ops.shape(output)[1:]))
