"""Taking the wrappers off a model, so that what is expected comes from the stock layers."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

from keras import ops, tree

from keras_prep import masks
from keras_prep.analysis.subject import call_layer
from keras_prep.internals.attachments import detach_mask, mask_of, with_mask
from keras_prep.internals.patching import calling_through
from keras_prep.layers import MaskZero
from keras_prep.running.inputs import time_second
from keras_prep.typing import Tensor


@contextlib.contextmanager
def unwrapped(wrappers: Iterable[MaskZero]) -> Iterator[None]:
    """Have these wrappers call their layer in the ordinary way. It suits unpadded rows only."""
    with contextlib.ExitStack() as stack:
        for wrapper in wrappers:
            stack.enter_context(calling_through(wrapper, _call_stock))
        yield


def _call_stock(wrapper: MaskZero, own_call: Any, /, *args: Any, **kwargs: Any) -> Any:
    inputs, mask, keywords, training = wrapper._for_the_engine(*args, **kwargs)
    call = wrapper.engine.prepare(inputs, mask, keywords)
    if any(m is not None and m.ndim == 2 and not ops.all(m) for m in call.incoming):
        return own_call(*args, **kwargs)  # The model has made padding of its own.
    findings, reading = call.findings, call.findings.reading

    def with_full_mask(x: Tensor, axis: int) -> Tensor:
        return with_mask(x, ops.ones((x.shape[0], x.shape[axis]), "bool"))

    def stock_input(i: int, x: Tensor) -> Tensor:
        if i not in reading.time_axes:
            return x
        x = time_second(x, i, reading) if i in reading.transposed else detach_mask(x)
        if call.subject.given[i].mask_rank > 2:
            return with_mask(x, call.incoming[i])
        return with_full_mask(x, reading.time_axes[i][0]) if findings.needs_mask else x

    given = [stock_input(i, x) for i, x in enumerate(call.tensors)]
    structure = call.subject.structure
    results = call_layer(
        wrapper.layer, tree.pack_sequence_as(structure, given), training, **keywords
    )
    outputs = tree.flatten(results)
    has_time_second = all(axes[0] == 1 for axes in reading.time_axes.values())
    for i, (y, known) in enumerate(zip(outputs, findings.outputs, strict=True)):
        if known.is_sequence and has_time_second and wrapper.data_format == "channels_first":
            outputs[i] = with_full_mask(masks.time_back(y, wrapper.data_format), -1)
        elif known.is_sequence and mask_of(y) is None:  # A later layer may need one.
            outputs[i] = with_full_mask(y, 1)
    return tree.pack_sequence_as(results, outputs)
