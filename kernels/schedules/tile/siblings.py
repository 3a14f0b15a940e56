"""Several products of one operand, such as attention's three projections, side by side in one launch."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from ...graph.graph import Graph
from ...graph.node import DType, Shape
from ..core import following
from ..ir import Kernel
from ..roots import Check
from ..sections import Subgraph
from .gpu import GpuTile
from .schedule import Tile

_Arrays = Counter[tuple[DType, Shape]]


def are_siblings(graph: Graph, members: Collection[str]) -> bool:
    """Whether a group's products all have one operand, and nothing in it follows from two of them."""
    products = [graph[name] for name in members if graph[name].op == "matmul"]
    reads = [[(graph.storage[name], graph[name].shape) for name in node.inputs] for node in products]
    if len(products) < 2 or not any(len(set(side)) == 1 for side in zip(*reads, strict=True)):
        return False
    later = [name for node in products for name in following(graph, members, [node.name])]
    return len(later) == len(set(later))


class Siblings:
    def __init__(self, subgraph: Subgraph, stored: Sequence[str], owed: Sequence[Check]) -> None:
        graph, members = subgraph.graph, subgraph.members
        products = sorted((n for n in members if graph[n].op == "matmul"), key=graph.position.__getitem__)
        self._tiles: list[Tile] = []
        self.rest = subgraph
        for place in range(len(products)):
            waiting = frozenset(following(graph, members, products[place + 1 :]))
            own = replace(self.rest, members=self.rest.members - waiting)
            self._tiles.append(tile := Tile(own, stored, owed))
            self.rest = replace(tile.rest, members=tile.rest.members | waiting)
        self.made = [name for tile in self._tiles for name in tile.made]
        self.checked = [check for tile in self._tiles for check in tile.checked]
        self.values = [value for tile in self._tiles for value in tile.values]

    @property
    def rounded(self) -> tuple[str, ...]:
        return tuple(name for tile in self._tiles for name in tile.rounded)

    @cached_property
    def traffic(self) -> Mapping[str, int]:
        """What several read, the later ones find in a cache."""
        total: Counter[str] = Counter()
        for tile in self._tiles:
            total |= Counter(tile.traffic)
        return total

    @cached_property
    def operations(self) -> int:
        return sum(tile.operations for tile in self._tiles)

    @cached_property
    def kernels(self) -> tuple[Kernel, ...]:
        """One, unless a GPU's tiles differ in their work-groups, or their arrays do not fit together."""
        launches: list[tuple[Kernel, _Arrays]] = []
        for tile, kernel in ((one, kernel) for one in self._tiles for kernel in one.kernels):
            local = tile._code.buffers if isinstance(tile._code, GpuTile) else ()
            arrays = Counter((buffer.dtype, buffer.shape) for buffer in local)
            for place, (other, others) in enumerate(launches):
                if (other.item, other.matrices) == (kernel.item, kernel.matrices) and self._fit(
                    arrays | others
                ):
                    joined = replace(
                        other, nests=other.nests + kernel.nests, flops=other.flops + kernel.flops
                    )
                    launches[place] = joined, arrays | others
                    break
            else:
                launches.append((kernel, arrays))
        return tuple(kernel for kernel, _ in launches)

    def _fit(self, arrays: _Arrays) -> bool:
        taken = sum(math.prod(shape) * dtype.itemsize + 64 for dtype, shape in arrays.elements())
        return taken <= self.rest.machine.device.local_memory_bytes
