"""What a plan file holds, and whether that still fits a graph."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..errors import PlanError
from ..graph.device import DeviceSpec
from ..graph.graph import Graph
from ..graph.kinds import HOST
from ..graph.node import Node
from .names import listing
from .tuning import Tuned


def fingerprint(graph: Graph) -> dict[str, str]:
    """Each kernel's operation, operands, dtype and rank; of a launch, its kernel's name and dimensions.

    Sizes, views and scalars' values are left out.
    """
    found = {}
    for name in graph.kernels:
        node = graph[name]
        if node.op == "launch":
            call = node.attrs["call"]
            found[name] = f"launch of {call.kernel}, rank {call.range.dimensions}"
            continue
        sources = (graph[graph.storage[operand]] for operand in node.inputs)
        operands = [
            graph.maker.get(source.name, "scalar" if source.op in HOST else source.op) for source in sources
        ]
        made = (f"{graph[one].dtype.name}, rank {len(graph[one].shape)}" for one in graph.made[name])
        found[name] = f"{node.op}({', '.join(operands)}) -> {'; '.join(made)}"
    return found


def source_digest(node: Node) -> str | None:
    return node.attrs["call"].code.digest if node.op == "launch" else None


@dataclass(frozen=True)
class Assumption:
    nodes: tuple[str, ...]
    digests: tuple[str | None, ...]

    def changed(self, graph: Graph) -> list[str]:
        """The nodes that are no longer what the assertion was made about."""
        return [
            name
            for name, digest in zip(self.nodes, self.digests, strict=True)
            if name not in graph.operands or source_digest(graph[name]) != digest
        ]


@dataclass(frozen=True)
class StoredPlan:
    kernels: Mapping[str, str]
    device: str
    options: Mapping[str, Any]
    groups: tuple[tuple[tuple[str, ...], str], ...]
    temporaries: tuple[str, ...] | None
    """None leaves them to the graph."""
    assumptions: tuple[Assumption, ...]
    pinned: frozenset[str]
    described: Mapping[str, DeviceSpec]
    recomputed: frozenset[str]
    tuning: tuple[Tuned, ...]

    @property
    def device_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([self.device, *(name for _, name in self.groups)]))

    def changes(self, graph: Graph) -> dict[str, str]:
        """What became of each kernel that is not as it was."""
        now = fingerprint(graph)
        found = {
            name: f"{name} was [{was}] and is now [{now[name]}]" if name in now else f"{name} is gone"
            for name, was in self.kernels.items()
            if now.get(name) != was
        }
        return found | {name: f"{name} is new" for name in now if name not in self.kernels}

    def require_match(self, graph: Graph) -> None:
        hint = "In a script, load it with partial=True to keep the groups that still match."
        if changed := self.changes(graph):
            raise PlanError(
                f"The plan was made for another graph: {listing(list(changed.values()), 4)}. {hint}"
            )
        for assumption in self.assumptions:
            if edited := assumption.changed(graph):
                raise PlanError(
                    f"The plan asserts that {' and '.join(assumption.nodes)} are independent, but the source "
                    f"or the options of {' and '.join(edited)} changed since. Load it with partial=True to "
                    "drop the assertion and the groups that need it, then assert it again if it still holds."
                )
        written = [name for name, _ in graph.writes]
        if gone := [name for name in self.temporaries or () if name not in written]:
            raise PlanError(
                f"The plan has {listing(gone)} among its temporaries, but the inputs that {graph.name} "
                f"writes are {listing(written)}. {hint}"
            )
