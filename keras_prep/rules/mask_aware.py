"""Users' layers that take a `mask`, and so are trusted to respect it."""

from typing import Any

import keras
from keras import tree

from keras_prep.graph import trace_between
from keras_prep.invocation import attach_mask, detach_mask
from keras_prep.rules.base import Rule
from keras_prep.rules.stepwise import shared_timeline
from keras_prep.rules.stored_masks import true_at_real_steps
from keras_prep.rules.values import Layout, Padded, layouts_in, tensors_of

# Sizes that no layer's weights are likely to share, to see where batch and time end up.
_PROBE_BATCH, _PROBE_STEPS = 3, 7


def require_no_mask_of_its_own(rule: Rule, inputs: Any) -> None:
    """Refuse a user's layer whose `compute_mask` may mask steps that the wrapper counts as real."""
    probes = tree.map_structure(lambda x: keras.Input(x.shape[1:], dtype=x.spec.dtype), inputs)
    try:
        made = rule.layer.compute_mask(probes, tree.map_structure(lambda _: None, inputs))
    except (AttributeError, TypeError, ValueError):
        return  # It only transforms a mask that it is given.
    made = [mask for mask in tree.flatten(made) if keras.backend.is_keras_tensor(mask)]
    if made:
        graph = trace_between(probes, made)
        if not true_at_real_steps(graph, inputs).issuperset(map(id, tree.flatten(graph.outputs))):
            rule.refuse(
                "it makes a mask of its own, which may hide steps that the wrapper counts as real",
                "Give MaskZero the `mask_value` that it tests for, or apply it before the wrapper",
            )


class MaskAware(Rule):
    """The layer gets right-padded rows, zeros under the mask, and the mask itself."""

    def plan(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        self.require_time_second()
        timeline = shared_timeline(self, (inputs, args, kwargs))
        x = next(x for x in layouts_in((inputs, args, kwargs)) if x.timeline == timeline)
        steps = x.shape[1] or _PROBE_STEPS
        specs = self.output_spec(inputs, *args, **kwargs)
        require_no_mask_of_its_own(self, inputs)
        known = self._shapes(x.shape[0] or _PROBE_BATCH, steps, inputs, args, kwargs)
        try:
            unknown = self._shapes(x.shape[0], None, inputs, args, kwargs)
            has_time = [shape[1:2] == (None,) for shape in unknown]
            if any(None in shape[2:] for shape in unknown) and None not in x.shape[2:]:
                self.refuse("it moves the time axis", "Keep time on axis 1")
        except (RuntimeError, TypeError):  # The layer needs a fixed number of steps.
            has_time = [len(shape) > 2 and shape[1] == steps for shape in known]

        outputs = []
        for spec, shape, is_sequence in zip(tree.flatten(specs), known, has_time, strict=True):
            expected = (x.shape[0] or _PROBE_BATCH, steps)[: 1 + is_sequence]
            if shape[: len(expected)] != expected:
                self.refuse(
                    "it changes the number of rows or steps",
                    "Apply it outside the wrapper, or add a rule with `keras_prep.rules.register`",
                )
            outputs.append(x.stepwise(spec) if is_sequence else x.pooled(spec))
        return tree.pack_sequence_as(specs, outputs)

    def _shapes(
        self, batch: int | None, steps: int | None, inputs: Any, args: Any, kwargs: Any
    ) -> list[tuple[int | None, ...]]:
        def resized(x: Any) -> Any:
            if not isinstance(x, Layout):
                return x
            leading = (batch, steps) if x.timeline else (batch,)
            return keras.KerasTensor(leading + x.shape[len(leading) :], x.spec.dtype)

        inputs, args, kwargs = tree.map_structure(resized, (inputs, args, kwargs))
        mask = keras.KerasTensor((batch, steps), "bool")
        kwargs["mask"] = tree.map_structure(lambda _: mask, inputs)
        specs = self.layer.compute_output_spec(inputs, *args, **kwargs)
        return [tuple(spec.shape) for spec in tree.flatten(specs)]

    def run(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        def masked(x: Padded) -> Any:
            # Attached too, for the layers inside that it calls without passing the mask.
            return attach_mask(detach_mask(x.zeroed()), x.mask) if x.layout.timeline else x.zeroed()

        mask = tensors_of(inputs, lambda x: x.mask if x.layout.timeline else None)
        inputs, args, kwargs = tensors_of((inputs, args, kwargs), masked)
        return self.stock(inputs, *args, mask=mask, **kwargs)
