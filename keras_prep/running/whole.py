"""Calling a part on the whole batch at once, where no row has a padded step."""

from dataclasses import dataclass
from typing import Any

import keras
from keras import tree

from keras_prep.internals.attachments import detach_mask, mask_of, moved, with_mask
from keras_prep.internals.layers import forward
from keras_prep.padded.tensor import Axis, Padded, combined, origins_of, padded_in, replacing
from keras_prep.typing import Tensor


def real_arguments(arguments: Any, values: Any) -> Any:
    """`arguments` with `values(x)` in place of each `Padded`, under the model's own mask."""

    def real(x: Padded) -> Tensor:
        mask = x.keras_mask
        return with_mask(values(x), values(mask) if isinstance(mask, Padded) else mask)

    return replacing(arguments, real)


def with_masks(results: Any) -> list[Tensor]:
    """Each result, followed by its Keras mask or None."""
    return [z for y in tree.flatten(results) for z in (y, None if y is None else mask_of(y))]


def assembled(structure: Any, flat: list[Any]) -> Any:
    """Undo `with_masks`, for `Padded` results."""
    for y, mask in zip(flat[::2], flat[1::2], strict=True):
        if isinstance(y, Padded):
            y.keras_mask = mask
    return tree.pack_sequence_as(structure, flat[::2])


@dataclass(frozen=True)
class Whole:
    """The way for a part whose inputs have no time axis, or take one length only.

    Attributes:
        axes: What the axes of each of `with_masks(outputs)` mean. None where it has no rows.
    """

    axes: list[tuple[Axis, ...] | None]

    def run(self, part: keras.Operation, args: Any, kwargs: Any, training: bool | None) -> Any:
        operands = padded_in((args, kwargs))
        origins = origins_of(operands)

        def values(x: Padded) -> Tensor:
            # An empty row's result counts as zeros beside another input's.
            return x.benign() if x.origins == origins else x.zeroed()

        args, kwargs = real_arguments((args, kwargs), values)
        results = forward(part, *args, **kwargs)
        flat = with_masks(results)
        for i, (y, axes) in enumerate(zip(flat, self.axes, strict=True)):
            if y is not None and axes is not None:
                flat[i] = combined(
                    operands, axes, y if i % 2 or flat[i + 1] is None else moved(y, detach_mask)
                )
        return assembled(results, flat)
