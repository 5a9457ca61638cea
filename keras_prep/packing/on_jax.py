"""Real steps under XLA's fixed shapes: a loop over tiles of them, which stops after the last.

Step-wise work is put off until its result is needed. A whole chain of layers then shares one loop,
and what passes between them stays in the cache. Results are kept in the padded layout.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import keras
from jax import numpy as jnp
from jax.extend.core import jaxpr_as_fun

from keras_prep import masks
from keras_prep.internals.callers import is_exporting
from keras_prep.internals.layers import seed_generators
from keras_prep.internals.scopes import Sandbox
from keras_prep.packing import on_jax_loops as loops
from keras_prep.packing.table import Attend, Packing, Sliding
from keras_prep.typing import Tensor

_NOWHERE = jnp.iinfo("int32").max
# A batch is cut into about this many tiles, within these bounds on their steps.
_TILES, _SMALLEST_TILE, _LARGEST_TILE = 16, 128, 1024
# Pooling reduces runs of this many steps of one row inside the loop.
_RUN = 8
# Attention cuts a row to the least of these fractions of the batch's width that holds it.
_FRACTIONS = (4, 2, 1)
_SCATTERING = 0x9E3779B9
_ORDER = itertools.count()


class Work(NamedTuple):
    """A traced function of tiles, which has not run yet."""

    order: int
    function: Callable[..., Any]
    inputs: list["Table"]
    outputs: list["Table"]


class Reduction(NamedTuple):
    """What a loop does with each tile, besides keeping it."""

    function: Callable[[Tensor, Tensor], list[Tensor]]
    """Of the tile, and of which of its slots are real."""
    rows: Tensor
    """The rows that its results are added to, on each trip."""
    size: int
    start: float = 0


class Table:
    """The real steps of a sequence: either `work` for them, or rows of a `source`.

    Attributes:
        lookup: The rows of `source` for each position of the flattened batch, if not that position.
    """

    work: Work | None = None

    def __init__(self, tile: Any, source: Tensor = None, lookup: Tensor = None) -> None:
        self.shape, self.dtype, self.source, self.lookup = tile.shape, tile.dtype, source, lookup


def accepts(mask: Tensor) -> bool:
    """Whether to use tiles. Outside a trace, each call would compile its loops again."""
    return (
        isinstance(mask, jax.core.Tracer)
        and all(isinstance(size, int) for size in mask.shape)
        and mask.size >= 8 * _SMALLEST_TILE
        and jax.default_backend() == "cpu"
        and keras.distribution.distribution() is None
        and not is_exporting()
    )


class Tiles(Packing):
    """A `Packing` whose tables are `Table`s."""

    def __init__(self, mask: Tensor) -> None:
        self.mask, (self.batch, self.width), self.size = mask, mask.shape, mask.size
        tile = math.ceil(self.size / _TILES / _RUN) * _RUN
        self.tile = min(max(tile, _SMALLEST_TILE), _LARGEST_TILE)
        self.slots = jnp.arange(self.size)

    def gather(self, source: Tensor, lookup: Tensor = None) -> Table:
        source, each = jnp.asarray(source), () if lookup is None else lookup.shape[1:]
        tile = jax.ShapeDtypeStruct((self.tile, *each, *source.shape[1:]), source.dtype)
        return Table(tile, source, lookup)

    def pack(self, x: Tensor, is_finite: bool = True) -> Table:
        return self.gather(x.reshape(self.size, *x.shape[2:]))

    def benign(self, table: Table) -> Table:
        return table  # A spare slot repeats a real step.

    def unpack(self, table: Table, fill: float = 0) -> Tensor:
        self._compute([table])
        values = table.source.reshape(self.batch, self.width, *table.shape[1:])
        return masks.clear(values, self.mask, fill=fill) if fill else values

    def place(self, table: Table, mask: Tensor, fill: float) -> Tensor:
        """The loop writes each step straight to its place, as an output may be very wide."""
        if mask is None and not fill:
            return self.unpack(table)
        trips, slots = self._steps
        places = slots if mask is None else _in_trips(mask.reshape(-1), self.tile)[1]
        shape = (self.mask if mask is None else mask).shape

        def keep(tile: Tensor, _: Tensor) -> list[Tensor]:
            return [tile.astype(jnp.promote_types(tile.dtype, "float32")) - fill if fill else tile]

        (flat,) = self._loop([table], trips, slots, Reduction(keep, places, math.prod(shape), fill))
        return flat.astype(table.dtype).reshape(*shape, *table.shape[1:])

    def map(self, function: Callable[..., Any], *operands: Any, random: Any = None) -> Any:
        tables = [x for x in operands if isinstance(x, Table)]
        if random is not None:
            function, operands = _seeded(function, random), (self.gather(self.slots), *operands)
            tables.insert(0, operands[0])

        def of_tiles(*tiles: Tensor) -> Any:
            each = iter(tiles)
            return function(*(next(each) if isinstance(x, Table) else x for x in operands))

        # It is traced at once, under the layer's own precision and state.
        traced, tiles = jax.make_jaxpr(of_tiles, return_shape=True)(
            *(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in tables)
        )
        results = jax.tree.map(Table, tiles)
        _put_off(jaxpr_as_fun(traced), tables, jax.tree.leaves(results))
        return results

    def fork(self, table: Table) -> Table:
        forks: dict[Table, Table] = {}
        for work in _pending([table])[0]:
            if [x.shape for x in work.outputs] == [table.shape]:
                fork = forks[work.outputs[0]] = Table(work.outputs[0])
                _put_off(work.function, [forks.get(x, x) for x in work.inputs], [fork])
        return forks.get(table, table)

    @functools.cached_property
    def _steps(self) -> tuple[Tensor, Tensor]:
        """The number of tiles that hold a real step, and the slots of every tile."""
        return _in_trips(self.mask.reshape(-1), self.tile)

    def _compute(self, tables: Sequence[Table]) -> None:
        if any(table.work for table in tables):
            self._loop(tables, *self._steps)

    def _loop(
        self,
        tables: Sequence[Table],
        trips: Tensor,
        slots: Tensor,
        reduction: Reduction | None = None,
    ) -> list[Tensor]:
        """Do all the work that `tables` wait for, and return the results of `reduction`.

        XLA drops the results that nothing reads.
        """
        works, stored = _pending(tables)
        outputs = [table for work in works for table in work.outputs]
        real = slots != _NOWHERE
        first = slots.min(1, keepdims=True)
        # A spare slot repeats a real step, so that it meets no value which that step does not.
        read = jnp.where(real, slots, first)

        def function(real: Tensor, *parts: Tensor) -> list[Tensor]:
            tiles = dict(zip(stored, parts, strict=True))
            for work in works:
                results = work.function(*map(tiles.get, work.inputs))
                tiles.update(zip(work.outputs, results, strict=True))
            reduced = reduction.function(tiles[tables[0]], real) if reduction else []
            return [*map(tiles.get, outputs), *reduced]

        reads = [(x.source, read if x.lookup is None else x.lookup[read]) for x in stored]
        results = [loops.Result((self.size, *x.shape[1:]), x.dtype) for x in outputs]
        writes = [slots] * len(outputs)
        if reduction:
            reduce, rows, size, start = reduction
            tile = jax.ShapeDtypeStruct(tables[0].shape, tables[0].dtype)
            for part in jax.eval_shape(reduce, tile, real[0]):
                results.append(loops.Result((size, *part.shape[1:]), part.dtype, start))
                writes.append(rows)
        loop = loops.Loop(function, trips, [_each_trip(real), *reads], list(enumerate(writes)))
        arrays = loops.run([loop], results)
        for table, array in zip(outputs, arrays, strict=False):
            table.source, table.work = array, None
        return arrays[len(outputs) :]

    def total(self, table: Table) -> Tensor:
        trips, slots = self._steps

        def add(tile: Tensor, real: Tensor) -> list[Tensor]:
            return [masks.clear(tile, real).sum(0, keepdims=True)]

        into_one_row = Reduction(add, jnp.zeros_like(slots[:, :1]), 1)
        (totals,) = self._loop([table], trips, slots, into_one_row)
        return totals[0]

    def pool(self, table: Table, takes_largest: bool) -> Tensor:
        count = -(-self.width // _RUN)
        slots = jnp.where(self.mask, self.slots.reshape(self.mask.shape), _NOWHERE)
        slots = jnp.pad(slots, [(0, 0), (0, -self.width % _RUN)], constant_values=_NOWHERE)
        slots = slots.reshape(-1, _RUN)
        used = (slots != _NOWHERE).any(1)
        trips, runs = _in_trips(used, self.tile // _RUN)
        slots = slots.at[runs].get(mode="fill", fill_value=_NOWHERE).reshape(len(runs), -1)

        def reduce(tile: Tensor, real: Tensor) -> list[Tensor]:
            tile = masks.clear(tile, real, fill=-jnp.inf if takes_largest else 0)
            tile = tile.reshape(-1, _RUN, *tile.shape[1:])
            if not takes_largest:
                return [tile.sum(1)]
            # Were it computed twice, with two roundings, no step might equal the maximum.
            tile = jax.lax.optimization_barrier(tile)
            largest = tile.max(1)
            return [largest, (tile == largest[:, None]).sum(1, dtype="int8")]

        if not takes_largest:
            rows = jnp.where(runs == _NOWHERE, _NOWHERE, runs // count)
            return self._loop([table], trips, slots, Reduction(reduce, rows, self.batch))[0]
        largest, ties = self._loop([table], trips, slots, Reduction(reduce, runs, len(used)))
        shape = (self.batch, count, *table.shape[1:])
        largest = masks.clear(largest, used, fill=-jnp.inf)
        return _maximum(largest.reshape(shape), ties.reshape(shape))

    def convolve(self, table: Table, after: Packing, window: Sliding) -> Any:
        """One matrix product: inside a loop, XLA's gradient of a convolution is very slow."""
        if window.on_taps is None:
            return None
        self._compute([table])
        rows = after.rows[:, None]
        taps = jnp.arange(0, window.span, window.dilation)
        steps = after.positions[:, None] * window.stride + taps - window.front
        steps -= window.offsets[rows]
        is_inside = (steps >= 0) & (steps < self.lengths[rows])
        lookup = jnp.where(is_inside, rows * self.width + steps, _NOWHERE)
        return after.map(window.on_taps, after.gather(table.source, lookup))

    def attend(self, keys: Packing, tables: Sequence[Table], attend: Attend, random: Any) -> Table:
        """A loop for each of a few widths, over the rows that fit it and no narrower one."""
        assert isinstance(keys, Tiles)
        if keys is self:
            self._compute(tables)
        else:
            self._compute(tables[:1])
            keys._compute(tables[1:])
        widths = sorted({(-(-self.width // n), -(-keys.width // n)) for n in _FRACTIONS})
        widths = [pair for pair in widths[:-1] if max(pair) >= 2 * _RUN] + widths[-1:]
        seeded = _seeded(lambda rows, real, *block: [attend(list(block), rows, real)], random)

        def function(rows: Tensor, real: Tensor, *block: Tensor) -> Any:
            return seeded(rows, rows, real, *block)

        each_loop, left = [], self.lengths > 0
        for width, key_width in widths:
            fits = left & (self.lengths <= width) & (keys.lengths <= key_width)
            left &= ~fits
            trips, rows = _in_trips(fits, min(self.batch, max(1, 2**13 // (width * key_width))))
            read = jnp.where(rows == _NOWHERE, rows[:, :1], rows)
            own, others = self._slots_of(read, width), keys._slots_of(read, key_width)
            reads = [(x.source, s) for x, s in zip(tables, (own, others, others), strict=True)]
            reads = [_each_trip(read), _each_trip(others != _NOWHERE), *reads]
            written = jnp.where((rows == _NOWHERE)[..., None], _NOWHERE, own)
            each_loop.append(loops.Loop(function, trips, reads, [(0, written)]))
        features = (*tables[0].shape[1:-1], tables[2].shape[-1])
        result = loops.Result((self.size, *features), tables[2].dtype)
        return self.gather(loops.run(each_loop, [result])[0])

    def _slots_of(self, rows: Tensor, width: int) -> Tensor:
        rows, steps = rows[..., None], jnp.arange(width)
        return jnp.where(steps < self.lengths[rows], rows * self.width + steps, _NOWHERE)


def _put_off(function: Callable[..., Any], inputs: list[Table], outputs: list[Table]) -> None:
    work = Work(next(_ORDER), function, inputs, outputs)
    for table in outputs:
        table.work = work


def _pending(tables: Sequence[Table]) -> tuple[list[Work], list[Table]]:
    """The work that these tables wait for, in order, and the tables that it starts from."""
    works: dict[int, Work] = {}
    stored: dict[Table, None] = {}
    waiting = list(tables)
    while waiting:
        table = waiting.pop()
        if table.work is None:
            stored[table] = None
        elif table.work.order not in works:
            works[table.work.order] = table.work
            waiting += table.work.inputs
    return [works[order] for order in sorted(works)], list(stored)


def _in_trips(flags: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """How many trips the true positions fill, and those positions as (trips, size)."""
    positions = jnp.where(flags, jnp.arange(len(flags)), _NOWHERE)
    positions = jnp.pad(positions, (0, -len(flags) % size), constant_values=_NOWHERE)
    positions = jnp.sort(positions, stable=False).reshape(-1, size)
    return (positions[:, 0] != _NOWHERE).sum(), positions


def _each_trip(x: Tensor) -> loops.Access:
    return x, jnp.arange(len(x))


def _seeded(function: Callable[..., Any], layer: keras.Layer) -> Callable[..., Any]:
    """`function` with another argument in front, whose first entry picks the random numbers."""
    seeds = [(generator.state, generator.next()) for generator in seed_generators(layer)]

    def seeded(names: Tensor, *arguments: Any) -> Any:
        # Any two keys are independent, and `fold_in` would be compiled anew in every loop.
        offset = names[0].astype("uint32") * jnp.array([_SCATTERING, 0], "uint32")
        with Sandbox((state, seed + offset) for state, seed in seeds):
            return function(*arguments)

    return seeded


@jax.custom_jvp
def _maximum(largest: Tensor, ties: Tensor) -> Tensor:
    """The maximum of each row's runs. Equal steps share its gradient equally, in whatever run."""
    return largest.max(1)


@_maximum.defjvp
def _(primals: Any, tangents: Any) -> Any:
    (largest, ties), result = primals, _maximum(*primals)
    shares = jnp.where(largest == result[:, None], ties, 0).astype(result.dtype)
    return result, (shares * tangents[0]).sum(1) / jnp.maximum(shares.sum(1), 1)
