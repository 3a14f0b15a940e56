"""From a plan's tasks to a prediction."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from ...graph.device import DeviceSpec
from ..allocations import Allocation
from ..donation import Donate, donated_inputs
from ..jobs import Job
from ..plan import Plan
from ..steps import Run, Slot, SourceRun, Steps
from ..tasks import Lane, Task, Tasks
from ..timeline import Span
from .costs import Costs
from .launches import Launch
from .loops import stage_starts_s
from .memory import live_bytes, peak_bytes, shortages
from .result import Prediction
from .simulation import Command, Cost, simulate


def predict_plan(plan: Plan, costs: Costs, from_host: bool = False, donate: Donate = ()) -> Prediction:
    """`from_host` adds what a call on NumPy arrays does before and after its tasks."""
    tasks = Tasks(steps := Steps(plan, donated_inputs(plan.graph, donate)))
    homes = {slot: allocation for allocation in tasks.allocations for slot in allocation.slots}
    launches = {task.job: launch for task in tasks.tasks if (launch := _launch(task.job, homes, costs))}
    stages = [_commands(tasks.alone(stage), launches, costs) for stage in range(len(tasks.stages))]
    outcomes = [simulate(commands) for commands, _ in stages]
    offsets_s, time_s = stage_starts_s(tasks, [outcome.time_s for outcome in outcomes])

    given = [slot for slot in steps.arguments.values() if slot in tasks.uses and steps.is_needed(slot.node)]
    timeline = _crossings(given, costs, 0.0, is_upload=True) if from_host else []
    start_s = timeline[-1].end_s if timeline else 0.0
    sides = [own for _, stage in stages for own in stage]
    starts_s, ends_s = [0.0] * len(sides), [0.0] * len(sides)
    free_s: dict[Lane, float] = {}
    for place, (task, own) in enumerate(zip(tasks.tasks, sides, strict=True)):
        if (offset_s := offsets_s[task.job.stage]) is None:
            continue
        outcome = outcomes[task.job.stage]
        first_s = starts_s[place] = start_s + offset_s + outcome.starts_s[own[0]]
        last_s = ends_s[place] = start_s + offset_s + outcome.ends_s[own[-1]]
        # A transfer is read while the one before it is written, and is drawn from the end of that.
        job, when = task.job, (max(first_s, free_s.get(task.lanes[-1], 0.0)), last_s)
        span = Span(
            job.name, (job.name,), job.device, task.queue, *when, not outcome.critical.isdisjoint(own)
        )
        free_s[task.lanes[-1]] = last_s
        if isinstance(job.step, Run | SourceRun):
            timeline.append(replace(span, nodes=job.step.group.nodes, moved_bytes=launches[job].least_bytes))
        elif job.kind not in ("check", "host"):
            timeline.append(replace(span, source=job.slots[0].device, moved_bytes=job.slots[0].nbytes))
    end_s = start_s + time_s
    changed = [slot for name, slot in steps.arguments.items() if steps.is_returned(name)]
    returned = dict.fromkeys([*steps.outputs.values(), *changed])
    timeline += _crossings(returned, costs, end_s, is_upload=False) if from_host else []

    involved = dict.fromkeys([*plan.devices, *(allocation.device for allocation in tasks.allocations)])
    return Prediction(
        time_s=max([end_s, *(span.end_s for span in timeline)]),
        timeline=tuple(timeline),
        peak_bytes=peak_bytes(tasks),
        memory=live_bytes(tasks, starts_s, ends_s),
        described=tuple(device.id for device in involved if device.is_described),
        shortages=shortages(tasks),
        unpredicted=plan.graph.host_calls,
        calibrated_under_load=tuple(
            device.id for device in involved if not device.is_described and costs.rates_of(device).was_busy
        ),
    )


def _commands(
    tasks: Sequence[Task], launches: Mapping[Job, Launch], costs: Costs
) -> tuple[list[Command], list[list[int]]]:
    """One for each lane of each task; and the places of each task's."""
    launches = {task.job: launches[task.job] for task in tasks if task.job in launches}
    alone = dict(zip(launches, costs.in_turn(list(launches.values())), strict=True))
    commands: list[Command] = []
    sides: list[dict[DeviceSpec, int]] = []
    lasts: dict[Lane, int] = {}
    for task in tasks:
        job = task.job
        own = (alone[job],) if job in launches else _moving(job, costs)
        gates = [max(sides[check].values()) for check in task.needs]
        sides.append({})
        for lane, cost in zip(task.lanes, own, strict=True):
            device = lane[0]
            after = {sides[one][device]: costs.signal_s(device) for one in task.waits if device in sides[one]}
            after |= dict.fromkeys([*gates, lasts[lane]] if lane in lasts else gates, 0.0)
            commands.append(Command(cost, after, gates))
            lasts[lane] = sides[-1][device] = len(commands) - 1
            gates = [lasts[lane]]
    return commands, [list(own.values()) for own in sides]


def _launch(job: Job, homes: Mapping[Slot, Allocation], costs: Costs) -> Launch | None:
    run = job.step
    if isinstance(run, Run):
        return costs.launch(run.schedule, job.part, lambda buffer: homes[run.slot(buffer)])
    if isinstance(run, SourceRun):
        memory = run.schedule.graph.memory
        return costs.launch(run.schedule, 0, lambda name: homes.get(run.slots[memory[name]], name))
    return None


def _moving(job: Job, costs: Costs) -> tuple[Cost, ...]:
    if job.kind in ("check", "host"):  # Of a host call, only the wait is known.
        return (costs.check(job.device),)
    if job.kind == "copy":
        return (costs.copy(job.device, job.slots[0].nbytes),)
    return costs.transfer(job.slots[0].device, job.device, job.slots[0].nbytes)


def _crossings(slots: Iterable[Slot], costs: Costs, start_s: float, is_upload: bool) -> list[Span]:
    """Between the host and a device, one after another. The host is no device, so both ends name the one."""
    spans = []
    for slot in slots:
        if taken_s := costs.crossing_s(slot.device, slot.nbytes):
            name = f"{slot.node} {'from' if is_upload else 'to'} the host"
            when = start_s, start_s + taken_s
            start_s += taken_s
            spans.append(Span(name, (slot.node,), slot.device, 0, *when, True, slot.device, slot.nbytes))
    return spans
