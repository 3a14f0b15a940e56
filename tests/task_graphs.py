"""Random plans on several queues and devices, and an independent judge of their task graphs."""

import re
from collections import defaultdict
from itertools import combinations

import numpy as np

import fusion_kernels as fk
from fusion_kernels.planning.steps import Move, Run, SourceRun
from fusion_kernels.targets.emit import emit
from fusion_kernels.targets.source import emit_call


def branching(seed, length=24):
    """A function with many branches, writes in place and checked indices, and its arguments. Its few kinds
    of kernel are the same for every seed, so they are built once."""
    rng = np.random.default_rng(seed)
    moves = [(rng.integers(8), *rng.integers(1000, size=2)) for _ in range(length)]

    def function(x, y, state, index):
        values = [x, y]
        for kind, first, second in moves:
            a, b = values[first % len(values)], values[-1 - second % min(len(values), 4)]
            if kind == 0:
                state += a
                values.append(state * 3)
            elif kind == 1:
                values.append(a[index])
            elif kind == 2:
                values.append(a * 3)
                values[-1][:100] = b[:100]
            elif kind == 3:
                values.append(np.concatenate([a, b])[::2] * 3)
            else:
                values.append(a + b if kind % 2 else a[::-1] + b)
        return tuple(value + x for value in values[-1:1:-5]), values[-2] + values[-3]

    size = 20_000
    return function, (*rng.integers(100, size=(3, size), dtype=np.int32).copy(), rng.permutation(size))


def scattered(plan, rng):
    """On some number of queues, and often on several devices."""
    plan = plan.with_options(queues=rng.choice([1, 2, 3, 4, 8]))
    share = rng.choice([0, 0.2, 0.5])
    for device in fk.devices()[1:]:
        if nodes := [group.nodes[0] for group in plan.groups if rng.random() < share]:
            plan = plan.place(nodes, device)
    return plan


def some_arrays(graph, rng):
    return [name for name in graph.inputs if graph[name].op == "input" and rng.random() < 0.7]


def accesses(job, graph):
    """Whether it writes each slot that it takes, by the text of its kernel."""
    step = job.step
    if isinstance(step, Move):
        return {step.source: False, step.destination: True}
    if isinstance(step, SourceRun):
        changed = {graph.memory[value] for name in step.group.nodes for value in graph.made[name]}
        taken = (graph.memory[name] for name in emit_call(step.schedule, "")[1])
        return {step.slots[name]: name in changed for name in taken if name in step.slots}
    if not isinstance(step, Run):
        return dict.fromkeys(step.words, False)
    schedule = step.schedule
    source = emit(schedule.kernels[job.part], "k", schedule.subgraph.machine.target, schedule.in_place)
    parameters = source.built_text.rpartition(source.entry)[2].partition(")")[0]
    found = defaultdict(bool)
    for buffer, const in zip(source.buffers, re.findall(r"__global (const )?", parameters), strict=True):
        found[step.slot(buffer)] |= not const
    return found


def ancestors(tasks, device, without=None):
    """What each task follows by a device's own queues and events."""
    found, last = {}, {}
    for place, task in enumerate(tasks):
        for lane in (lane for lane in task.lanes if lane[0] == device):
            direct = [other for other in task.waits if other in found and (other, place) != without]
            direct += [last[lane]] if lane in last else []
            found[place], last[lane] = set(direct).union(*(found[other] for other in direct)), place
    return found


def faults(planned):
    """All that is wrong with a `Tasks`."""
    tasks, graph = planned.tasks, planned.steps.graph
    touched = [accesses(task.job, graph) for task in tasks]
    before = {device: ancestors(tasks, device) for task in tasks for device, _ in task.lanes}
    users = defaultdict(list)
    for place in sorted(range(len(tasks)), key=lambda place: tasks[place].turn):
        for slot in touched[place]:
            users[slot].append(place)

    for slot, places in users.items():
        for first, second in combinations(places, 2):
            if (touched[first][slot] or touched[second][slot]) and first not in before[slot.device][second]:
                yield f"{second} does not follow {first}, and they conflict over {slot.node}"
    homes = [slot for allocation in planned.allocations for slot in allocation.slots]
    if len(homes) != len(set(homes)) or not users.keys() <= set(homes):
        yield "some slot has no buffer, or two"
    outputs = set(planned.steps.outputs.values())
    for allocation in (one for one in planned.allocations if one.kind not in ("status", "constant")):
        if any(s.nbytes > allocation.nbytes or s.device != allocation.device for s in allocation.slots):
            yield f"a slot does not fit the buffer of {allocation.slots[0].node}"
        for first, second in combinations(allocation.slots, 2):
            is_kept = first in outputs or first.kind == "argument" or second.kind in ("argument", "donated")
            if is_kept or not all(set(users[first]) <= before[first.device][p] for p in users[second]):
                yield f"{second.node} takes the buffer of {first.node} while that is live"

    for place, task in enumerate(tasks):
        changes = any(slot.kind == "argument" and writes for slot, writes in touched[place].items())
        judged = {word for other in task.needs for word in tasks[other].job.slots}
        for word in (slot for slot in users if slot.kind == "status" and slot not in judged):
            if (changes or isinstance(task.job.step, SourceRun)) and tasks[users[word][0]].turn < task.turn:
                yield f"{place} runs before the verdict on {users[word][0]}"
        for other in task.waits if len(task.lanes) == 1 else ():
            if other in ancestors(tasks[: place + 1], task.device, (other, place))[place]:
                yield f"{place} waits for {other} needlessly"
    for word in (slot for slot in users if slot.kind == "status"):
        if tasks[users[word][-1]].job.kind != "check":
            yield f"nobody reads what {users[word][0]} checks"
