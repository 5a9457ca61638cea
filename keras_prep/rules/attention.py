"""Attention, which must not attend to padding."""

import functools
from collections.abc import Sequence
from typing import Any

from keras import layers, ops, tree

from keras_prep import masks
from keras_prep.internals.layers import (
    attend,
    attention_dropout,
    attention_mask,
    has_gate,
    sliding_window,
    sublayers,
)
from keras_prep.kernels import attention, is_differentiating, select
from keras_prep.padded.signals import NoRule
from keras_prep.padded.tensor import (
    Axis,
    Fill,
    Padded,
    broadcast_axes,
    combined,
    merge_axes,
    padded_in,
    replacing,
    unless_all_true,
)
from keras_prep.padded.timeline import Timeline
from keras_prep.rules.base import Rule, register
from keras_prep.rules.reductions import mean, widened
from keras_prep.typing import Tensor


def _averaged_over_padding(values: Tensor, keys: Tensor) -> Tensor:
    """A query that may attend to nothing averages all values, so padding holds their average."""
    real = masks.expand(keys, len(values.shape))
    average = mean(widened(select(real, values)), real, (1,))
    return ops.where(real, values, ops.cast(average, values.dtype))


class _Attention(Rule):
    is_random = True

    def operands(self, *given: Any, rank: int = 3) -> list[Padded]:
        """Query, value and key, each (batch, time or a fixed size, features...)."""
        operands = list(map(self.as_padded, given))
        for x in operands:
            if x.ndim != rank or x.rows_axis or any(axis is not None for axis in x.axes[2:]):
                raise NoRule
            self.batch.note("sequence", x.roots)
        self.query, self.value = operands[:2]
        self.rows = merge_axes(
            self.batch, (x.axes[0] for x in operands if x.origins != frozenset())
        )
        self.memory = merge_axes(self.batch, (x.axes[1] for x in operands[1:]))
        if isinstance(self.memory, Timeline):
            if self.value.axes[1] is None:
                raise NoRule
            self.value.at_least(1, 1)
        return operands

    def own_mask(self, mask: Any, axes: Sequence[Axis]) -> Any:
        """A mask whose axes meet these, as a real tensor. None if it hides nothing."""
        if not isinstance(mask, Padded):
            return mask
        mask.note_as_mask()
        if mask.ndim == len(axes) + 1:  # It has an axis for the heads.
            axes = (axes[0], None, *axes[1:])
        broadcast_axes(self.batch, [mask.axes, axes], len(axes))
        if mask.ndim > 2 and mask.axes[-1] is None and mask.shape[-1] != 1 and axes[-1]:
            self.batch.note("square", mask.sources)
        return None if unless_all_true(mask) is None else mask.values

    @property
    def keys(self) -> Tensor:
        """(batch, keys): which keys are real. None if the keys are no sequence."""
        return None if self.memory is None else masks.with_a_first_step(self.value.step_mask(1))

    def output(self, operands: list[Padded], y: Tensor) -> Any:
        """The result at each query, which is zeros where there is no key."""
        axes = (self.rows, self.query.axes[1], *[None] * (len(y.shape) - 2))
        return self.without_keyless(combined(operands, axes, y, fill=Fill.FINITE))

    def without_keyless(self, y: Padded) -> Any:
        if self.memory is None or self.memory == self.query.axes[1]:
            return y
        has_keys = masks.expand(self.value.lengths(1) > 0, y.ndim)
        return ops.where(
            Padded(self.batch, (y.rows, *[None] * (y.ndim - 1)), has_keys, origins=frozenset()),
            y,
            0,
        )

    def scores(self, operands: list[Padded], scores: Tensor) -> Padded:
        heads = [None] * (len(scores.shape) - 3)
        return combined(operands, (self.rows, *heads, self.query.axes[1], self.memory), scores)


@register(layers.GroupQueryAttention)
class GroupQueryAttention(_Attention):
    def run(
        self,
        query: Any,
        value: Any,
        key: Any = None,
        query_mask: Any = None,
        value_mask: Any = None,
        key_mask: Any = None,
        attention_mask: Any = None,
        return_attention_scores: bool = False,
        training: bool | None = None,
        use_causal_mask: bool = False,
    ) -> Any:
        operands = self.operands(query, value, value if key is None else key)
        queries, rows = self.query.axes[1], self.rows
        own = {
            "query_mask": self.own_mask(self.query_mask(query, query_mask), (rows, queries)),
            "value_mask": self.own_mask(value_mask, (rows, self.memory)),
            "key_mask": self.own_mask(key_mask, (rows, self.memory)),
            "attention_mask": self.own_mask(attention_mask, (rows, queries, self.memory)),
        }
        self.own = {name: mask for name, mask in own.items() if mask is not None}
        self.may_hide_all = bool(self.own) or sliding_window(self.layer) is not None
        self.training, self.is_causal = training, use_causal_mask
        y, scores = self.attend(operands, return_attention_scores)
        return (y, self.scores(operands, scores)) if return_attention_scores else y

    def query_mask(self, query: Any, given: Any) -> Any:
        return given

    def attend(self, operands: list[Padded], with_scores: bool) -> tuple[Padded, Tensor]:
        if any(part.activity_regularizer for part in sublayers(self.layer)[1:]):
            raise NoRule
        query, value, key = (x.finite() for x in operands)
        own, keys = dict(self.own), self.keys
        if keys is not None:
            own["value_mask"] = masks.both(keys, own.get("value_mask"))
            value = _averaged_over_padding(value, keys) if self.may_hide_all else value
        results = self.stock(
            query,
            value,
            key,
            **own,
            return_attention_scores=with_scores,
            training=self.training,
            use_causal_mask=self.is_causal,
        )
        y, scores = results if with_scores else (results, None)
        return self.output(operands, y), scores


@register(layers.MultiHeadAttention)
class MultiHeadAttention(GroupQueryAttention):
    """The projections are layers with rules, so this runs only what lies between them."""

    def query_mask(self, query: Any, given: Any) -> Any:
        return getattr(query, "keras_mask", None)  # The stock layer ignores the argument.

    def run(self, query: Any, value: Any, key: Any = None, *args: Any, **kwargs: Any) -> Any:
        kept = self.query_mask(query, None)
        results = super().run(query, value, key, *args, **kwargs)
        for x in padded_in([query, value, key]):  # As the stock layer does.
            x.keras_mask = None
        tree.flatten(results)[0].keras_mask = kept
        return results

    def attend(self, operands: list[Padded], with_scores: bool) -> tuple[Padded, Tensor]:
        layer = self.layer
        if has_gate(layer):
            return super().attend(operands, with_scores)
        query, value, key = (x.alias() for x in operands)
        projected = [layer.query_dense(query), layer.key_dense(key), layer.value_dense(value)]
        if all(x.is_packed for x in projected) and not with_scores:
            y, scores = self._in_groups(projected), None
        else:
            values, scores = self._core(
                [x.finite() for x in projected], self.keys, self.own, with_scores
            )
            y = combined(operands, (self.rows, query.axes[1], None, None), values, fill=Fill.FINITE)
        return self.without_keyless(layer.output_dense(y)), scores

    def _core(
        self, projected: list[Tensor], keys: Tensor, own: dict[str, Tensor], with_scores: bool
    ) -> tuple[Tensor, Tensor]:
        query, key, value = projected
        if not (self.may_hide_all or with_scores) and self.layer.compute_dtype == "float32":
            if self.is_causal and self.memory == self.query.axes[1]:
                keys = None  # All that comes before a real step is real.
            # A fused kernel has no dropout, and no second derivative.
            is_fused = not (self.layer.dropout and (self.training or is_differentiating()))
            drop = functools.partial(attention_dropout(self.layer), training=self.training)
            return attention(projected, keys, self.is_causal, None if is_fused else drop), None
        keys = None if keys is None else masks.with_a_first_step(keys)
        mask = attention_mask(self.layer, query, value, **own, use_causal_mask=self.is_causal)
        if keys is not None:
            rank = 3 if mask is None else max(len(mask.shape), 3)
            mask = masks.both(mask, masks.expand(keys, rank, rank - 1))
            value = _averaged_over_padding(value, keys) if self.may_hide_all else value
        return attend(self.layer, [query, key, value], mask, self.training, with_scores)

    def _in_groups(self, projected: list[Padded]) -> Padded:
        """Attend within groups of rows of like length, each cut to its longest."""
        query, key, _ = projected

        def on_block(block: list[Tensor], rows: Tensor, keys: Tensor) -> Tensor:
            widths = [ops.shape(x)[1] for x in block[:2]]
            own = {name: _cut(name, mask, rows, *widths) for name, mask in self.own.items()}
            return self._core(block, keys, own, False)[0]

        tables = [x.table for x in projected]
        random = self.layer if self.training else None
        table = query.packing.attend(key.packing, tables, on_block, random)
        return combined(projected, query.axes, table=table)


def _cut(name: str, mask: Tensor, rows: Tensor, queries: Any, keys: Any) -> Tensor:
    """The part of one of the model's masks that goes with a group."""
    if name != "attention_mask":
        return ops.take(mask[:, : queries if name == "query_mask" else keys], rows, axis=0)
    mask = mask[..., :queries, :keys]
    return mask if len(mask.shape) < 3 else ops.take(mask, rows % ops.shape(mask)[0], axis=0)


@register(layers.Attention, layers.AdditiveAttention)
class Attention(_Attention):
    def run(self, inputs: Any, mask: Any = None, **kwargs: Any) -> Any:
        operands = self.operands(*inputs)
        query_mask, value_mask = (mask or [None, None])[:2]
        query_mask = self.own_mask(query_mask, (self.rows, self.query.axes[1]))
        value_mask = self.own_mask(value_mask, (self.rows, self.memory))
        values, keys = [x.finite() for x in operands], self.keys
        if value_mask is not None and keys is not None:
            values = [values[0], _averaged_over_padding(values[1], keys), values[-1]]
        results = self.stock(values, mask=[query_mask, masks.both(keys, value_mask)], **kwargs)
        if isinstance(results, tuple):
            return self.output(operands, results[0]), self.scores(operands, results[1])
        return self.output(operands, results)


@register("DotProductAttention")
class DotProductAttention(_Attention):
    def run(
        self,
        query: Any,
        key: Any,
        value: Any,
        bias: Any = None,
        mask: Any = None,
        scale: Any = None,
    ) -> Any:
        operands = self.operands(query, value, key, rank=4)
        axes = (self.rows, None, self.query.axes[1], self.memory)
        own, keys = self.own_mask(mask, axes), self.keys
        if isinstance(bias, Padded):
            broadcast_axes(self.batch, [bias.axes, axes], 4)
        query, value, key = (x.finite() for x in operands)
        if keys is not None:
            value = value if own is None else _averaged_over_padding(value, keys)
            keys = masks.expand(keys, 4, 3)
        mask = masks.both(keys, None if own is None else ops.cast(own, "bool"))
        bias = replacing(bias, Padded.finite)
        if bias is not None and mask is not None:  # Torch takes one of the two.
            bias, mask = ops.where(mask, bias, ops.cast(float("-inf"), bias.dtype)), None
        return self.output(
            operands, self.stock(query, key, value, bias=bias, mask=mask, scale=scale)
        )
