"""Why a fusion measured slower than its parts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..display import in_bytes

if TYPE_CHECKING:
    from .measure import LaunchTiming, Measurement

_NOISE = 0.05
_NOTABLE = 1.3
_ITEMS_PER_UNIT = 1024
"""With so many work-items, a GPU's compute unit has others to run while some wait."""
_UNEXPLAINED = "Nothing that is counted explains it. Tuning may find better parameters for it."


@dataclass(frozen=True)
class Slowdown:
    nodes: tuple[str, ...]
    before_s: float
    after_s: float
    causes: tuple[str, ...]
    """Of `recomputation`, `parallelism`, `spills`, `local memory`, `barriers` and `traffic`."""
    reason: str

    def __str__(self) -> str:
        ratio = self.after_s / self.before_s
        return f"The kernel of {self.nodes[-1]} takes {ratio:.1f} times as long as its parts. {self.reason}"


def slowdowns(before: Measurement, after: Measurement) -> tuple[Slowdown, ...]:
    """A launch's time leaves out what it costs to launch it. So the parts are granted their share of the time
    that the earlier plan spent between its kernels."""
    busy_s = before.host_s + sum(one.count * one.median_s for one in before.launches)
    between_s = max(before.median_s - busy_s, 0.0)
    each_s = between_s / max(sum(one.count for one in before.launches), 1)
    groups: dict[tuple[str, ...], list[LaunchTiming]] = defaultdict(list)
    starting: dict[str, list[LaunchTiming]] = defaultdict(list)
    for launch in after.launches:
        groups[launch.nodes].append(launch)
    for launch in before.launches:
        starting[launch.nodes[-1]].append(launch)
    found = []
    for nodes, whole in groups.items():
        inside, device = set(nodes), whole[0].device
        parts = [one for name in nodes for one in starting[name] if inside.issuperset(one.nodes)]
        is_fusion = len({one.nodes for one in parts}) > 1 and inside == {
            n for one in parts for n in one.nodes
        }
        if not is_fusion or any(one.device != device for one in parts):
            continue
        before_s, after_s = (sum(one.median_s + each_s for one in own) for own in (parts, whole))
        if after_s - before_s > max(_NOISE * before_s, sum(one.spread_s for one in (*parts, *whole))):
            evidence = dict(_evidence(parts, whole))
            reason = " ".join(evidence.values()) or _UNEXPLAINED
            found.append(Slowdown(nodes, before_s, after_s, tuple(evidence), reason))
    return tuple(sorted(found, key=lambda one: one.before_s - one.after_s))


def _evidence(parts: Sequence[LaunchTiming], whole: Sequence[LaunchTiming]) -> Iterator[tuple[str, str]]:
    def both(gather: Callable[..., int], count: Callable[[LaunchTiming], int]) -> tuple[int, int]:
        return gather(map(count, parts)), gather(map(count, whole))

    device = whole[0].device
    then, now = both(sum, lambda one: one.footprint.operations)
    if now > _NOTABLE * then > 0:
        text = f"It executes {now / then:.1f} times their operations"
        yield "recomputation", f"{text}, since values are computed again wherever they are read."
    then, now = (max(own, key=lambda one: one.median_s).footprint.work_items for own in (parts, whole))
    then = max(then, *(one.footprint.work_items for one in parts))
    if (
        now < device.compute_units * (1 if device.kind == "cpu" else _ITEMS_PER_UNIT)
        and then > _NOTABLE * now
    ):
        text = f"It has {now:,} work-item{'s' * (now > 1)} for {device.compute_units} compute units"
        yield "parallelism", f"{text}, where they had up to {then:,}."
    then, now = both(max, lambda one: one.footprint.private_bytes)
    if now > _NOTABLE * then:
        yield "spills", f"Each work-item keeps {in_bytes(now)} outside registers, up from {in_bytes(then)}."
    then, now = both(max, lambda one: one.footprint.local_bytes)
    if device.kind != "cpu" and now > max(_NOTABLE * then, device.local_memory_bytes // 4):
        text = f"A work-group takes {in_bytes(now)} of local memory, up from {in_bytes(then)}"
        yield "local memory", f"{text}, so fewer run at a time."
    then, now = both(sum, lambda one: one.footprint.barriers)
    if now > then:
        yield "barriers", f"Its work-items wait at {now} barrier{'s' * (now > 1)}, up from {then}."
    then, now = both(sum, lambda one: one.moved_bytes)
    if now > _NOTABLE * then:
        yield "traffic", f"It moves {in_bytes(now)}, up from {in_bytes(then)}."
