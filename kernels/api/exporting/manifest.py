"""A plan's task graph as plain data, from which both kinds of export are written."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from numpy.typing import NDArray

from ...errors import PlanError
from ...graph.signature import Signature
from ...planning.plan import Plan
from ...planning.stages import Repeat
from ...planning.steps import Run, Slot, SourceRun, Steps
from ...planning.tasks import Lane, Task, Tasks
from .kernels import Kernels
from .names import Names, number, type_name
from .scalars import Entry, HostSteps

FORMAT, VERSION = "fusion-explorer-manifest", 1


class Manifest:
    def __init__(self, plan: Plan) -> None:
        _require_exportable(plan)
        self.graph, self._plan = plan.graph, plan
        self._steps = Steps(plan)
        self._tasks = tasks = Tasks(self._steps)
        self._names = Names()
        self._scalars = HostSteps(plan.graph, self._names)
        self._kernels = Kernels(self._names, self._scalars, self._buffer)
        self._homes = {slot: each.slots[0] for each in tasks.allocations for slot in each.slots}
        self._awaited = {place for task in tasks.tasks for place in task.waits}
        lanes = [lane for task in tasks.tasks for lane in task.lanes]
        self._queues = {slot.device: 1 for slot in (*self._homes, *self._steps.arguments.values())}
        for device, queue in lanes:
            self._queues[device] = max(queue + 1, self._queues.get(device, 1))
        self._devices = list(self._queues) or [plan.device]
        self.constants: dict[str, NDArray[Any]] = {}
        """By the names of their buffers."""
        self._reporters = {
            slot: run.schedule
            for run in self._steps.steps
            if isinstance(run, Run)
            for slot in run.scratch.values()
        }
        inputs = [self._input(place, name) for place, name in enumerate(plan.graph.inputs)]
        steps = [*self._scalars.opening(), *self._scalars.level(None), *self._work(tasks.outline)]
        self.data: Entry = {
            "format": FORMAT,
            "version": VERSION,
            "name": plan.graph.name,
            "devices": list(self._device_entries()),
            "programs": self._kernels.programs,
            "buffers": list(self._buffers()),
            "inputs": inputs,
            "outputs": list(map(self._output, plan.graph.signature.labels, plan.graph.outputs)),
            "steps": steps,
        }
        self.files = self._kernels.files

    def _buffer(self, slot: Slot) -> str:
        home = slot if slot.kind == "status" else self._homes.get(slot, slot)
        return self._names(home, "status" if slot.kind == "status" else f"{home.node} buffer")

    def _queue(self, lane: Lane) -> list[int]:
        return [self._devices.index(lane[0]), lane[1]]

    def _device_entries(self) -> Iterator[Entry]:
        for device in self._devices:
            yield {
                "kind": device.kind,
                "name": device.name,
                "driver": device.driver,
                "target": self._plan.options.machine(device).target,
                "queues": self._queues.get(device, 1),
            }

    def _buffers(self) -> Iterator[Entry]:
        for allocation in self._tasks.allocations:
            is_status = allocation.kind == "status"
            for slot in allocation.slots if is_status else allocation.slots[:1]:
                role = {"state": "temporary", "argument": "input"}.get(slot.kind, slot.kind)
                if role == "input" and self._is_scratch(slot.node):
                    role = "temporary"
                name, device = self._buffer(slot), self._devices.index(slot.device)
                entry = {"name": name, "role": role, "device": device}
                entry["nbytes"] = slot.nbytes if is_status else allocation.nbytes
                if role == "constant":
                    self.constants[name], entry["file"] = slot.contents(self.graph), f"{name}.bin"
                yield entry

    def _is_scratch(self, argument: str) -> bool:
        """Whether it is a captured buffer whose contents matter neither before nor after a call."""
        steps = self._steps
        is_captured = not isinstance(self.graph.signature, Signature)
        return is_captured and not steps.is_needed(argument) and not steps.is_returned(argument)

    def _input(self, place: int, name: str) -> Entry:
        node, signature = self.graph[name], self.graph.signature
        if node.op == "parameter":
            example = self.graph.examples[place]
            entry = {"name": name, "scalar": self._scalars.name(name), "example": number(example)}
            return entry | ({} if node.dtype.kind == "V" else {"type": type_name(type(example))})
        if node.attrs.get("image"):
            raise PlanError(f"{name} is an image, which an export cannot hold. Run the plan with Plan.load.")
        slot, is_scratch = self._steps.arguments[name], self._is_scratch(name)
        in_calls = any(
            isinstance(self._tasks.tasks[at].job.step, SourceRun) for at in self._tasks.uses.get(slot, ())
        )
        assigned = signature.memory.assigned if isinstance(signature, Signature) else ()
        return {
            "name": name,
            "buffer": self._buffer(slot) if slot in self._homes and not is_scratch else None,
            "dtype": node.dtype.name,
            "shape": list(node.shape),
            "changed": self._steps.is_returned(name),
            "exclusive": place in assigned or (name in dict(self.graph.writes) and not is_scratch),
            "aligned": in_calls or self._plan.options.machine(slot.device).target != "cpu",
        }

    def _output(self, label: str, name: str) -> Entry:
        if (slot := self._steps.outputs.get(name)) is None:
            return {"name": label, **self._scalars.operand(name)}
        node = self.graph[name]
        return {"name": label, "buffer": self._buffer(slot), "dtype": node.dtype.name, "shape": [*node.shape]}

    def _work(self, repeat: Repeat) -> Iterator[Entry]:
        has_many = len(self._tasks.stages) > 1 and max(self._queues.values(), default=1) > 1
        for part in repeat.parts:
            if isinstance(part, Repeat):
                assert part.loop
                rotations = [list(map(self._buffer, slots)) for slots in part.rotations]
                yield self._scalars.repeat(part.loop, partial(self._work, part)) | {"rotate": rotations}
                continue
            for place in self._tasks.stages[part]:
                yield self._task(place, self._tasks.tasks[place])
            if has_many and self._tasks.stages[part]:
                yield {"op": "join"}

    def _task(self, place: int, task: Task) -> Entry:
        job = task.job
        entry: Entry = {"op": job.kind, "name": job.name, "queue": self._queue(task.lanes[-1])}
        if job.kind == "launch":
            entry |= self._kernels.launch(job, entry["queue"][0])
        elif job.kind == "check":
            entry["errors"] = {self._buffer(word): self._problems(word) for word in job.slots}
        else:
            source, destination = job.slots
            entry |= {"from": self._buffer(source), "to": self._buffer(destination), "nbytes": source.nbytes}
            if job.kind == "transfer":
                entry["from_queue"] = self._queue(task.lanes[0])
        if after := [self._event(other) for other in task.waits if self._has_event(other)]:
            entry["after"] = after
        if place in self._awaited and self._has_event(place):
            entry["event"] = self._event(place)
        return entry

    def _has_event(self, place: int) -> bool:
        """The host waits for the others."""
        return self._tasks.tasks[place].job.kind in ("launch", "copy")

    def _event(self, place: int) -> str:
        return self._names(place, f"{self._tasks.tasks[place].job.name} done")

    def _problems(self, word: Slot) -> list[str]:
        return [f"In {check.node}, {check.problem}." for check in self._reporters[word].checks]


def _require_exportable(plan: Plan) -> None:
    if described := [device for device in plan.devices if device.is_described]:
        raise PlanError(f"{described[0]} has no code to export. Place its nodes on a device that is here.")
    graph, signature = plan.graph, plan.graph.signature
    if not isinstance(signature, Signature):
        if signature.obstacle:
            raise PlanError(f"{graph.name} cannot be exported. {signature.obstacle}")
    elif signature.has_complex:
        raise PlanError(
            f"{graph.name} has complex arguments, results or scalars, which an export cannot spell. Export a "
            "function that takes and returns the real and imaginary parts."
        )
    elif signature.memory.shared:
        first, second = (graph.inputs[place] for place in next(iter(signature.memory.shared)))
        raise PlanError(
            f"`{first}` and `{second}` were traced as sharing memory, which an export cannot check. Trace "
            "the function with one array, and take the views inside it."
        )
