"""From a plan's tasks to a prediction."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace

from ..allocations import Allocation
from ..donation import Donate, donated_inputs
from ..jobs import Job
from ..plan import Plan
from ..steps import Run, Slot, SourceRun, Steps
from ..tasks import Tasks
from ..timeline import Span
from .caches import reuse_distances
from .costs import Costs, Launch
from .memory import live_bytes, peak_bytes, shortages
from .result import Prediction
from .simulation import Command, Cost, simulate


def predict_plan(plan: Plan, costs: Costs, from_host: bool = False, donate: Donate = ()) -> Prediction:
    """`from_host` adds what a call on NumPy arrays does before and after its tasks."""
    tasks = Tasks(steps := Steps(plan, donated_inputs(plan.graph, donate)))
    jobs = [task.job for task in tasks.tasks]
    outcome = simulate(_commands(tasks, costs))
    given = [slot for slot in steps.arguments.values() if slot in tasks.uses and steps.is_needed(slot.node)]
    changed = [slot for name, slot in steps.arguments.items() if steps.is_returned(name)]
    returned = dict.fromkeys([*steps.outputs.values(), *changed])

    timeline = _crossings(given, costs, 0.0, is_upload=True) if from_host else []
    start_s = timeline[-1].end_s if timeline else 0.0
    starts_s, ends_s = ([start_s + own for own in times] for times in (outcome.starts_s, outcome.ends_s))
    for place, (task, job) in enumerate(zip(tasks.tasks, jobs, strict=True)):
        span = Span(job.name, (job.name,), job.device, task.queue, starts_s[place], ends_s[place])
        span = replace(span, is_critical=place in outcome.critical)
        if isinstance(job.step, Run | SourceRun):
            timeline.append(replace(span, nodes=job.step.group.nodes))
        elif job.kind != "check":
            timeline.append(replace(span, source=job.slots[0].device, moved_bytes=job.slots[0].nbytes))
    end_s = start_s + outcome.time_s
    timeline += _crossings(returned, costs, end_s, is_upload=False) if from_host else []

    involved = (*plan.devices, *(device for job in jobs for device in job.devices))
    return Prediction(
        time_s=max([end_s, *(span.end_s for span in timeline)]),
        timeline=tuple(timeline),
        peak_bytes=peak_bytes(tasks),
        memory=live_bytes(tasks, starts_s, ends_s),
        described=tuple(dict.fromkeys(device.id for device in involved if device.is_described)),
        shortages=shortages(tasks),
    )


def _commands(tasks: Tasks, costs: Costs) -> list[Command]:
    homes = {slot: allocation for allocation in tasks.allocations for slot in allocation.slots}
    launches = {task.job: launch for task in tasks.tasks if (launch := _launch(task.job, homes, costs))}
    distances = reuse_distances(list(launches.values()))
    alone = {job: costs.launch(launches[job], own) for job, own in zip(launches, distances, strict=True)}
    commands = []
    for task, earlier in zip(tasks.tasks, tasks.predecessors, strict=True):
        after = dict.fromkeys(earlier, 0.0) | dict.fromkeys(task.waits, costs.signal_s(task.device))
        commands.append(Command(alone.get(task.job) or _moving(task.job, costs), after, task.needs))
    return commands


def _launch(job: Job, homes: Mapping[Slot, Allocation], costs: Costs) -> Launch | None:
    run = job.step
    if isinstance(run, Run):
        return costs.generated(run.schedule, job.part, lambda buffer: homes[run.slot(buffer)])
    if isinstance(run, SourceRun):
        memory = run.schedule.graph.memory
        return costs.source(run.schedule, lambda name: homes.get(run.slots[memory[name]], name))
    return None


def _moving(job: Job, costs: Costs) -> Cost:
    if job.kind == "check":
        return costs.check(job.device)
    if job.kind == "copy":
        return costs.copy(job.device, job.slots[0].nbytes)
    return costs.transfer(job.slots[0].device, job.device, job.slots[0].nbytes)


def _crossings(slots: Iterable[Slot], costs: Costs, start_s: float, is_upload: bool) -> list[Span]:
    """Between the host and a device, one after another. The host is no device, so both ends name the one."""
    spans = []
    for slot in slots:
        if taken_s := costs.link(slot.device, slot.nbytes).alone_s:
            name = f"{slot.node} {'from' if is_upload else 'to'} the host"
            when = start_s, start_s + taken_s
            start_s += taken_s
            spans.append(Span(name, (slot.node,), slot.device, 0, *when, True, slot.device, slot.nbytes))
    return spans
