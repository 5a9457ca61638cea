"""Models and `TimeDistributed`, which are exact when each of their parts is."""

from dataclasses import replace
from typing import Any

import keras
from keras import layers, ops, tree

from keras_prep.graph import Call, Graph, trace
from keras_prep.rules.base import Kind, Refusal, Rule, register
from keras_prep.rules.planning import Planned
from keras_prep.rules.stored_masks import without_stored_masks
from keras_prep.rules.timeline import Timeline
from keras_prep.rules.values import Layout, Masks, Padded, layouts_in
from keras_prep.typing import Tensor
from keras_prep.validation import describe

# Before 3.16, Keras stores a default `training` with every call, and overrides it when it runs.
_STORED_TRAINING_WINS = tuple(map(int, keras.version().split(".")[:2])) >= (3, 16)


class PlannedGraph:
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
        inputs = graph.arranged(inputs)
        self.dtypes = [x.dtype for x in self.layer.inputs] if self.layer.built else [None]
        if self.layer.built:
            self._check_shapes(layouts_in(inputs))
        self.graph = PlannedGraph(self, graph, self._cast(inputs))
        if not self.layer.built:
            self.layer.build(tree.map_structure(lambda x: x.shape, inputs))
        outputs = self.graph.outputs
        return outputs[0] if isinstance(outputs, list | tuple) and len(outputs) == 1 else outputs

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
        return self.graph.run(self._cast(self.graph.graph.arranged(inputs)), training)


@register(layers.TimeDistributed)
class TimeDistributed(Rule):
    """Each step becomes a row, and each padded step an empty row."""

    needs_packing = False

    def plan(self, x: Layout) -> Layout:
        self.require_features(x)
        step = keras.KerasTensor((None, *x.shape[2:]), x.spec.dtype)
        self.step = Layout(step, None, frozenset([Timeline(0)]))
        self.inner = [Planned(self.layer.layer, self.step)]
        if not self.layer.built:
            self.layer.build(x.shape)
        output = self.inner[0].outputs
        spec = keras.KerasTensor(x.shape[:2] + output.shape[1:], output.spec.dtype)
        return replace(x.stepwise(spec), is_distribution=output.is_distribution)

    def run(self, x: Padded, training: bool | None = None) -> Tensor:
        batch, steps, *features = ops.shape(x.values)
        rows = ops.reshape(x.values, (batch * steps, *features))
        row_masks = Masks([ops.reshape(x.mask, (batch * steps, 1))])
        output = self.inner[0](Padded(rows, self.step, row_masks, x.fill), training=training).values
        return ops.reshape(output, (batch, steps, *ops.shape(output)[1:]))
