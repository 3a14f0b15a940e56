"""Which queue each job goes to, and in which order: list scheduling on nominal times."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Collection, Sequence

from ..graph.device import DeviceSpec
from .estimates import estimate_s
from .jobs import Job
from .steps import Move, Run, SourceRun

_COMMAND_S, _COPY_BYTES_PER_S = 6e-6, 10e9
_URGENT_SLACK = 0.05
"""A job goes ahead of the user's order if it is this near to the critical path, as a share of that."""

_Pool = tuple[DeviceSpec, ...]
"""The queues that a job may take: those of a device, or the one from a device to another."""


def assign(jobs: Sequence[Job], before: Sequence[Collection[int]], queues: int) -> list[tuple[int, int]]:
    """Each job's place in `jobs` and its queue, in the order of their starts. `before` has the places of
    the jobs that each must follow, which are all earlier.

    No queue idles while a job is ready for it. Otherwise the user's order is kept, which finishes one branch
    before it starts the next and so keeps few values alive.
    """
    pools = [job.devices for job in jobs]
    if queues == 1 and len(set(pools)) <= 1:
        return [(place, 0) for place in range(len(jobs))]
    times = [_nominal_s(job) for job in jobs]
    after: list[list[int]] = [[] for _ in jobs]
    for place, earlier in enumerate(before):
        for other in earlier:
            after[other].append(place)
    relaxed = _have_slack(times, before, after)

    lasts: dict[_Pool, list[int | None]] = {p: [None] * (queues if len(p) == 1 else 1) for p in pools}
    idle = {pool: set(range(len(own))) for pool, own in lasts.items()}
    waiting = [len(earlier) for earlier in before]
    ready: dict[_Pool, list[tuple[bool, int]]] = defaultdict(list)
    released = [place for place, count in enumerate(waiting) if not count]
    running: list[tuple[float, int, int]] = []
    order: list[tuple[int, int]] = []
    now_s = 0.0
    while len(order) < len(jobs):
        for place in released:
            heapq.heappush(ready[pools[place]], (relaxed[place], place))
        for pool, heap in ready.items():
            starting = [heapq.heappop(heap)[1] for _ in range(min(len(heap), len(idle[pool])))]
            for place, queue in _seated(starting, idle[pool], lasts[pool], before, waiting, after):
                lasts[pool][queue] = place
                order.append((place, queue))
                heapq.heappush(running, (now_s + times[place], place, queue))
        now_s, released = running[0][0], []
        while running and running[0][0] <= now_s * (1 + 1e-9):
            _, place, queue = heapq.heappop(running)
            idle[pools[place]].add(queue)
            for later in after[place]:
                waiting[later] -= 1
                if not waiting[later]:
                    released.append(later)
    return order


def _seated(
    starting: Sequence[int],
    idle: set[int],
    lasts: Sequence[int | None],
    before: Sequence[Collection[int]],
    waiting: Sequence[int],
    after: Sequence[Sequence[int]],
) -> list[tuple[int, int]]:
    """Take idle queues for some jobs. Following a job on its queue saves an event, so a job that follows
    none takes a queue on which no other is expected."""

    def is_expected(queue: int) -> bool:
        last = lasts[queue]
        return last is not None and any(waiting[later] for later in after[last][:4])

    seats: dict[int, int] = {}
    for place in starting:
        if own := [queue for queue in idle if lasts[queue] in before[place]]:
            seats[place] = min(own)
            idle.remove(seats[place])
    for place in starting:
        if place not in seats:
            seats[place] = min(idle, key=lambda queue: (is_expected(queue), queue))
            idle.remove(seats[place])
    return [(place, seats[place]) for place in starting]


def _have_slack(
    times: Sequence[float], before: Sequence[Collection[int]], after: Sequence[Collection[int]]
) -> list[bool]:
    ends, rests = list(times), [0.0] * len(times)
    for place, earlier in enumerate(before):
        ends[place] += max((ends[other] for other in earlier), default=0.0)
    for place in reversed(range(len(times))):
        rests[place] = max((times[other] + rests[other] for other in after[place]), default=0.0)
    longest_s = max(ends, default=0.0)
    return [end + rest < (1 - _URGENT_SLACK) * longest_s for end, rest in zip(ends, rests, strict=True)]


def _nominal_s(job: Job) -> float:
    step = job.step
    if isinstance(step, Run):
        return estimate_s(step.schedule) / len(step.schedule.kernels)
    if isinstance(step, SourceRun):
        return estimate_s(step.schedule)
    nbytes = step.source.nbytes if isinstance(step, Move) else 0
    return len(job.devices) * _COMMAND_S + nbytes / _COPY_BYTES_PER_S
