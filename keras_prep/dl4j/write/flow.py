"""What stands for a Keras tensor while a model is written."""

from dataclasses import dataclass
from typing import Any

from keras_prep.typing import Shape

Json = dict[str, Any]


class Refusal(Exception):
    """DL4J cannot compute what a layer computes. The message completes "Layer: "."""


@dataclass(frozen=True, eq=False)
class Flow:
    """The output of a DL4J vertex, after some preprocessors that the next vertex will apply.

    Attributes:
        vertex: The name of the vertex or network input.
        shape: The shape of the Keras tensor.
        axes: For each axis of DL4J's array, the axis of the Keras tensor.
        pending: The preprocessors.
        batches: Its number of rows, in batches of the network's input; 0 if they are steps.
        mask: Its Keras mask.
        rows: The same values with time folded into the batch, if they were made that way.
        logits: The input and the JSON of the activation that made it.
        loose: A flow that is the same at real steps and cheaper, with the value that only its
            padded steps hold, if there is one.
        obstacle: Why no vertex can read it.
    """

    vertex: str
    shape: Shape
    axes: tuple[int, ...]
    pending: tuple[Json, ...] = ()
    batches: float = 1
    mask: "Mask | None" = None
    rows: "Flow | None" = None
    logits: "tuple[Flow, Json] | None" = None
    loose: "tuple[Flow, float | None] | None" = None
    obstacle: str | None = None

    @classmethod
    def plain(cls, vertex: str, shape: Shape, **fields: Any) -> "Flow":
        return cls(vertex, tuple(shape), tuple(range(len(shape))), **fields)

    @property
    def rank(self) -> int:
        return len(self.shape)

    def then(
        self, *preprocessors: Json, shape: Shape | None = None, axes: Any = None, **fields: Any
    ) -> "Flow":
        """This after some preprocessors. With a new `shape`, the axes are Keras's unless given."""
        axes = axes or (self.axes if shape is None else range(len(shape)))
        fields = {"batches": self.batches, "obstacle": self.obstacle, **fields}
        pending = (*self.pending, *preprocessors)
        return Flow(self.vertex, tuple(shape or self.shape), tuple(axes), pending, **fields)

    def transposed(self, order: Any) -> "Flow":
        """The Keras tensor with its axes in a new order, which moves nothing in DL4J."""
        order = list(map(int, order))
        shape = tuple(self.shape[axis] for axis in order)
        return self.then(shape=shape, axes=[order.index(axis) for axis in self.axes])

    def swapped(self, first: int, second: int) -> "Flow":
        order = list(range(self.rank))
        order[first], order[second] = order[second], order[first]
        return self.transposed(order)


@dataclass(frozen=True, eq=False)
class Mask:
    """A Keras mask. The network computes it from its inputs, so Java passes no mask array.

    Attributes:
        steps: Ones and zeros, of shape (batch, time, 1).
        mirror_of: The mask in Keras, if in DL4J the real steps stand at the other end.
    """

    steps: Flow
    mirror_of: "Mask | None" = None


def java(name: str, **fields: Any) -> Json:
    """The JSON of an object. `name` is relative to DL4J's package of configurations."""
    full = name if name.startswith("org.") else f"org.deeplearning4j.nn.conf.{name}"
    return {"@class": full, **fields}


def kind_of(config: Json) -> str:
    return str(config["@class"]).rpartition(".")[2]
