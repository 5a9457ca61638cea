"""Eager torch on a CPU, where `where` and boolean reductions cost several times a copy."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from keras_prep.kernels import portable
from keras_prep.typing import Tensor


def _is_plain(*tensors: Tensor) -> bool:
    """Whether these are real CPU tensors, outside any compilation, export or function transform."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing():
        return False
    return all(x.is_cpu and torch.func.debug_unwrap(x) is x for x in tensors)


def _add_at(targets: Tensor, values: Tensor, size: Any) -> Tensor:
    return values.new_zeros(size).scatter_add(0, targets.long(), values)


def known_right_padded(mask: Tensor) -> bool:
    return _is_plain(mask) and not bool((mask[:, 1:] > mask[:, :-1]).any())


_BITS = {2: torch.int16, 4: torch.int32, 8: torch.int64}


class _Clear(torch.autograd.Function):
    """A bitwise `and` runs at the speed of a copy, and erases NaN as a product would not."""

    @staticmethod
    def forward(context: Any, keep: Tensor, x: Tensor) -> Tensor:
        context.keep, bits = keep, _BITS[x.element_size()]
        cleared = torch.empty_like(x)
        torch.bitwise_and(x.view(bits), -keep.to(bits), out=cleared.view(bits))
        return cleared

    @staticmethod
    def backward(context: Any, cotangent: Tensor) -> Any:
        return None, select(context.keep, cotangent)

    @staticmethod
    def jvp(context: Any, _: Any, tangent: Tensor) -> Tensor:
        return select(context.keep, tangent)


def select(keep: Tensor, x: Tensor, fill: float = 0) -> Tensor:
    if not (torch.is_tensor(x) and torch.is_tensor(keep)):
        return portable.select(keep, x, fill)
    # Below this size, the call of a Python function costs more than it saves.
    if fill == 0 and _is_plain(x, keep) and x.is_floating_point() and x.numel() >= 2**15:
        return _Clear.apply(keep, x)
    # Unlike `ops.where`, this keeps double precision.
    return torch.where(keep, x, torch.full((), fill, dtype=x.dtype, device=x.device))


def _copy(table: Tensor, sources: Tensor, keep: Tensor, fill: float) -> Tensor:
    return table.index_select(0, sources).index_fill_(0, (~keep).nonzero()[:, 0], fill)


class _CopyRows(torch.autograd.Function):
    """The gradient of a gather is a slow sum. Rows that are distinct can be gathered back."""

    @staticmethod
    def forward(context: Any, table: Tensor, sources: Tensor, keep: Tensor, fill: float) -> Tensor:
        context.copy = (len(table), sources, keep)
        return _copy(table, sources, keep, fill)

    @staticmethod
    def backward(context: Any, cotangent: Tensor) -> Any:
        size, sources, keep = context.copy
        copies = _add_at(sources, torch.arange(1, len(keep) + 1) * keep, size)
        return _copy_rows(cotangent, (copies - 1).clamp_(min=0), copies > 0), None, None, None

    @staticmethod
    def jvp(context: Any, tangent: Tensor, *_: Any) -> Tensor:
        return _copy_rows(tangent, *context.copy[1:])


def _copy_rows(table: Tensor, sources: Tensor, keep: Tensor, fill: float = 0) -> Tensor:
    if not (table.is_floating_point() and _is_plain(table, keep)):
        return portable.copy_rows(table, sources, keep, fill)
    return _CopyRows.apply(table, sources, keep, fill)


def rows_differ(x: Tensor, value: float) -> Tensor:
    if x.ndim < 3 or not (x.is_floating_point() and x.numel() and _is_plain(x)):
        return portable.rows_differ(x, value)
    features = x.detach().flatten(2)
    return (features.amax(2) != value) | (features.amin(2) != value)


def is_readable(x: Tensor) -> bool:
    is_traced = torch.compiler.is_compiling() or torch.jit.is_tracing()
    return not (is_traced or x.is_meta) and torch.func.debug_unwrap(x) is x


def takes_any_shape(mask: Tensor) -> bool:
    return is_readable(mask)


def true_positions(flags: Tensor) -> Tensor:
    return flags.nonzero()[:, 0]


def gather_rows(table: Tensor, sources: Tensor) -> Tensor:
    return table.index_select(0, sources)


def pool_rows(table: Tensor, rows: Tensor, count: Any, takes_largest: bool) -> Tensor:
    if not takes_largest:
        return table.new_zeros((count, *table.shape[1:])).index_add(0, rows, table)
    runs = table.split(torch.bincount(rows, minlength=count).tolist())
    return torch.stack([run.amax(0) if len(run) else run.sum(0) for run in runs])


def scatter_rows(table: Tensor, targets: Tensor, size: Any, fill: float = 0) -> Tensor:
    start = table.new_full((size + 1, table.shape[1]), fill)
    return start.index_copy_(0, targets.long(), table)[:-1]


def _attention(
    projected: list[Tensor], keys: Tensor, is_causal: bool, drop: Callable[..., Any] | None
) -> Tensor:
    query, key, value = (x.transpose(1, 2) for x in projected)
    fused = torch.nn.functional.scaled_dot_product_attention
    if keys is None and drop is None:
        return fused(query, key, value, is_causal=is_causal).transpose(1, 2)
    bias = None if keys is None else torch.where(keys, 0.0, portable.HIDDEN)[:, None, None]
    if is_causal:
        later = query.new_full((query.shape[2], key.shape[2]), portable.HIDDEN).triu(1)
        bias = later if bias is None else bias + later
    if drop is None:
        y = fused(query, key, value, bias)
    else:
        logits = (query * query.shape[-1] ** -0.5) @ key.transpose(2, 3)
        y = drop((logits if bias is None else logits + bias).softmax(-1)) @ value
    return y.transpose(1, 2)


attention: Callable[..., Tensor] = _attention
# Keras's wrapper of this takes longer than a small matrix product.
reshape = torch.reshape
split_rows = torch.split
is_differentiating = torch.is_grad_enabled
uncompiled = torch.compiler.disable
invert = functools.partial(portable.invert, scatter=_add_at)
move_steps = functools.partial(portable.move_steps, copy=_copy_rows)
