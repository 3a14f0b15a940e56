"""The buffers that users' kernels write: whether a plan keeps each one, and where it then lives."""

from __future__ import annotations

from collections.abc import Iterable

import fusion_kernels as fk

PLACES = {
    "global": "global memory",
    "local": "local memory",
    "private": "private memory",
    "recomputed": "nowhere: recomputed where it is read",
    "dropped": "nowhere: nothing reads it",
}
"""The values of `Launch.residence`, in words."""


def has_launches(graph: fk.Graph) -> bool:
    return any(node.op == "launch" for node in graph.nodes)


def reference(graph: fk.Graph) -> str:
    """What `verify` compares a plan with."""
    return "the unfused run" if has_launches(graph) else "NumPy"


def buffer_of(graph: fk.Graph, value: str) -> str | None:
    """The input that holds a launch's result. An array made inside a traced function has none."""
    first = graph.memory[value]
    return first if graph[first].op == "input" else None


def switchable(graph: fk.Graph) -> tuple[str, ...]:
    """The buffers that a plan can keep or treat as temporaries, in the order of their first writes."""
    return tuple(dict.fromkeys(filter(None, (buffer_of(graph, value) for value in graph.overwritten))))


def residences(graph: fk.Graph, launches: Iterable[fk.Launch] | None) -> dict[str, str]:
    """For each result of a launch, where the kernel that makes it keeps its buffer."""
    return {
        value: launch.residence.get(graph.memory[value], "global")
        for launch in launches or ()
        for name in launch.nodes
        for value in graph.made[name]
        if value in graph.overwritten
    }
