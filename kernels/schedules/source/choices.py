"""What a plan adds to a graph of users' kernels."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Choices:
    temporaries: frozenset[str] = frozenset()
    """The inputs whose final contents nobody needs."""
    independent: frozenset[tuple[str, str]] = frozenset()
    """Pairs of kernel nodes, in the graph's order. The user asserts that where their addresses are unknown,
    no work-item of one touches what another work-item of the other writes."""
    specialise: bool = True
    """Whether the integers that the analysis relied on are built into the kernel."""
