"""A plan as steps on numbered slots of memory: launches, transfers between devices, and copies back."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from numpy.typing import NDArray

from ..errors import FusionError
from ..graph.device import DeviceSpec
from ..graph.graph import Graph
from ..graph.images import ImageFormat
from ..graph.kinds import HOST
from ..graph.loops import Carry, Loop
from ..schedules.group import Schedule
from ..schedules.in_place import update_chain
from ..schedules.ir import Buffer
from ..schedules.packing import Packing
from ..schedules.roots import checks
from ..schedules.sections import UnschedulableError
from ..schedules.source.schedule import SourceSchedule
from ..schedules.tile import Siblings, Tile
from . import tuning
from .groups import Group, stored_by
from .legality import device_refusals, group_refusals
from .plan import Plan
from .scheduling import border_refusals, holds_host_call, holds_launch
from .stages import Border, lines, loops_around


@dataclass(eq=False)
class Slot:
    """Memory on a device. It may hold several values in turn, each computed over the one before."""

    device: DeviceSpec
    nbytes: int
    kind: Literal["argument", "donated", "constant", "output", "temporary", "state", "status"]
    node: str
    """The first value that it holds."""
    image: ImageFormat | None = None
    packing: Packing | None = None
    """What makes a constant's contents from the node's, for a kernel that reads them in its own order."""

    def contents(self, graph: Graph) -> NDArray[Any]:
        """Of a constant. Always upload this, since a packed one differs from its node's value."""
        value = graph.constants[self.node]
        return self.packing(value) if self.packing else value


@dataclass(frozen=True)
class Run:
    """A group's launches."""

    group: Group
    schedule: Schedule
    slots: dict[str, Slot]
    """By the names of the nodes that it reads and stores."""
    notes: tuple[str, ...] = ()
    scratch: dict[Buffer, Slot] = field(default_factory=dict)
    """Partial results and the status word, added as the kernels that need them are generated."""

    def slot(self, buffer: Buffer) -> Slot:
        if buffer.role == "node" and buffer.name in self.slots and not buffer.packing:
            return self.slots[buffer.name]
        nbytes = math.prod(buffer.shape) * buffer.dtype.itemsize
        if buffer.packing:
            packed = Slot(self.group.device, nbytes, "constant", buffer.name, packing=buffer.packing)
            return self.scratch.setdefault(buffer, packed)
        kind: Literal["status", "temporary"] = "status" if buffer.role == "status" else "temporary"
        return self.scratch.setdefault(buffer, Slot(self.group.device, nbytes, kind, buffer.name))


@dataclass(frozen=True)
class SourceRun:
    """The one launch of a group that holds users' kernels."""

    group: Group
    schedule: SourceSchedule
    slots: dict[str, Slot]
    """By the first value in each memory. One that the kernel does not take is never allocated."""


@dataclass(frozen=True)
class HostRun:
    """A host call. Its group's device is where its operands are collected and its results are put."""

    group: Group
    slots: dict[str, Slot]
    """By the names of the values that it reads and makes. The host has the constants itself."""


@dataclass(frozen=True)
class Move:
    node: str
    source: Slot
    destination: Slot


class Steps:
    """Results are computed in place where the old value is dead and the schedule proves it safe."""

    def __init__(self, plan: Plan, donated: Collection[str] = ()) -> None:
        """The memory of the `donated` inputs, which the graph does not write, is free once they are read."""
        self.plan, self.graph, self.donated = plan, plan.graph, frozenset(donated)
        graph = plan.graph
        self.steps: list[Run | SourceRun | HostRun | Move | Border] = []
        self._slots: dict[tuple[str, DeviceSpec], Slot] = {}
        self._last_read: dict[str, dict[DeviceSpec, float]] = {node.name: {} for node in graph.nodes}
        around = [loops_around(graph, group.nodes[0]) for group in plan.groups]
        ends = {loop: turn + 0.5 for turn, loops in enumerate(around) for loop in loops}
        works = [plan._recomputation.work(group) for group in plan.groups]
        for turn, (group, work) in enumerate(zip(plan.groups, works, strict=True)):
            repeated = set(work.nodes).difference(group.nodes)
            for operand in (
                one for name in work.nodes for one in graph.operands[name] if one not in repeated
            ):
                # What comes from outside a loop is read again at its next step.
                outside = around[turn][len(loops_around(graph, operand)) :] if around[turn] else ()
                lasts = self._last_read[operand]
                lasts[group.device] = max(ends[outside[0]] if outside else turn, lasts.get(group.device, 0))
        self._made_on = {
            value: group.device for group in plan.groups for name in group.nodes for value in graph.made[name]
        }
        self._overwritten = set(graph.overwritten.values())
        self._finals = {argument: graph.storage[final] for argument, final in graph.writes}
        self._destined = self._destined_for(self._finals)
        self._destined_for_state = self._destined_for(
            {line[0].current: graph.storage[line[-1].next] for loop in graph.loops for line in lines(loop)}
        )
        self._occupants = {argument: argument for argument in self._finals}
        # No argument is changed while a check could still fail.
        turns = (turn for turn, group in enumerate(plan.groups) if checks(graph, group.nodes))
        self._last_check = max(turns, default=-1)

        self.arguments = {name: self._argument(name) for name in graph.inputs if graph[name].op == "input"}
        for name in graph.constants:
            for device in self._last_read.get(name, ()):
                self._slots[name, device] = Slot(device, graph[name].nbytes, "constant", name)
        self._state: dict[str, Slot] = {}
        self._open: list[Loop] = []
        for turn, group in enumerate(plan.groups):
            if refusals := border_refusals(graph, group.nodes):
                raise FusionError(refusals)
            self._cross_to(around[turn])
            if holds_launch(graph, group.nodes):
                self._run_source(group)
            elif holds_host_call(graph, group.nodes):
                self._run_on_host(group)
            elif works[turn].nodes:
                self._run(turn, group, works[turn])
        self._cross_to([])
        for argument, final in self._finals.items():
            slot = self.arguments[argument]
            if self.is_returned(argument) and self._slots.get((final, slot.device)) is not slot:
                self.steps.append(Move(final, self._slots[final, self._made_on[final]], slot))
        self.outputs: dict[str, Slot] = {}
        for name in (name for name in graph.outputs if graph[name].op not in HOST):
            stored = graph.storage[name]
            slot = self.outputs[name] = self._slots[stored, self._made_on[stored]]
            slot.kind = "donated" if slot.kind == "donated" else "output"

    def is_needed(self, value: str) -> bool:
        return self.plan._scheduler.is_needed(value, self.plan.temporaries)

    def is_returned(self, argument: str) -> bool:
        """Whether an argument gets a new value that matters. A temporary's does if the next run reads it."""
        return argument in self._finals and (
            argument not in self.plan.temporaries or self.is_needed(argument)
        )

    def _cross_to(self, loops: list[Loop]) -> None:
        """End the loops that the next group is not in, and begin those that it is."""
        while self._open != loops[: len(self._open)]:
            self._end(self._open.pop())
        for loop in loops[len(self._open) :]:
            self._open.append(loop)
            self._begin(loop)

    def _begin(self, loop: Loop) -> None:
        """An array of the state lives where its new values are made."""
        for line in lines(loop):
            device = self._made_on[self.graph.storage[line[-1].next]]
            for carry in line:
                slot = given = self._slots[carry.first, self._made_on[carry.first]]
                if given.device != device or given.kind != "temporary":
                    slot = self._new_slot(carry.current, device)
                    self.steps.append(Move(carry.first, given, slot))
                slot.kind, slot.node = "state", carry.current
                self._state[carry.current] = self._slots[carry.current, device] = slot
                self._occupants[carry.current] = carry.current
        self.steps.append(Border(loop))
        for carry in loop.arrays:
            self._send(carry.current, self._state[carry.current])

    def _end(self, loop: Loop) -> None:
        rotations = (self._rotation(line) for line in lines(loop))
        self.steps.append(Border(loop, True, tuple(own for own in rotations if own[1:] and own[0].nbytes)))
        for carry in loop.arrays:
            slot = self._state[carry.current]
            self._slots[carry.final, slot.device] = slot
            self._send(carry.final, slot)

    def _rotation(self, line: list[Carry]) -> tuple[Slot, ...]:
        slots = [self._state[carry.current] for carry in line]
        new = self._slots[self.graph.storage[line[-1].next], slots[0].device]
        new.kind = "state"
        return tuple(slots if new is slots[0] else [*slots, new])

    def _destined_for(self, finals: Mapping[str, str]) -> dict[str, str]:
        """The nodes that are best computed into an argument, or into an array of a loop's state: its final
        value, and what leads to that in place."""
        destined: dict[str, str] = {}
        loop_of = self.graph.loop_of
        for argument, name in finals.items():
            while name in self._made_on and self.graph[name].shape == self.graph[argument].shape:
                if loop_of.get(name) is not loop_of.get(argument):
                    break
                destined.setdefault(name, argument)
                node = self.graph[name]
                if node.op == "result":
                    name = self.graph.overwritten[name]
                    continue
                if node.op != "update":
                    break
                name = node.inputs[0]
                if name in self.graph.results or name in self._overwritten:
                    break
        return destined

    def _new_slot(self, name: str, device: DeviceSpec) -> Slot:
        node = self.graph[name]
        slot = self._slots[name, device] = Slot(
            device, node.nbytes, "temporary", name, node.attrs.get("image")
        )
        return slot

    def _argument(self, name: str) -> Slot:
        """An argument lives where it was recorded if it is read there, and else where it is first read."""
        read_on, recorded_on = self._last_read[name], self.graph.device
        written_on = self._made_on.get(self._finals.get(name, ""), self.plan.device)
        slot = self._new_slot(
            name, recorded_on if recorded_on in read_on else next(iter(read_on), written_on)
        )
        slot.kind = "donated" if name in self.donated else "argument"
        self._send(name, slot)
        return slot

    def _send(self, name: str, source: Slot) -> None:
        # What a launch has overwritten has no reader left, so its result can return to the argument.
        home = self.arguments.get(self.graph.memory[name]) if name in self.graph.overwritten else None
        for device in self._last_read[name]:
            if device != source.device:
                if home and home.device == device:
                    self._slots[name, device] = home
                else:
                    self._new_slot(name, device)
                if self.is_needed(name):
                    self.steps.append(Move(name, source, self._slots[name, device]))

    def _run_source(self, group: Group) -> None:
        graph, device, plan = self.graph, group.device, self.plan
        schedule = plan._scheduler.source_schedule(group.nodes, plan.options.machine(device), plan._choices)
        slots: dict[str, Slot] = {}
        for name in group.nodes:
            for value in (*graph.operands[name], *graph.made[name]):
                if graph[value].op in HOST:
                    continue
                if (memory := graph.memory[value]) not in slots:
                    slots[memory] = self._slots.get((value, device)) or self._new_slot(value, device)
                slot = self._slots[value, device] = slots[memory]
                if slot.kind == "argument" and value in graph.made[name]:
                    self._occupants[slot.node] = value
        self.steps.append(SourceRun(group, schedule, slots))
        for name in group.nodes:
            for value in graph.made[name]:
                self._send(value, self._slots[value, device])

    def _run_on_host(self, group: Group) -> None:
        graph, (name,) = self.graph, group.nodes
        read = (one for one in graph.operands[name] if graph[one].op not in (*HOST, "constant"))
        slots = {value: self._slots[value, group.device] for value in read}
        slots |= {value: self._new_slot(value, group.device) for value in graph.made[name]}
        self.steps.append(HostRun(group, slots))
        for value in graph.made[name]:
            self._send(value, slots[value])

    @property
    def rounded(self) -> tuple[str, ...]:
        """The products that the option `precision` makes less exact."""
        cores = (step.schedule.core for step in self.steps if isinstance(step, Run))
        return tuple(name for core in cores if isinstance(core, Tile | Siblings) for name in core.rounded)

    def _run(self, turn: int, group: Group, work: Group) -> None:
        graph, device = self.graph, group.device
        machine, stored = tuning.machine_of(self.plan, work), stored_by(graph, work)
        reusable: dict[str, str] = {}
        for name in stored:
            if (old := self._reusable(name, turn, work, reusable.values())) and old not in reusable.values():
                reusable[name] = old
        try:
            schedule = Schedule(graph, work.nodes, machine, reusable, stored)
        except UnschedulableError:
            if refusals := group_refusals(graph, work, self.plan.options):
                raise FusionError(tuple(refusals)) from None
            schedule = Schedule(graph, work.nodes, machine, stored=stored)
        if refusals := list(device_refusals(schedule)):
            raise FusionError(tuple(refusals))

        for name in schedule.stored:
            if name in schedule.in_place:
                slot = self._slots[name, device] = self._slots[schedule.in_place[name], device]
                if slot.kind in ("argument", "state"):
                    self._occupants[slot.node] = name
            else:
                self._new_slot(name, device)
        used = {
            *schedule.stored,
            *schedule.in_place.values(),
            *(operand for name in work.nodes for operand in graph.operands[name]),
        }
        slots = {name: self._slots[name, device] for name in used if (name, device) in self._slots}
        self.steps.append(Run(group, schedule, slots, tuning.notes(self.plan, work, schedule)))
        for name in schedule.stored:
            self._send(name, self._slots[name, device])

    def _reusable(self, name: str, turn: int, group: Group, taken: Collection[str]) -> str | None:
        """The dead value whose memory a result should take."""

        def dead(old: str) -> bool:
            return old not in self.graph.results and self._last_read[old].get(group.device, turn) <= turn

        argument = self._destined.get(name)
        may_write = argument and turn > self._last_check and self.arguments[argument].device == group.device
        if argument and may_write and dead(self._occupants[argument]):
            return self._occupants[argument]
        carried = self._destined_for_state.get(name)
        if carried and self._state[carried].device == group.device and dead(self._occupants[carried]):
            return self._occupants[carried]
        chain, base = update_chain(self.graph, group.nodes, name)
        slot = self._slots.get((base, group.device))
        if chain and slot and slot.kind in ("temporary", "donated") and dead(base):
            return base
        donors = self._donors(name, group) if self.donated else ()
        return next((old for old in donors if dead(old) and old not in taken), None)

    def _donors(self, name: str, group: Group) -> Iterator[str]:
        """The values in donated memory that a result is computed from and is like, nearest first. Only an
        output is worth waiting for a value's other readers."""
        graph, node, members = self.graph, self.graph[name], set(group.nodes)
        reached, seen = [name], {name}
        for old in reached:
            if old in members:
                reached += (operand for operand in graph.operands[old] if operand not in seen)
                seen.update(graph.operands[old])
            elif (slot := self._slots.get((old, group.device))) and slot.kind == "donated":
                is_like = (graph[old].shape, graph[old].dtype) == (node.shape, node.dtype)
                if is_like and (name in graph.results or members.issuperset(graph.readers[old])):
                    yield old
