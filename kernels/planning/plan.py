"""A plan: which nodes share a kernel, and on which device."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ..errors import FusionError, PlanError, Refusal
from ..graph.device import DeviceSpec
from ..graph.graph import Graph
from . import files
from .groups import Group, GroupGraph, merged, operations
from .legality import group_refusals, selection_refusals
from .names import listing, resolve
from .options import Options

if TYPE_CHECKING:
    from ..runtime.program import Program


def _find_device(device: str | DeviceSpec | None) -> DeviceSpec:
    from ..runtime.devices import find_device

    return find_device(device)


class Plan:
    """Immutable: every edit returns a new plan. A new one has one kernel for each operation."""

    def __init__(self, graph: Graph, device: str | DeviceSpec | None = None) -> None:
        if not isinstance(graph, Graph):
            raise PlanError(
                f"A plan is made for a graph, not for {type(graph).__name__}. Get one from fk.trace."
            )
        self._graph, self._device, self._options = graph, _find_device(device), Options()
        self._groups = _in_order(graph, operations(graph, graph.kernels, self._device))

    @property
    def graph(self) -> Graph:
        return self._graph

    @property
    def device(self) -> DeviceSpec:
        """Where nodes run unless they are placed elsewhere."""
        return self._device

    @property
    def options(self) -> Options:
        return self._options

    @property
    def groups(self) -> tuple[Group, ...]:
        """In the order in which they run. Every kernel node is in exactly one."""
        return self._groups

    def check(self, *nodes: str | Iterable[str]) -> tuple[Refusal, ...]:
        """Why `fuse` would refuse these nodes; empty if it would not."""
        return selection_refusals(self._links, self._places(nodes), self._options)

    def fuse(self, *nodes: str | Iterable[str]) -> Plan:
        """Merge the groups that hold these nodes."""
        places = self._places(nodes)
        if refusals := selection_refusals(self._links, places, self._options):
            raise FusionError(refusals)
        return self._replacing(places, [merged(self._graph, [self._groups[place] for place in places])])

    def split(self, *nodes: str | Iterable[str]) -> Plan:
        """Dissolve the groups that hold these nodes into their operations."""
        places = self._places(nodes)
        groups = [self._groups[place] for place in places]
        return self._replacing(
            places, [one for g in groups for one in operations(self._graph, g.nodes, g.device)]
        )

    def place(self, nodes: str | Iterable[str], device: str | DeviceSpec) -> Plan:
        """Move the groups that hold these nodes to a device."""
        places, found = self._places([nodes]), _find_device(device)
        moved = [Group(self._groups[place].nodes, found) for place in places]
        self._require_legal(moved)
        return self._replacing(places, moved)

    def with_options(self, **options: Any) -> Plan:
        """Set `strict` or `target`."""
        plan = copy.copy(self)
        plan._options = self._options.changed(options)
        return plan

    def compile(self) -> Program:
        """Generate and build the kernels."""
        from ..runtime.program import Program

        return Program(self)

    def to_json(self) -> str:
        return files.write(self._graph, self._device, self._options, self._groups)

    def save(self, path: str | os.PathLike[str]) -> None:
        files.save(path, self.to_json())

    @classmethod
    def from_json(
        cls,
        text: str | bytes,
        graph: Graph,
        *,
        devices: Mapping[str, str | DeviceSpec] | None = None,
        partial: bool = False,
    ) -> Plan:
        """Apply a saved plan to a graph, which may have other sizes.

        `devices` maps devices that the plan names to ones that are here. With `partial`, groups that no
        longer fit the graph are left unfused instead of raising.
        """
        stored = files.read(text)
        found = {name: files.device(name, devices or {}, _find_device) for name in stored.device_names}
        plan = cls(graph, found[stored.device]).with_options(**stored.options)
        changed = stored.changes(graph)
        if changed and not partial:
            raise PlanError(
                f"The plan was made for another graph: {listing(list(changed.values()), 4)}. "
                "In a script, load it with partial=True to keep the groups that still match."
            )
        groups = [
            merged(graph, [Group(nodes, found[device])])
            for nodes, device in stored.groups
            if changed.keys().isdisjoint(nodes)
        ]
        if partial:
            groups = [group for group in groups if not group_refusals(graph, group, plan._options)]
            while (cyclic := plan._cyclic(groups)) is not None:
                groups.remove(cyclic)
        plan._require_legal(groups)
        return plan._with_groups(plan._completed(groups))

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        graph: Graph,
        *,
        devices: Mapping[str, str | DeviceSpec] | None = None,
        partial: bool = False,
    ) -> Plan:
        """`from_json` for a file."""
        return cls.from_json(files.load(path), graph, devices=devices, partial=partial)

    @cached_property
    def _links(self) -> GroupGraph:
        return GroupGraph(self._graph, self._groups)

    def _places(self, nodes: Iterable[str | Iterable[str]]) -> list[int]:
        return sorted({self._links.home[name] for name in resolve(self._graph, nodes)})

    def _require_legal(self, groups: Iterable[Group]) -> None:
        if refusals := tuple(
            r for group in groups for r in group_refusals(self._graph, group, self._options)
        ):
            raise FusionError(refusals)

    def _completed(self, groups: Sequence[Group]) -> list[Group]:
        taken = {name for group in groups for name in group.nodes}
        rest = (name for name in self._graph.kernels if name not in taken)
        return [*groups, *operations(self._graph, rest, self._device)]

    def _cyclic(self, groups: Sequence[Group]) -> Group | None:
        links = GroupGraph(self._graph, self._completed(groups))
        stuck = sorted(set(range(len(groups))) - set(links.order()))
        return next((groups[place] for place in stuck if links.between([place])), None)

    def _replacing(self, places: Iterable[int], groups: Sequence[Group]) -> Plan:
        gone = set(places)
        return self._with_groups([*(g for place, g in enumerate(self._groups) if place not in gone), *groups])

    def _with_groups(self, groups: Sequence[Group]) -> Plan:
        plan = copy.copy(self)
        plan.__dict__.pop("_links", None)
        plan._groups = _in_order(self._graph, groups)
        return plan

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Plan) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> tuple[object, ...]:
        return self._graph, self._device, self._options, self._groups

    def __repr__(self) -> str:
        devices = listing(list(dict.fromkeys(group.device.id for group in self._groups)) or [self._device.id])
        counts = f"nodes={len(self._graph.kernels)}, groups={len(self._groups)}"
        return f"<Plan of {self._graph.name}: {counts}, on {devices}>"


def _in_order(graph: Graph, groups: Sequence[Group]) -> tuple[Group, ...]:
    links = GroupGraph(graph, groups)
    order = links.order()
    if len(order) < len(groups):
        stuck = sorted(set(range(len(groups))) - set(order))
        first = next(place for place in stuck if links.between([place]))
        nodes = merged(graph, [groups[place] for place in (first, *links.between([first]))]).nodes
        reason = f"The groups of {listing(nodes)} wait for each other."
        raise FusionError((Refusal("cycle", nodes, reason, "Merge those groups, or split one of them."),))
    return tuple(groups[place] for place in order)
