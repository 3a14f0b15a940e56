"""From a group of nodes to its kernels."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property

from ..graph.graph import Graph
from ..graph.kinds import REDUCTIONS
from . import cost
from .builder import MAX_VALUES, TooLargeError
from .in_place import is_safe, overwriting_roots
from .ir import Kernel, Nest
from .machine import Machine
from .map import schedule_map
from .roots import Root, checks
from .rows import schedule_rows
from .sections import MapSection, Section, Subgraph, UnschedulableError, sections


class Schedule:
    """How a group runs on a machine. Making one raises UnschedulableError if it cannot."""

    def __init__(
        self, graph: Graph, nodes: Iterable[str], machine: Machine, reusable: Mapping[str, str] | None = None
    ) -> None:
        """`reusable` names, for some results, a buffer that no later group needs."""
        self.nodes = tuple(sorted(nodes, key=graph.position.__getitem__))
        reductions = [graph[name] for name in self.nodes if graph[name].op in REDUCTIONS]
        longest = max((graph[node.inputs[0]].size // max(node.size, 1) for node in reductions), default=0)
        self.subgraph = Subgraph(graph, frozenset(self.nodes), machine.for_rows_of(longest))
        self.stored = stored_nodes(graph, self.nodes)
        self.checks = checks(graph, self.nodes)
        self.in_place = dict(reusable or {})
        """The part of `reusable` that is proven safe."""
        try:
            self.sections = self._sections()
            while unsafe := [
                n for n, buffer in self.in_place.items() if not is_safe(self.sections, n, buffer)
            ]:
                del self.in_place[unsafe[0]]
                self.sections = self._sections()
            self.probes = [section.probe for section in self.sections]
            if sum(len(probe.values) for probe in self.probes) > MAX_VALUES:
                raise TooLargeError
        except TooLargeError:
            reason = (
                f"The kernel would hold more than {MAX_VALUES:,} operations, "
                "since a value is computed again at every place where it is read."
            )
            raise UnschedulableError("size", self.nodes, reason) from None

    def _sections(self) -> list[Section]:
        graph = self.subgraph.graph
        roots = [Root.whole(graph[check.operand], check, code) for code, check in enumerate(self.checks, 1)]
        for name in self.stored:
            if name in self.in_place:
                roots += overwriting_roots(self.subgraph, graph[name], self.in_place[name])
            else:
                roots.append(Root.whole(graph[name]))
        return sections(self.subgraph, roots)

    @cached_property
    def traffic(self) -> Mapping[str, int]:
        return cost.traffic(self.probes)

    @property
    def moved_bytes(self) -> int:
        return sum(self.traffic.values())

    @cached_property
    def flops(self) -> int:
        return cost.useful_flops(self.subgraph.graph, self.nodes)

    @cached_property
    def operations(self) -> int:
        return sum(map(cost.executed_operations, self.probes))

    @cached_property
    def kernels(self) -> tuple[Kernel, ...]:
        """One, unless a long reduction is split or there is nothing to compute."""
        machine = self.subgraph.machine
        stream = machine.streams(self.moved_bytes)
        launches: dict[int, list[Nest]] = defaultdict(list)
        for number, section in enumerate(self.sections):
            if isinstance(section, MapSection):
                launches[0] += schedule_map(section, stream)
            else:
                for launch, nest in enumerate(schedule_rows(section, stream, str(number))):
                    launches[launch].append(nest)
        return tuple(Kernel(tuple(nests), machine.item) for nests in launches.values())


def stored_nodes(graph: Graph, nodes: Iterable[str]) -> tuple[str, ...]:
    """The nodes of a group that are needed outside it."""
    members = dict.fromkeys(nodes)
    return tuple(
        name
        for name in members
        if name in graph.results or any(r not in members for r in graph.readers[name])
    )
