"""Masks, as part of the network.

Java passes the padded arrays and nothing else. The network finds the padding itself and holds it as
a sequence of ones and zeros. DL4J's own masks, which an LSTM ignores and other layers misplace, are
used only inside a `MaskZeroLayer`, which makes one from the values of its input.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from keras_prep.dl4j.write.activations import IDENTITY, named
from keras_prep.dl4j.write.arithmetic import combine, convolution, linear
from keras_prep.dl4j.write.builder import Builder
from keras_prep.dl4j.write.flow import Flow, Json, Mask, Refusal, java
from keras_prep.dl4j.write.layout import channels_first

# Written to padded steps for a MaskZeroLayer to find. Zero will not do: a ReLU writes that too.
_MARKER = 1.2890625 * 2.0**-50

READS_PADDING = "DL4J has no form of it that leaves out the padded steps"
MIRRORED = "in DL4J, a reversed sequence has its padding at the other end. Reverse it back first"


def mask_zero_layer(config: Json, value: float) -> Json:
    return java("layers.util.MaskZeroLayer", underlying=config, maskingValue=value)


def mask_where(out: Builder, x: Flow, value: float | None) -> Mask:
    """The mask of the steps that hold anything but `value`. With None, every step is real."""
    if x.rank not in (2, 3):
        raise Refusal("DL4J finds padding only in a sequence of vectors or of ids")
    if value is not None and not math.isfinite(value):
        raise Refusal(f"DL4J cannot take {value} for padding")

    def make(x: Flow) -> Mask:
        if x.rank == 2:
            config = java("layers.misc.RepeatVector", n=1, nin=0, nout=0, dataFormat="NWC")
            x = out.layer(config, x, shape=(*x.shape, 1), role="steps").then(axes=(0, 2, 1))
        return Mask(_recur(out, x, 0, 0, 1, IDENTITY, value))

    mask: Mask = out.once((x.vertex, repr(x.pending), x.axes, value), partial(make, x))
    return mask


def _recur(
    out: Builder, x: Flow, take: int, keep: int, bias: int, activation: Json, value: float | None
) -> Flow:
    """A frozen `SimpleRnn` with one unit."""
    width = x.shape[2] or 0
    fields = {"nin": width, "nout": 1, "rnnDataFormat": "NCW", "activationFn": activation}
    config = java("layers.recurrent.SimpleRnn", **fields)
    weights = {"kernel": [take] * width, "recurrent_kernel": [keep], "bias": [bias]}
    return out.layer(
        config if value is None else mask_zero_layer(config, value),
        channels_first(x),
        {key: np.array(each, "float32") for key, each in weights.items()},
        shape=(*x.shape[:2], 1),
        role="mask",
        frozen=True,
    )


def joined(out: Builder, masks: Sequence[Mask], operation: str = "Max") -> Mask:
    """The steps that are real in any of the masks or, with `"Product"`, in all."""
    masks = list(dict.fromkeys(masks))
    if len(masks) == 1:
        return masks[0]
    if any(mask.mirror_of for mask in masks):
        raise Refusal(MIRRORED)
    steps = [mask.steps for mask in masks]
    mask: Mask = out.once(
        (frozenset(masks), operation), lambda: Mask(combine(out, operation, steps, "mask"))
    )
    return mask


def filled(out: Builder, x: Flow, value: float = 0) -> Flow:
    """`x` with `value` at its padded steps."""
    if x.mask is None:
        return x
    if x.rank != 3:
        raise Refusal(READS_PADDING)
    loose = x.loose or (x, None)
    y = loose[0]
    if loose[1] != value:
        y = combine(out, "Product", [channels_first(y), x.mask.steps], "masked")
        if value:
            padding = linear(out, linear(out, x.mask.steps, -1, 1), value)
            y = combine(out, "Add", [y, padding], "marked")
    return y.then(mask=x.mask, loose=loose)


def under_mask(out: Builder, config: Json, x: Flow) -> tuple[Json, Flow]:
    """A layer that obeys the mask of `x`, and the input to give it."""
    if x.mask is None:
        return config, channels_first(x)
    if x.loose is not None and x.loose[1] is not None:
        return mask_zero_layer(config, x.loose[1]), channels_first(x.loose[0])
    return mask_zero_layer(config, _MARKER), channels_first(filled(out, x, _MARKER))


def flipped(out: Builder, x: Flow) -> Flow:
    """`x` with its whole time axis reversed, and its mask too."""
    if x.rank != 3:
        raise Refusal("DL4J reverses only a sequence of vectors")
    config = java("graph.rnn.ReverseTimeSeriesVertex", maskArrayInputName=None)
    y = out.vertex(config, channels_first(x))
    if (mask := x.mask) is None:
        return y
    loose = x.loose and (flipped(out, x.loose[0].then()), x.loose[1])
    return replace(y, mask=out.once(mask, lambda: Mask(flipped(out, mask.steps))), loose=loose)


def final_step(out: Builder, x: Flow) -> Flow:
    """The last step of each sequence, padded or not."""
    # The vertex insists on the name of an input, from which it would take a mask.
    config = java("graph.rnn.LastTimeStepVertex", maskArrayInputName=next(iter(out.inputs)))
    return out.vertex(config, channels_first(x), shape=(None, x.shape[2]))


def last_step(out: Builder, x: Flow, mask: Mask, keep_axis: bool = False) -> Flow:
    """The last real step of each sequence, or zeros if it has none."""
    out.gap_sensitive.append(out.scope.name)
    config = convolution(1, 1, 1, [2], mode="same", hasBias=False, activationFn=named("ReLU"))
    kernel = {"kernel": np.array([1, -1], "float32")}
    edge = out.layer(config, channels_first(mask.steps), kernel, role="edge", frozen=True)
    x = combine(out, "Product", [channels_first(x), edge], "last")
    shape = (None, 1, x.shape[2]) if keep_axis else (None, x.shape[2])
    return out.layer(global_pooling("SUM", keep_axis), x, shape=shape, role="last")


def held(out: Builder, x: Flow, mask: Mask) -> Flow:
    """`x`, zero at padded steps, with its last real step repeated as a Keras RNN repeats it."""
    begun = _recur(out, mask.steps, 1, 1, 0, named("HardTanH"), None)
    after = combine(out, "Subtract", [begun, mask.steps], "after")
    tail = combine(out, "Product", [last_step(out, x, mask, keep_axis=True), after], "tail")
    return replace(combine(out, "Add", [x, tail], "held"), loose=(x, None))


def global_pooling(kind: str, keep_axes: bool = False, p: int = 2) -> Json:
    fields = {"poolingType": kind, "pnorm": p, "collapseDimensions": not keep_axes}
    return java("layers.GlobalPoolingLayer", **fields)


def check_may_read_padding(out: Builder, *inputs: Flow) -> None:
    """Refuse a layer that reads padded steps, unless it does in Keras and they are the same."""
    masks = [x.mask for x in inputs if x.mask]
    if masks and out.scope.exact:
        raise Refusal(READS_PADDING)
    if any(mask.mirror_of for mask in masks):
        raise Refusal(MIRRORED)
