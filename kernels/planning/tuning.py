"""The kernel parameters that a plan holds. Each set is for one kernel, at one size, on one kind of device."""

from __future__ import annotations

import reprlib
from bisect import bisect, bisect_left
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from ..errors import PlanError
from ..graph.device import DeviceSpec
from ..graph.graph import Graph
from ..graph.kinds import HOST
from ..schedules.group import Schedule
from ..schedules.machine import Machine
from ..schedules.parameters import PARAMETERS, Offer, Values
from .entries import suggestion
from .groups import Group, stored_by
from .names import listing
from .scheduling import holds_host_call, holds_launch

if TYPE_CHECKING:
    from .plan import Plan


@dataclass(frozen=True, order=True)
class Tuned:
    """Parameters for the kernel that computes some nodes. They apply only where all the rest is equal."""

    nodes: tuple[str, ...]
    hardware: str
    target: str
    arrays: tuple[str, ...]
    """The dtypes and shapes that the kernel meets."""
    values: Values

    def __str__(self) -> str:
        return f"{spelled(self.values)} for {listing(self.arrays)} as {self.target} code on {self.hardware}"


def hardware_name(device: DeviceSpec) -> str:
    """Equal for devices on which timings are comparable. A new driver leaves it as it is."""
    return f"{device.name} ({device.platform}, {device.compute_units} units)"


def spelled(values: Values) -> str:
    return ", ".join(f"{name}={value}" for name, value in values)


def checked_values(values: Mapping[str, Any]) -> Values:
    for name, value in values.items():
        if name not in PARAMETERS:
            hint = suggestion(name, PARAMETERS, "parameters")
            raise PlanError(f"There is no kernel parameter {reprlib.repr(name)}. {hint}")
        if isinstance(value, bool) or not isinstance(value, Integral) or value not in PARAMETERS[name]:
            raise PlanError(
                f"The kernel parameter {name} is one of {', '.join(map(str, PARAMETERS[name]))}, "
                f"not {reprlib.repr(value)}."
            )
    return tuple(sorted((name, int(value)) for name, value in values.items()))


def _arrays(graph: Graph, nodes: Sequence[str]) -> tuple[str, ...]:
    met = (graph[one] for name in nodes for one in (*graph[name].inputs, name))
    shown = (f"{node.dtype.name}{list(node.shape)}" for node in met if node.op not in HOST)
    return tuple(dict.fromkeys(shown))


def _here(plan: Plan, work: Group, values: Values = ()) -> Tuned:
    target = plan.options.machine(work.device).target
    return Tuned(work.nodes, hardware_name(work.device), target, _arrays(plan.graph, work.nodes), values)


def _entries(plan: Plan, work: Group) -> tuple[Tuned | None, list[Tuned]]:
    """The one that applies to a kernel, and those that it has for elsewhere."""
    key = attrgetter("nodes")  # A plan's entries are sorted.
    own = plan.tuning[
        bisect_left(plan.tuning, work.nodes, key=key) : bisect(plan.tuning, work.nodes, key=key)
    ]
    here = _here(plan, work) if own else None
    applied = next((entry for entry in own if replace(entry, values=()) == here), None)
    return applied, [entry for entry in own if entry is not applied]


def values_of(plan: Plan, work: Group) -> Values:
    applied, _ = _entries(plan, work)
    return applied.values if applied else ()


def machine_of(plan: Plan, work: Group) -> Machine:
    return replace(plan.options.machine(work.device), parameters=values_of(plan, work))


def applied(plan: Plan) -> list[Tuned]:
    works = map(plan._recomputation.work, plan.groups if plan.tuning else ())
    return [entry for work in works if (entry := _entries(plan, work)[0])]


def offers(plan: Plan, work: Group, values: Values) -> Sequence[Offer]:
    """Generates the kernel, without building it."""
    if not work.nodes or holds_launch(plan.graph, work.nodes) or holds_host_call(plan.graph, work.nodes):
        return ()
    machine = replace(plan.options.machine(work.device), parameters=values)
    return Schedule(plan.graph, work.nodes, machine, stored=stored_by(plan.graph, work)).offers


def choices(offered: Iterable[Offer]) -> dict[str, tuple[int, ...]]:
    """For each parameter that can be changed, the value in use and then the others."""
    found: dict[str, dict[int, None]] = {}
    for offer in offered:
        if set(offer.values) - {offer.taken}:
            found.setdefault(offer.name, {}).update(dict.fromkeys((offer.taken, *offer.values)))
    return {name: tuple(values) for name, values in sorted(found.items())}


def ignored(values: Values, offered: Sequence[Offer]) -> Values:
    taken = {(offer.name, offer.taken) for offer in offered}
    return tuple(pair for pair in values if pair not in taken)


def changed_values(plan: Plan, work: Group, changes: Mapping[str, Any]) -> Values:
    """None leaves a parameter to the schedule again."""
    merged = {**dict(values_of(plan, work)), **changes}
    values = checked_values({n: v for n, v in merged.items() if v is not None or n not in PARAMETERS})
    offered = offers(plan, work, values)
    for name, value in ignored(values, offered):
        if name in changes:
            own = choices(offered)
            way = f"It takes {listing([*map(str, sorted(own[name]))], 12)}." if name in own else ""
            way = way or f"Its parameters are {listing(list(own), 12)}." if own else "It has no parameters."
            raise PlanError(f"The kernel of {listing(work.nodes)} does not take {name}={value} here. {way}")
    return values


def with_values(plan: Plan, changes: Mapping[Group, Values]) -> tuple[Tuned, ...]:
    """The plan's entries, with these kernels' for this size and device replaced."""
    gone = {_entries(plan, work)[0] for work in changes}
    new = (_here(plan, work, values) for work, values in changes.items() if values)
    return tuple(sorted({*(entry for entry in plan.tuning if entry not in gone), *new}))


def still_held(plan: Plan, entries: Collection[Tuned]) -> tuple[Tuned, ...]:
    """Those for a kernel that the plan has."""
    kernels = {plan._recomputation.work(group).nodes for group in plan.groups} if entries else ()
    return tuple(sorted(entry for entry in entries if entry.nodes in kernels))


def without_products(plan: Plan) -> tuple[Tuned, ...]:
    """Another precision gives products other code."""
    graph = plan.graph
    return tuple(entry for entry in plan.tuning if all(graph[name].op != "matmul" for name in entry.nodes))


def notes(plan: Plan, work: Group, schedule: Schedule) -> tuple[str, ...]:
    """What became of a kernel's parameters."""
    entry, others = _entries(plan, work)
    if entry is None:
        return tuple(f"Not applied here: {other}." for other in others)
    left_out = ignored(entry.values, schedule.offers)
    used = tuple(pair for pair in entry.values if pair not in left_out)
    texts = {"Tuned": used, "Not applied, since this kernel does not take it": left_out}
    return tuple(f"{text}: {spelled(values)}." for text, values in texts.items() if values)
