"""The rows that a work-group has at a time: who computes which element, and where held rows lie."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...graph.node import DType
from ..builder import Builder
from ..index import ZERO, Index, Var, constant
from ..ir import Bind, Block, Buffer, If, Loop, Nest, Statement, Store, Value
from ..machine import WARP, Machine, ceil_div, floor_power
from ..products import carried
from ..scope import below
from ..sections import UnschedulableError
from .phases import Phase, PhaseLowering, View
from .structure import Structure

_CPU_BYTES = 768 << 10
_CPU_CACHED_BYTES = 256 << 10
_GPU_SHARE_BYTES = 16 << 10
"""With no more local memory than this, enough work-groups run at once to hide their latencies."""
_COMBINING_BYTES = 10 << 10
"""Kept free for what work-items exchange in scans and reductions."""
_MARGIN = 16
"""On a CPU, a held row starts this far into its array. The element before it is the scan's identity."""


def runs_across(view: View, machine: Machine) -> bool:
    """Whether neighbouring lanes or work-items take different rows, and not different columns."""
    return view.inner > 1 or (machine.is_cpu and view.width < 8 <= view.rows)


class RowBlock:
    def __init__(self, structure: Structure) -> None:
        self.structure, self.machine = structure, structure.subgraph.machine
        machine, view = self.machine, structure.view
        self.across = runs_across(view, machine)
        self._shared = _sharing(structure)
        self.lines = self._lines()
        """How many rows it has."""
        self.items = 1 if machine.is_cpu else (machine.item.high + 1) // self.lines
        """The work-items that share a row."""
        slow, fast = structure.extents
        self.blocks = slow * ceil_div(fast, self.lines) if machine.is_cpu else ceil_div(view.rows, self.lines)
        self._number = Var("block" if machine.is_cpu else "group", self.blocks - 1)
        self.line, self.slot = ZERO, ZERO
        if not machine.is_cpu and self.across:
            self.slot, self.line = machine.item.index.divide(self.lines)
        elif not machine.is_cpu:
            self.line, self.slot = machine.item.index.divide(self.items)
        self.exists = (
            [] if machine.is_cpu else [below(self._number.index * self.lines + self.line, view.rows)]
        )
        """Tests for whether a row is real. Those past the end repeat the last, and store nothing."""

    def _lines(self) -> int:
        machine, view = self.machine, self.structure.view
        owners = dict.fromkeys(self._shared.values())
        row_bytes = sum((owner.view.width + 1) * carried(owner.node.dtype).itemsize for owner in owners)
        if machine.is_cpu:
            lines = min(floor_power(self.structure.extents[1]), 128) if self.across else 1
            least, comfortable, room = 1, _CPU_CACHED_BYTES, _CPU_BYTES
        else:
            size = machine.item.high + 1
            items = 4 if self.across else min(floor_power(max(view.width // 3, 1)), WARP)
            lines = min(max(size // items, 1), floor_power(2 * view.rows - 1))
            least = 8 if self.across else 1
            comfortable, room = _GPU_SHARE_BYTES, machine.device.local_memory_bytes - _COMBINING_BYTES
            room = min(room, 48 << 10)
        while lines > 1 and lines * row_bytes > (min(comfortable, room) if lines > least else room):
            lines //= 2
        if row_bytes > room:
            widest = max(owners, key=lambda owner: owner.view.width).node
            kind = "private" if machine.is_cpu else "local"
            reason = (
                f"A row of the scan {self.structure.first.name}, with all that is kept beside it, needs "
                f"{row_bytes:,} bytes of {kind} memory, and {room:,} are free."
            )
            raise UnschedulableError("scan-memory", (widest.name,), reason)
        return lines

    def nest(self, body: Block, operations: int) -> Nest:
        structure, number = self.structure, self._number
        if not self.machine.is_cpu:
            row = (number.index * self.lines + self.line).clamp(0, structure.view.rows - 1)
            slow, fast = row.divide(structure.extents[1])
            return Nest(number, (Bind(structure.slow, slow), Bind(structure.fast, fast), *body))
        share = ceil_div(self.blocks, self.machine.cpu_items(operations))
        group = Var("group", ceil_div(self.blocks, share) - 1)
        first, slow = group.index * share, number.index // ceil_div(structure.extents[1], self.lines)
        body = (Bind(structure.slow, slow), *body)
        return Nest(group, (Loop(number, first, (first + share).clamp(0, self.blocks), 1, body),))

    def array(self, phase: Phase) -> Buffer:
        owner = self._shared[phase]
        size = self.lines * self._pitch(owner)
        role = "private" if self.machine.is_cpu else "local"
        return Buffer(owner.node.name, carried(owner.node.dtype), (size,), role)  # type: ignore[arg-type]

    def _pitch(self, phase: Phase) -> int:
        if self.machine.is_cpu:
            return phase.view.width + (1 if self.across else _MARGIN)
        return phase.view.width | 1  # So that rows start in different banks.

    def address(self, phase: Phase, line: Index, column: Index) -> Index:
        if self.machine.is_cpu:
            return (column + 1) * self.lines + line if self.across else column + _MARGIN
        return column * self.lines + line if self.across else line * self._pitch(phase) + column

    def first_fast(self) -> Index:
        """On a CPU. The last block moves back, and repeats rows of the one before."""
        fast = self.structure.extents[1]
        return (self._number.index % ceil_div(fast, self.lines) * self.lines).clamp(0, fast - self.lines)


class Cursor:
    """Lowers one phase with vectors of one width."""

    def __init__(self, block: RowBlock, phase: Phase, width: int, along_reduced: bool = False) -> None:
        structure = block.structure
        self.block, self.phase, self.builder = block, phase, Builder(width)
        self.builder.node = phase.node.name
        lane, fast = self.builder.lane.index, structure.extents[1]
        self._together = width if block.across else 1
        multiple = 1 if fast % block.lines else self._together
        self._fast = Var("fast", fast - self._together, multiple=multiple)
        self._line = Var("line", block.lines - self._together, multiple=self._together)
        across = lane if block.across else ZERO
        self.line = self._line.index + across if block.machine.is_cpu else block.line
        self.lane = ZERO if block.across or along_reduced else lane
        """What a lane adds to a column."""
        row = structure.slow.index * fast + self._fast.index + across
        reads = structure.phases[phase].reads
        self.lowering = PhaseLowering(
            structure.subgraph, self.builder, phase, row, reads, self._fetch, along_reduced
        )

    def for_lines(self, body: Sequence[Statement]) -> Block:
        """The body for each row, or vector of rows, that this work-item has."""
        if not self.block.machine.is_cpu:
            return (If((), tuple(body)),)
        bound = Bind(self._fast, self.block.first_fast() + self._line.index)
        return (Loop(self._line, ZERO, constant(self.block.lines), self._together, (bound, *body)),)

    def load(self, phase: Phase, column: Index) -> Value:
        """In the dtype that it is held in."""
        array = self.block.array(phase)
        return self.builder.make("load", (), array.dtype, self.block.address(phase, self.line, column), array)

    def _fetch(self, phase: Phase, column: Index) -> Value:
        value, dtype = self.load(phase, column), phase.node.dtype
        is_rounded = dtype == np.float16 and not phase.scans
        return self.builder.make("exact", (value,), dtype) if is_rounded else self.builder.cast(value, dtype)

    def put(self, column: Index, value: Value) -> Store:
        array, address = self.block.array(self.phase), self.block.address(self.phase, self.line, column)
        lanes = self.builder.lane if self.builder.lane in address.variables else None
        return Store(array, address, self.builder.cast(value, array.dtype), lanes)


def _sharing(structure: Structure) -> dict[Phase, Phase]:
    """For each held phase, the first whose array it takes, once nothing reads that any more."""
    last = {read: phase for phase, probe in structure.phases.items() for read in probe.reads}
    owners: dict[Phase, Phase] = {}
    free: dict[tuple[int, DType], list[Phase]] = {}

    def like(phase: Phase) -> list[Phase]:
        return free.setdefault((phase.view.width, carried(phase.node.dtype)), [])

    for phase, probe in structure.phases.items():
        if phase.root is None:
            owners[phase] = like(phase).pop() if like(phase) else phase
        for read in (read for read in probe.reads if last[read] is phase):
            like(read).append(owners[read])
    return owners
