"""A plan as a task graph: each command with its queue and its waits, and the buffers that they use.

The runtime executes exactly this, and a prediction simulates it. A task starts once these have ended: the
one before it on its queue, those that it `waits` for, and the checks that it `needs`. Loops cut
the tasks into stages, which follow each other as whole calls do, so none waits for a task of another stage.
"""

from __future__ import annotations

from bisect import bisect, bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from ..graph.device import DeviceSpec
from .allocations import Allocation, allocations
from .jobs import Job, jobs_of
from .queueing import assign
from .stages import Border, outline
from .steps import Slot, SourceRun, Steps

Lane = tuple[DeviceSpec, int]
"""An in-order queue: its device and its number there."""


@dataclass(frozen=True, eq=False)
class Task:
    job: Job
    turn: int
    """Its place in the order of the plan's steps."""
    lanes: tuple[Lane, ...]
    """One. A transfer has two: it is read into the host's memory on the first, and written on the second.
    Their numbers follow those of the plan's `queues`, and they serve only that pair of devices."""
    waits: tuple[int, ...]
    """The places of the tasks on other queues whose events it needs. Each shares a device with it."""
    needs: tuple[int, ...]
    """The places of the checks whose verdict the host must have before it queues this."""

    @property
    def device(self) -> DeviceSpec:
        return self.job.device

    @property
    def queue(self) -> int:
        return self.lanes[-1][1]


class Tasks:
    def __init__(self, steps: Steps) -> None:
        self.steps = steps
        jobs = jobs_of(steps)
        self.outline = outline([step for step in steps.steps if isinstance(step, Border)])
        edges = [bisect_left(jobs, n, key=lambda job: job.stage) for n in range(self.outline.last + 2)]
        self.stages = tuple(range(*pair) for pair in pairwise(edges))
        """The places of the tasks of each stage. Without loops there is one."""
        hazards, verdicts = _hazards(jobs), _verdicts(jobs)
        before = [{turn for turn, _ in own}.union(more) for own, more in zip(hazards, verdicts, strict=True)]
        queues = steps.plan.options.queues
        order: list[tuple[int, int]] = []
        for stage in self.stages:
            local = [{turn - stage.start for turn in before[place]} for place in stage]
            assigned = assign(jobs[stage.start : stage.stop], local, queues)
            order += ((stage.start + turn, queue) for turn, queue in assigned)
        places = {turn: place for place, (turn, _) in enumerate(order)}
        links: dict[tuple[DeviceSpec, ...], tuple[Lane, ...]] = {}
        further: Counter[DeviceSpec] = Counter()
        self._clocks = _Clocks()
        tasks: list[Task] = []
        for turn, queue in order:
            job = jobs[turn]
            if job.kind == "transfer" and job.devices not in links:
                links[job.devices] = tuple((device, queues + further[device]) for device in job.devices)
                further.update(job.devices)
            lanes = links.get(job.devices, ((job.device, queue),))
            waits: set[int] = set()
            for lane in lanes:
                earlier = [places[other] for other, device in hazards[turn] if device == lane[0]]
                waits.update(self._clocks.add(len(tasks), lane, earlier))
            needs = tuple(places[other] for other in verdicts[turn])
            tasks.append(Task(job, turn, lanes, tuple(sorted(waits)), needs))
        self.tasks = tuple(tasks)
        """Each comes after all that it follows, and each queue gets its own in this order."""

    def alone(self, stage: int) -> list[Task]:
        """The tasks of a stage, with places that count from its first."""
        places = self.stages[stage]

        def shifted(others: tuple[int, ...]) -> tuple[int, ...]:
            return tuple(other - places.start for other in others)

        own = self.tasks[places.start : places.stop]
        return [replace(task, waits=shifted(task.waits), needs=shifted(task.needs)) for task in own]

    @cached_property
    def uses(self) -> dict[Slot, list[int]]:
        """The places of the tasks that touch each slot."""
        found: dict[Slot, list[int]] = defaultdict(list)
        for place, task in enumerate(self.tasks):
            for slot in task.job.slots:
                found[slot].append(place)
        return dict(found)

    @cached_property
    def allocations(self) -> tuple[Allocation, ...]:
        """All the buffers of a call. They exist at the same time, so a device's add up to its peak."""
        uses, clocks, jobs = self.uses, self._clocks, [task.job for task in self.tasks]
        ends = {
            slot: clocks.latest(
                [at for at in places if jobs[at].stage == jobs[places[-1]].stage], slot.device
            )
            for slot, places in uses.items()
        }
        last_stages = {slot: self._last_stage(slot) for slot in uses}

        def precedes(first: Slot, second: Slot) -> bool:
            start = uses[second][0]  # All its other tasks follow this one.
            if last_stages[first] != jobs[start].stage:
                return last_stages[first] < jobs[start].stage
            return all(clocks.is_before(end, start, first.device) for end in ends[first])

        # A user's kernel may take a buffer as `__constant`, whose size a device limits.
        exact = {slot for job in jobs if isinstance(job.step, SourceRun) for slot in job.slots}
        words = [job.slots for job in jobs if job.kind == "check"]
        return tuple(allocations(uses, precedes, dict.fromkeys(self.steps.outputs.values()), exact, words))

    def _last_stage(self, slot: Slot) -> float:
        """In which a slot is needed. If a loop reads it from outside, that is past the end of the loop."""
        first, last = (self.tasks[self.uses[slot][at]].job.stage for at in (0, -1))
        first = 0 if slot.kind == "donated" else first
        return next((loop.last + 0.5 for loop in self.outline.around(last) if first < loop.first), last)

    @cached_property
    def predecessors(self) -> tuple[tuple[int, ...], ...]:
        """For each task, the places of all that it follows directly, on its own queue or on others."""
        last: dict[Lane, int] = {}
        found, starts = [], {stage.start for stage in self.stages}
        earlier: list[int] = []
        for place, task in enumerate(self.tasks):
            if place in starts:
                earlier, last = list(last.values()), {}
            queued = [last[lane] for lane in task.lanes if lane in last] or earlier
            found.append(tuple(sorted({*queued, *task.waits, *task.needs})))
            last.update(dict.fromkeys(task.lanes, place))
        return tuple(found)


class _Clocks:
    """For each task on a device, the last task of each of the device's queues that is known to end first.
    Only events within the device count: a path through another one passes the host at times of its own."""

    def __init__(self) -> None:
        self._known: dict[tuple[int, str], dict[int, int]] = {}
        self._queues: dict[tuple[int, str], int] = {}
        self._last: dict[Lane, dict[int, int]] = {}

    def add(self, place: int, lane: Lane, earlier: Collection[int]) -> list[int]:
        """Append a task to a queue. Returns those of the earlier tasks that nothing else implies."""
        device, clock, waits = lane[0].id, dict(self._last.get(lane, {})), []
        for other in sorted(earlier, reverse=True):
            if clock.get(self._queues[other, device], -1) < other:
                waits.append(other)
                for queue, seen in self._known[other, device].items():
                    clock[queue] = max(seen, clock.get(queue, -1))
        clock[lane[1]] = place
        self._known[place, device] = self._last[lane] = clock
        self._queues[place, device] = lane[1]
        return waits

    def is_before(self, first: int, second: int, device: DeviceSpec) -> bool:
        known = self._known[second, device.id]
        return first != second and known.get(self._queues[first, device.id], -1) >= first

    def latest(self, places: Sequence[int], device: DeviceSpec) -> list[int]:
        """The last of these tasks on each queue."""
        return list({self._queues[place, device.id]: place for place in places}.values())


def _hazards(jobs: Sequence[Job]) -> list[set[tuple[int, DeviceSpec]]]:
    """For each job, the earlier ones that it conflicts with, and on which device."""
    writers: dict[object, int] = {}
    readers: dict[object, list[int]] = defaultdict(list)
    found: list[set[tuple[int, DeviceSpec]]] = []
    for turn, job in enumerate(jobs):
        # What a temporary's first job finds there does not matter, so its memory may be another's until then.
        touched: list[tuple[object, DeviceSpec, bool]] = [
            (slot, slot.device, slot in job.writes or (slot.kind == "temporary" and slot not in writers))
            for slot in job.slots
        ]
        if isinstance(job.step, SourceRun):
            # A kernel that cannot be analysed may keep state outside its arguments.
            nodes = (job.step.schedule.graph[name] for name in job.step.group.nodes)
            touched.append((job.device, job.device, any(node.attrs.get("problem") for node in nodes)))
        found.append(set())
        for memory, device, writes in touched:
            earlier = readers.pop(memory, []) if writes else []
            earlier += [writers[memory]] if memory in writers else []
            found[-1].update((other, device) for other in earlier if jobs[other].stage == job.stage)
            if writes:
                writers[memory] = turn
            else:
                readers[memory].append(turn)
    return found


def _verdicts(jobs: Sequence[Job]) -> list[list[int]]:
    """For each job, the checks that guard it."""
    checks = [turn for turn, job in enumerate(jobs) if job.kind == "check"]
    earlier = (checks[: bisect(checks, turn)] if job.is_guarded else [] for turn, job in enumerate(jobs))
    return [[c for c in own if jobs[c].stage == job.stage] for own, job in zip(earlier, jobs, strict=True)]
