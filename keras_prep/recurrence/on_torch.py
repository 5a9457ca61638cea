"""The fast path on torch: its fused kernels, over a batch that shrinks as rows end.

torch compiles nothing by default, so here shapes may follow the lengths, and a few long calls beat
the many small rounds of `lanes`. Autograd supplies every derivative.
"""

from collections.abc import Callable

import keras
import numpy as np
import torch
from torch.autograd import forward_ad

from keras_prep.recurrence import segments
from keras_prep.recurrence.cells import Cell, Operands, Results, State, Task, Weights
from keras_prep.typing import Tensor

Kernel = Callable[[Tensor, State], tuple[Tensor, State]]
"""Runs time-major inputs from a state, and returns the outputs and the last state."""


def accepts(inputs: Tensor, mask: Tensor) -> bool:
    """Whether the fast path can take this batch."""
    # An export would freeze the example's lengths.
    if torch.jit.is_tracing() or torch.compiler.is_exporting():
        return False
    return bool(inputs.is_meta or (inputs.is_cpu and _has_readable_steps(mask)))


@torch.compiler.disable
def _has_readable_steps(mask: Tensor) -> bool:
    mapped = torch.func.debug_unwrap(mask).ndim != mask.ndim
    return not mapped and bool(mask.any())


@torch.compiler.disable
def run(task: Task, operands: Operands, mask: Tensor) -> Results:
    """Run the cell over the real steps."""
    inputs, start, weights, kept = operands
    batch, time, _ = inputs.shape
    if inputs.is_meta:  # Before its first step, Keras asks for the shapes alone.
        sequences = inputs.new_empty(batch, time, start[0].shape[1])
        return Results(tuple(part.clone() for part in start), (sequences,) * task.sequences)
    transformed = any(map(_is_transformed, [mask, *keras.tree.flatten(operands)]))
    # A fused kernel lets rows run past their ends, so only their outputs can be recovered.
    needs_memory = task.whole_state and task.cell.state_count > 1
    fused = None if transformed or needs_memory or kept else _fused(task.cell, operands)

    # Under `torch.func`, only `tolist` may read a tensor.
    values = np.array(mask.tolist()) if transformed else mask.numpy()
    shapes, *indices = segments.plan(values, task.reverse, overrun=bool(fused))
    order, steps, slots, sources, last_slots = map(torch.from_numpy, indices)
    kernel = fused or _stepwise(task.cell, weights, [k.index_select(0, order) for k in kept])
    packed = inputs.reshape(batch * time, -1).index_select(0, sources)

    state = tuple(part.index_select(0, order) for part in start)
    outputs, ended = [], []
    blocks = packed.split([span * width for span, width in shapes])
    for block, (span, width) in zip(blocks, shapes, strict=True):
        ended.append([part[width:] for part in state])
        output, state = kernel(block.view(span, width, -1), tuple(part[:width] for part in state))
        outputs.append(output.flatten(0, 1))
    output = torch.cat(outputs)

    if fused:
        last = output.index_select(0, last_slots)
        state = (torch.where(torch.from_numpy(values.any(1, keepdims=True)), last, start[0]),)
    else:
        pieces = zip(state, *reversed(ended), strict=True)
        state = tuple(torch.cat(parts)[order.argsort()] for parts in pieces)
    if not task.sequences:
        return Results(state, ())
    sequences = output.new_zeros(batch * time, output.shape[1])
    sequences.index_copy_(0, steps, output.index_select(0, slots))
    return Results(state, (sequences.view(batch, time, -1),))


def _is_transformed(x: Tensor) -> bool:
    """Whether forward mode or `torch.func` is at work. The fused kernels lack their rules."""
    return torch.func.debug_unwrap(x) is not x or forward_ad.unpack_dual(x).tangent is not None


def _fused(cell: Cell, operands: Operands) -> Kernel | None:
    """torch's own kernel for the cell, if it has one that stays bounded past a row's end."""
    simple = cell.kind is keras.layers.SimpleRNNCell
    if cell.activation is not keras.activations.tanh or not (
        simple or cell.recurrent_activation is keras.activations.sigmoid
    ):
        return None
    biases = *operands.weights.biases, torch.zeros_like(operands.weights.biases[0])
    transposed = [kernel.t() for kernel in operands.weights.kernels]
    parameters = [
        *cell.to_inputs(transposed, operands.inputs.shape[-1]),
        *cell.to_state(transposed, operands.state[0].shape[-1]),
        *biases[:2],
    ]
    parameters = [part.contiguous() for part in parameters]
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


def _stepwise(cell: Cell, weights: Weights, kept: list[Tensor]) -> Kernel:
    def kernel(inputs: Tensor, state: State) -> tuple[Tensor, State]:
        outputs, own = [], tuple(k[: inputs.shape[1]] for k in kept)
        for x in inputs.unbind():
            state = cell.update(cell.project(weights, x, state[0], own), state)
            outputs.append(state[0])
        return torch.stack(outputs), state

    return kernel
