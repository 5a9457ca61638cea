"""Recurrent layers, which `keras_prep.recurrence` runs."""

from dataclasses import replace
from typing import Any

from keras import layers, ops, tree

from keras_prep import masks, recurrence
from keras_prep.internals.quirks import STARTS_FROM_THE_STATE
from keras_prep.padded.signals import NoRule
from keras_prep.padded.tensor import Fill, Padded, combined, padded_in, replacing, unless_all_true
from keras_prep.rules.base import Rule, register, rule_for
from keras_prep.rules.penalties import add_activity_loss
from keras_prep.typing import Tensor


@register(layers.RNN, layers.LSTM, layers.GRU, layers.SimpleRNN, layers.Bidirectional)
@register(layers.ConvLSTM1D, layers.ConvLSTM2D, layers.ConvLSTM3D)
class Recurrent(Rule):
    needs_front = False
    is_random = True

    def run(
        self,
        sequences: Any,
        initial_state: Any = None,
        mask: Any = None,
        training: bool | None = None,
    ) -> Any:
        x, layer = sequences, self.layer
        is_pair = isinstance(layer, layers.Bidirectional)
        directions = [layer.forward_layer, layer.backward_layer] if is_pair else [layer]
        if not isinstance(x, Padded) or x.rows_axis or x.time_axes != (1,) or x.ndim < 3:
            raise NoRule
        if any(s.time_axes for s in padded_in(initial_state)):
            raise NoRule
        if is_pair and not all(rule_for(direction) is Recurrent for direction in directions):
            raise NoRule
        self.batch.note("sequence", x.roots)
        self.batch.note("recurrent", x.roots)
        self.x = x = x.at_least(1, 1)
        self.starts = padded_in(initial_state)
        own = tree.flatten(mask)[0] if mask is not None else None
        if isinstance(own, Padded):
            own.note_as_mask()
            self.batch.shared([x.timeline(1), own.timeline(1)])
        self.own = unless_all_true(own)
        self.real = self.counted = x.step_mask(1)
        if self.own is not None:
            given = ops.cast(self.as_padded(self.own).values, "bool")
            self.counted = self.real & ops.reshape(given, ops.shape(self.real))
        if layer.return_sequences and directions[0].go_backwards:
            self.site.require_front()

        if initial_state is not None:
            initial_state = replacing(initial_state, Padded.zeroed)
            initial_state = (
                list(initial_state) if tree.is_nested(initial_state) else [initial_state]
            )
        inputs = ops.cast(x.values, layer.compute_dtype)
        results = recurrence.run(layer, inputs, self.real, initial_state, training, self._direction)
        count = 2 if is_pair and layer.merge_mode is None else 1
        return self._annotated(results, count, directions[0].go_backwards)

    def _annotated(self, results: Any, count: int, backwards: bool) -> Any:
        """The first `count` results are outputs, and the others are states."""
        x, flat = self.x, tree.flatten(results)
        timeline = replace(x.timeline(1), backwards=True) if backwards else x.timeline(1)
        annotated = []
        for i, y in enumerate(flat):
            leading = (x.rows, timeline) if i < count and self.layer.return_sequences else (x.rows,)
            axes = (*leading, *[None] * (len(y.shape) - len(leading)))
            if i < count:
                annotated.append(x.derive(y, axes, Fill.ZEROS if self.own is None else Fill.FINITE))
            else:  # An empty row's state is its initial state.
                annotated.append(combined([x, *self.starts], axes, y, fill=Fill.FINITE))
                annotated[-1].origins = None if self.layer.stateful else annotated[-1].origins
        return tree.pack_sequence_as(results, annotated)

    def _direction(
        self,
        layer: layers.RNN,
        inputs: Tensor,
        mask: Tensor,
        start: Any,
        training: bool | None,
        in_place: bool = False,
    ) -> Any:
        run = recurrence.run_once if self.site.is_quiet else recurrence.run_direction
        results = run(
            layer, inputs, self.counted, start, training, in_place or self.own is not None
        )
        if self.own is not None:
            output, *states = results if layer.return_state else [results]
            output = self._at_hidden_steps(layer, output, start, in_place)
            results = (output, *states) if layer.return_state else output
        if layer is not self.layer:
            add_activity_loss(layer, self._annotated(results, 1, False))
        return results

    def _at_hidden_steps(
        self, layer: layers.RNN, output: Tensor, start: Any, in_place: bool
    ) -> Tensor:
        """Give the real steps that the model's own mask hides what the stock layer gives them."""
        real, counted = self.real, self.counted
        if layer.go_backwards and not (in_place and layer.return_sequences):
            counted = masks.reverse(counted, real)
            output = masks.reverse(output, real) if layer.return_sequences else output
        if layer.zero_output_for_mask:
            return (
                output
                if layer.return_sequences
                else masks.clear(output, masks.last_step(counted, real))
            )
        if layer.return_sequences:  # It repeats its last output.
            seen = ops.cumsum(ops.cast(counted, "int32"), axis=1)
            last = masks.take_steps(masks.real_positions(counted), ops.maximum(seen - 1, 0))
            output, has_begun = masks.take_steps(output, last), seen > 0
        else:
            has_begun = ops.any(counted, axis=1)
        first = ops.zeros((), output.dtype)
        if start is not None and STARTS_FROM_THE_STATE and not layer.unroll:
            first = ops.expand_dims(start[0], 1) if layer.return_sequences else start[0]
        return ops.where(masks.expand(has_begun, len(output.shape)), output, first)
