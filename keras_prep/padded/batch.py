"""The lengths and masks of one call, each worked out once from those of the inputs."""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import keras
from keras import ops

from keras_prep import masks
from keras_prep.packing import Packing
from keras_prep.padded.signals import NoRule
from keras_prep.padded.timeline import Accepted, Timeline, always_agree
from keras_prep.typing import Tensor

Origins = frozenset[Timeline] | None
"""A row is empty when it is empty on all of these timelines. With None, no row is."""


class Batch:
    """What the tensors of one call share.

    Args:
        rows: The number of rows.
        roots: The (batch, time) mask of each root.
        accepted: The lengths that the model takes, for each root that limits them.
        at_front: Whether each row's real steps come first. Only some rules can do without.

    Attributes:
        handle: Runs a layer or operation on this batch's tensors.
        packs: Whether costly layers should run on the real steps alone.
    """

    handle: Callable[[keras.Operation, Any, Any], Any]

    def __init__(
        self,
        rows: Any,
        roots: Mapping[int, Tensor],
        accepted: Mapping[int, Accepted],
        at_front: bool = True,
    ) -> None:
        self.rows, self.roots, self.accepted, self.at_front = rows, dict(roots), accepted, at_front
        self.widths = {root: ops.shape(mask)[1] for root, mask in roots.items()}
        self.parents: dict[int, int | None] = {}
        self.packs = False
        self._known: dict[Any, Any] = {}

    def _once(self, key: Any, compute: Callable[[], Any]) -> Any:
        if key not in self._known:
            self._known[key] = compute()
        return self._known[key]

    def close(self) -> None:
        """Let go of the call's tensors now, not when the garbage collector next runs."""
        self._known.clear()
        vars(self).pop("handle", None)

    def new_root(self, mask: Tensor, parent: Timeline) -> Timeline:
        """A timeline for the steps in `mask`, which no formula gives."""
        root = min(0, *self.roots) - 1
        self.roots[root], self.widths[root] = mask, ops.shape(mask)[1]
        self.parents[root] = self.parents.get(parent.roots[0], parent.source)
        return Timeline((root,))

    def width(self, timeline: Timeline) -> Any:
        """The size of an axis on this timeline, padding included."""
        return self._once(("width", timeline), lambda: timeline.length(self.widths))

    def lengths(self, timeline: Timeline) -> Tensor:
        """The number of real steps in each row."""

        def compute() -> Tensor:
            if timeline == Timeline(timeline.roots[:1]):
                return masks.lengths(self.roots[timeline.roots[0]])
            roots = {root: self.lengths(Timeline((root,))) for root in timeline.roots}
            return ops.where(sum(roots.values()) > 0, timeline.length(roots), 0)

        return self._once(("lengths", timeline), compute)

    def mask(self, timeline: Timeline) -> Tensor:
        """(batch, width): which steps are real."""
        if not timeline.resizes and timeline.parts == timeline.roots[:1]:
            return self.roots[timeline.roots[0]]
        return self._once(
            ("mask", timeline),
            lambda: masks.from_lengths(self.lengths(timeline), self.width(timeline)),
        )

    def live(self, origins: Origins) -> Tensor:
        """(batch,): which rows are not empty. None if no row can be."""
        if not origins:
            return None
        each = (self.lengths(timeline) > 0 for timeline in sorted(origins, key=repr))
        return self._once(origins, lambda: functools.reduce(ops.logical_or, each))

    def packing(self, timeline: Timeline) -> Packing:
        """Where the real steps are when they are laid end to end."""
        found: Packing = self._once(("packing", timeline), lambda: Packing(self.mask(timeline)))
        return found

    def agree(self, first: Timeline, second: Timeline) -> bool:
        """Whether two timelines have one length for every row that the model takes."""
        if first.parts == second.parts and first.resizes == second.resizes:
            return True
        accepted = tuple(self.accepted.get(root, Accepted()) for root in first.roots)
        return always_agree(first, second, accepted)

    def shared(self, timelines: Iterable[Timeline]) -> Timeline:
        """The timeline of axes that meet step by step."""
        first, *others = dict.fromkeys(timelines)
        for other in others:
            if not self.agree(first, other):
                self.make_agree(first, other)
        return min([first, *others], key=lambda t: (t.backwards, t.flat, len(t.resizes)))

    # The analysis overrides what follows, to learn what the model needs.

    def make_agree(self, first: Timeline, second: Timeline) -> None:
        """Two timelines meet that may differ."""
        raise NoRule

    def require(self, timeline: Timeline, steps: int) -> None:
        """A row has no answer unless it has that many steps on a timeline of one input."""

    def note(self, fact: str, sources: Iterable[int], value: Any = True) -> None:
        """The model does something that tells what these inputs are.

        A function as the `value` says whether it does, and is called in the analysis alone.
        """

    def timeline_of_width(self, width: int) -> Timeline | None:
        """The timeline that a size was read from, if it was."""
        return None
