"""Whether a program can run again on what it left in its arguments."""

from __future__ import annotations

from ..frontends.opencl.accesses import UnanalysableError
from ..frontends.opencl.analysis import analyse_call
from ..graph.node import Node
from ..planning.steps import Steps


def can_repeat(steps: Steps) -> bool:
    """Not if a user's kernel takes addresses or trip counts from data, and reads what an earlier run changed:
    a counter could run past its buffer, or a loop end at once. Nor if a host call does: it may raise."""
    graph = steps.graph
    drifting = {name for name, _ in graph.writes if steps.is_needed(name)}
    for name in graph.kernels:
        if not drifting.isdisjoint(graph.operands[name]):
            if name in graph.host_calls or (graph[name].op == "launch" and _is_steered_by_data(graph[name])):
                return False
            drifting.update(graph.made[name])
            if graph.loops:  # It may reach any loop's state.
                drifting.update(
                    name for loop in graph.loops for c in loop.arrays for name in (c.current, c.final)
                )
    return True


def _is_steered_by_data(launch: Node) -> bool:
    if launch.attrs["problem"]:
        return True
    try:
        analysis = analyse_call(launch.attrs["call"])
    except UnanalysableError:
        return True
    return analysis.flops is None or not all(access.located for access in analysis.accesses)
