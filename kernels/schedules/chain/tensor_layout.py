"""A chain of float16 on tensor cores.

A phase that needs of each value only the columns that a work-item has runs in registers. Any other, such as a
row reduction, runs as in a plain chain, through arrays.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ..builder import closure
from ..cost import too_scattered
from ..ir import (
    Buffer,
    Register,
)
from ..machine import WARP, ceil_div
from .block import RowBlock
from .checkpoints import with_repeats
from .finishing import partials
from .fragments import HALF, WIDEST, Fragments
from .holding import OtherRowError
from .phases import Emit, Fill, Held, Outer, Phase, Product, Scan, Total
from .storage import GPU_BYTES, Storage, block_rows
from .structure import COMBINATIONS, Structure
from .tensor_products import staged_pitch

_LASTING_REGISTERS = 100
"""Of a work-item's 255, for what outlives a layer."""
_WAITING_REGISTERS = 120
"""Past this, values are made again instead of kept."""
_FLUSHED_COPIES = 8
"""Work-groups share these, so that they stay in the cache."""


def suits_tensor_cores(structure: Structure) -> bool:
    machine = structure.subgraph.machine
    operands = [
        held
        for phase, probe in structure.phases.items()
        if isinstance(phase, Product | Outer)
        for held in probe.reads
    ]
    sides = [n for phase in structure.phases if isinstance(phase, Outer) for n in phase.node.shape]
    return (
        machine.has_tensor_cores
        and all(h.node.dtype == HALF for h in operands)
        and max(sides, default=0) <= WIDEST
    )


class TensorLayout:
    """Where each value and each sum of a chain lies."""

    def __init__(self, structure: Structure) -> None:
        block_rows(structure, 1)  # The same chains fit as in plain arithmetic.
        self.structure, phases = structure, structure.phases
        self.outers = [phase for phase in phases if isinstance(phase, Outer)]
        made = [phase.result for phase in phases if isinstance(phase, Fill | Product)]
        self.resident = [held for held in made if held.rows.span == 1 and _is_regular(held.rows.width, 16)]
        """The values that are in registers, whether or not also in an array."""
        self.lanes = 8 if all(held.rows.width % 32 == 0 for held in self.resident) else 4
        widest = max((held.rows.width for held in self.resident), default=0)

        pitches = [
            max((staged_pitch(getattr(phase, side), 4 * self.lanes) for phase in self.outers), default=0)
            for side in ("left", "right")
        ]
        self.tiles = 1 if self.outers or widest > 64 else 2
        warps = 8 if self.outers and 8 * 16 * sum(pitches) * HALF.itemsize <= GPU_BYTES else 4
        self.rows = 16 * self.tiles * warps
        self.stages = tuple(
            Buffer(f"{side}_rows", HALF, (self.rows, pitch), "local")
            for side, pitch in zip(("left", "right"), pitches, strict=True)
        )
        self.machine = replace(structure.subgraph.machine, group_size=warps * WARP)
        self.riders = dict(self._riders())
        """Sums over the rows that an Outer takes along."""
        self.in_registers = self._in_registers()
        self.storage = Storage(
            self.machine, self._lives(), self.rows, self.rows * sum(pitches) * HALF.itemsize
        )

        blocks, units = ceil_div(structure.count, self.rows), self.machine.device.compute_units
        lasting = self.storage.spilled or any(isinstance(phase, Outer | Total) for phase in phases)
        self.groups = min(blocks, units * (8 // warps if self.outers else 4)) if lasting else blocks
        self.partials = partials(structure, self.groups, 1)
        self.order, waiting = with_repeats(phases, self._is_repeatable, _WAITING_REGISTERS)
        self.flushed = list(self._flushed(_LASTING_REGISTERS - waiting)) if blocks > self.groups else []
        copies = min(self.groups, _FLUSHED_COPIES)
        for outer in self.flushed:
            m, n = outer.node.shape
            self.partials[outer] = replace(self.partials[outer], shape=(copies, m // 8, n // 8, 2, 8, 4))
        for phase in (phase for phase in self.in_registers if isinstance(phase, Total)):
            parts = self.partials[phase]  # One for each row that a work-item starts at.
            self.partials[phase] = replace(parts, shape=(self.groups * warps * 8, *parts.shape[1:]))

    def _is_repeatable(self, phase: Phase) -> bool:
        """It must leave the arrays alone, since they are shared out for one pass."""
        assert isinstance(phase, Fill | Product)
        arrays = self.storage.held
        touched = (phase.result, *self.structure.phases[phase].reads)
        is_fast = isinstance(phase, Product) or phase in self.in_registers
        return is_fast and phase.result not in arrays and all(held in self.resident for held in touched)

    def _flushed(self, spare: int) -> Iterator[Outer]:
        """Those whose sums find no room in the spare registers."""
        for phase in self.outers:
            spare -= phase.node.size // self.machine.group_size
            if spare < 0 and not any(extent % 16 for extent in phase.node.shape):
                yield phase

    def _riders(self) -> Iterator[tuple[Total, Outer]]:
        graph, taken = self.structure.graph, set()
        for phase in self.structure.phases:
            if (
                isinstance(phase, Total)
                and COMBINATIONS[phase.node.op] == "add"
                and phase.node.dtype.char in "ef"
            ):
                source = phase.source
                if source.op == "astype" and source.dtype.char == "f" and source.name in self.structure.local:
                    source = graph[source.inputs[0]]
                for outer in self.outers:
                    if outer.right.node is source and outer.right.rows == phase.rows and outer not in taken:
                        taken.add(outer)
                        yield phase, outer
                        break

    def _in_registers(self) -> set[Phase]:
        """Found by trying, on stand-ins for the held values."""
        fragments = Fragments(RowBlock(self.structure, self.machine, self.rows, 1, {}), self.lanes, 1)
        line, builder = fragments.lines[0], fragments.builder
        for held in self.resident:
            for chunk in fragments.chunks(held.rows.width):
                fragments.values[held, line, chunk] = builder.read(Register("", held.node.dtype, self.lanes))
        found: set[Phase] = set()
        for phase, probe in self.structure.phases.items():
            is_plain = (
                isinstance(phase, Fill | Emit | Total) and not probe.reduced and phase not in self.riders
            )
            is_own = probe.span == 1 and not isinstance(phase, Scan)
            if is_plain and is_own and _is_regular(probe.column.high + 1, fragments.chunk):
                assert isinstance(phase, Fill | Emit | Total)
                lowering = fragments.lowering(probe.reads, line)
                try:
                    chunks = fragments.chunks(probe.column.high + 1)
                    values = [lowering.of_phase(phase, fragments.column(chunk))[0] for chunk in chunks]
                except OtherRowError:
                    continue
                if not too_scattered(closure(values), builder.lane, 4 * self.lanes):
                    found.add(phase)
        return found

    def _lives(self) -> dict[Held, range]:
        """Of the values that need an array."""
        born: dict[Held, int] = {}
        lives: dict[Held, range] = {}
        for turn, (phase, probe) in enumerate(self.structure.phases.items()):
            is_fast = isinstance(phase, Product | Outer) or phase in self.in_registers
            touched = () if phase in self.riders else probe.reads
            if isinstance(phase, Fill | Product):
                born[phase.result], touched = turn, (*touched, phase.result)
            for held in touched:
                if not (is_fast and held in self.resident):
                    lives[held] = range(born[held], turn + 1)
        return lives


def _is_regular(width: int, chunk: int) -> bool:
    return width % chunk == 0 and width <= WIDEST
