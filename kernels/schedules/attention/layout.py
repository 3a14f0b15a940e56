"""How attention is cut into blocks, and the arrays that hold one on the chip.

Vectors run across the rows of a *panel*, so that no reduction crosses lanes, and keys and values are read as
scalars in whatever order they lie. A CPU's work-item takes several panels through each block of keys. A GPU's
work-group has one, and its work-items share each row.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence

from ...graph.node import DType
from ..index import ZERO, Index, Var, constant, unflatten
from ..ir import Barrier, Bind, Block, Buffer, Loop, Statement
from ..machine import GROUP_SIZE, ceil_div, floor_power
from ..products import carried
from ..scope import below, guarded
from ..sections import UnschedulableError
from .structure import Structure

_CPU_KEYS, _CPU_ROWS = 256, 256
_CPU_CACHED_BYTES, _CPU_BYTES = 192 << 10, 2 << 20
_GPU_KEYS, _GPU_ROWS, _FEWEST_ROWS = 64, 32, 8
_ROW_BYTES = 8
"""Of local memory, for each row of a reduction."""


class Layout:
    def __init__(self, structure: Structure, panel: int, panels: int, keys: int, items: int) -> None:
        self.structure, self.machine, self.is_cpu = structure, structure.machine, structure.machine.is_cpu
        self.dtypes = carried(structure.first.dtype), carried(structure.second.dtype)
        self.lines, self.item = panel, Var("item", items - 1)
        self.slots = 1 if self.is_cpu else items // panel
        """The work-items that share a row."""
        rows, count = structure.row.high + 1, structure.key.high + 1
        self.heights = (
            self._height(keys, self.dtypes[0]),
            self._height(structure.column.high + 1, self.dtypes[1]),
        )
        self.keys = _padded(keys, max(self.heights[0], self.slots))
        self.columns = _padded(structure.column.high + 1, self.heights[1])
        self.panel, self.block = Var("panel", panels - 1), Var("block", ceil_div(count, self.keys) - 1)
        self.strip = Var("strip", ceil_div(rows, panel * panels) - 1)
        self.first_key = self.block.index * self.keys
        self.valid = (self.first_key * -1 + count).clamp(0, self.keys)
        """How many keys of a block exist. The others repeat the last, and count for nothing."""
        self.first_row = ((self.strip.index * panels + self.panel.index) * panel).clamp(0, rows - panel)
        """The last panel is moved back to end with the rows."""
        self.pitch = panel if self.is_cpu or panel < 8 else panel + 4

    @property
    def tasks(self) -> int:
        return (self.structure.batch.high + 1) * (self.strip.high + 1)

    def width(self, dtype: DType) -> int:
        return min(self.machine.width(dtype.itemsize), self.lines)

    def _height(self, lines: int, dtype: DType) -> int:
        """Of a tile of registers. A CPU with 64-byte vectors has 32 of them, and others have 16."""
        vectors = self.lines // self.width(dtype)
        if not self.is_cpu:
            return floor_power(min(max(lines * vectors // (self.item.high + 1), 1), 4))
        most = min((24 if self.machine.device.vector_bytes >= 64 else 12) // vectors, 12)
        heights = range(min(most, lines), min(2 * most // 3, lines) - 1, -1)
        return min(heights, key=lambda height: _padded(lines, height) * (1 + 1 / height))

    def array(self, name: str, dtype: DType, *shape: int) -> Buffer:
        return Buffer(
            f"{self.structure.second.name}/{name}", dtype, shape, "private" if self.is_cpu else "local"
        )

    def by_rows(self, name: str, dtype: DType, length: int) -> Buffer:
        """Some elements for every row of the strip."""
        return self.array(name, dtype, self.panel.high + 1, length, self.pitch)

    def scores(self, dtype: DType) -> Buffer:
        return self.array(f"scores_{carried(dtype).name}", carried(dtype), 1, self.keys, self.pitch)

    def at(self, array: Buffer, element: Index, line: Index) -> Index:
        panels, length, pitch = array.shape
        return ((self.panel.index if panels > 1 else ZERO) * length + element) * pitch + line

    def staged(self, side: int) -> Buffer:
        """For a block of keys, or of values. On a GPU they take turns in one array."""
        lengths = [self.structure.depth.high + 1, self.columns]
        shared = not self.is_cpu and self.dtypes[0] == self.dtypes[1]
        length = max(lengths) if shared else lengths[side]
        size = max(self.keys * self.staged_pitch(length), length * self.staged_pitch(self.keys))
        return self.array("staged" if shared else ("keys", "values")[side], self.dtypes[side], size)

    def staged_pitch(self, length: int) -> int:
        """The padding puts lines that are read together in different banks, or sets of a cache."""
        return _padded(length, 16) + 16 if self.is_cpu else _padded(length, 8) + 4

    def taken_bytes(self, held: Collection[DType], reductions: Collection[DType]) -> int:
        arrays = {
            self.by_rows("queries", self.dtypes[0], self.structure.depth.high + 1),
            self.by_rows("sums", self.dtypes[1], self.columns),
            *map(self.staged, (0, 1)),
            *map(self.scores, (*self.dtypes, *held)),
        }
        small = (len(reductions) + 1) * (_ROW_BYTES * self.pitch + 64)
        # Work-items combine their shares of a row through one array for each dtype.
        small += sum(carried(dtype).itemsize * (self.item.high + 1) + 64 for dtype in set(reductions))
        return small + sum(math.prod(array.shape) * array.dtype.itemsize + 64 for array in arrays)

    def each(self, variables: Sequence[Var], body: Sequence[Statement]) -> Block:
        """The body for all values of the variables. Neighbouring work-items differ in the last."""
        if self.is_cpu:
            for variable in reversed(variables):
                body = (Loop(variable, ZERO, constant(variable.high + 1), 1, tuple(body)),)
            return tuple(body)
        extents, items = [variable.high + 1 for variable in variables], self.item.high + 1
        turn, task = Var("turn", ceil_div(math.prod(extents), items) - 1), Var("task", math.prod(extents) - 1)
        raw = turn.index * items + self.item.index
        bound = map(Bind, variables, unflatten(task.index, extents))
        inside = guarded([below(raw, task.high + 1)], (Bind(task, raw), *bound, *body))
        return (Loop(turn, ZERO, constant(turn.high + 1), 1, inside),)

    def each_panel(self, body: Sequence[Statement]) -> Loop:
        panels, count = self.panel.high + 1, ceil_div(self.structure.row.high + 1, self.lines)
        return Loop(self.panel, ZERO, (self.strip.index * -panels + count).clamp(1, panels), 1, tuple(body))

    @property
    def barrier(self) -> Block:
        return () if self.is_cpu else (Barrier(),)


def choose_layout(structure: Structure, held: Collection[DType], reductions: Collection[DType]) -> Layout:
    """The best that fits. `held` are the dtypes that a block of scores may take."""
    machine = structure.machine
    room = _CPU_BYTES if machine.is_cpu else machine.device.local_memory_bytes
    for layout in (_for_cpu if machine.is_cpu else _for_gpu)(structure):
        if (taken := layout.taken_bytes(held, reductions)) <= room:
            return layout
    reason = (
        f"Heads of {structure.depth.high + 1:,} and {structure.column.high + 1:,} elements need "
        f"{taken:,} bytes on the chip, and {machine.device} has room for {room:,}."
    )
    raise UnschedulableError("local-memory", (structure.first.name, structure.second.name), reason)


def _for_cpu(structure: Structure) -> Iterator[Layout]:
    """Blocks that stay in the cache, and strips that give the cores equal shares."""
    machine, rows, keys = structure.machine, structure.row.high + 1, structure.key.high + 1
    itemsize = max(carried(node.dtype).itemsize for node in (structure.first, structure.second))
    cached = max(_CPU_CACHED_BYTES // (itemsize * (structure.depth.high + structure.column.high + 2)), 12)
    panel = min(2 * machine.width(itemsize), floor_power(rows))
    count, units = ceil_div(rows, panel), machine.device.compute_units
    strips = ceil_div(count, max(min(_CPU_ROWS, cached) // panel, 1))
    while strips < count and (tasks := strips * (structure.batch.high + 1)) < 0.85 * _padded(tasks, units):
        strips += 1
    yield Layout(structure, panel, ceil_div(count, strips), _even(keys, min(_CPU_KEYS, cached)), 1)


def _for_gpu(structure: Structure) -> Iterator[Layout]:
    """The largest panels that give every compute unit work, and then smaller ones."""
    device, rows = structure.machine.device, structure.row.high + 1
    panel = min(_GPU_ROWS, floor_power(rows))
    while panel > _FEWEST_ROWS and (structure.batch.high + 1) * ceil_div(rows, panel) < device.compute_units:
        panel //= 2
    # With so few work-groups nothing hides the wait for a block, and there is local memory for a longer one.
    keys = min(_GPU_KEYS * (2 if panel <= _FEWEST_ROWS else 1), floor_power(2 * structure.key.high + 1))
    while True:
        items = min(GROUP_SIZE, floor_power(device.max_work_group_size), panel * keys)
        if items >= panel:
            yield Layout(structure, panel, 1, keys, items)
        if panel == keys == 1:
            return
        panel, keys = (panel, keys // 2) if keys > panel else (panel // 2, keys)


def _padded(extent: int, multiple: int) -> int:
    return ceil_div(extent, multiple) * multiple


def _even(extent: int, most: int) -> int:
    return ceil_div(extent, ceil_div(extent, most))
