"""Commands on queues: when each starts and ends, if those that run at once share the hardware."""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Cost:
    """Of a command that has the machine to itself."""

    host_s: float
    """To queue it."""
    latency_s: float
    """Before its work begins. This uses nothing that others need."""
    work_s: float
    shares: Mapping[Hashable, float] = field(default_factory=dict)
    """How much of each resource the work takes up, from 0 to 1."""

    @property
    def alone_s(self) -> float:
        return self.latency_s + self.work_s


@dataclass(frozen=True)
class Command:
    cost: Cost
    after: Mapping[int, float]
    """The places of the earlier commands that it follows, and how long word of each one's end takes."""
    awaited: Sequence[int] = ()
    """Those for which the host waits before it queues this one, and so all later ones."""


@dataclass(frozen=True)
class Outcome:
    starts_s: list[float]
    ends_s: list[float]
    critical: set[int]

    @property
    def time_s(self) -> float:
        return max(self.ends_s, default=0.0)


def simulate(commands: Sequence[Command]) -> Outcome:
    """One host thread queues them in order. Where shares add up to more than 1, all that use the resource
    slow down alike."""
    count = len(commands)
    starts_s, ends_s, queued_s = [0.0] * count, [math.inf] * count, [0.0] * count
    causes: list[int | None] = [None] * count
    waiting = [len(command.after) + 1 for command in commands]
    followers: list[list[int]] = [[] for _ in commands]
    for place, command in enumerate(commands):
        for earlier in command.after:
            followers[earlier].append(place)
    starting: list[tuple[float, int]] = []
    left_s: dict[int, float] = {}

    def release(place: int) -> None:
        waiting[place] -= 1
        if not waiting[place]:
            command = commands[place]
            heard = ((ends_s[earlier] + delay_s, earlier) for earlier, delay_s in command.after.items())
            ready_s, cause = max(heard, default=(-1.0, None))
            # What the host is late with lies on the critical path behind the command that it queued before.
            causes[place] = cause if ready_s >= queued_s[place] else place - 1 if place else None
            starts_s[place] = max(ready_s, queued_s[place])
            heapq.heappush(starting, (starts_s[place] + command.cost.latency_s, place))

    now_s, host_s, turn = 0.0, 0.0, 0
    while True:
        while turn < count and all(ends_s[place] < math.inf for place in commands[turn].awaited):
            command = commands[turn]
            queued_s[turn] = max(
                [host_s, *(ends_s[place] + command.after[place] for place in command.awaited)]
            )
            host_s = queued_s[turn] + command.cost.host_s
            release(turn)
            turn += 1
        if not left_s and not starting:
            break
        slowness = _slowness({place: commands[place].cost.shares for place in left_s})
        finish_s = {place: now_s + own * slowness[place] for place, own in left_s.items()}
        now_s = max(now_s, min([*finish_s.values(), *(time_s for time_s, _ in starting[:1])]))
        left_s = {place: (end - now_s) / slowness[place] for place, end in finish_s.items() if end > now_s}
        while starting and starting[0][0] <= now_s:
            place = heapq.heappop(starting)[1]
            left_s[place] = commands[place].cost.work_s
        for place in finish_s.keys() - left_s.keys():
            # No command is over before the host has finished queueing it.
            ends_s[place] = max(now_s, queued_s[place] + commands[place].cost.host_s)
            for later in followers[place]:
                release(later)

    critical, last = set(), max(range(count), key=ends_s.__getitem__, default=None)
    while last is not None:
        critical.add(last)
        last = causes[last]
    return Outcome(starts_s, ends_s, critical)


def _slowness(running: Mapping[int, Mapping[Hashable, float]]) -> dict[int, float]:
    """A command that needs less than an equal part of a resource is not held up by those that want more."""
    found = dict.fromkeys(running, 1.0)
    users: dict[Hashable, list[tuple[float, int]]] = defaultdict(list)
    for place, shares in running.items() if len(running) > 1 else ():
        for resource, share in shares.items():
            users[resource].append((share, place))
    for own in users.values():
        left = 1.0
        for served, (share, place) in enumerate(sorted(own)):
            given = min(share, left / (len(own) - served))
            left -= given
            found[place] = max(found[place], share / given if share else 1.0)
    return found
