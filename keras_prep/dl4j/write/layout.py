"""Moving between Keras's arrays and the ones that DL4J's layers take.

Inside the network, channels come first. DL4J's other formats are missing from some layers, and
where the formats of two layers differ, it transposes between them on its own.
"""

from collections.abc import Sequence

from keras_prep.dl4j.write.builder import Builder
from keras_prep.dl4j.write.flow import Flow, Refusal, java
from keras_prep.layers.base import product
from keras_prep.typing import Shape

IMPORTED = "org.deeplearning4j.preprocessors"

_OPEN_SIZE = "DL4J reshapes only arrays of a fixed size. Give the model's input a fixed shape"


def arrange(x: Flow, axes: Sequence[int] | None = None) -> Flow:
    """Put the Keras axes in the given order, or in their own."""
    wanted, now, swaps = list(axes or range(x.rank)), list(x.axes), []
    # One swap at a time: DL4J's gradient is right only for a permutation that undoes itself.
    for place, axis in enumerate(wanted):
        if (other := now.index(axis)) != place:
            order = list(range(x.rank))
            order[place], order[other] = other, place
            now[place], now[other] = axis, now[place]
            swaps.append(java(f"{IMPORTED}.PermutePreprocessor", permutationIndices=order))
    return x.then(*swaps, axes=wanted)


def channels_first(x: Flow, channels: int | str = -1) -> Flow:
    """Put the channels on axis 1. They are given as a Keras axis or `data_format`."""
    if isinstance(channels, str):
        channels = 1 if channels == "channels_first" else -1
    if not (axis := channels % x.rank):
        raise Refusal("it works along the batch axis")
    return arrange(x, (0, axis, *(i for i in range(1, x.rank) if i != axis)))


def reshape(out: Builder, x: Flow, sizes: Shape) -> Flow:
    """Reshape each example of the Keras tensor."""
    if tuple(sizes) == x.shape[1:]:
        return x.then()
    if None in x.shape[1:]:
        raise Refusal(_OPEN_SIZE)
    x, shape = arrange(x), (None, *sizes)
    if x.batches != 1:  # the preprocessor takes the batch size from the network's input
        return out.vertex(_reshape_vertex(sizes), x, shape=shape, role="reshape")
    fields = {"inputShape": x.shape[1:], "targetShape": sizes, "hasMiniBatchDimension": False}
    return x.then(java(f"{IMPORTED}.ReshapePreprocessor", **fields), shape=shape)


def flatten(out: Builder, x: Flow, keep: int = 0) -> Flow:
    """Join the axes of each example after the first `keep`."""
    return reshape(out, x, (*x.shape[1 : 1 + keep], product(*x.shape[1 + keep :])))


def fold(out: Builder, x: Flow) -> Flow:
    """Make a row of each step, in DL4J's order: first the first step of every sequence."""
    if x.rows is not None:
        return x.rows
    sizes = x.shape[2:]
    if x.batches != 1:
        raise Refusal("DL4J cannot work step by step once the number of rows has changed")
    if x.rank == 3:
        preprocessor = java("preprocessor.RnnToFeedForwardPreProcessor", rnnDataFormat="NCW")
        return channels_first(x).then(preprocessor, shape=(None, *sizes), batches=0)
    if None in sizes:
        raise Refusal(_OPEN_SIZE)
    if x.shape[1] is not None:
        return reshape(out, fold(out, flatten(out, x, 1)), sizes)
    x = arrange(x, (1, 0, *range(2, x.rank))).then(batches=0)
    return out.vertex(_reshape_vertex(sizes), x, shape=(None, *sizes), role="fold")


def unfold(out: Builder, rows: Flow, steps: int | None) -> Flow:
    """The inverse of `fold`."""
    shape = (None, steps, *rows.shape[1:])
    if rows.rank == 2:
        preprocessor = java("preprocessor.FeedForwardToRnnPreProcessor", rnnDataFormat="NCW")
        return rows.then(preprocessor, shape=shape, axes=(0, 2, 1), batches=1, rows=rows)
    if steps is None:
        return rows.then(shape=shape, batches=1, rows=rows, obstacle=_OPEN_SIZE)
    x = reshape(out, unfold(out, flatten(out, rows), steps), shape[1:])
    return x.then(rows=rows)


def _reshape_vertex(sizes: Shape) -> dict[str, object]:
    return java("graph.ReshapeVertex", reshapeOrder="c", newShape=[-1, *sizes], maskShape=None)
