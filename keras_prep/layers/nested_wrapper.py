"""The rules for a `MaskZero` inside a wrapped model."""

from dataclasses import replace
from typing import Any

from keras import tree

from keras_prep.analysis.subject import arranged
from keras_prep.internals.attachments import detach_mask
from keras_prep.layers.mask_zero import MaskZero
from keras_prep.layers.output_mask import MaskOf
from keras_prep.padded.batch import Batch
from keras_prep.padded.signals import NoRule
from keras_prep.padded.tensor import Fill, Padded, combined, padded_in, replacing
from keras_prep.padded.timeline import Accepted, Clamp, Timeline
from keras_prep.rules.base import Rule, register
from keras_prep.running.findings import Findings
from keras_prep.running.outputs import extent_of, keeps_positions


@register(MaskZero)
class Nested(Rule):
    """The inner wrapper is exact under any padding, so it only has to be told of the outer's."""

    def run(self, *args: Any, **kwargs: Any) -> Any:
        engine = self.layer.engine
        inputs, mask, kwargs, training = self.layer._for_the_engine(*args, **kwargs)
        operands, given = padded_in((inputs, kwargs)), tree.flatten(arranged(engine.layer, inputs))
        arguments = replacing((inputs, mask, kwargs), Padded.zeroed)
        findings = engine.prepare(*arguments).findings
        reading = findings.reading
        sequences = {i: x for i, x in enumerate(given) if isinstance(x, Padded) and x.time_axes}
        if (
            findings.by_length
            or reading.transposed
            or {i: x.time_axes for i, x in sequences.items()} != reading.time_axes
        ):
            raise NoRule
        if any(x.rows_axis or x.rows.folded for x in operands):
            raise NoRule
        self.outer = {
            g.members[0]: self.batch.shared(
                sequences[i].timeline(sequences[i].time_axes[0]) for i in g.members
            )
            for g in reading.groups
        }
        self.batch.note("sequence", {root for x in operands for root in x.roots})
        within = {root: self.batch.mask(timeline) for root, timeline in self.outer.items()}

        def annotated(y: Any, known: Any) -> Padded:
            axes = [
                self._timeline(axis, findings) if isinstance(axis, Timeline) else axis
                for axis in known.axes
            ]
            output = combined(operands, axes, detach_mask(y), fill=Fill.FINITE)
            if (own := extent_of(y).mask) is not None:  # type: ignore[union-attr]
                kept = [
                    self._timeline(a, findings) if isinstance(a, Timeline) else a
                    for a in known.mask_axes
                ]
                output.keras_mask = output.made_mask = combined(operands, kept, own)
            return output

        results = engine.run(*arguments, training, within)
        flat = zip(tree.flatten(results), findings.outputs, strict=True)
        return tree.pack_sequence_as(results, [annotated(y, known) for y, known in flat])

    def _timeline(self, inner: Timeline, findings: Findings) -> Timeline:
        """How many steps the inner wrapper returns for a row alone."""
        if inner.source is None or inner.parts != inner.roots:
            raise NoRule
        outer, accepted = self.outer[inner.source], findings.accepted.get(inner.source, Accepted())
        if keeps_positions(Batch(None, {}, findings.accepted), inner):
            return outer
        if len(accepted.missing) > 1:
            raise NoRule
        least = (Clamp(least=accepted.shortest),) if accepted.shortest > 1 else ()
        return replace(
            outer,
            resizes=(*outer.resizes, *least, *inner.resizes),
            backwards=inner.backwards,
            flat=inner.flat,
        )


@register(MaskOf)
class NestedMask(Rule):
    def run(self, output: Padded) -> Any:
        if output.made_mask is None:
            raise NoRule
        return output.made_mask
