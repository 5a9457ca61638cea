"""Choosing the rule for each use of a layer, and running it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import keras
from keras import ops, tree

from keras_prep.invocation import accepts, sublayers
from keras_prep.rules.base import Kind, Rule, is_stock, registered_rule, rule_for
from keras_prep.rules.values import Layout, Padded, layouts_in, tensors_of
from keras_prep.typing import Tensor


class NoTime(Rule):
    """Any layer whose inputs have no time axis, such as the head after a pooling."""

    needs_packing = False

    def plan(self, *args: Any, **kwargs: Any) -> Any:
        inputs = layouts_in((args, kwargs))
        origins = frozenset().union(*(x.origins for x in inputs))
        specs = self.output_spec(*args, **kwargs)
        for spec in tree.flatten(specs):
            if origins and (not spec.shape or spec.shape[0] not in (None, inputs[0].shape[0])):
                self.refuse_mixing_rows()
        return tree.map_structure(lambda spec: Layout(spec, None, origins), specs)

    def run(self, *args: Any, training: bool | None = None, **kwargs: Any) -> Any:
        args, kwargs = tensors_of((args, kwargs), Padded.zeroed)
        if training is not None and accepts(self.layer, "training"):
            kwargs["training"] = training
        # An ordinary call, so that masks over other axes flow as they do in the stock model.
        return self.layer(*args, **kwargs)


def has_graph(layer: keras.Operation) -> bool:
    is_functional = isinstance(layer, keras.Model) and isinstance(layer, keras.Function)
    # A subclass that overrides `call` may do anything around its graph.
    return (is_functional or isinstance(layer, keras.Sequential)) and is_stock(type(layer).call)


def _choose(layer: keras.Operation, inputs: list[Layout]) -> type[Rule]:
    rule = registered_rule(layer)
    has_time = any(x.timeline for x in inputs)
    if rule is not None and (has_time or (rule.counts_rows and inputs[0].origins)):
        return rule
    if has_graph(layer) and any(x.origins for x in inputs):
        return rule_for(Kind.MODEL)
    if not has_time:
        inner_rules = [registered_rule(part) or Rule for part in sublayers(layer)[1:]]
        counts_rows = any(x.origins for x in inputs) and any(r.counts_rows for r in inner_rules)
        return rule_for(Kind.COMPOSITE) if counts_rows else NoTime
    if isinstance(layer, keras.layers.RNN):
        return rule_for(keras.layers.RNN)
    if is_stock(type(layer)):
        Rule(layer).refuse(
            "there is no rule for how it treats the time axis",
            "Apply it outside the wrapper, or add a rule with `keras_prep.rules.register`",
        )
    return rule_for(Kind.TAKES_MASK if accepts(layer, "mask") else Kind.COMPOSITE)


class Planned:
    """One use of a layer: its rule, and the layouts of its outputs."""

    def __init__(self, layer: keras.Operation, /, *args: Any, **kwargs: Any) -> None:
        self.rule = _choose(layer, layouts_in((args, kwargs)))(layer)
        given_masks = layouts_in([value for name, value in kwargs.items() if name.endswith("mask")])
        if given_masks and not isinstance(self.rule, NoTime):
            self.rule.refuse(
                "it is given a mask that may hide steps which the wrapper counts as real",
                "Give MaskZero the `mask_value` that the mask tests for, or leave the mask out",
            )
        if not self.rule.fits(*args, **kwargs):
            self.rule.refuse(
                f"its rule does not cover a call with {len(args)} positional arguments and the "
                f"keywords {sorted(kwargs)}",
                "Leave the extra arguments out",
            )
        self.outputs = self.rule.plan(*args, **kwargs)
        is_softmax = getattr(layer, "activation", None) is keras.activations.softmax
        if is_softmax and isinstance(self.outputs, Layout) and self.outputs.shape[-1] is not None:
            self.outputs = replace(self.outputs, is_distribution=True)

    def walk(self) -> Iterator["Planned"]:
        """This, and every use of a layer inside it."""
        yield self
        for inner in self.rule.inner:
            yield from inner.walk()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        masks = next(x for x in tree.flatten((args, kwargs)) if isinstance(x, Padded)).masks
        results = tree.flatten(self.rule.run(*args, **kwargs))
        outputs = [
            result
            if isinstance(result, Padded)
            else Padded(masks.fitted(result, layout.timeline), layout, masks, self.rule.leaves)
            for result, layout in zip(results, tree.flatten(self.outputs), strict=True)
        ]
        layer = self.rule.layer
        if getattr(layer, "activity_regularizer", None) and not isinstance(self.rule, NoTime):
            for output in outputs:
                layer.add_loss(_activity_loss(layer, output.zeroed()))
        return tree.pack_sequence_as(self.outputs, outputs)


def _activity_loss(layer: keras.Layer, output: Tensor) -> Tensor:
    loss = layer.activity_regularizer(output)
    return ops.divide_no_nan(loss, ops.cast(ops.shape(output)[0], loss.dtype))
