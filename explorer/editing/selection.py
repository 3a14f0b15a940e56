"""Which nodes are selected, and what can be done with them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

import fusion_kernels as fk


def match(graph: fk.Graph, patterns: Iterable[str]) -> tuple[str, ...]:
    """The kernel nodes named, in the graph's order. An exact name matches itself; `*` is a wildcard."""
    kernels, found = set(graph.kernels), set()
    for pattern in patterns:
        if pattern in kernels:
            found.add(pattern)
            continue
        expression = re.compile(".*".join(map(re.escape, pattern.split("*"))))
        matches = set(filter(expression.fullmatch, kernels))
        if not matches:
            examples = ", ".join(graph.kernels[:8]) + (", ..." if len(kernels) > 8 else "")
            raise fk.PlanError(f"No node that computes matches {pattern!r}. There are: {examples}")
        found |= matches
    return tuple(name for name in graph.kernels if name in found)


def assumptions_within(plan: fk.Plan, nodes: Iterable[str]) -> tuple[tuple[str, str], ...]:
    """The user's assertions of independence between two of these nodes."""
    inside = set(nodes)
    return tuple(pair for pair in plan.assumptions if inside.issuperset(pair))


@dataclass(frozen=True)
class Verdict:
    """What a selection means under a plan. Edits act on the whole groups that it touches."""

    groups: int
    nodes: tuple[str, ...]
    """The members of those groups."""
    devices: tuple[str, ...]
    assumptions: tuple[tuple[str, str], ...]
    is_pending: bool = False
    """Whether the refusals are still being worked out."""
    refusals: tuple[fk.Refusal, ...] = ()
    holds_fusion: bool = False
    """Whether one of the groups is more than an operation."""
    alike: int = 0
    """In how many other places the fusion that it has, or would make, can be repeated."""

    @property
    def can_fuse(self) -> bool:
        return self.groups > 1 and not (self.refusals or self.is_pending)

    @property
    def can_split(self) -> bool:
        return len(self.nodes) > self.groups

    @property
    def unproven(self) -> tuple[fk.Refusal, ...]:
        """The refusals that the user's word would lift."""
        return tuple(refusal for refusal in self.refusals if refusal.rule == "unproven")

    @property
    def lacks_only_proof(self) -> bool:
        return bool(self.refusals) and self.unproven == self.refusals

    @property
    def nearest(self) -> tuple[str, ...]:
        """The nearest selection that can fuse; empty if there is none."""
        return next((refusal.nearest for refusal in self.refusals if refusal.nearest), ())


def judge(plan: fk.Plan, selection: tuple[str, ...]) -> Verdict:
    return with_repeats(plan, checked(plan, outline(plan, selection)))


def outline(plan: fk.Plan, selection: tuple[str, ...]) -> Verdict:
    """What is known without scheduling anything."""
    selected = set(selection)
    groups = [group for group in plan.groups if not selected.isdisjoint(group.nodes)] if selected else []
    nodes = tuple(name for group in groups for name in group.nodes)
    devices = tuple(sorted({group.device.id for group in groups}))
    return Verdict(len(groups), nodes, devices, assumptions_within(plan, nodes), is_pending=len(groups) > 1)


def checked(plan: fk.Plan, verdict: Verdict) -> Verdict:
    return (
        replace(verdict, refusals=plan.check(verdict.nodes), is_pending=False)
        if verdict.is_pending
        else verdict
    )


def with_repeats(plan: fk.Plan, verdict: Verdict) -> Verdict:
    nodes = verdict.nodes
    holds_fusion = verdict.can_split and len(plan.split(nodes).groups) > len(plan.groups)
    fused = plan.fuse(nodes) if verdict.can_fuse else plan
    alike = len(fused.alike(nodes)) if holds_fusion or fused is not plan else 0
    return replace(verdict, holds_fusion=holds_fusion, alike=alike)
