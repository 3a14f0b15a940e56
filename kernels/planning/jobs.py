"""A plan's steps as single commands, each with the memory that it reads and writes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, is_dataclass
from typing import Any, Literal

from ..graph.device import DeviceSpec
from ..graph.kinds import HOST
from ..schedules.builder import closure
from ..schedules.ir import Buffer, Kernel, Value
from .steps import Move, Run, Slot, SourceRun, Steps


@dataclass(frozen=True)
class Verdict:
    """The host reads the status words of the launches that have checked indices since the last verdict."""

    words: tuple[Slot, ...]


@dataclass(frozen=True, eq=False)
class Job:
    kind: Literal["launch", "transfer", "copy", "check"]
    """A transfer goes between devices, and a copy stays on one. A check is a `Verdict`."""
    name: str
    """The launch's name, or the node that is moved."""
    step: Run | SourceRun | Move | Verdict
    device: DeviceSpec
    """For a transfer, the destination."""
    slots: tuple[Slot, ...]
    writes: frozenset[Slot]
    """Those of `slots` that it may change."""
    part: int = 0
    """Which of a `Run`'s kernels it launches."""

    @property
    def devices(self) -> tuple[DeviceSpec, ...]:
        """Its device; for a transfer, first the source."""
        return (self.slots[0].device, self.device) if self.kind == "transfer" else (self.device,)

    @property
    def is_guarded(self) -> bool:
        """Whether it must not run once a check has failed: it changes an argument, or it is a user's kernel,
        which could take an address from what a wrong index gave."""
        return isinstance(self.step, SourceRun) or any(slot.kind == "argument" for slot in self.writes)


def jobs_of(steps: Steps) -> list[Job]:
    """In the order of the steps."""
    jobs: list[Job] = []
    for step in steps.steps:
        if isinstance(step, Run):
            jobs += _launches(step)
        elif isinstance(step, SourceRun):
            jobs.append(_call(step))
        elif step.source.nbytes:
            source, destination = step.source, step.destination
            kind: Literal["copy", "transfer"] = "copy" if source.device == destination.device else "transfer"
            slots = source, destination
            jobs.append(Job(kind, step.node, step, destination.device, slots, frozenset([destination])))
    return _with_verdicts(jobs)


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


def _with_verdicts(jobs: Sequence[Job]) -> list[Job]:
    """A device's words are read once before each guarded job and once at the end, as early as can be."""
    verdicts: dict[int, Job] = {}
    unread: dict[DeviceSpec, tuple[int, dict[Slot, None]]] = {}
    for turn, job in enumerate([*jobs, None]):
        if job is None or job.is_guarded:
            for device, (last, own) in unread.items():
                verdicts[last] = Job("check", "check", Verdict(tuple(own)), device, tuple(own), frozenset())
            unread.clear()
        for word in (slot for slot in (job.slots if job else ()) if slot.kind == "status"):
            own = unread[word.device][1] if word.device in unread else {}
            own[word] = None
            unread[word.device] = turn, own
    return [each for turn, job in enumerate(jobs) for each in (job, verdicts.get(turn)) if each]
