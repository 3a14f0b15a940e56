"""Commands on queues: when each starts and ends, if those that run at once share the hardware."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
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
    awaited: Collection[int] = ()
    """Those of them whose end the host must have seen before it queues this one."""


@dataclass(frozen=True)
class Outcome:
    starts_s: list[float]
    ends_s: list[float]
    critical: set[int]
    """The path that leads back from the last end, each time to the predecessor that ended last."""

    @property
    def time_s(self) -> float:
        return max(self.ends_s, default=0.0)


def simulate(commands: Sequence[Command]) -> Outcome:
    run = _Run(commands)
    while run.starting or run.left_s:
        run.advance()
    critical, last = set(), max(range(len(commands)), key=run.ends_s.__getitem__, default=None)
    while last is not None:
        critical.add(last)
        last = max(commands[last].after, key=run.ends_s.__getitem__, default=None)
    return Outcome(run.starts_s, run.ends_s, critical)


class _Run:
    """One thread of the host queues all the commands that it can, in order."""

    def __init__(self, commands: Sequence[Command]) -> None:
        self.commands, count = commands, len(commands)
        self.starts_s, self.ends_s, self._queued_s = [0.0] * count, [0.0] * count, [0.0] * count
        self.starting: list[tuple[float, int]] = []
        """A heap of when the work of commands begins."""
        self.left_s: dict[int, float] = {}
        """Of the commands that are at work."""
        self._now_s = self._host_s = 0.0
        self._held = [len(command.after) for command in commands]
        self._waiting = [len(command.after) + 1 for command in commands]
        self._followers: list[list[int]] = [[] for _ in commands]
        for place, command in enumerate(commands):
            for earlier in command.after:
                self._followers[earlier].append(place)
        self._queue([place for place, command in enumerate(commands) if not command.after])

    def _queue(self, free: list[int]) -> None:
        while free:
            command = self.commands[place := heapq.heappop(free)]
            self._queued_s[place] = max([self._host_s, *(self.ends_s[gate] for gate in command.awaited)])
            self._host_s = self._queued_s[place] + command.cost.host_s
            self._release(place)
            for later in self._unheld(place, has_ended=False):
                heapq.heappush(free, later)

    def _unheld(self, place: int, has_ended: bool) -> list[int]:
        """What the host can queue, now that it has queued a command or seen its end."""
        found = [one for one in self._followers[place] if (place in self.commands[one].awaited) == has_ended]
        for later in found:
            self._held[later] -= 1
        return [later for later in found if not self._held[later]]

    def _release(self, place: int) -> None:
        self._waiting[place] -= 1
        if not self._waiting[place]:
            command = self.commands[place]
            heard = (self.ends_s[earlier] + delay_s for earlier, delay_s in command.after.items())
            self.starts_s[place] = max([self._queued_s[place], *heard])
            heapq.heappush(self.starting, (self.starts_s[place] + command.cost.latency_s, place))

    def advance(self) -> None:
        """To the next time at which work begins or ends."""
        slowness = _slowness({place: self.commands[place].cost.shares for place in self.left_s})
        ends = {place: self._now_s + own * slowness[place] for place, own in self.left_s.items()}
        now_s = self._now_s = max(self._now_s, min([*ends.values(), *(at for at, _ in self.starting[:1])]))
        self.left_s = {place: (end - now_s) / slowness[place] for place, end in ends.items() if end > now_s}
        while self.starting and self.starting[0][0] <= now_s:
            place = heapq.heappop(self.starting)[1]
            self.left_s[place] = self.commands[place].cost.work_s
        for place in (place for place, end in ends.items() if end <= now_s):
            # No command is over before the host has finished queueing it.
            self.ends_s[place] = max(now_s, self._queued_s[place] + self.commands[place].cost.host_s)
            for later in self._followers[place]:
                self._release(later)
            self._queue(self._unheld(place, has_ended=True))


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
