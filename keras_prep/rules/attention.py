"""Attention, which must not attend to padding. One input means self-attention."""

from typing import Any

from keras import layers, ops, tree

from keras_prep import masks
from keras_prep.rules.base import Rule, register
from keras_prep.rules.stepwise import shared_timeline
from keras_prep.rules.values import Layout, Padded
from keras_prep.typing import Tensor


def _operands(query: Any, value: Any, key: Any) -> list[Any]:
    """[query, value] or [query, value, key], however they were passed."""
    operands = [x for x in tree.flatten([query, value, key]) if x is not None]
    return operands * 2 if len(operands) == 1 else operands


@register(layers.MultiHeadAttention, layers.GroupQueryAttention)
class MultiHeadAttention(Rule):
    def plan(
        self,
        query: Any,
        value: Any = None,
        key: Any = None,
        use_causal_mask: bool = False,
        return_attention_scores: bool = False,
    ) -> Layout:
        query, *memory = operands = _operands(query, value, key)
        if return_attention_scores:
            self.refuse("its scores have two time axes", "Leave `return_attention_scores` out")
        if any(x.rank != 3 for x in operands):
            self.refuse("its inputs are not all of rank 3", "Give it (batch, time, features)")
        if len({x.timeline is None for x in memory}) > 1:
            self.refuse("only one of its key and value is a sequence", "Give them the same steps")
        if memory[0].timeline:
            shared_timeline(self, memory)
        output: Layout = query.stepwise(self.output_spec(*self.arguments(operands)))
        return output

    def run(self, query: Any, value: Any = None, key: Any = None, **kwargs: Any) -> Tensor:
        operands: list[Padded] = _operands(query, value, key)
        finite = {x: x.finite() for x in dict.fromkeys(operands)}
        memory = [x for x in operands[1:] if x.layout.timeline]
        if memory:
            mask = max(memory, key=lambda x: x.layout.steps.shortest).mask
            # An empty row attends to its first step, as a softmax over nothing can be NaN.
            kwargs |= self.mask_argument(ops.logical_or(mask, ops.equal(masks.positions(mask), 0)))
        output = self.stock(*self.arguments([finite[x] for x in operands]), **kwargs)
        if memory and memory[0].layout.timeline != operands[0].layout.timeline:
            return masks.clear(output, ops.any(mask, axis=1))
        return output

    def arguments(self, operands: list[Any]) -> list[Any]:
        return operands

    def mask_argument(self, mask: Tensor) -> dict[str, Any]:
        return {"value_mask": mask}


@register(layers.Attention, layers.AdditiveAttention)
class Attention(MultiHeadAttention):
    def arguments(self, operands: list[Any]) -> list[Any]:
        return [operands]

    def mask_argument(self, mask: Tensor) -> dict[str, Any]:
        return {"mask": [None, mask]}
