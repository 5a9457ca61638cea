"""The fast path on torch: its fused kernels, over a batch that shrinks as rows end.

torch compiles nothing by default, so here shapes may follow the lengths, and a few long calls beat
the many small rounds of `lanes`. Autograd supplies every derivative.
"""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import torch
from torch.autograd import forward_ad

from keras_prep.recurrence.cells import Cell, Operands, Results, State, Task, Weights
from keras_prep.typing import Tensor

Kernel = Callable[[Tensor, State], tuple[Tensor, State]]
"""Runs time-major inputs from a state, and returns the outputs and the last state."""

_CALL_COST = 128
"""About how many steps of one row take as long as starting a kernel."""


def accepts(inputs: Tensor, mask: Tensor) -> bool:
    """Whether the fast path can take this batch."""
    # An export would freeze the example's lengths.
    if torch.jit.is_tracing() or torch.compiler.is_exporting():
        return False
    return bool(inputs.device.type == "cpu" and _has_readable_steps(mask))


@torch.compiler.disable
def _has_readable_steps(mask: Tensor) -> bool:
    mapped = torch.func.debug_unwrap(mask).ndim != mask.ndim
    return not mapped and bool(mask.any())


@torch.compiler.disable
def run(task: Task, operands: Operands, mask: Tensor) -> Results:
    """Run the cell over the real steps."""
    inputs, start, weights = operands
    batch, time, _ = inputs.shape
    fused = _fused(task.cell, weights) if _is_plain(operands) else None
    kernel = fused or _stepwise(task.cell, weights)
    # A row may run past its end if it stays bounded, and its last output is all that is needed.
    overrun = fused is not None and (task.cell.state_count == 1 or not task.whole_state)

    lengths = mask.sum(1)
    order = torch.argsort(lengths, descending=True, stable=True)
    segments = _segments(np.array(lengths.tolist()), _CALL_COST if overrun else 0)

    # The packed batch is time-major, and as wide at each step as that step's segment.
    spans, widths = torch.tensor(segments).T
    widths = widths.repeat_interleave(spans)
    offsets = widths.cumsum(0) - widths
    places = torch.argsort(order)
    rows, times = mask.nonzero(as_tuple=True)
    steps = rows * time + times
    firsts = lengths.cumsum(0) - lengths
    rank = torch.arange(len(rows)) - firsts[rows]
    slots = offsets[lengths[rows] - 1 - rank if task.reverse else rank] + places[rows]
    # What runs past a row's end is never read. It repeats the row's first step, since padding
    # may hold NaN, and so may another row.
    columns = torch.arange(int(widths.sum())) - offsets.repeat_interleave(widths)
    sources = steps[firsts[order[columns]]].index_copy(0, slots, steps)
    packed = inputs.reshape(batch * time, -1).index_select(0, sources)

    state = tuple(part.index_select(0, order) for part in start)
    outputs, ended = [], []
    for piece, (span, width) in zip(
        packed.split([span * width for span, width in segments]), segments, strict=True
    ):
        ended.append([part[width:] for part in state])
        output, state = kernel(piece.view(span, width, -1), tuple(part[:width] for part in state))
        outputs.append(output.flatten(0, 1))
    ended.append(list(state))
    output = torch.cat(outputs)

    if overrun:
        last = output.index_select(0, offsets[lengths - 1] * (lengths > 0) + places * (lengths > 0))
        state = (torch.where(lengths[:, None] > 0, last, start[0]),)
    else:
        state = tuple(torch.cat(parts)[places] for parts in zip(*ended[::-1], strict=True))
    if not task.sequences:
        return Results(state, ())
    sequences = output.new_zeros(batch * time, output.shape[1])
    sequences.index_copy_(0, steps, output.index_select(0, slots))
    return Results(state, (sequences.view(batch, time, -1),))


def _segments(lengths: Any, call_cost: int) -> list[tuple[int, int]]:
    """Cut time into (steps, rows) blocks, each ending once it has wasted a call's worth."""
    ends, counts = np.unique(lengths[lengths > 0], return_counts=True)
    running = width = int(counts.sum())
    segments, start, previous, waste = [], 0, 0, 0
    for end, count in zip(ends.tolist(), counts.tolist(), strict=True):
        waste += (width - running) * (end - previous)
        if waste > call_cost:
            segments.append((previous - start, width))
            start, width, waste = previous, running, 0
        previous, running = end, running - count
    return [*segments, (previous - start, width)]


def _is_plain(operands: Operands) -> bool:
    """Whether forward mode and `torch.func` are out of play: the fused kernels lack their rules."""
    return all(
        torch.func.debug_unwrap(x) is x and forward_ad.unpack_dual(x).tangent is None
        for x in (operands.inputs, *operands.state, *operands.weights)
    )


def _fused(cell: Cell, weights: Weights) -> Kernel | None:
    """torch's own kernel for the cell, if it has one."""
    simple = cell.kind is keras.layers.SimpleRNNCell
    if cell.activation is not keras.activations.tanh or not (
        simple or cell.recurrent_activation is keras.activations.sigmoid
    ):
        return None
    parameters = [part.t().contiguous() for part in weights]
    if cell.kind is keras.layers.GRUCell:
        # torch has the reset gate first.
        gates = [part.chunk(3) for part in parameters]
        parameters = [torch.cat([reset, keep, candidate]) for keep, reset, candidate in gates]
    # Biases, one layer, no dropout, whether to keep what a gradient needs, one way, time-major.
    options = (parameters, True, 1, 0.0, torch.is_grad_enabled(), False, False)

    def kernel(inputs: Tensor, state: State) -> tuple[Tensor, State]:
        if cell.kind is keras.layers.LSTMCell:
            output, *last = torch.lstm(inputs, [part[None] for part in state], *options)
        else:
            function = torch.rnn_tanh if simple else torch.gru
            output, *last = function(inputs, state[0][None], *options)
        return output, tuple(part[0] for part in last)

    return kernel


def _stepwise(cell: Cell, weights: Weights) -> Kernel:
    project = cell.project(weights)

    def kernel(inputs: Tensor, state: State) -> tuple[Tensor, State]:
        outputs = []
        for x in inputs.unbind():
            state = cell.update(project(x, state[0]), state)
            outputs.append(state[0])
        return torch.stack(outputs), state

    return kernel
