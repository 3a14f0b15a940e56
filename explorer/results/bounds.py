"""What limits a kernel, by its device's roofs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

import numpy as np

import fusion_kernels as fk

from .breakdown import Step

Bound = Literal["memory", "compute", "launch", ""]

COUNTING = (
    "Flops are the operations that the function asks for: a multiply-add is two, and recomputing adds none. "
    "A math function counts as a typical polynomial for it: exp as 15, and log, sin and tanh as 20. "
    "Bytes are those that a kernel must read and write, each counted once. "
    "Either count, or a cache nearer than those measured, can put a kernel a little above a roof. "
    "A kernel is bound by its launch if the roofs allow it less time than an empty kernel takes."
)


def precision_of(graph: fk.Graph) -> str:
    """The precision in which most of the work is done."""
    products = [graph[node.inputs[0]].dtype for node in graph.nodes if node.op == "matmul"]
    if products and all(dtype == np.float16 for dtype in products):
        return "float16"
    sizes = [(graph[name].dtype, graph[name].size) for name in graph.maker]
    doubles = sum(size for dtype, size in sizes if dtype == np.float64)
    return "float64" if 2 * doubles > sum(size for _, size in sizes) else "float32"


def peak_of(roofs: fk.Roofs, precision: str) -> tuple[str, float]:
    """A device that lacks the precision computes in float32."""
    used = precision if precision in roofs.peak_flops_per_s else "float32"
    return used, roofs.peak_flops_per_s[used]


def limit(flops: float | None, moved_bytes: float, roofs: fk.Roofs | None, precision: str) -> Bound:
    """Whichever would take longest by itself. Empty if the arithmetic or the roofs are unknown."""
    if roofs is None or flops is None:
        return ""
    times_s: dict[Bound, float] = {
        "memory": moved_bytes / roofs.bandwidth_bytes_per_s,
        "compute": flops / peak_of(roofs, precision)[1],
        "launch": roofs.launch_s,
    }
    return max(times_s, key=times_s.__getitem__)


def bound(step: Step, roofs: Mapping[str, fk.Roofs], precision: str) -> Bound:
    if step.source is not None or step.spread_s is None:
        return ""
    return limit(step.flops, step.moved_bytes, roofs.get(step.device), precision)
