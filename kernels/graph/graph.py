"""A graph: what is computed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from .kinds import SOURCES, VIEWS
from .node import Node

if TYPE_CHECKING:
    from .signature import Signature


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """Immutable, picklable data."""

    name: str
    nodes: tuple[Node, ...]
    """In topological order. Every kernel node contributes to an output or a write."""
    inputs: tuple[str, ...]
    """The `input` and `parameter` nodes, in the order of `signature.bind`."""
    outputs: tuple[str, ...]
    """Each is a host scalar, a kernel node, or a kernel node behind reshapes. No kernel node stands behind
    two outputs, or behind an output and a write, or behind two writes."""
    writes: tuple[tuple[str, str], ...]
    """(input, final value) for each argument that the function changes. The final value has the input's
    shape and dtype, and is a kernel node, perhaps behind reshapes."""
    constants: Mapping[str, NDArray[Any]]
    """The read-only, C-contiguous value of each `constant` node."""
    examples: tuple[Any, ...]
    """Read-only copies of the traced values of `inputs`."""
    signature: Signature

    def __getitem__(self, name: str) -> Node:
        return self.nodes[self.position[name]]

    @cached_property
    def position(self) -> Mapping[str, int]:
        """Where each node stands in `nodes`."""
        return {node.name: place for place, node in enumerate(self.nodes)}

    @cached_property
    def kernels(self) -> tuple[str, ...]:
        """The names of the nodes that compute: no inputs, constants or views."""
        return tuple(node.name for node in self.nodes if node.op not in SOURCES and node.op not in VIEWS)

    @cached_property
    def storage(self) -> Mapping[str, str]:
        """For a view, the node whose elements it shows; for any other node, itself."""
        found: dict[str, str] = {}
        for node in self.nodes:
            found[node.name] = found[node.inputs[0]] if node.op in VIEWS else node.name
        return found

    @cached_property
    def operands(self) -> Mapping[str, tuple[str, ...]]:
        """What each kernel node reads, looking through views."""
        return {
            name: tuple(dict.fromkeys(self.storage[read] for read in self[name].inputs))
            for name in self.kernels
        }

    @cached_property
    def readers(self) -> Mapping[str, tuple[str, ...]]:
        """The kernel nodes that read each node, looking through views."""
        found: dict[str, list[str]] = {node.name: [] for node in self.nodes}
        for name, operands in self.operands.items():
            for operand in operands:
                found[operand].append(name)
        return {name: tuple(readers) for name, readers in found.items()}

    @cached_property
    def results(self) -> frozenset[str]:
        """The nodes whose values leave the graph, as outputs or as writes to arguments."""
        return frozenset(self.storage[name] for name in (*self.outputs, *dict(self.writes).values()))

    def __repr__(self) -> str:
        return f"<Graph {self.name}: inputs={len(self.inputs)}, kernels={len(self.kernels)}>"
