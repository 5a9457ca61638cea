"""Recurrent layers, which `keras_prep.recurrence` runs."""

from dataclasses import replace
from typing import Any

from keras import layers, ops, tree

from keras_prep import recurrence
from keras_prep.rules.base import Rule, register
from keras_prep.rules.values import Fill, Layout, Padded, layouts_in, tensors_of


@register(layers.RNN, layers.Bidirectional)
class Recurrent(Rule):
    needs_packing = False
    # An empty row's state is its initial state, which must not be cleared either.
    leaves = Fill.ZEROS

    def plan(self, x: Layout, initial_state: Any = None) -> Any:
        layer = self.layer
        is_pair = isinstance(layer, layers.Bidirectional)
        directions = [layer.forward_layer, layer.backward_layer] if is_pair else [layer]
        if not all(isinstance(direction, layers.RNN) for direction in directions):
            self.refuse("it holds a layer that is not an RNN", "Put MaskZero outside Bidirectional")
        if not isinstance(x, Layout) or any(s.timeline for s in layouts_in(initial_state)):
            self.refuse("it has several sequences as input", "Pass states as `initial_state`")
        self.require_features(x)

        structure = self.output_spec(x)
        specs = tree.flatten(structure)
        outputs = [x.pooled(spec) for spec in specs]
        if layer.return_sequences:
            self.needs_packing = backwards = directions[0].go_backwards
            timeline = replace(x.steps, backwards=True) if backwards else x.steps
            count = 2 if is_pair and layer.merge_mode is None else 1
            outputs[:count] = [Layout.sequence(spec, timeline) for spec in specs[:count]]
        return tree.pack_sequence_as(structure, outputs)

    def run(self, x: Padded, initial_state: Any = None, training: bool | None = None) -> Any:
        if initial_state is not None:
            initial_state = tensors_of(initial_state, Padded.finite)
            initial_state = (
                list(initial_state) if tree.is_nested(initial_state) else [initial_state]
            )
        inputs = ops.cast(x.values, self.layer.compute_dtype)
        return recurrence.run(self.layer, inputs, x.mask, initial_state, training)
