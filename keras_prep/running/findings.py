"""What the analysis of a wrapped model hands to those that run it."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import keras

from keras_prep.padded.tensor import Axis
from keras_prep.padded.timeline import Accepted, Timeline


@dataclass(frozen=True)
class Group:
    """Inputs that share their steps.

    Attributes:
        members: Their positions among the flattened inputs. The first is the group's root.
        deciders: Those whose values say where the padding is, unless an incoming mask does.
        is_fixed: Whether they say so even beside an incoming mask.
    """

    members: tuple[int, ...]
    deciders: tuple[int, ...]
    is_fixed: bool = False


@dataclass
class Reading:
    """Which inputs are sequences, and how their padding is found.

    Attributes:
        groups: The sequences.
        time_axes: For each sequence, where the wrapped layer has time.
        transposed: The sequences that arrive with time last, for a layer that takes it on axis 1.
        own_values: The value that a mask input, or the model's own masking, takes for padding.
        mask_inputs: The inputs that are masks.
        positions: The inputs that name steps of another, and so are not padded with zeros.
        vocabularies: For each input that holds ids, the size of the least table that they index.
    """

    groups: list[Group]
    time_axes: dict[int, tuple[int, ...]]
    transposed: set[int]
    own_values: dict[int, float] = field(default_factory=dict)
    mask_inputs: set[int] = field(default_factory=set)
    positions: set[int] = field(default_factory=set)
    vocabularies: dict[int, int] = field(default_factory=dict)


class Output(NamedTuple):
    """What is known of one of the model's outputs."""

    axes: tuple[Axis, ...]
    shape: tuple[int | None, ...]
    dtype: str
    is_distribution: bool
    """Whether its last axis holds probabilities."""
    mask_axes: tuple[Axis, ...] | None = None
    mask_shape: tuple[int | None, ...] = ()

    @property
    def is_sequence(self) -> bool:
        """Whether axis 1 alone is time, and has not been flattened."""
        times = [axis for axis in self.axes if isinstance(axis, Timeline)]
        return (
            bool(times) and times == [self.axes[1]] and not (times[0].flat and len(self.axes) == 2)
        )


@dataclass
class Findings:
    """What one wrapped layer needs, for one kind of call.

    Attributes:
        reading: What its inputs are.
        layers: The layers that it holds, by id.
        accepted: The lengths that it takes, for each group's root.
        decisions: How each use of a layer runs, and what rules have asked to have remembered.
        by_length: The parts that run by length and so cannot be compiled.
        needs_front: Whether real steps must be moved to the front of their rows.
        needs_mask: Whether the layer fails unless it is given a Keras mask.
        work: About how many multiplications a step costs in layers that can skip padding.
        is_recurrent: Whether it has a recurrent layer.
        outputs: Its outputs, flattened.
        structure: The structure that it returns them in.
        unpadded: The way to call it as it is on a batch with no padding, if that is safe.
        fixed_widths: The one width that it takes then, where an `Input` names one.
    """

    reading: Reading
    layers: dict[int, keras.Layer]
    accepted: dict[int, Accepted] = field(default_factory=dict)
    decisions: dict[Any, Any] = field(default_factory=dict)
    by_length: list[keras.Operation] = field(default_factory=list)
    needs_front: bool = False
    needs_mask: bool = False
    work: int = 0
    is_recurrent: bool = False
    outputs: list[Output] = field(default_factory=list)
    structure: Any = None
    unpadded: Any = None
    fixed_widths: dict[Timeline, int] = field(default_factory=dict)
