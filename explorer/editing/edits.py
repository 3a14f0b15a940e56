"""The gestures that take more than one call on a plan."""

from __future__ import annotations

from collections.abc import Sequence

import fusion_kernels as fk

from .buffers import switchable
from .selection import assumptions_within, judge, match


def with_temporary(plan: fk.Plan, name: str, on: bool) -> fk.Plan:
    if name not in (known := switchable(plan.graph)):
        raise fk.PlanError(f"No kernel writes a buffer {name!r}. They write: {', '.join(known) or 'none'}.")
    others = set(plan.temporaries) - {name}
    try:
        return plan.with_temporaries(*sorted(others | {name} if on else others))
    except fk.FusionError as error:
        why = f"A fused group needs {name} as it is, so split that group first. {error.refusals[0].reason}"
        raise fk.PlanError(why) from error


def assuming(plan: fk.Plan, patterns: Sequence[str]) -> fk.Plan:
    """Assert what could not be proven about these nodes, and no more."""
    unproven = judge(plan, match(plan.graph, patterns)).unproven
    if not unproven:
        raise fk.PlanError("There is nothing to assume: no missing proof keeps these nodes apart.")
    for refusal in unproven:
        plan = plan.assume_independent(*refusal.nodes)
    return plan


def withdrawing(plan: fk.Plan, patterns: Sequence[str]) -> fk.Plan:
    """Take back the assertions about these nodes' groups. A group that holds one is split."""
    named = set(match(plan.graph, patterns))
    groups = [group.nodes for group in plan.groups if not named.isdisjoint(group.nodes)]
    for nodes in groups:
        if assumptions_within(plan, nodes):
            plan = plan.split(*nodes)
    return plan.without_assumptions(*groups)


def fusing_alike(plan: fk.Plan, patterns: Sequence[str]) -> tuple[fk.Plan, int]:
    """Fuse the nodes if they can be one group, and repeat their fusions wherever their structure recurs.
    Also returns the number of places that refused."""
    verdict = judge(plan, match(plan.graph, patterns))
    if verdict.can_fuse or not verdict.holds_fusion:
        plan = plan.fuse(verdict.nodes)
    plan = plan.fuse_alike(verdict.nodes, partial=True)
    return plan, len(plan.alike(verdict.nodes))
