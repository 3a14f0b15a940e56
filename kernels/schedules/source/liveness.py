"""Which bytes of a value can still matter."""

from __future__ import annotations

from collections.abc import Collection
from typing import Literal

import islpy as isl

from ...frontends.opencl.accesses import UnanalysableError
from ...frontends.opencl.analysis import analyse_call
from ...frontends.opencl.calls import Call, MemoryArgument
from ...graph.graph import Graph
from . import sets


class Liveness:
    """A temporary's final value is needed where the next run of the graph would read it."""

    def __init__(self, graph: Graph, temporaries: Collection[str]) -> None:
        self._graph = graph
        self._next = {old: result for result, old in graph.overwritten.items()}
        self._temporary = {graph.storage[final]: name for name, final in graph.writes if name in temporaries}
        self._needed: dict[str, isl.Set] = {}

    def is_needed(self, value: str) -> bool:
        return not self._bytes(self._graph.storage[value]).is_empty()

    def needed_outside(self, value: str, members: Collection[str]) -> isl.Set:
        """The bytes of a value that matter to anything but these kernel nodes."""
        following = self._next.get(value)
        return self._step(value, self._bytes(following) if following else self._at_the_end(value), members)

    def carried(self, temporary: str) -> isl.Set:
        """The bytes of an input that are read before they are written."""
        needed = sets.nothing()
        for value in reversed(self._chain(temporary)):
            needed = self._step(value, needed, ())
        return needed

    def _chain(self, value: str) -> list[str]:
        chain = [value]
        while chain[-1] in self._next:
            chain.append(self._next[chain[-1]])
        return chain

    def _bytes(self, value: str) -> isl.Set:
        if value not in self._needed:
            chain = self._chain(self._graph.memory[value])
            needed = self._at_the_end(chain[-1])
            for each in reversed(chain):
                needed = self._needed[each] = self._step(each, needed, ())
        return self._needed[value]

    def _at_the_end(self, last: str) -> isl.Set:
        if last in self._temporary:
            return self.carried(self._temporary[last])
        return self._whole(last) if last in self._graph.results else sets.nothing()

    def _step(self, value: str, later: isl.Set, ignored: Collection[str]) -> isl.Set:
        """What is needed of a value, given what is needed of the next one in its memory."""
        graph = self._graph
        if graph[value].attrs.get("observed"):
            return self._whole(value)
        if value in self._next and not later.is_empty():
            later = sets.without(later, self._touched(graph.maker[self._next[value]], value, "write"))
        readers = (reader for reader in graph.readers[value] if reader not in ignored)
        return sets.united([later, *(self._touched(reader, value, "read") for reader in readers)])

    def _touched(self, kernel: str, value: str, kind: Literal["read", "write"]) -> isl.Set:
        """What a kernel may read of a value, or what it certainly overwrites."""
        graph, node = self._graph, self._graph[kernel]
        unknown = self._whole(value) if kind == "read" else sets.nothing()
        if node.op != "launch" or "image" in graph[graph.memory[value]].attrs:
            return unknown
        call: Call = node.attrs["call"]
        try:
            accesses = analyse_call(call).accesses
        except UnanalysableError:
            return unknown
        found = []
        for access in accesses:
            argument = call.arguments[access.parameter]
            if (
                not isinstance(argument, MemoryArgument)
                or graph.storage[node.inputs[argument.operand]] != value
            ):
                continue
            if access.kind == kind and (kind == "read" or access.certain):
                starts = access.exposed if kind == "read" else access.starts
                # isl finds a set of elements far easier than the same set in bytes.
                size = access.nbytes if sets.is_aligned(starts, argument.offset, access.nbytes) else 1
                pieces = sets.pieces(starts, argument.offset, access.nbytes, size).range()
                found.append(sets.rescaled(pieces if kind == "read" else sets.explicit_part(pieces), size, 1))
        return sets.united(found)

    def _whole(self, value: str) -> isl.Set:
        return sets.box([self._graph[value].nbytes])
