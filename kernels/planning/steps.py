"""A plan as steps on numbered slots of memory: launches, transfers between devices, and copies back."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Literal

from ..errors import FusionError
from ..graph.device import DeviceSpec
from ..graph.kinds import HOST
from ..schedules.group import Schedule, stored_nodes
from ..schedules.in_place import update_chain
from ..schedules.ir import Buffer
from ..schedules.roots import checks
from ..schedules.sections import UnschedulableError
from .groups import Group
from .legality import device_refusals, group_refusals
from .plan import Plan


@dataclass(eq=False)
class Slot:
    """Memory on a device. It may hold several values in turn, each computed over the one before."""

    device: DeviceSpec
    nbytes: int
    kind: Literal["argument", "constant", "output", "temporary", "status"]
    node: str
    """The first value that it holds."""


@dataclass(frozen=True)
class Run:
    """A group's launches."""

    group: Group
    schedule: Schedule
    slots: dict[str, Slot]
    """By the names of the nodes that it reads and stores."""
    scratch: dict[Buffer, Slot] = field(default_factory=dict)
    """Partial results and the status word, added as the kernels that need them are generated."""

    def slot(self, buffer: Buffer) -> Slot:
        if buffer.role == "node":
            return self.slots[buffer.name]
        nbytes = math.prod(buffer.shape) * buffer.dtype.itemsize
        kind: Literal["status", "temporary"] = "status" if buffer.role == "status" else "temporary"
        return self.scratch.setdefault(buffer, Slot(self.group.device, nbytes, kind, buffer.name))


@dataclass(frozen=True)
class Move:
    node: str
    source: Slot
    destination: Slot


class Steps:
    """Results are computed in place where the old value is dead and the schedule proves it safe."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.graph = plan, plan.graph
        graph = plan.graph
        self.steps: list[Run | Move] = []
        self._slots: dict[tuple[str, DeviceSpec], Slot] = {}
        self._last_read: dict[str, dict[DeviceSpec, int]] = {node.name: {} for node in graph.nodes}
        for turn, group in enumerate(plan.groups):
            for operand in (operand for name in group.nodes for operand in graph.operands[name]):
                self._last_read[operand][group.device] = turn
        self._made_on = {name: group.device for group in plan.groups for name in group.nodes}
        self._finals = {argument: graph.storage[final] for argument, final in graph.writes}
        self._destined = self._destined_for_arguments()
        self._occupants = {argument: argument for argument in self._finals}
        # No argument is changed while a check could still fail.
        turns = (turn for turn, group in enumerate(plan.groups) if checks(graph, group.nodes))
        self._last_check = max(turns, default=-1)

        self.arguments = {name: self._argument(name) for name in graph.inputs if graph[name].op == "input"}
        for name in graph.constants:
            for device in self._last_read.get(name, ()):
                self._slots[name, device] = Slot(device, graph[name].nbytes, "constant", name)
        for turn, group in enumerate(plan.groups):
            self._run(turn, group)
        for argument, final in self._finals.items():
            if (source := self._slots[final, self._made_on[final]]) is not self.arguments[argument]:
                self.steps.append(Move(final, source, self.arguments[argument]))
        self.outputs: dict[str, Slot] = {}
        for name in (name for name in graph.outputs if graph[name].op not in HOST):
            stored = graph.storage[name]
            self.outputs[name] = self._slots[stored, self._made_on[stored]]
            self.outputs[name].kind = "output"

    def _destined_for_arguments(self) -> dict[str, str]:
        """The nodes that are best computed into an argument: its final value, and what that updates."""
        destined: dict[str, str] = {}
        for argument, name in self._finals.items():
            while name in self._made_on and self.graph[name].shape == self.graph[argument].shape:
                destined.setdefault(name, argument)
                node = self.graph[name]
                if node.op != "update" or node.inputs[0] in self.graph.results:
                    break
                name = node.inputs[0]
        return destined

    def _argument(self, name: str) -> Slot:
        """An argument lives where it is first read."""
        written_on = self._made_on.get(self._finals.get(name, ""), self.plan.device)
        device = next(iter(self._last_read[name]), written_on)
        slot = self._slots[name, device] = Slot(device, self.graph[name].nbytes, "argument", name)
        self._send(name, slot)
        return slot

    def _send(self, name: str, source: Slot) -> None:
        for device in self._last_read[name]:
            if device != source.device:
                self._slots[name, device] = Slot(device, source.nbytes, "temporary", name)
                self.steps.append(Move(name, source, self._slots[name, device]))

    def _run(self, turn: int, group: Group) -> None:
        graph, device = self.graph, group.device
        reusable: dict[str, str] = {}
        for name in stored_nodes(graph, group.nodes):
            if (old := self._reusable(name, turn, group)) and old not in reusable.values():
                reusable[name] = old
        try:
            schedule = Schedule(graph, group.nodes, self.plan.options.machine(device), reusable)
        except UnschedulableError:
            if refusals := group_refusals(graph, group, self.plan.options):
                raise FusionError(tuple(refusals)) from None
            schedule = Schedule(graph, group.nodes, self.plan.options.machine(device))
        if refusals := list(device_refusals(schedule)):
            raise FusionError(tuple(refusals))

        for name in schedule.stored:
            if name in schedule.in_place:
                slot = self._slots[name, device] = self._slots[schedule.in_place[name], device]
                if slot.kind == "argument":
                    self._occupants[slot.node] = name
            else:
                self._slots[name, device] = Slot(device, graph[name].nbytes, "temporary", name)
        used = {
            *schedule.stored,
            *schedule.in_place.values(),
            *(operand for name in group.nodes for operand in graph.operands[name]),
        }
        slots = {name: self._slots[name, device] for name in used if (name, device) in self._slots}
        self.steps.append(Run(group, schedule, slots))
        for name in schedule.stored:
            self._send(name, self._slots[name, device])

    def _reusable(self, name: str, turn: int, group: Group) -> str | None:
        """The dead value whose memory a result should take."""

        def dead(old: str) -> bool:
            return old not in self.graph.results and self._last_read[old].get(group.device, turn) <= turn

        argument = self._destined.get(name)
        may_write = argument and turn > self._last_check and self.arguments[argument].device == group.device
        if argument and may_write and dead(self._occupants[argument]):
            return self._occupants[argument]
        chain, base = update_chain(self.graph, group.nodes, name)
        slot = self._slots.get((base, group.device))
        return base if chain and slot and slot.kind == "temporary" and dead(base) else None
