"""Counts of what a group moves and computes."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from ..graph.graph import Graph
from ..graph.kinds import REDUCTIONS
from ..graph.ops import ELEMENTWISE
from .index import Index, Var
from .ir import Buffer, Value

if TYPE_CHECKING:
    from .sections import Probe

_REDUCTION_FLOPS = {"var": 4, "std": 4, "norm": 2}
_MAX_SINGLE_LANES = 512


def operations(value: Value) -> int:
    """Roughly how many instructions a value takes."""
    if value.op in ("literal", "scalar", "register", "exact"):
        return 0
    op = ELEMENTWISE.get(value.op)
    return max(op.flops, 6 if op.costly else 1) if op else 1


def too_scattered(values: Iterable[Value], along: Var, width: int) -> bool:
    """Whether vectors along a variable would be loaded or chosen lane by lane so often that a driver could
    take minutes to build them, as after a loop of assignments. Scalar code loses little there."""
    moving = [(value.op, value.index) for value in values if value.index and along in value.variables]
    count = sum(op == "test" or index.stride(along) is None for op, index in moving)
    return width > 1 and width * count > _MAX_SINGLE_LANES


def useful_flops(graph: Graph, members: Iterable[str]) -> int:
    """The arithmetic that the nodes ask for. Computing a value twice does not count twice."""
    total = 0
    for node in (graph[name] for name in members):
        if node.op in REDUCTIONS:
            total += graph[node.inputs[0]].size * _REDUCTION_FLOPS.get(node.op, 1)
        elif node.op == "matmul":
            total += 2 * node.size * graph[node.inputs[0]].shape[-1]
        elif node.op == "scatter_add":
            total += graph[node.inputs[1]].size
        elif node.op in ("cumsum", "cumprod"):
            total += node.size
        elif node.op in ELEMENTWISE:
            total += node.size * ELEMENTWISE[node.op].flops
    return total


def executed_operations(probe: Probe) -> int:
    """The instructions that a section runs, those for recomputed values included."""
    columns = set(probe.lowering.columns.values())
    total = 0
    for value in probe.values:
        inner = [column.high + 1 for column in value.variables & columns]
        used = [place for place, axis in enumerate(probe.axes) if inner or axis in value.variables]
        loops = [axis.high + 1 for axis in probe.axes[: max(used, default=-1) + 1]]
        total += operations(value) * math.prod(loops) * math.prod(inner)
    return total


def traffic(probes: Sequence[Probe]) -> Counter[str]:
    """The least bytes that move, by node: each element that is read or written, once."""
    loads: dict[Buffer, list[tuple[Value, Sequence[Index]]]] = defaultdict(list)
    total: Counter[str] = Counter()
    for probe in probes:
        for root in (effect.root for effect in probe.effects if not effect.root.check):
            total[root.node.name] += root.size * root.node.dtype.itemsize
        for load in probe.loads:
            loads[load.detail].append((load, probe.lowering.builder.reads[load]))
    for buffer, reads in loads.items():
        visits = sum(math.prod(variable.high + 1 for variable in load.variables) for load, _ in reads)
        box = 1
        for axis, extent in enumerate(buffer.shape):
            indices = [point[axis].clamp(0, extent - 1) for _, point in reads]
            box *= max(index.high for index in indices) - min(index.low for index in indices) + 1
        total[buffer.name] += min(visits, box) * buffer.dtype.itemsize
    return total
