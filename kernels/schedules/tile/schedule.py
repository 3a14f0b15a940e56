"""One product as the core of a group."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from ...graph.graph import Graph
from ...graph.kinds import REDUCTIONS
from ...graph.node import Node
from .. import cost
from ..ir import Kernel, Value
from ..packing import from_constant
from ..products import is_whole
from ..roots import Check
from ..sections import Subgraph, UnschedulableError
from ..windows import follows_windows, is_windowed
from .contraction import LEFT, RIGHT, Contraction
from .cpu import CpuTile
from .gpu import GpuTile, PlainTile, gpu_tiling
from .rewriting import as_sums, from_parts
from .sliced import SlicedTile
from .tensor import TensorTile, suits_tensor_cores
from .tiling import tile_count
from .vector import VectorTile

_FEW_ELEMENTS = 16
_MANY_ROWS, _NARROW = 1 << 17, 128


class Tile:
    """A product that would leave tiles nearly empty, as one with a vector does, is left to `rows`."""

    def __init__(self, subgraph: Subgraph, stored: Sequence[str], owed: Sequence[Check]) -> None:
        graph = subgraph.graph
        members = [graph[name] for name in sorted(subgraph.members, key=graph.position.__getitem__)]
        node = next(member for member in members if member.op == "matmul")
        for other in members:
            if other is not node and is_whole(other) and other.op not in REDUCTIONS:
                reason = (
                    f"{other.name} needs a schedule of its own, which cannot share a kernel with {node.name}."
                )
                raise UnschedulableError("tile", (node.name, other.name), reason)

        self.made: Collection[str] = ()
        self.checked: Collection[Check] = ()
        self.values: Sequence[Value] = ()
        self.traffic: Mapping[str, int] = {}
        is_empty = not node.size or not graph[node.inputs[0]].size
        self._code = None if is_empty else _code(Contraction(subgraph, node, stored, owed))
        if self._code is None:
            self.rest = as_sums(subgraph, node)
            return
        product, parts = self._code.product, self._code.tasks.parts
        probe = product.probe(parts)
        self.values, self.traffic = probe.values, cost.traffic([probe])
        if parts:
            self.rest = from_parts(subgraph, node, parts.node)
        else:
            self.rest = replace(subgraph, members=subgraph.members - product.following.keys())
            self.made = [root.node.name for root in product.roots if not root.check]
            self.checked = [root.check for root in product.roots if root.check]

    @property
    def rounded(self) -> tuple[str, ...]:
        """The product, if its operands are rounded to tf32."""
        code = self._code
        return (code.product.node.name,) if isinstance(code, TensorTile) and code.kind == "tf32" else ()

    @property
    def is_narrow_layer(self) -> bool:
        """Many short rows of float16 on tensor cores, which a chain takes straight into registers."""
        if not isinstance(self._code, TensorTile) or self._code.kind != "f16":
            return False
        product = self._code.product
        return (
            len(product.node.shape) == 2 and product.m >= _MANY_ROWS and max(product.k, product.n) <= _NARROW
        )

    @cached_property
    def operations(self) -> int:
        """An operand is computed again for every tile that reads it."""
        if self._code is None:
            return 0
        product, tasks = self._code.product, self._code.tasks
        sides = tasks.tiling.rows, tasks.tiling.columns
        each = sum(
            min(sides[side], product.extent(side)) * sum(map(cost.operations, product.prologues[side]))
            for side in (LEFT, RIGHT)
        )
        after = 0 if tasks.parts else sum(map(cost.operations, product.epilogue))
        return (
            product.node.size + tile_count(product, *sides) * each
        ) * product.k + product.node.size * after

    @cached_property
    def kernels(self) -> tuple[Kernel, ...]:
        if self._code is None or not (self._code.tasks.parts or self._code.product.roots):
            return ()
        product = self._code.product
        own = [product.node.name] if self._code.tasks.parts else product.following
        return (replace(self._code.kernel(), flops=cost.useful_flops(product.graph, own)),)


def prefers_tiles(graph: Graph, product: Node) -> bool:
    """Whether a chain would lose more than it saves: tiles copy windows in runs, and pack weights once."""
    left, right = product.inputs
    if is_windowed(graph, left) or is_windowed(graph, right):
        return True
    weights = from_constant(graph, right)
    return bool(weights) and (weights[-1].size > _NARROW * _NARROW or follows_windows(graph, left))


def _code(product: Contraction) -> CpuTile | VectorTile | GpuTile | None:
    is_row = product.m == 1 and not (product.weights and product.is_layer)
    if is_row or 1 in (product.n, product.k) or product.m * product.n <= _FEW_ELEMENTS:
        return VectorTile(product) if product.machine.is_cpu and VectorTile.suits(product) else None
    if product.machine.is_cpu:
        return CpuTile(product)
    return next((code for code in _for_gpu(product) if code.fits), None)


def _for_gpu(product: Contraction) -> Iterator[GpuTile]:
    """The fastest first."""
    most = product.machine.choose("tile_side", 128, lambda n: n < 2 * max(product.m, product.n))
    if product.m > 1 and suits_tensor_cores(product):
        depth = 64 // product.graph[product.node.inputs[0]].dtype.itemsize
        yield TensorTile.of(product, gpu_tiling(product, most, 32, depth))
    if product.is_layer:
        yield from SlicedTile.choices(product)
    for largest in (side for side in (128, 64, 32, 16) if side <= most):
        yield PlainTile.of(product, gpu_tiling(product, largest, 16, 8, split=not product.is_layer))
