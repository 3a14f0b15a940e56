"""Where a work-group keeps the rows of its block."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Literal

from ..ir import Buffer
from ..machine import Machine, ceil_div
from ..products import carried
from ..sections import UnschedulableError
from .phases import Fill, Held, Phase, Product
from .structure import Probe, Structure

_CPU_BYTES = 768 << 10
"""Of a CPU work-item's stack."""
_CPU_LAYER_BYTES = 128 << 10
"""What the input and the output of a product may take of a CPU's cache."""
GPU_BYTES = 47 << 10


def lives(phases: Mapping[Phase, Probe]) -> dict[Held, range]:
    """The phases from that which makes each held node to the last that reads it."""
    found: dict[Held, range] = {}
    for turn, (phase, probe) in enumerate(phases.items()):
        if isinstance(phase, Fill | Product):
            found[phase.result] = range(turn, turn + 1)
        for held in probe.reads:
            found[held] = range(found[held].start, turn + 1)
    return found


def block_rows(structure: Structure, span: int) -> int:
    """As many as leave room for the widest value between two products, twice. `span` divides them."""
    machine, graph = structure.subgraph.machine, structure.graph
    operands = (phase.operand for phase in structure.phases if isinstance(phase, Product))
    hidden = [held for held in operands if graph.storage[held.node.name] in structure.local]
    widest = max(hidden, key=lambda held: _row_bytes(held, machine.is_cpu), default=None)
    row_bytes = 2 * _row_bytes(widest, machine.is_cpu) if widest else 0
    room = _CPU_LAYER_BYTES if machine.is_cpu else min(machine.device.local_memory_bytes, GPU_BYTES)
    choices = [ceil_div(rows, span) * span for rows in ((48, 24, 12) if machine.is_cpu else (64, 32, 16))]
    fitting = [rows for rows in choices if rows * row_bytes <= room]
    if widest and not fitting:
        name, resource = graph.storage[widest.node.name], "cache" if machine.is_cpu else "local memory"
        reason = (
            f"{name} is {widest.rows.width:,} wide. The smallest block of it, {choices[-1]} rows, needs "
            f"{choices[-1] * row_bytes:,} bytes of {resource}, and {machine.device} has {room:,} for a chain."
        )
        raise UnschedulableError("local-memory", (name,), reason)
    usual = next((rows for rows in reversed(fitting) if rows >= structure.count), fitting[0])

    def suits(rows: int) -> bool:
        is_tiled = rows % (12 if machine.is_cpu else 16) == rows % span == 0
        return is_tiled and rows * row_bytes <= room and rows < 2 * structure.count

    return machine.choose("block_rows", usual, suits)


def pitch(held: Held, is_cpu: bool) -> int:
    """From one row to the next. A GPU's has room for whole vectors, and the next starts in another bank."""
    width = held.rows.width if is_cpu else ceil_div(held.rows.width, 8) * 8
    return width + 4 if not is_cpu and width % 16 == 0 else width


def _row_bytes(held: Held, is_cpu: bool) -> int:
    return pitch(held, is_cpu) * carried(held.node.dtype).itemsize


class Storage:
    """Values that do not live at the same time share an array. If not all fit, those that wait longest,
    as activations do for the backward pass, go to a stretch of global memory that stays in the cache."""

    def __init__(
        self, machine: Machine, spans: Mapping[Held, range], rows: int, taken_bytes: int = 0
    ) -> None:
        self._is_cpu, self._rows, self._lives = machine.is_cpu, rows, spans
        room = _CPU_BYTES if machine.is_cpu else min(machine.device.local_memory_bytes, GPU_BYTES)
        self._kept: list[Held] = []
        for held in sorted(spans, key=lambda held: (len(spans[held]), held.rows.width)):
            if _bytes(self._arrays([*self._kept, held], "local", 1).values()) <= room - taken_bytes:
                self._kept.append(held)
        self.held = spans.keys()
        self.spilled = [held for held in spans if held not in self._kept]

    def arrays(self, groups: int) -> dict[Held, Buffer]:
        """Each is `[copies, rows, pitch]`."""
        on_chip = self._arrays(self._kept, "private" if self._is_cpu else "local", 1)
        return on_chip | self._arrays(self.spilled, "scratch", groups)

    def _arrays(
        self, chosen: Collection[Held], role: Literal["private", "local", "scratch"], copies: int
    ) -> dict[Held, Buffer]:
        found: dict[Held, Buffer] = {}
        busy_until: dict[tuple[object, ...], dict[Buffer, int]] = defaultdict(dict)
        for held in sorted(chosen, key=lambda held: self._lives[held].start):
            life, dtype = self._lives[held], carried(held.node.dtype)
            shape = (copies, self._rows // held.rows.span, pitch(held, self._is_cpu))
            alike = busy_until[dtype, shape]
            new = Buffer(f"{held.node.name}/rows{life.start}", dtype, shape, role)
            found[held] = next((buffer for buffer, turn in alike.items() if turn <= life.start), new)
            alike[found[held]] = life.stop
        return found


def _bytes(buffers: Collection[Buffer]) -> int:
    return sum(math.prod(buffer.shape) * buffer.dtype.itemsize + 64 for buffer in set(buffers))
