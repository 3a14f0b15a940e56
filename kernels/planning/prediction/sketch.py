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
from .caches import reuse_distances
from .costs import Costs, Launch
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
        self._alone: dict[tuple[int, int], list[Cost]] = defaultdict(list)
        for number, device in enumerate(self.devices):
            launches = [
                (place, launch)
                for place, group in enumerate(plan.groups)
                if number in self.choices[place]
                for launch in _launches(plan, Group(group.nodes, device), costs)
            ]
            distances = reuse_distances([launch for _, launch in launches])
            for (place, launch), own in zip(launches, distances, strict=True):
                self._alone[place, number].append(costs.launch(launch, own))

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
        self._finals = {graph.storage[final]: argument for argument, final in graph.writes}
        self._transfers: dict[tuple[int, int, int], Cost] = {}

    def score(self, placement: Placement) -> Score:
        return self._excess_bytes(placement), self._time_s(placement)

    def _time_s(self, placement: Placement) -> float:
        commands: list[Command] = []
        lasts: dict[Hashable, int] = {}
        homes: dict[str, int] = {}
        ready: dict[tuple[str, int], int | None] = {}

        def add(cost: Cost, queue: Hashable, *after: int | None) -> int:
            earlier = (place for place in (lasts.get(queue), *after) if place is not None)
            commands.append(Command(cost, dict.fromkeys(earlier, 0.0)))
            lasts[queue] = len(commands) - 1
            return lasts[queue]

        def send(value: str, device: int) -> int | None:
            home = homes.setdefault(value, device)  # An argument lives where it is first read.
            if (value, device) not in ready and home != device and value not in self.graph.constants:
                cost = self._transfer(home, device, self._nbytes[value])
                ready[value, device] = add(cost, (home, device), ready.get((value, home)))
            return ready.get((value, device))

        for place, device in enumerate(placement):
            after = [send(value, device) for value in self._reads[place]]
            for cost in self._alone[place, device]:
                add(cost, device, *after)
            for value in self._makes[place]:
                homes[value], ready[value, device] = device, lasts.get(device)
        for final, argument in self._finals.items():
            if final in homes and argument in homes:
                send(final, homes[argument])
        crossing = [
            value for value in homes if value in self.graph.results or self.graph[value].op == "input"
        ]
        moves = (self.costs.link(self.devices[homes[value]], self._nbytes[value]) for value in crossing)
        return simulate(commands).time_s + (sum(move.alone_s for move in moves) if self.from_host else 0)

    def _transfer(self, source: int, destination: int, nbytes: int) -> Cost:
        if (key := (source, destination, nbytes)) not in self._transfers:
            self._transfers[key] = self.costs.transfer(
                self.devices[source], self.devices[destination], nbytes
            )
        return self._transfers[key]

    def _excess_bytes(self, placement: Placement) -> int:
        spans: dict[tuple[str, int], list[int]] = {}
        for place, device in enumerate(placement):
            for value in (*self._reads[place], *self._makes[place]):
                spans.setdefault((value, device), [place, place])[1] = place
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
    schedule = plan._scheduler.schedule(group.nodes, plan.options.machine(group.device), plan._choices)
    if isinstance(schedule, Schedule):
        return [costs.generated(schedule, part, str) for part in range(len(schedule.kernels))]
    return [costs.source(schedule, str)]
