"""A quick prediction for any placement of fixed groups, so that a search can try thousands."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import TypeAlias

from ...graph.device import DeviceSpec
from ...graph.kinds import HOST
from ...schedules.group import Schedule, stored_nodes
from ..groups import Group
from ..plan import Plan
from ..scheduling import holds_host_call
from ..stages import lines
from .costs import Costs
from .launches import Launch
from .loops import node_runs, repeated
from .memory import memory_of
from .simulation import Command, Cost, simulate

Placement: TypeAlias = tuple[int, ...]
"""For each group, the place of its device among those of a `Sketch`."""
Score: TypeAlias = tuple[int, float]
"""The bytes for which there is no room, and the time."""


class Sketch:
    """It has the costs and the simulation of a prediction, but one queue for each device, the groups in the
    plan's order, and no buffer assignment."""

    def __init__(
        self, plan: Plan, allowed: Sequence[Sequence[DeviceSpec]], costs: Costs, from_host: bool
    ) -> None:
        """`allowed` has the devices that each of the plan's groups may go to."""
        self.graph, self.costs, self.from_host = plan.graph, costs, from_host
        self.devices = list(dict.fromkeys(device for own in allowed for device in own))
        self.choices = [[self.devices.index(device) for device in own] for own in allowed]
        self.reuses_memory = True
        """Whether a dead value's memory is free for any other. If not, none is ever used twice."""
        self._runs = node_runs(plan.graph)
        self._alone: dict[tuple[int, int], list[Cost]] = defaultdict(list)
        for number, device in enumerate(self.devices):
            launches = [
                (place, launch)
                for place, group in enumerate(plan.groups)
                if number in self.choices[place]
                for launch in _launches(plan, Group(group.nodes, device), costs)
            ]
            for (place, _), cost in zip(launches, costs.in_turn([one for _, one in launches]), strict=True):
                runs = self._runs.get(plan.groups[place].nodes[0], 1)
                self._alone[place, number].append(repeated(cost, runs))

        graph = plan.graph
        self._reads: list[list[str]] = []
        self._makes: list[list[str]] = []
        for group in plan.groups:
            made = {value: None for name in group.nodes for value in graph.made[name]}
            read = {
                value: None for name in group.nodes for value in graph.operands[name] if value not in made
            }
            self._reads.append([value for value in read if graph[value].op not in (*HOST, "empty")])
            kept = {*stored_nodes(graph, made), *graph.overwritten}
            self._makes.append([value for value in made if value in kept])
        self._nbytes = {name: graph[name].nbytes for own in (*self._reads, *self._makes) for name in own}
        self._leaving = {graph.storage[name] for name in (*graph.outputs, *dict(graph.writes).values())}
        self._finals = {graph.storage[final]: argument for argument, final in graph.writes}
        homes = {name: place for place, group in enumerate(plan.groups) for name in group.nodes}
        self._state = {
            name: homes[graph.maker[graph.storage[line[-1].next]]]
            for loop in graph.loops
            for line in lines(loop)
            for carry in line
            for name in (carry.current, carry.final)
        }
        """An array of a loop's state lives with the group that makes its new values."""
        self._transfers: dict[tuple[int, int, int], tuple[Cost, Cost]] = {}

    def score(self, placement: Placement) -> Score:
        return self._excess_bytes(placement), self._time_s(placement)

    def _time_s(self, placement: Placement) -> float:
        commands: list[Command] = []
        lasts: dict[Hashable, int] = {}
        homes = {value: placement[place] for value, place in self._state.items()}
        ready: dict[tuple[str, int], int | None] = {}

        def add(cost: Cost, queue: Hashable, *after: int | None) -> int:
            earlier = (place for place in (lasts.get(queue), *after) if place is not None)
            commands.append(Command(cost, dict.fromkeys(earlier, 0.0)))
            lasts[queue] = len(commands) - 1
            return lasts[queue]

        def send(value: str, device: int) -> int | None:
            home = homes.setdefault(value, device)  # An argument lives where it is first read.
            if (value, device) not in ready and home != device and value not in self.graph.constants:
                once = self._transfer(home, device, self._nbytes[value])
                read, write = (repeated(cost, self._runs.get(value, 1)) for cost in once)
                staged = add(read, (home, device, "read"), ready.get((value, home)))
                ready[value, device] = add(write, (home, device, "write"), staged)
            return ready.get((value, device))

        for place, device in enumerate(placement):
            after = [send(value, device) for value in self._reads[place]]
            for cost in self._alone[place, device] or [Cost(0.0, 0.0, 0.0)]:  # A host call has no launch.
                add(cost, device, *after)
            for value in self._makes[place]:
                homes[value], ready[value, device] = device, lasts.get(device)
        for final, argument in self._finals.items():
            if final in homes and argument in homes:
                send(final, homes[argument])
        crossing = [value for value in homes if value in self._leaving or self.graph[value].op == "input"]
        crossings = (self.costs.crossing_s(self.devices[homes[one]], self._nbytes[one]) for one in crossing)
        return simulate(commands).time_s + (sum(crossings) if self.from_host else 0)

    def _transfer(self, source: int, destination: int, nbytes: int) -> tuple[Cost, Cost]:
        if (key := (source, destination, nbytes)) not in self._transfers:
            self._transfers[key] = self.costs.transfer(
                self.devices[source], self.devices[destination], nbytes
            )
        return self._transfers[key]

    def _excess_bytes(self, placement: Placement) -> int:
        spans: dict[tuple[str, int], list[int]] = {}
        for place, number in enumerate(placement):
            for value in (*self._reads[place], *self._makes[place]):
                spans.setdefault((value, number), [place, place])[1] = place
        changes: dict[str, Counter[int]] = defaultdict(Counter)
        excess = 0
        for (value, number), (first, last) in spans.items():
            device, nbytes = self.devices[number], self._nbytes[value]
            excess += nbytes if nbytes > device.max_allocation_bytes else 0
            if value in self._finals or value in self.graph.overwritten:
                continue  # It takes the place of another.
            stays = not self.reuses_memory or value not in self.graph.maker or value in self.graph.results
            changes[memory_of(device)][0 if stays else first] += nbytes
            changes[memory_of(device)][last + 1] -= 0 if stays else nbytes
        for memory, room in {memory_of(device): device.memory_bytes for device in self.devices}.items():
            live = peak = 0
            for _, change in sorted(changes[memory].items()):
                peak = max(peak, live := live + change)
            excess += max(peak - room, 0)
        return excess


def _launches(plan: Plan, group: Group, costs: Costs) -> list[Launch]:
    if holds_host_call(plan.graph, group.nodes):
        return []
    schedule = plan._scheduler.schedule(group.nodes, plan.options.machine(group.device), plan._choices)
    parts = len(schedule.kernels) if isinstance(schedule, Schedule) else 1
    return [costs.launch(schedule, part, lambda one: getattr(one, "name", one)) for part in range(parts)]
