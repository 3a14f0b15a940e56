"""From a group of nodes to its kernels."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

from ..graph.excerpt import Excerpt
from ..graph.graph import Graph
from ..graph.kinds import ACCUMULATIONS, REDUCTIONS, SCANS
from . import cost
from .arguments import ARGUMENT_BYTES, batches, read_by
from .attention import Attention, attention_products
from .builder import MAX_VALUES, TooLargeError
from .chain import Chain
from .core import Core, in_users_names
from .in_place import is_safe, overwriting_roots
from .ir import Kernel, Nest
from .machine import Machine
from .map import schedule_map
from .parameters import Offer
from .roots import Check, Root, checks
from .rows import schedule_rows
from .scan import scan_core
from .scatter import Scatters
from .sections import MapSection, Section, Subgraph, UnschedulableError, sections
from .tile import Siblings, Tile, are_siblings

_NARROW_WEIGHTS = 128 * 128


class Schedule:
    """How a group runs on a machine. Making one raises UnschedulableError if it cannot."""

    def __init__(
        self,
        graph: Graph,
        nodes: Iterable[str],
        machine: Machine,
        reusable: Mapping[str, str] | None = None,
        stored: tuple[str, ...] | None = None,
    ) -> None:
        """`reusable` names, for some results, a buffer that no later group needs. `stored` is by default
        what other nodes read."""
        self.nodes = tuple(sorted(nodes, key=graph.position.__getitem__))
        reductions = [graph[name] for name in self.nodes if graph[name].op in REDUCTIONS]
        longest = max((graph[node.inputs[0]].size // max(node.size, 1) for node in reductions), default=0)
        self._offers: list[Offer] = []
        machine = replace(machine, offers=self._offers).for_rows_of(longest)
        accumulates = any(graph[name].op in ACCUMULATIONS for name in self.nodes)
        if not accumulates:
            machine = machine.with_chosen_group()
        self.subgraph = Subgraph(graph, frozenset(self.nodes), machine)
        self.stored = stored_nodes(graph, self.nodes) if stored is None else stored
        self.checks = checks(graph, self.nodes)
        try:
            self.core = _core(self.subgraph, self.stored, self.checks) if accumulates else None
            made = self.core.made if self.core else ()
            self.in_place = {name: old for name, old in (reusable or {}).items() if name not in made}
            """The part of `reusable` that is proven safe."""
            self.sections = self._sections()
            while unsafe := [
                n for n, buffer in self.in_place.items() if not is_safe(self.sections, n, buffer)
            ]:
                del self.in_place[unsafe[0]]
                self.sections = self._sections()
            self.probes = [section.probe for section in self.sections]
            self.values = [value for probe in self.probes for value in probe.values]
            self.values += self.core.values if self.core else ()
            if len(self.values) > MAX_VALUES:
                raise TooLargeError
        except TooLargeError:
            reason = (
                f"The kernel would hold more than {MAX_VALUES:,} operations, "
                "since a value is computed again at every place where it is read."
            )
            raise UnschedulableError("size", self.nodes, reason) from None
        except UnschedulableError as error:
            raise in_users_names(graph, error) from None

    def _sections(self) -> list[Section]:
        core = self.core
        rest, done = (core.rest, {*core.made, *core.checked}) if core else (self.subgraph, set())
        graph, owed = rest.graph, enumerate(self.checks, 1)
        roots = [Root.whole(graph[check.operand], check, code) for code, check in owed if check not in done]
        for name in (name for name in self.stored if name not in done):
            if name in self.in_place:
                roots += overwriting_roots(rest, graph[name], self.in_place[name])
            else:
                roots.append(Root.whole(graph[name]))
        shares = batches(rest, roots, self.in_place) if core else [(roots, 0)]
        self._rest_arguments = max((arguments for _, arguments in shares), default=0)
        self._batch = {one: number for number, (own, _) in enumerate(shares) for one in sections(rest, own)}
        return list(self._batch)

    @property
    def argument_bytes(self) -> int:
        """Of the launch that takes the most."""
        graph, core = self.subgraph.graph, self.core
        if core is None:
            partials = 2 * sum(graph[name].op in REDUCTIONS for name in self.nodes)
            return ARGUMENT_BYTES * (
                len(read_by(self.values)) + len(self.stored) + bool(self.checks) + partials
            )
        left = read_by(value for probe in self.probes for value in probe.values).difference(graph.position)
        own = len({*read_by(core.values), *core.made, *left}) + bool(core.checked)
        return ARGUMENT_BYTES * max(own, self._rest_arguments)

    @cached_property
    def traffic(self) -> Mapping[str, int]:
        # What both parts read, the second finds in a cache.
        return cost.traffic(self.probes) | Counter(self.core.traffic if self.core else {})

    @property
    def moved_bytes(self) -> int:
        return sum(self.traffic.values())

    @cached_property
    def flops(self) -> int:
        return cost.useful_flops(self.subgraph.graph, self.nodes)

    @cached_property
    def operations(self) -> int:
        return sum(map(cost.executed_operations, self.probes)) + (self.core.operations if self.core else 0)

    @property
    def offers(self) -> Sequence[Offer]:
        """The parameters that its kernels were made with."""
        return self._offers if self.kernels else ()

    @cached_property
    def kernels(self) -> tuple[Kernel, ...]:
        """One, unless a long reduction is split, a core leaves work, or there is nothing to compute."""
        machine = (self.core.rest if self.core else self.subgraph).machine
        stream = machine.streams(self.moved_bytes)
        launches: dict[tuple[int, int], list[Nest]] = defaultdict(list)
        for number, section in enumerate(self.sections):
            if isinstance(section, MapSection):
                launches[self._batch[section], 0] += schedule_map(section, stream)
            else:
                for launch, nest in enumerate(schedule_rows(section, stream, str(number))):
                    launches[self._batch[section], launch].append(nest)
        rest = (Kernel(tuple(nests), machine.item) for nests in launches.values())
        return (*(self.core.kernels if self.core else ()), *rest)


def _core(subgraph: Subgraph, stored: Sequence[str], owed: Sequence[Check]) -> Core | None:
    """A core may rewrite its graph, and so gets only the part around it."""
    subgraph = replace(subgraph, graph=Excerpt.of(subgraph.graph, subgraph.members))
    ops = Counter(subgraph.graph[name].op for name in subgraph.members)
    if ops["matmul"] == 1:
        return _one_product(subgraph, stored, owed)
    if ops["matmul"]:
        return _several_products(subgraph, stored, owed)
    filled = {subgraph.graph[name].op for name in subgraph.members if subgraph.graph[name].size}
    if "scatter_add" in filled:
        return Scatters(subgraph, stored, owed)
    return scan_core(subgraph, stored, owed) if filled & SCANS else None


def _one_product(subgraph: Subgraph, stored: Sequence[str], owed: Sequence[Check]) -> Core:
    """A chain can hold what needs whole rows. If it only lacks room for them, its refusal says more."""
    try:
        tile = Tile(subgraph, stored, owed)
    except UnschedulableError as refusal:
        try:
            return Chain(subgraph, stored, owed)
        except UnschedulableError as other:
            raise (refusal if other.rule == "chain" else other) from None
    if tile.is_narrow_layer:
        with suppress(UnschedulableError):
            return Chain(subgraph, stored, owed)
    return tile


def _several_products(subgraph: Subgraph, stored: Sequence[str], owed: Sequence[Check]) -> Core:
    """The first core that holds them. The likeliest gives the refusal."""
    graph, members = subgraph.graph, subgraph.members
    cores: list[Callable[[], Core]] = [partial(Chain, subgraph, stored, owed)]
    if products := attention_products(graph, members):
        cores.insert(0, partial(Attention, subgraph, products, stored, owed))
    elif are_siblings(graph, members):
        nodes = (graph[name] for name in members if graph[name].op == "matmul")
        are_narrow = all(graph[node.inputs[1]].size <= _NARROW_WEIGHTS for node in nodes)
        cores.insert(are_narrow, partial(Siblings, subgraph, stored, owed))
    refusals = []
    for core in cores:
        try:
            return core()
        except UnschedulableError as refusal:
            refusals.append(refusal)
    raise refusals[0]


def stored_nodes(graph: Graph, nodes: Iterable[str]) -> tuple[str, ...]:
    """The nodes of a group that are needed outside it."""
    members = dict.fromkeys(nodes)
    return tuple(
        name
        for name in members
        if name in graph.results or any(r not in members for r in graph.readers[name])
    )
