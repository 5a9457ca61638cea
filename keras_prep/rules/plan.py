"""The whole of what `MaskZero` does to its layer: pack the rows, apply the rules, unpack."""

from typing import Any

import keras
from keras import ops, tree

from keras_prep import masks
from keras_prep.graph import trace
from keras_prep.invocation import sublayers
from keras_prep.rules.planning import Planned, has_graph
from keras_prep.rules.timeline import Timeline, larger
from keras_prep.rules.values import Fill, Layout, Masks, Padded, layouts_in, with_steps
from keras_prep.typing import Tensor


def find_sequences(layer: keras.Layer, specs: Any) -> list[bool]:
    """Which inputs are sequences. Beside others, a matrix is one only if it looks like ids."""
    given = tree.flatten(specs)
    if len(given) == 1:
        return [True]
    ids = set()
    if has_graph(layer):
        graph = trace(layer)
        embedded = {
            id(x)
            for call in graph.calls
            if any(isinstance(part, keras.layers.Embedding) for part in sublayers(call.operation))
            for x in tree.flatten(call.args)
        }
        for x, spec in zip(*map(tree.flatten, (graph.inputs, graph.arranged(specs))), strict=True):
            holds_ids = id(x) in embedded or keras.backend.is_int_dtype(x.dtype)
            if x.shape[1:] == (None,) or (holds_ids and x.shape[1:] not in ((), (1,))):
                ids.add(id(spec))
    return [len(spec.shape) > 2 or id(spec) in ids for spec in given]


class Plan:
    """How to run `layer` exactly on inputs like `specs`, whose sequences have time on axis 1.

    Attributes:
        outputs: The layout of each output.
        shortest: The number of steps below which a batch is lengthened, as some window needs them.
    """

    def __init__(
        self,
        layer: keras.Layer,
        specs: Any,
        is_sequence: list[bool],
        mask_value: float | None,
        **kwargs: Any,
    ) -> None:
        padded_with = () if mask_value is None else (mask_value,)
        self.inputs = [
            Layout(spec, Timeline(i), frozenset([Timeline(i)]), padded_with)
            if is_sequence[i]
            else Layout(spec)
            for i, spec in enumerate(tree.flatten(specs))
        ]
        kwargs = tree.map_structure(
            lambda x: Layout(x) if keras.backend.is_keras_tensor(x) else x, kwargs
        )
        self.planned = Planned(layer, tree.pack_sequence_as(specs, self.inputs), **kwargs)
        self.outputs = self.planned.outputs
        every_use = list(self.planned.walk())
        self.packs = any(use.rule.needs_packing for use in every_use)
        layouts = self.inputs + layouts_in([use.outputs for use in every_use])
        self.shortest = max(timeline.shortest for x in layouts for timeline in x.origins)

    def output_spec(self, output: Layout) -> keras.KerasTensor:
        if output.timeline is None:
            return keras.KerasTensor(output.shape, output.spec.dtype)
        steps = self.inputs[output.timeline.source].shape[1]
        if steps is not None and not output.timeline.keeps_positions:
            steps = output.timeline.length(max(steps, self.shortest))
        return with_steps(output.spec, steps)

    def __call__(self, inputs: Any, real: list[Tensor], **kwargs: Any) -> list[Any]:
        """The outputs in a flat list, each with its mask or None. `real` has the inputs' masks."""
        tensors, inner_real = tree.flatten(inputs), list(real)
        for i, mask in enumerate(real):
            if self.packs and mask is not None:
                tensors[i], inner_real[i] = self._packed(tensors[i], mask)
        inner_masks = Masks(inner_real)
        fill = Fill.ZEROS if self.packs else Fill.ANYTHING
        padded = [
            Padded(x, layout, inner_masks, fill)
            for x, layout in zip(tensors, self.inputs, strict=True)
        ]
        kwargs = tree.map_structure(
            lambda x: Padded(x, _NO_TIME, inner_masks) if ops.is_tensor(x) else x, kwargs
        )
        outputs = self.planned(tree.pack_sequence_as(inputs, padded), **kwargs)
        return [self._finished(output, real) for output in tree.flatten(outputs)]

    def _packed(self, x: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        steps = ops.shape(mask)[1]
        if self.shortest == 1 or (isinstance(steps, int) and steps >= self.shortest):
            return masks.pack(x, mask), masks.packed(mask)
        steps, lengths = larger(steps, self.shortest), masks.lengths(mask)
        lengthened = masks.shift(x, mask, ops.zeros_like(lengths), steps)
        return lengthened, masks.from_lengths(lengths, steps)

    def _finished(self, output: Padded, real: list[Tensor]) -> tuple[Tensor, Tensor]:
        layout, timeline, mask = output.layout, output.layout.timeline, output.mask
        if self.packs and timeline is not None and timeline.keeps_positions:
            mask = real[timeline.source]
            values = masks.unpack(output.values, mask)
        else:
            values = output.zeroed()
        if layout.is_distribution and mask is not None:
            # Keras's cross-entropies divide by the sum, and NaN would survive the loss's mask.
            is_half = keras.backend.standardize_dtype(values.dtype) == "float16"
            values = masks.clear(values, mask, fill=2**-14 if is_half else 1e-30)
        return values, mask if layout.shows_mask else None


_NO_TIME = Layout(keras.KerasTensor(()))
