"""Sums of products, which may run over time, as in attention written by hand."""

import functools
import math
import re
import string
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from keras import layers, ops

from keras_prep.padded.signals import NoRule
from keras_prep.padded.tensor import (
    Axis,
    Fill,
    Padded,
    Rows,
    combined,
    merge_axes,
    padded_in,
    replacing,
)
from keras_prep.padded.timeline import Timeline
from keras_prep.rules.base import Rule, register
from keras_prep.rules.stepwise import packs
from keras_prep.typing import Tensor

_LETTERS = string.ascii_letters


def _rank(x: Any) -> int:
    return len(x.shape)


@functools.lru_cache(maxsize=256)
def _spelled_out(equation: str, ranks: tuple[int, ...]) -> tuple[list[str], str]:
    """The letters of each operand and of the result, with digits in place of an ellipsis."""
    given, arrow, result = equation.replace(" ", "").partition("->")
    terms = given.split(",")
    elided = [rank + 3 - len(t) if "..." in t else 0 for t, rank in zip(terms, ranks, strict=True)]
    digits = string.digits[: max(elided)]
    if not arrow:
        once = [letter for letter in re.findall(r"\w", given) if given.count(letter) == 1]
        result = "..." + "".join(sorted(once))
    terms = [
        t.replace("...", digits[len(digits) - n :]) for t, n in zip(terms, elided, strict=True)
    ]
    return terms, result.replace("...", digits)


class Product(Rule):
    needs_front = False
    skips_empty_rows = True

    def contract(
        self, equation: str, operands: Sequence[Any], compute: Callable[..., Any]
    ) -> Padded:
        """`compute(*operands)`, which pairs and sums axes as this `einsum` equation does."""
        terms, result = _spelled_out(equation, tuple(map(_rank, operands)))
        uses: dict[str, list[Axis]] = defaultdict(list)
        for term, x in zip(terms, operands, strict=True):
            for i, letter in enumerate(term):
                uses[letter].append(x.axes[i] if isinstance(x, Padded) else None)
        meanings = {letter: merge_axes(self.batch, axes) for letter, axes in uses.items()}
        padded, axes = padded_in(operands), [meanings[letter] for letter in result]
        if sum(isinstance(meaning, Rows) for meaning in meanings.values()) > 1:
            raise NoRule
        times = {letter for letter, meaning in meanings.items() if isinstance(meaning, Timeline)}
        if any(None in uses[letter] for letter in times):
            self.site.require_front()
        elif len(padded) == 1 and tuple(axes[:2]) == padded[0].axes[:2]:
            work = sum(
                math.prod(x.shape)
                for x in operands
                if not isinstance(x, Padded) and None not in x.shape
            )
            if len(uses[result[0]]) == 1 and packs(padded[0], work, self.layer):
                return padded[0].from_table(
                    padded[0].on_table(lambda row: compute(*replacing(operands, lambda _: row)))
                )

        summed = times - set(result)
        if summed:
            self.batch.note("pooled", padded[0].roots)

        def prepare(x: Any, term: str) -> Tensor:
            if not isinstance(x, Padded):
                return x
            is_pooled = not x.time_axes and len(padded) > 1
            return x.zeroed() if is_pooled or summed & set(term) else x.finite()

        values = compute(*map(prepare, operands, terms))
        return combined(padded, axes, values, fill=Fill.FINITE)


@register("Einsum")
class Einsum(Product):
    def run(self, *operands: Any, **kwargs: Any) -> Padded:
        return self.contract(self.layer.subscripts, operands, lambda *xs: self.stock(*xs, **kwargs))


@register("Matmul")
class Matmul(Product):
    def run(self, x1: Any, x2: Any) -> Padded:
        rows, columns = "i" * (_rank(x1) > 1), "k" * (_rank(x2) > 1)
        return self.contract(f"...{rows}j,...j{columns}->...{rows}{columns}", [x1, x2], self.stock)


def _pairing(
    ranks: Sequence[int], first: Sequence[int], second: Sequence[int], shared: int = 0
) -> str:
    """The equation that sums these pairs of axes, and keeps `shared` leading axes in step."""
    left, right = list(_LETTERS[: ranks[0]]), list(_LETTERS[26 : 26 + ranks[1]])
    for i, j in (*zip(first, second, strict=True), *((k, k) for k in range(shared))):
        right[j] = left[i]
    kept = left[:shared] + [c for c in left + right if (left + right).count(c) == 1]
    return f"{''.join(left)},{''.join(right)}->{''.join(kept)}"


@register("Dot", "Tensordot")
class Dot(Product):
    def run(self, x1: Any, x2: Any) -> Padded:
        axes = getattr(self.layer, "axes", (-1, -min(_rank(x2), 2)))
        if isinstance(axes, int):
            axes = (range(-axes, 0), range(axes))
        first, second = (np.atleast_1d(each).tolist() for each in axes)
        return self.contract(_pairing((_rank(x1), _rank(x2)), first, second), [x1, x2], self.stock)


@register(layers.Dot)
class BatchDot(Product):
    def run(self, inputs: Any) -> Any:
        first, second = np.broadcast_to(self.layer.axes, 2).tolist()
        equation = _pairing(list(map(_rank, inputs)), [first], [second], shared=1)
        if not equation.endswith("->a"):
            return self.contract(equation, inputs, lambda *xs: self.stock(list(xs)))
        # The layer gives one number as a vector of one.
        return ops.expand_dims(
            self.contract(equation, inputs, lambda *xs: self.stock(list(xs))[:, 0]), 1
        )


@register(layers.EinsumDense)
class EinsumDense(Product):
    def run(self, inputs: Padded, **kwargs: Any) -> Padded:
        kernel = np.broadcast_to(0, self.layer.kernel.shape)
        equation = self.layer.equation
        (letters, _), result = _spelled_out(equation, (inputs.ndim, kernel.ndim))
        weighted = {
            *equation.split(",")[1].split("->")[0],
            *(self.layer.bias_axes or ""),
            result[-1],
        }
        if any(
            axis is not None and c in weighted for c, axis in zip(letters, inputs.axes, strict=True)
        ):
            raise NoRule
        return self.contract(equation, [inputs, kernel], lambda x, _: self.stock(x, **kwargs))
