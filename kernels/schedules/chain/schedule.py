"""A chain as the core of a group."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from ..cost import operations, useful_flops
from ..ir import Kernel
from ..roots import Check
from ..sections import Subgraph
from .elements import ElementChain
from .elements_cpu import CpuElements
from .elements_gpu import GpuElements
from .extents import find_structure
from .finishing import remainder
from .phases import Emit, Outer, Product
from .registers import PlainChain
from .structure import Structure
from .sweeps import can_sweep, has_odd_products_abreast
from .tensor import TensorChain
from .tensor_layout import TensorLayout, suits_tensor_cores


class Chain:
    def __init__(self, subgraph: Subgraph, stored: Sequence[str], owed: Sequence[Check]) -> None:
        subgraph = replace(subgraph, machine=subgraph.machine.for_rows_of(0))
        elements = _elements(subgraph, stored, owed)
        self.structure = structure = (
            elements.structure if elements else find_structure(subgraph, stored, owed)
        )
        self._code = elements or _code(structure)
        self.uses_tensor_cores = isinstance(self._code, TensorChain)
        rest = remainder(structure, self._code.partials)
        longest = max((buffer.shape[0] for buffer in self._code.partials.values()), default=0)
        self.rest = replace(rest, machine=rest.machine.for_rows_of(longest))
        roots = [phase.root for phase in structure.phases if isinstance(phase, Emit)]
        self.made = [root.node.name for root in roots if not root.check]
        self.checked = [root.check for root in roots if root.check]
        self.values = [value for probe in structure.phases.values() for value in probe.values]

    @cached_property
    def traffic(self) -> Mapping[str, int]:
        graph = self.structure.graph
        visits: Counter[str] = Counter()
        for phase, probe in self.structure.phases.items():
            for load in (v for v in probe.values if v.op == "load" and not v.detail.is_on_chip):
                rows = self.structure.count // probe.span
                times = phase.operand.rows.width if isinstance(phase, Product) else rows
                visits[load.detail.name] += times * (probe.column.high + 1) * max(probe.reduced, default=1)
        sizes = {
            name: min(count, graph[name].size) * graph[name].dtype.itemsize for name, count in visits.items()
        }
        return sizes | {name: graph[name].nbytes for name in self.made}

    @cached_property
    def operations(self) -> int:
        if isinstance(self._code, ElementChain):
            return self._code.operations
        total = 0
        for phase, probe in self.structure.phases.items():
            if isinstance(phase, Product | Outer):
                each = probe.reads[0].rows.width
            else:
                each = sum(map(operations, probe.values)) * max(probe.reduced, default=1)
            total += each * (probe.column.high + 1) * self.structure.count // probe.span
        return total

    @cached_property
    def kernels(self) -> tuple[Kernel, ...]:
        *earlier, main = self._code.kernels
        structure = self.structure
        sums = {name for name in structure.totals if structure.graph[name].op == "matmul"}
        return (*earlier, replace(main, flops=useful_flops(structure.graph, structure.local | sums)))


def _elements(subgraph: Subgraph, stored: Sequence[str], owed: Sequence[Check]) -> ElementChain | None:
    if not has_odd_products_abreast(subgraph):
        return None
    structure = find_structure(subgraph, stored, owed, lean=True)
    if not can_sweep(structure):
        return None
    elements = CpuElements(structure) if subgraph.machine.is_cpu else GpuElements(structure)
    return elements if elements.fits else None


def _code(structure: Structure) -> TensorChain | PlainChain:
    layout = TensorLayout(structure) if suits_tensor_cores(structure) else None
    return TensorChain(layout) if layout and layout.rows % structure.span == 0 else PlainChain(structure)
