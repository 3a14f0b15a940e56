"""A plan's steps as single commands, each with the memory that it reads and writes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, is_dataclass, replace
from typing import Any, Literal

from ..graph.device import DeviceSpec
from ..graph.kinds import HOST
from ..graph.loops import Loop
from ..schedules.builder import closure
from ..schedules.ir import Buffer, Kernel, Value
from .stages import Border
from .steps import HostRun, Move, Run, Slot, SourceRun, Steps


@dataclass(frozen=True)
class Verdict:
    """The host reads the status words of the launches that have checked indices since the last verdict."""

    words: tuple[Slot, ...]


@dataclass(frozen=True, eq=False)
class Job:
    kind: Literal["launch", "transfer", "copy", "check", "host"]
    """A transfer goes between devices, and a copy stays on one. A check is a `Verdict`."""
    name: str
    """The launch's name, or the node that is moved."""
    step: Run | SourceRun | HostRun | Move | Verdict
    device: DeviceSpec
    """For a transfer, the destination."""
    slots: tuple[Slot, ...]
    writes: frozenset[Slot]
    """Those of `slots` that it may change."""
    part: int = 0
    """Which of a `Run`'s kernels it launches."""
    stage: int = 0
    """How many borders of loops come before it."""

    @property
    def devices(self) -> tuple[DeviceSpec, ...]:
        """Its device; for a transfer, first the source."""
        return (self.slots[0].device, self.device) if self.kind == "transfer" else (self.device,)

    @property
    def is_guarded(self) -> bool:
        """Whether it must not run once a check has failed: it changes an argument, or it is a user's kernel
        or function, which could take an address from what a wrong index gave."""
        is_users = isinstance(self.step, SourceRun | HostRun)
        return is_users or any(slot.kind == "argument" for slot in self.writes)


def jobs_of(steps: Steps) -> list[Job]:
    """In the order of the steps."""
    jobs: list[Job | Border] = []
    for step in steps.steps:
        if isinstance(step, Border):
            jobs.append(step)
        elif isinstance(step, Run):
            jobs += _launches(step)
        elif isinstance(step, SourceRun):
            jobs.append(_call(step))
        elif isinstance(step, HostRun):
            name, device = step.group.nodes[0], step.group.device
            made = frozenset(step.slots[value] for value in steps.graph.made[name])
            jobs.append(Job("host", name, step, device, tuple(dict.fromkeys(step.slots.values())), made))
        elif step.source.nbytes:
            source, destination = step.source, step.destination
            kind: Literal["copy", "transfer"] = "copy" if source.device == destination.device else "transfer"
            slots = source, destination
            jobs.append(Job(kind, step.node, step, destination.device, slots, frozenset([destination])))
    stage, staged = 0, []
    for job in _with_verdicts(jobs):
        if isinstance(job, Border):
            stage += 1
        else:
            staged.append(replace(job, stage=stage) if stage else job)
    return staged


def _launches(run: Run) -> Iterator[Job]:
    kernels, last = run.schedule.kernels, run.group.nodes[-1]
    stored = {run.slots[name] for name in run.schedule.stored}
    for part, kernel in enumerate(kernels):
        name = last if len(kernels) == 1 else f"{last} ({part + 1} of {len(kernels)})"
        slots = tuple(dict.fromkeys(map(run.slot, _buffers(kernel))))
        scratch = (slot for slot in run.scratch.values() if slot.kind != "constant")
        writes = stored.union(scratch).intersection(slots)
        yield Job("launch", name, run, run.group.device, slots, frozenset(writes), part)


def _buffers(kernel: Kernel) -> list[Buffer]:
    """All that it names in global memory."""
    found: list[Buffer] = []
    values: list[Value] = []
    pending: list[Any] = list(kernel.nests)
    while pending:
        part = pending.pop()
        if isinstance(part, Value):
            values.append(part)
        elif isinstance(part, Buffer):
            found.append(part)
        elif isinstance(part, tuple | list):
            pending += part
        elif is_dataclass(part):
            pending += vars(part).values()
    found += (value.detail for value in closure(values) if isinstance(value.detail, Buffer))
    return [buffer for buffer in dict.fromkeys(found) if not buffer.is_on_chip]


def _call(run: SourceRun) -> Job:
    schedule, nodes = run.schedule, run.group.nodes
    graph = schedule.graph
    if schedule.arrangement is None:
        taken: Sequence[str] = graph.operands[nodes[0]]
    else:
        taken = [parameter.node for parameter in schedule.kernel.parameters if parameter.node]
    slots = tuple(
        dict.fromkeys(run.slots[graph.memory[name]] for name in taken if graph[name].op not in HOST)
    )
    made = {run.slots[graph.memory[value]] for name in nodes for value in graph.made[name]}
    return Job("launch", nodes[-1], run, run.group.device, slots, frozenset(made.intersection(slots)))


def _with_verdicts(jobs: Sequence[Job | Border]) -> list[Job | Border]:
    """A device's words are read once before each guarded job and once at the end, as early as can be. Those
    of a loop are read after it; or, if it has a guarded job, before it and in every step."""
    verdicts: dict[int, list[Job]] = defaultdict(list)
    starts: dict[Loop, int] = {}
    guarded: set[Loop] = set()
    for turn, border in enumerate(jobs):
        if isinstance(border, Border):
            body = jobs[starts.setdefault(border.loop, turn) : turn]
            if any(isinstance(inner, Job) and inner.is_guarded for inner in body):
                guarded.add(border.loop)
    unread: dict[DeviceSpec, tuple[int, dict[Slot, None]]] = {}
    for turn, job in enumerate([*jobs, None]):
        if job is None or (job.loop in guarded if isinstance(job, Border) else job.is_guarded):
            for device, (last, own) in unread.items():
                check = Job("check", "check", Verdict(tuple(own)), device, tuple(own), frozenset())
                verdicts[last].append(check)
            unread.clear()
        elif isinstance(job, Border) and job.is_end:
            unread |= {d: (turn, own) for d, (last, own) in unread.items() if last > starts[job.loop]}
        for word in (slot for slot in (job.slots if isinstance(job, Job) else ()) if slot.kind == "status"):
            own = unread[word.device][1] if word.device in unread else {}
            own[word] = None
            unread[word.device] = turn, own
    return [each for turn, job in enumerate(jobs) for each in (job, *verdicts.get(turn, ()))]
