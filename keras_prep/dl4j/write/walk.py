"""Going through a model's graph, and calling the exporter of each layer."""

import inspect
from contextlib import suppress
from dataclasses import replace
from typing import Any

import keras
from keras import tree

from keras_prep.dl4j.errors import Unwritable
from keras_prep.dl4j.write import exporters  # noqa: F401 - registers them
from keras_prep.dl4j.write.builder import Builder, Scope
from keras_prep.dl4j.write.exporters.preprocessors import without_steps
from keras_prep.dl4j.write.flow import Flow, Refusal
from keras_prep.dl4j.write.layout import fold, unfold
from keras_prep.dl4j.write.masking import check_may_read_padding, filled, joined, mask_where
from keras_prep.dl4j.write.registry import EXPORTERS, Exporter
from keras_prep.dl4j.write.stated_masks import stated_mask, truth_of
from keras_prep.graph import Call, trace
from keras_prep.internals.layers import accepts, operation_name, sublayers
from keras_prep.layers import MaskZero


class Walk:
    """Fills a `Builder`. A layer that is refused is listed, and the walk goes on past it."""

    def __init__(self, out: Builder) -> None:
        self.out = out
        self.refused: list[Unwritable] = []
        self._written: set[int] = set()

    def call(self, operation: Any, *args: Any, known: Any = None, **kwargs: Any) -> Any:
        """Write one use of a layer, model or operation. `known` is what the graph has it return."""
        out, outer = self.out, self.out.scope
        training = kwargs.pop("training", None)
        if training is False and _default(operation, "training") is False:
            training = None  # Keras 3.15 writes the default into the graph
        args += tuple(kwargs.pop(name) for name in ("inputs", "sequences") if name in kwargs)
        out.scope = Scope(
            operation.name,
            not getattr(operation, "trainable", True),
            outer.exact,
            outer.training if training is None else training,
        )
        try:
            return self._write(operation, args, kwargs, known)
        except Refusal as refusal:
            self.refused.append(Unwritable(operation.name, type(operation).__name__, str(refusal)))
            return _stand_in(operation, args, known)
        finally:
            out.scope = outer

    def _write(self, operation: Any, args: Any, kwargs: dict[str, Any], known: Any) -> Any:
        out, is_layer = self.out, isinstance(operation, keras.Layer)
        if not is_layer and getattr(known, "dtype", None) == "bool":
            return truth_of(operation, args, len(known.shape))
        exporter = EXPORTERS.get(operation_name(operation) or type(operation))
        wrappers = {keras.layers.TimeDistributed: self._time_distributed, MaskZero: self._mask_zero}
        nested: Any = (
            self._model if isinstance(operation, keras.Model) else wrappers.get(type(operation))
        )
        if exporter is None and nested is None:
            raise Refusal(f"DL4J has no such {'layer' if is_layer else 'operation'}")

        inputs = tree.flatten(args[0]) if is_layer and args else tree.flatten(args)
        stated = kwargs.pop("mask", None)
        others = [*args[1:], *kwargs.values()] if is_layer else kwargs.values()
        if any(each is not None for each in tree.flatten(list(others))):
            raise Refusal("DL4J's layers take no initial state, and no other second argument")
        needed = inputs if is_layer or len(inputs) == 1 else []
        if not all(isinstance(x, Flow) for x in needed):
            raise Refusal("DL4J cannot compute its input, which is a constant or a comparison")
        if stated is not None:
            masks = tree.flatten(stated) if len(inputs) > 1 else [stated]
            inputs = [self._with_mask(x, mask) for x, mask in zip(inputs, masks, strict=False)]
        if getattr(operation, "activity_regularizer", None):
            out.note("a penalty on a layer's output is left out")
        if getattr(operation, "quantization_mode", None):
            raise Refusal("it is quantized")
        if exporter is None:
            y = nested(operation, tree.pack_sequence_as(args[0], inputs))
        else:
            y = self._export(exporter, operation, inputs)
        # Which layers pass a mask on differs between releases of Keras, so the layer is asked.
        if (
            out.scope.exact
            or nested == self._model
            or getattr(operation, "supports_masking", False)
        ):
            return y
        check_may_read_padding(out, *tree.flatten(y))
        return tree.map_structure(lambda each: replace(each, mask=None), y)

    def _export(self, exporter: Exporter, operation: Any, inputs: list[Any]) -> Any:
        if id(operation) in self._written and getattr(operation, "trainable_weights", None):
            self.out.note("each use of a shared layer has weights of its own")
        self._written.add(id(operation))
        if exporter.masks == "read":
            check_may_read_padding(self.out, *(x for x in inputs if isinstance(x, Flow)))
        y = exporter.function(self.out, operation, *inputs)
        if exporter.masks == "own":
            return y
        return replace(y, mask=inputs[0].mask if exporter.masks == "kept" else None)

    def _with_mask(self, x: Flow, stated: Any) -> Flow:
        mask = stated_mask(self.out, stated, x)
        return x if mask is x.mask else x.then(mask=mask)

    def _model(self, model: Any, inputs: Any) -> Any:
        if not has_graph(model):
            raise Refusal("its `call` is Python code. Build it as a Sequential or Functional model")

        def visit(call: Call, *args: Any, **kwargs: Any) -> Any:
            return self.call(call.operation, *args, known=call.outputs, **kwargs)

        graph = trace(model)
        return graph.evaluate(graph.arranged(inputs), visit)

    def _time_distributed(self, layer: Any, x: Flow) -> Any:
        if not isinstance(x, Flow) or x.rank < 3:
            raise Refusal("DL4J's takes one sequence of vectors or images")
        inner = layer.layer
        rows = fold(self.out, x).then()
        if accepts(inner, "mask") and not self.out.scope.exact:
            rows = without_steps(rows, x)
        y = unfold(self.out, self.call(inner, rows).then(), x.shape[1])
        return replace(y, mask=x.mask)

    def _mask_zero(self, layer: Any, given: Any) -> Any:
        out, first, inputs = self.out, layer.data_format == "channels_first", tree.flatten(given)
        # Beside a sequence of free length, a vector of fixed width is no sequence.
        sequences = [x for x in inputs if x.rank > 2 or None in x.shape[1:]]
        if len(inputs) == 1:
            sequences = inputs
        elif len(sequences) != 1 or None not in sequences[0].shape[1:]:
            raise Refusal("it can be written only around a model with one sequence as input")
        if layer.sequences is not None or tree.is_nested(layer.mask_value):
            raise Refusal("it can be written only with one mask_value, and without `sequences`")
        inner = sublayers(layer.layer)
        if first and any(getattr(each, "data_format", "") == "channels_first" for each in inner):
            raise Refusal("it can be written only around layers that take their channels last")
        own = [each.mask_value for each in inner if isinstance(each, keras.layers.Masking)]

        def time_second(x: Flow) -> Flow:
            return replace(x.swapped(1, 2), mask=x.mask) if first and x.rank == 3 else x

        def masked(x: Flow) -> Flow:
            if x is not sequences[0]:
                return x
            x, value = time_second(x), layer.mask_value
            if value is None or (value == "auto" and x.mask):
                return x
            value = float((*own, 0)[0] if value == "auto" else value)
            if x.mask:
                return x.then(mask=joined(out, [x.mask, mask_where(out, x, value)], "Product"))
            return x.then(mask=mask_where(out, x, value), loose=(x.then(), value))

        given, exact = tree.map_structure(masked, given), out.scope.exact
        out.scope.exact = True
        outputs = self.call(layer.layer, given)
        out.scope.exact = exact
        return tree.map_structure(lambda y: time_second(filled(out, y)), outputs)


def _default(operation: Any, argument: str) -> Any:
    return getattr(inspect.signature(operation.call).parameters.get(argument), "default", None)


def has_graph(model: Any) -> bool:
    """Whether a model computes what its graph says, and not what a subclass's code says."""
    if not type(model).call.__module__.startswith(("keras.", "keras_prep.")):
        return False
    return isinstance(model, keras.Sequential) or bool(getattr(model, "outputs", None))


def _stand_in(operation: Any, args: Any, known: Any) -> Any:
    """Flows with the shapes of a refused layer's outputs, so that later layers can be judged."""
    flows = [x for x in tree.flatten(args) if isinstance(x, Flow)]
    if known is None or getattr(known, "shape", None) == ():  # a Sequential's graph has no shapes
        known = flows[0]
        with suppress(Exception):  # the layer's own code can raise anything
            specs = tree.map_structure(lambda x: keras.KerasTensor(x.shape), args[0])
            known = operation.compute_output_spec(specs)
    return tree.map_structure(lambda spec: Flow.plain("", spec.shape), known)
