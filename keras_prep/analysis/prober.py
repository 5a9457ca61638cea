"""One run of a model on a made-up batch, which chooses a way for each layer as it meets it."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, TypeVar

import keras
from keras import ops

from keras_prep.analysis.opaque import Examination
from keras_prep.analysis.verification import Verification
from keras_prep.internals.interception import Signal
from keras_prep.internals.layers import is_container, is_stock, operation_name
from keras_prep.kernels import is_differentiating
from keras_prep.padded.batch import Batch
from keras_prep.padded.signals import NoRule, Refusal
from keras_prep.padded.tensor import Padded, padded_in, replacing
from keras_prep.padded.timeline import Accepted, Timeline
from keras_prep.rules.base import has_stock_activation, rule_for
from keras_prep.running.by_length import ByLength
from keras_prep.running.findings import Findings
from keras_prep.running.runner import Runner, Way, has_own_activation

Decision = TypeVar("Decision")
Facts = dict[str, dict[int, Any]]
"""For each thing that the model does with its inputs, the inputs that it does it with.

Under "rounds" are the ids of the layers inside which a length had to fit a stride.
"""


class Retry(Signal):
    """The made-up batch does not suit what has just been learnt.

    Attributes:
        suspect: The layer whose own operations asked for more steps, after it had read a size. It
            may ask for more again however wide the batch is.
    """

    suspect: keras.Layer | None = None
    is_placed = False


class Join(Retry):
    """Two groups of inputs meet step by step."""

    def __init__(self, first: int, second: int) -> None:
        self.roots = first, second


def _join(first: int, second: int) -> None:
    raise Join(first, second)


class ProbeBatch(Batch):
    """A batch with no padding, which writes down what the model needs."""

    def __init__(
        self, rows: int, roots: Any, findings: Findings, facts: Facts, is_fixed: bool
    ) -> None:
        super().__init__(rows, roots, findings.accepted)
        self.findings, self.facts, self.is_fixed = findings, facts, is_fixed
        self.size_reads = self.work = 0
        self.has_lengthened = False
        self.followed: list[keras.Layer] = []

    def _accept(self, root: int, accepted: Accepted | None) -> None:
        if accepted is None:
            raise NoRule
        if accepted == self.accepted.get(root, Accepted()):
            return
        width = self.widths[root]
        if self.is_fixed and accepted.lengthen(width) != width:
            raise NoRule
        self.findings.accepted[root] = accepted
        if accepted.lengthen(width) != width or (
            not self.is_fixed and width < 1.5 * accepted.shortest
        ):
            raise Retry

    def require(self, timeline: Timeline, steps: int) -> None:
        (root,) = timeline.roots
        accepted = self.accepted.get(root, Accepted())
        if timeline.length({root: accepted.shortest}) < steps:
            self._accept(root, accepted.reaching(timeline, steps))

    def make_agree(self, first: Timeline, second: Timeline) -> None:
        if first.source is None or second.source is None:
            raise NoRule
        if first.source != second.source:
            _join(first.source, second.source)
        self.note("rounds", map(id, self.followed))
        self._accept(
            first.source, self.accepted.get(first.source, Accepted()).agreeing(first, second)
        )

    def note(self, fact: str, sources: Iterable[int], value: Any = True) -> None:
        if fact == "size read":
            self.size_reads += 1
        elif fact == "lengthened":
            self.has_lengthened = True
        elif fact == "work":
            self.work += value
        elif not inspect.isfunction(value) or value():
            known = self.facts.setdefault(fact, {})
            news = {
                i: value for i in sources if i not in known or (fact == "ids" and value < known[i])
            }
            known.update(news)
            if news and (fact in ("features", "square") or (fact == "ids" and value < 3)):
                raise Retry

    def forget_roots(self, roots: set[int]) -> None:
        """Undo `new_root` after a way has failed, so that roots are numbered as in a real call."""
        for root in roots:
            del self.roots[root], self.widths[root]
        if roots:
            self._known.clear()

    @property
    def has_read_sizes(self) -> bool:
        """Whether a user's `call` is running, and the number of steps may be known to it."""
        return bool(self.size_reads and self.followed and not is_container(self.followed[-1]))

    def timeline_of_width(self, width: int) -> Timeline | None:
        if not self.has_read_sizes:
            return None  # Only a layer that is verified may have read it.
        width = ops.convert_to_numpy(width) if ops.is_tensor(width) else width
        known = [key[1] for key in self._known if isinstance(key, tuple) and key[0] == "width"]
        found = [
            t
            for t in [*(Timeline((root,)) for root in self.roots), *known]
            if self.width(t) == width
        ]
        return found[0] if found and width > 1 else None


class Prober(Runner):
    """Tries the rule, then following the layer, and then the definition.

    Args:
        forced: The ids of layers that could not be followed in a real call.

    Attributes:
        refusal: The first reason met for giving up on a part.
    """

    batch: ProbeBatch

    def __init__(
        self, batch: ProbeBatch, findings: Findings, training: bool, forced: set[int]
    ) -> None:
        super().__init__(batch, findings, training, is_quiet=True)
        self.forced = forced
        self.refusal: Refusal | None = None
        self.loose = 0
        self.was_differentiating = is_differentiating()

    def remember(self, decide: Callable[[], Decision], *context: Any) -> Decision:
        decision = self.findings.decisions["remembered", self.frames[-1][0], context] = decide()
        return decision

    def timeline_read_as(self, size: Any, *context: Any) -> Timeline | None:
        found = self.batch.timeline_of_width(size)
        self.findings.decisions["read as", self.frames[-1][0], context] = found
        self.findings.needs_front |= found is not None
        return found

    def follow(self, layer: keras.Layer, args: Any, kwargs: Any) -> Any:
        self.batch.followed.append(layer)
        try:
            return super().follow(layer, args, kwargs)
        finally:
            self.batch.followed.pop()

    def require_front(self) -> None:
        self.findings.needs_front = True

    def dispatch(self, operation: keras.Operation, args: Any, kwargs: Any) -> Any:
        if is_differentiating() != self.was_differentiating:  # Inside a custom gradient, on torch.
            raise NoRule
        if isinstance(operation, keras.layers.Embedding):
            for x in padded_in((args, kwargs)):
                self.batch.note("table", x.sources, id(operation))
        try:
            return self._choose(operation, args, kwargs)
        except Retry as retry:
            if not retry.is_placed:
                retry.is_placed = True
                is_own = id(operation) not in self.findings.layers and self.batch.has_read_sizes
                retry.suspect = self.batch.followed[-1] if is_own else None
            raise

    def _choose(self, operation: keras.Operation, args: Any, kwargs: Any) -> Any:
        key = self.key(operation, args, kwargs)
        self._note_fixed_widths(operation, args)
        for way in self._fast_ways(operation, args, kwargs):
            parts, widths = list(self.findings.by_length), dict(self.batch.widths)
            accepted = dict(self.findings.accepted)
            # A layer may take the masks off its arguments.
            arguments = replacing((args, kwargs), _with_mask_as_it_is)
            try:
                outputs = self._checked(way, key, operation, args, kwargs, arguments)
            except (Exception, NoRule):  # Users' code fails on stand-ins in every way.
                pass
            else:
                self.findings.decisions[key] = way
                return outputs
            self.findings.by_length[:] = parts
            self.findings.accepted.clear()
            self.findings.accepted.update(accepted)
            self.batch.forget_roots(set(self.batch.roots) - set(widths))
            for x, before in zip(padded_in((args, kwargs)), padded_in(arguments), strict=True):
                x.keras_mask = before.keras_mask
        return self._by_calling(key, operation, args, kwargs)

    def _note_fixed_widths(self, operation: keras.Operation, args: Any) -> None:
        specs = keras.tree.flatten(getattr(operation, "input_spec", None))
        for spec, x in zip(specs, keras.tree.flatten(args[:1]), strict=False):
            for axis, size in enumerate(getattr(spec, "shape", None) or ()):
                if size is not None and axis in getattr(x, "time_axes", ()):
                    self.findings.fixed_widths[x.timeline(axis)] = size

    def _fast_ways(self, operation: keras.Operation, args: Any, kwargs: Any) -> list[Way]:
        if id(operation) in self.forced:
            return []
        has_time = any(x.time_axes for x in padded_in((args, kwargs)))
        rule = rule_for(operation)
        if rule is not None:
            return [Way.RULE] if has_time or rule.skips_empty_rows else []
        is_simple = is_stock(type(operation)) and not is_container(operation) and not has_time
        return [Way.FOLLOW] if isinstance(operation, keras.Layer) and not is_simple else []

    def _checked(
        self, way: Way, key: Any, operation: Any, args: Any, kwargs: Any, arguments: Any
    ) -> Any:
        reads, loose, widths = self.batch.size_reads, self.loose, dict(self.batch.widths)
        outputs = self.go(way, key, operation, args, kwargs)
        if way is Way.RULE:
            runs_users_code = isinstance(
                operation, keras.layers.Activation
            ) and not has_stock_activation(operation)
            is_known = not (
                getattr(rule_for(operation), "is_verified", False)
                or runs_users_code
                or has_own_activation(operation)
            )
        else:
            is_known = is_container(operation) and self.loose == loose
        if is_known:
            return outputs
        reads_sizes = self.batch.size_reads > reads
        if reads_sizes:
            self.require_front()

        def follow(batch: Batch, arguments: Any) -> Any:
            return Runner(batch, self.findings, self.training, is_quiet=True).go(
                way, key, operation, *arguments
            )

        verification = Verification(operation, arguments, follow, widths, self.training)
        # A layer that pads to a multiple by itself only seems to need one remainder.
        seems_to_round = reads_sizes and id(operation) in self.batch.facts.get("rounds", ())
        if seems_to_round and verification.takes_other_lengths():
            retry = Retry()
            retry.suspect, retry.is_placed = operation, True
            raise retry
        if not verification.passes(reads_sizes) or (
            verification.is_loose and len(self.frames) == 1
        ):
            raise NoRule
        self.loose = loose + verification.is_loose
        return outputs

    def _by_calling(self, key: Any, operation: keras.Operation, args: Any, kwargs: Any) -> Any:
        try:
            way = Examination(
                operation, (args, kwargs), self.training, _join, self.batch.is_fixed
            ).way()
        except Refusal as refusal:  # A part around it may still have an answer row by row.
            is_named = self.refusal is not None and isinstance(self.refusal.part, keras.Layer)
            if self.refusal is None or not (is_named or is_container(operation)):
                self.refusal = refusal
            raise NoRule from None
        if isinstance(way, ByLength):
            inside = self.batch.followed[-1] if self.batch.followed else operation
            is_step = id(operation) not in self.findings.layers and not is_container(inside)
            holder = inside if is_step else operation
            way = replace(way, holder=holder, operation=operation_name(operation))
            self.findings.by_length.append(way.holder)
        self.findings.decisions[key] = way
        if any(x.time_axes for x in padded_in((args, kwargs))):
            self.require_front()
        return self.go(way, key, operation, args, kwargs)


def _with_mask_as_it_is(x: Padded) -> Padded:
    copy = x.alias()
    copy.keras_mask = x.keras_mask
    return copy
