"""A graph: what is computed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from ..display import html_table
from .device import DeviceSpec
from .kinds import SOURCES, VIEWS
from .loops import HostLoops, Loop, with_loop_edges
from .node import Node
from .shipping import portable_pickle

if TYPE_CHECKING:
    from .recorded import RecordedSignature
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
    signature: Signature | RecordedSignature
    temporaries: frozenset[str] = frozenset()
    """The written inputs whose final contents nobody needs, unless a plan says otherwise."""
    device: DeviceSpec | None = None
    """Where it was recorded."""
    loops: tuple[Loop, ...] = ()
    """One for each `fk.repeat`, outer ones first."""

    def __getitem__(self, name: str) -> Node:
        return self._by_name[name]

    @cached_property
    def _by_name(self) -> Mapping[str, Node]:
        return {node.name: node for node in self.nodes}

    @cached_property
    def position(self) -> Mapping[str, int]:
        """Where each node stands in `nodes`."""
        return {node.name: place for place, node in enumerate(self.nodes)}

    @cached_property
    def kernels(self) -> tuple[str, ...]:
        """The names of the nodes that compute: no inputs, constants or views."""
        idle = SOURCES | VIEWS | {"result", "returned"}
        return tuple(node.name for node in self.nodes if node.op not in idle)

    @cached_property
    def host_calls(self) -> tuple[str, ...]:
        """Those of `kernels` that run a Python function on the host."""
        return tuple(node.name for node in self.nodes if node.op == "host_call")

    @cached_property
    def made(self) -> Mapping[str, tuple[str, ...]]:
        """The values that each kernel node makes: the results of a launch or a host call, or else itself."""
        found = {name: [] if self[name].op in ("launch", "host_call") else [name] for name in self.kernels}
        for node in self.nodes:
            if node.op in ("result", "returned"):
                found[node.inputs[0]].append(node.name)
        return {name: tuple(values) for name, values in found.items()}

    @cached_property
    def maker(self) -> Mapping[str, str]:
        """The kernel node that makes each value."""
        return {value: name for name, values in self.made.items() for value in values}

    @cached_property
    def overwritten(self) -> Mapping[str, str]:
        """For each result of a launch, the value whose memory it takes."""
        return {
            node.name: self.storage[self[node.inputs[0]].inputs[node.attrs["operand"]]]
            for node in self.nodes
            if node.op == "result"
        }

    @cached_property
    def memory(self) -> Mapping[str, str]:
        """For each node, the first value in its memory. That of a captured buffer is named after it."""
        found: dict[str, str] = {}
        for name, shown in self.storage.items():
            earlier = self.overwritten.get(name, shown)
            found[name] = name if earlier == name else found[earlier]
        return found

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
    def successors(self) -> Mapping[str, tuple[str, ...]]:
        """The kernel nodes that wait for each one: they read what it makes, or overwrite what it reads."""
        found = {
            name: dict.fromkeys(reader for value in values for reader in self.readers[value])
            for name, values in self.made.items()
        }
        for result, old in self.overwritten.items():
            for reader in self.readers[old]:
                if reader != self.maker[result]:
                    found[reader][self.maker[result]] = None
        for loop in self.loops:
            ends = [self.storage[end] for carry in loop.arrays for end in (carry.first, carry.next)]
            makers = [self.maker[end] for end in ends if end in self.maker]
            body = dict.fromkeys(name for name in loop.nodes if name in found)
            after = dict.fromkeys(reader for carry in loop.arrays for reader in self.readers[carry.final])
            for maker in makers:
                found[maker].update(after if maker in body else dict.fromkeys(islice(body, 1)))
        return {name: tuple(later) for name, later in with_loop_edges(found, self.loops).items()}

    @cached_property
    def loop_of(self) -> Mapping[str, Loop]:
        """For each node in a loop, the innermost one."""
        return {name: loop for loop in self.loops for name in loop.nodes}

    @cached_property
    def host_loops(self) -> HostLoops:
        """What the host computes for the loops."""
        static = getattr(self.signature, "host_nodes", ())
        return HostLoops(self.nodes, self.loops, frozenset(node.name for node in static))

    @cached_property
    def steps(self) -> Mapping[str, int]:
        """How often each loop's body runs in a call on the examples, by the loop's name."""
        totals: Counter[str] = Counter()
        if self.loops:
            self.host_loops.run(self.signature.scalars(self.examples), totals=totals)
        return {loop.name: totals[loop.name] for loop in self.loops}

    @cached_property
    def results(self) -> frozenset[str]:
        """The nodes whose values leave the graph, as outputs or as writes to arguments; and those that
        enter a loop's state. They are stored, whoever reads them."""
        state = (end for loop in self.loops for carry in loop.arrays for end in (carry.first, carry.next))
        return frozenset(self.storage[name] for name in (*self.outputs, *dict(self.writes).values(), *state))

    def pickled(self) -> bytes:
        """For `pickle.loads` in a process that cannot import the user's code, and runs only the examples."""
        return portable_pickle(self)

    def _repr_html_(self) -> str:
        rows = (
            (node.name, node.op, f"{node.dtype}{list(node.shape)}", node.origin.text if node.origin else "")
            for node in map(self.__getitem__, self.kernels)
        )
        return html_table(repr(self)[1:-1], ("Node", "Operation", "Result", "From"), rows, len(self.kernels))

    def __repr__(self) -> str:
        return f"<Graph {self.name}: inputs={len(self.inputs)}, kernels={len(self.kernels)}>"
