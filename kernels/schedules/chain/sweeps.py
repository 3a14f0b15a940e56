"""Sorts the phases of a chain with products side by side, as a finite element has, into few loops.

Phases of one level wait for none of each other, except for the column that they are at. So those of one width
share a loop over the columns, and with it all that they have in common.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from ...graph.node import DType
from ..products import carried
from ..sections import Subgraph
from .phases import Emit, Fill, Held, Phase, Product
from .structure import Probe, Structure

_WIDEST, _WHOLE_TILE = 256, 16


def has_odd_products_abreast(subgraph: Subgraph) -> bool:
    """Whether several products lie at one depth, and all have many short rows that fill no whole tiles."""
    graph, depths, abreast = subgraph.graph, dict[str, int](), Counter[int]()
    for node in (graph[name] for name in sorted(subgraph.members, key=graph.position.__getitem__)):
        depths[node.name] = max((depths.get(name, 0) for name in graph.operands[node.name]), default=0)
        if node.op == "matmul":
            left, columns = graph[node.inputs[0]], min(node.shape[-2:])
            is_odd = columns % _WHOLE_TILE or left.dtype == np.float64
            if left.dtype == np.float16 or not is_odd or max(left.shape[-1], columns) > _WIDEST:
                return False
            depths[node.name] += 1
            abreast[depths[node.name]] += 1
    return max(abreast.values(), default=0) > 1


def can_sweep(structure: Structure) -> bool:
    """Whether all phases stay within single rows, and none is a scan."""
    return structure.span == 1 and all(type(phase) in (Fill, Product, Emit) for phase in structure.phases)


@dataclass(eq=False)
class Sweep:
    """The products come first."""

    level: int
    width: int
    products: list[Product] = field(default_factory=list)
    pointwise: list[Fill | Emit] = field(default_factory=list)

    @property
    def is_transposed(self) -> bool:
        """Whether a row is a column in memory."""
        made = (*self.products, *self.pointwise)
        return all((each.rows if isinstance(each, Emit) else each.result.rows).transposed for each in made)


def sweeps(structure: Structure) -> list[Sweep]:
    """Work on columns is done as early as it can be, and products as late, next to what follows from them."""
    phases = structure.phases
    makers = {phase.result: phase for phase in phases if isinstance(phase, Fill | Product)}
    waits: dict[Phase, list[tuple[Phase, int]]] = {phase: [] for phase in phases}
    levels: dict[Phase, int] = {}
    for phase, probe in phases.items():
        levels[phase] = 0
        for held in probe.reads:
            gap = int(isinstance(phase, Product) or not _reads_own_column(probe, held))
            waits[makers[held]].append((phase, gap))
            levels[phase] = max(levels[phase], levels[makers[held]] + gap)
    for phase in reversed(phases):
        if isinstance(phase, Product):
            levels[phase] = min((levels[reader] - gap for reader, gap in waits[phase]), default=levels[phase])

    found: dict[tuple[int, int], Sweep] = {}
    for phase, probe in phases.items():
        key = levels[phase], probe.column.high + 1
        sweep = found.setdefault(key, Sweep(*key))
        if isinstance(phase, Product):
            sweep.products.append(phase)
        else:
            assert isinstance(phase, Fill | Emit)
            sweep.pointwise.append(phase)
    return sorted(found.values(), key=lambda sweep: sweep.level)


def _reads_own_column(probe: Probe, held: Held) -> bool:
    loads = (v for v in probe.values if v.op == "load" and v.detail.is_on_chip)
    return held.rows.width == probe.column.high + 1 and all(
        load.index == probe.column.index for load in loads if load.detail.name == held.node.name
    )


class Pools:
    """One array for each dtype holds all that passes from one sweep to another. Values share a place if they
    live at different levels."""

    def __init__(
        self, structure: Structure, order: Sequence[Sweep], pitch: Callable[[int], int], with_products: bool
    ) -> None:
        """`pitch` gives the elements that a row of some width takes. `with_products`: all those are kept."""
        made: dict[Held, int] = {}
        last: dict[Held, int] = {}
        for sweep in order:
            for phase in (*sweep.products, *sweep.pointwise):
                for held in structure.phases[phase].reads:
                    if made[held] < sweep.level:
                        last[held] = sweep.level
                if not isinstance(phase, Emit):
                    made[phase.result] = sweep.level
                if with_products and isinstance(phase, Product):
                    last[phase.result] = sweep.level

        self.starts: dict[Held, int] = {}
        self.lengths: dict[DType, int] = {}
        """Both count the elements of one row."""
        for held in (held for held in made if held in last):
            dtype, length, start = carried(held.node.dtype), pitch(held.rows.width), 0
            taken = (o for o in self.starts if last[o] >= made[held] and carried(o.node.dtype) == dtype)
            for other in sorted(taken, key=self.starts.__getitem__):
                if self.starts[other] < start + length:
                    start = max(start, self.starts[other] + pitch(other.rows.width))
            self.starts[held] = start
            self.lengths[dtype] = max(self.lengths.get(dtype, 0), start + length)

    @property
    def row_bytes(self) -> int:
        return sum(dtype.itemsize * length for dtype, length in self.lengths.items())
