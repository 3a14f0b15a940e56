"""Whether launches can become one, judged from their traces alone. It shares nothing with the library."""

import math
from collections import defaultdict
from itertools import combinations


def group_of(item, local):
    return tuple(x // size for x, size in zip(item, local, strict=False))


def has_race(step, touches):
    by_element = defaultdict(set)
    for touch in touches:
        by_element[touch.element].add(touch)
    return any(
        a.item != b.item
        and a.kind + b.kind not in ("rr", "aa")
        and (a.phase == b.phase or group_of(a.item, step.local) != group_of(b.item, step.local))
        for same in by_element.values()
        if {touch.kind for touch in same} not in ({"r"}, {"a"})
        for a, b in combinations(same, 2)
    )


def without_recomputed_reads(steps, traces):
    """A pure producer can be run again wherever its result is read, if what it reads is never changed or can
    itself be recomputed. Such a read depends on no other work-item."""
    changed = {touch.element for touches in traces for touch in touches if touch.kind != "r"}
    recomputable, remaining = set(), []
    for step, touches in zip(steps, traces, strict=True):
        written = {touch.element for touch in touches if touch.kind != "r"}
        kept = [t for t in touches if t.kind != "r" or t.element not in recomputable or t.element in written]
        is_pure = not step.cooperates and not any(
            touch.element in changed if touch.kind == "r" else touch.kind == "a" or touch.is_indirect
            for touch in kept
        )
        recomputable = recomputable | written if is_pure else recomputable - written
        remaining.append(kept)
    return remaining


def dependences(traces):
    """For two launches, the pairs of work-items that touch one element, at least one of them writing."""
    history, found = defaultdict(set), defaultdict(set)
    for later, touches in enumerate(traces):
        own = {(touch.element, touch.item, touch.kind != "r") for touch in touches}
        for element, item, writes in own:
            for earlier, other, wrote in history[element]:
                if writes or wrote:
                    found[earlier, later].add((other, item))
        for element, item, writes in own:
            history[element].add((later, item, writes))
    return found


# Work-items of two launches are the same by their place in the range, their global id, or their number.
NAMINGS = (
    lambda step, item: (*item, 0, 0)[:3],
    lambda step, item: (*(x + offset for x, offset in zip(item, step.offset, strict=True)), 0, 0)[:3],
    lambda step, item: (sum(x * math.prod(step.size[:d]) for d, x in enumerate(item)), 0, 0),
)


def stay_together(steps, found, members, within_groups):
    sizes = {(1, 1, 1)}
    if within_groups:
        stated = [steps[k] for k in members if steps[k].cooperates] or [steps[k] for k in members]
        sizes |= {(*step.local, 1, 1)[:3] for step in stated if step.local}
    pairs = [(steps[a], p, steps[b], q) for (a, b), items in found.items() if a in members for p, q in items]
    return any(
        all(group_of(name(a, p), size) == group_of(name(b, q), size) for a, p, b, q in pairs)
        for size in sizes
        for name in NAMINGS
    )


def judge(steps, traces):
    """The first rule that allows one launch, or None."""
    if len({math.prod(step.local) for step in steps if step.cooperates}) > 1:
        return None  # A launch has one size of work-group.
    direct = dependences(traces)
    if not direct:
        return "independent"
    recomputing = dependences(without_recomputed_reads(steps, traces))
    for rule, found, within_groups in (
        ("work-item", direct, False),
        ("work-group", direct, True),
        ("recomputed", recomputing, True),
    ):
        connected = {k: frozenset([k]) for k in range(len(steps))}
        for a, b in found:
            connected |= dict.fromkeys(connected[a] | connected[b], connected[a] | connected[b])
        if all(stay_together(steps, found, members, within_groups) for members in set(connected.values())):
            return rule
    return None


def true_assertions(steps, traces):
    """The pairs of launches, one with an indirect index, that a user could rightly call independent."""
    found = dependences(traces)
    return [
        (a, b)
        for a, b in combinations(range(len(steps)), 2)
        if any(touch.is_indirect for touch in traces[a] + traces[b])
        and all(
            p == q and (steps[a].size, steps[a].offset) == (steps[b].size, steps[b].offset)
            for p, q in found.get((a, b), ())
        )
    ]
