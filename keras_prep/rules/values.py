"""What rules work on: a `Layout` when the wrapper is built, and a `Padded` when it is called."""

import enum
import functools
from dataclasses import dataclass, replace
from typing import Any

import keras
from keras import ops, tree

from keras_prep import masks
from keras_prep.rules.timeline import Resize, Timeline
from keras_prep.typing import Shape, Tensor


@dataclass(frozen=True, eq=False)
class Layout:
    """What is known of a tensor before there is data.

    Attributes:
        spec: Its shape and dtype.
        timeline: The steps on axis 1, or None if it has no time axis.
        origins: A row is empty when it is empty on all of these. With none, no row is.
        padded_with: `(mask_value,)` for the wrapper's own input, which has no real step like that.
        is_distribution: Whether it comes from a softmax activation.
    """

    spec: keras.KerasTensor
    timeline: Timeline | None = None
    origins: frozenset[Timeline] = frozenset()
    padded_with: tuple[float, ...] = ()
    is_distribution: bool = False

    @classmethod
    def sequence(cls, spec: keras.KerasTensor, timeline: Timeline) -> "Layout":
        return cls(spec, timeline, frozenset([timeline]))

    @property
    def shape(self) -> Shape:
        return tuple(self.spec.shape)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def steps(self) -> Timeline:
        assert self.timeline is not None, "The tensor has no time axis."
        return self.timeline

    @property
    def is_flat(self) -> bool:
        return self.timeline is not None and self.timeline.flat and self.rank == 2

    @property
    def shows_mask(self) -> bool:
        # The layers after a Flatten take its output for features.
        return self.timeline is not None and not self.is_flat

    def stepwise(self, spec: keras.KerasTensor) -> "Layout":
        """An output with one step for each of these."""
        return replace(self, spec=spec, padded_with=(), is_distribution=False)

    def pooled(self, spec: keras.KerasTensor) -> "Layout":
        """An output with no time axis."""
        return Layout(spec, None, self.origins)

    def resized(self, spec: keras.KerasTensor, resize: Resize) -> "Layout":
        """An output with another number of steps. That number is not taken from `spec`."""
        steps = 0 if self.shape[1] is None else resize(self.shape[1])
        return Layout.sequence(
            with_steps(spec, steps if steps > 0 else None), self.steps.resized(resize)
        )

    def with_any_length(self) -> "Layout":
        return self if self.timeline is None else replace(self, spec=with_steps(self.spec, None))


def with_steps(spec: keras.KerasTensor, steps: int | None) -> keras.KerasTensor:
    return keras.KerasTensor((spec.shape[0], steps, *spec.shape[2:]), spec.dtype)


def layouts_in(structure: Any) -> list[Layout]:
    return [leaf for leaf in tree.flatten(structure) if isinstance(leaf, Layout)]


def specs_of(structure: Any) -> Any:
    return tree.map_structure(lambda x: x.spec if isinstance(x, Layout) else x, structure)


class Fill(enum.Enum):
    """What a tensor holds under its mask: `ZEROS`, `FINITE` values, or `ANYTHING`.

    Knowing it saves clearing the padding at every layer.
    """

    ZEROS = enum.auto()
    FINITE = enum.auto()
    ANYTHING = enum.auto()


class Masks:
    """The masks of one call, each worked out once from those of the inputs."""

    def __init__(self, sources: list[Tensor]) -> None:
        self._sources = sources
        self._known: dict[Any, Tensor] = {}

    def of_steps(self, timeline: Timeline) -> Tensor:
        source = self._sources[timeline.source]
        if timeline.resizes and timeline not in self._known:
            self._known[timeline] = timeline.mask(source, ops.shape(source)[1])
        return self._known[timeline] if timeline.resizes else source

    def fitted(self, x: Tensor, timeline: Timeline | None) -> Tensor:
        if timeline is None or not timeline.resizes:
            return x
        return timeline.fitted(x, self._sources[timeline.source].shape[1])

    def of_rows(self, origins: frozenset[Timeline]) -> Tensor:
        if origins and origins not in self._known:
            rows = [ops.any(self.of_steps(t), axis=1) for t in sorted(origins, key=repr)]
            self._known[origins] = functools.reduce(ops.logical_or, rows)
        return self._known.get(origins)


@dataclass(frozen=True, eq=False)
class Padded:
    """A tensor with its padding. `values` is raw: rules mostly take `zeroed()` or `finite()`."""

    values: Tensor
    layout: Layout
    masks: Masks
    fill: Fill = Fill.ANYTHING

    @property
    def mask(self) -> Tensor:
        """(batch, time) for a sequence. Otherwise (batch,), or None if no row can be empty."""
        if self.layout.timeline is None:
            return self.masks.of_rows(self.layout.origins)
        return self.masks.of_steps(self.layout.timeline)

    def filled(self, value: float) -> Tensor:
        """The values, with `value` under the mask."""
        return self.values if self.mask is None else masks.clear(self.values, self.mask, fill=value)

    def zeroed(self) -> Tensor:
        """The values, with zeros under the mask."""
        return self.values if self.fill is Fill.ZEROS else self.filled(0)

    def finite(self) -> Tensor:
        """The values, with nothing under the mask that a zero gradient would turn into NaN."""
        return self.filled(0) if self.fill is Fill.ANYTHING else self.values


def tensors_of(structure: Any, take: Any) -> Any:
    """Replace each `Padded` by `take(padded)`."""
    return tree.map_structure(lambda x: take(x) if isinstance(x, Padded) else x, structure)
