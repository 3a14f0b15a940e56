"""A chain as the core of a group."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from ..core import in_users_names
from ..cost import operations, useful_flops
from ..ir import Kernel
from ..machine import ceil_div
from ..roots import Check
from ..sections import Subgraph, UnschedulableError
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
from .unstacking import unstacked

_Coded = tuple[Structure, TensorChain | PlainChain | ElementChain]


class Chain:
    def __init__(self, subgraph: Subgraph, stored: Sequence[str], owed: Sequence[Check]) -> None:
        subgraph = replace(subgraph, machine=subgraph.machine.for_rows_of(0).with_chosen_group())
        try:
            self.structure, self._code = _as_given(subgraph, stored, owed)
        except UnschedulableError as refusal:
            self.structure, self._code = _by_field(subgraph, stored, owed, refusal)
        structure = self.structure
        self.uses_tensor_cores = isinstance(self._code, TensorChain)
        rest = remainder(structure, self._code.partials)
        longest = max((buffer.shape[0] for buffer in self._code.partials.values()), default=0)
        self.rest = replace(rest, machine=rest.machine.for_rows_of(longest))
        roots = [phase.root for phase in structure.phases if isinstance(phase, Emit)]
        self.made = list(dict.fromkeys(root.node.name for root in roots if not root.check))
        self.checked = list(dict.fromkeys(root.check for root in roots if root.check))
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
    def serial_steps(self) -> int:
        """Roughly the turns of a GPU work-item's loops over one block. Each waits for a load, so a chain with
        few blocks takes so long however much of the device stands idle."""
        code = self._code
        own = code.layout if isinstance(code, TensorChain) else code
        sums = 2 if isinstance(code, ElementChain) else 32
        items, steps, loops = own.machine.item.high + 1, 0, []
        for phase, probe in self.structure.phases.items():
            elements = own.rows // probe.span * (probe.column.high + 1)
            if isinstance(phase, Product):
                loops.append((ceil_div(elements, sums * items), phase.operand.rows.width))
            elif any(value.op == "load" and not value.detail.is_on_chip for value in probe.values):
                steps += ceil_div(elements, 4 * items) * max(probe.reduced, default=1)
        distinct = set(loops) if isinstance(code, ElementChain) else loops  # A sweep's products share a loop.
        depth_per_step = 16 if self.uses_tensor_cores else 1
        return steps + sum(turns * depth for turns, depth in distinct) // depth_per_step

    @cached_property
    def kernels(self) -> tuple[Kernel, ...]:
        *earlier, main = self._code.kernels
        structure = self.structure
        sums = {name for name in structure.totals if structure.graph[name].op == "matmul"}
        return (*earlier, replace(main, flops=useful_flops(structure.graph, structure.local | sums)))


def _as_given(subgraph: Subgraph, stored: Sequence[str], owed: Sequence[Check]) -> _Coded:
    if has_odd_products_abreast(subgraph):
        structure = find_structure(subgraph, stored, owed, lean=True)
        if elements := _elements(structure):
            return structure, elements
    structure = find_structure(subgraph, stored, owed)
    return structure, _code(structure)


def _by_field(
    subgraph: Subgraph, stored: Sequence[str], owed: Sequence[Check], refusal: UnschedulableError
) -> _Coded:
    """For a group that was refused as it is. The attempt that gets further gives the refusal."""
    if refusal.rule != "chain" or not (found := unstacked(subgraph)):
        raise refusal
    try:
        structure = Structure(*found, 1, stored, owed, lean=True)
    except UnschedulableError as error:
        errors, position = (refusal, in_users_names(subgraph.graph, error)), subgraph.graph.position
        raise max(errors, key=lambda each: position[each.nodes[-1]]) from None
    if not can_sweep(structure):
        raise refusal
    return structure, _elements(structure) or PlainChain(structure)


def _elements(structure: Structure) -> ElementChain | None:
    if not can_sweep(structure):
        return None
    elements = CpuElements(structure) if structure.subgraph.machine.is_cpu else GpuElements(structure)
    return elements if elements.fits else None


def _code(structure: Structure) -> TensorChain | PlainChain:
    layout = TensorLayout(structure) if suits_tensor_cores(structure) else None
    return TensorChain(layout) if layout and layout.rows % structure.span == 0 else PlainChain(structure)
