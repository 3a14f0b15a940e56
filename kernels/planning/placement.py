"""Automatic placement: the devices for a plan's groups that give the least predicted time."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import product

from ..errors import DeviceError, FusionError, PlanError, Refusal
from ..graph.device import DeviceSpec
from .groups import Group, GroupGraph
from .names import listing
from .plan import Plan, rates_of
from .prediction.costs import Costs
from .prediction.model import predict_plan
from .prediction.sketch import Placement, Score, Sketch

_MAX_TRIED_GROUPS = 60_000
"""The search of one grouping ends once its trials add up to so many groups, which takes a second or two."""
_FEW_GROUPS = 64
"""Up to so many, the groups are also placed before they are fused."""
_MAX_LISTED = 1024
"""Up to so many placements, all are tried."""
_FINALIST_GROUPS, _MAX_FINALISTS = 48, 8
"""The best few get a whole prediction: as many as have so many groups together."""


def auto_place(
    plan: Plan, devices: Iterable[str | DeviceSpec], fuse: Callable[[Plan], Plan], from_host: bool
) -> Plan:
    """Each device gives a start: it takes all that it can, and that is fused. The groups of each start are
    then moved about, and those that end up together may fuse further. The starts stay in the running, so no
    single device is predicted to be faster than the result."""
    search = _Search(plan, _resolved(plan, devices), from_host)
    apart = [search.gathered(plan, device) for device in search.devices]
    found = list(dict.fromkeys(map(fuse, apart)))
    # Fusion can hide a place for a cut, or make a group that the best device has no room for.
    is_tight = not all(search.prediction(start).fits for start in found)
    starts = [*found, apart[0]] if is_tight or len(plan.groups) <= _FEW_GROUPS else found
    groupings = {tuple(group.nodes for group in start.groups): start for start in starts}
    for reuses_memory in (True, False):
        for start in groupings.values():
            best = min(search.finalists(start, reuses_memory), key=search.rank)
            found = [*found, fuse(best), best] if best not in found else found
        if search.prediction(best := min(found, key=search.rank)).fits:
            return best
    raise DeviceError(
        f"No placement on {listing([device.id for device in search.devices])} was found that fits in memory. "
        + "\n".join(search.prediction(best).shortages)
    )


def useful_queues(plan: Plan) -> tuple[int, ...]:
    """Groups that each wait for the one before have no use for several."""
    is_one_line = all(place + 1 in later for place, later in enumerate(plan._links.after[:-1]))
    return (1,) if is_one_line else (1, 2, 4, 8) if len(plan.groups) <= _FEW_GROUPS else (1, 4)


def with_best_queues(plan: Plan, from_host: bool) -> Plan:
    """Unless the user has set their number. More queues need more memory, and so must gain clearly."""
    if "queues" in plan._set_options or not useful_queues(plan)[1:]:
        return plan
    search, best = _Search(plan, plan.devices, from_host), plan
    for queues in useful_queues(plan)[1:]:
        other = copy.copy(plan)
        other._options = plan.options.changed({"queues": queues})
        if (found := search.prediction(other)).fits and found.time_s < 0.9 * search.prediction(best).time_s:
            best = other
    return best


def _resolved(plan: Plan, wanted: Iterable[str | DeviceSpec]) -> list[DeviceSpec]:
    given = wanted.values() if isinstance(wanted, Mapping) else wanted  # as `Rules.devices` is
    given = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not given or not all(isinstance(device, str | DeviceSpec) for device in given):
        raise PlanError(f"`devices` is a list of one or more devices or names of devices, not {wanted!r}.")
    devices = list(dict.fromkeys(map(plan._find, given)))
    pinned = (group.device for group in plan.groups if not plan.pinned.isdisjoint(group.nodes))
    ids = [device.id for device in {*devices, *pinned}]
    if twice := sorted({name for name in ids if ids.count(name) > 1}):
        raise PlanError(f"Two different devices are named {listing(twice)}. Rename one.")
    return devices


class _Search:
    def __init__(self, plan: Plan, devices: Sequence[DeviceSpec], from_host: bool) -> None:
        self.plan, self.devices, self.from_host, self.costs = plan, devices, from_host, Costs(rates_of)
        self._refusals: dict[tuple[Group, Group], list[Refusal]] = {}
        self.prediction = cache(partial(predict_plan, costs=self.costs, from_host=from_host))

    def rank(self, plan: Plan) -> tuple[bool, float]:
        return not self.prediction(plan).fits, self.prediction(plan).time_s

    def allowed(self, plan: Plan, group: Group) -> list[DeviceSpec]:
        """A device must also take what the plan recomputes in the group."""
        if not self.plan.pinned.isdisjoint(group.nodes):
            return [group.device]
        found = {}
        for one in (Group(group.nodes, device) for device in self.devices):
            if (key := (one, plan._recomputation.work(one))) not in self._refusals:
                self._refusals[key] = [*self._foreign(one), *plan._refusals(one)]
            found[one.device] = self._refusals[key]
        if all(found.values()):
            raise FusionError(tuple(refusal for own in found.values() for refusal in own))
        return [device for device, own in found.items() if not own]

    def _foreign(self, group: Group) -> Iterator[Refusal]:
        graph, device = self.plan.graph, group.device
        built = tuple(
            n for n in group.nodes if graph[n].op == "launch" and graph[n].attrs["call"].code.binary
        )
        if (
            built
            and graph.device
            and (graph.device.name, graph.device.driver) != (device.name, device.driver)
        ):
            reason = f"{listing(built)} came as a binary for {graph.device}, which {device} cannot run."
            yield Refusal("device", built, reason, "List that device, or build the program from source.")

    def gathered(self, plan: Plan, device: DeviceSpec) -> Plan:
        """What the device cannot take goes to the first one that can."""
        options = [self.allowed(plan, group) for group in plan.groups]
        return _moved(plan, [device if device in own else own[0] for own in options], device)

    def finalists(self, plan: Plan, reuses_memory: bool) -> list[Plan]:
        options = [self.allowed(plan, group) for group in plan.groups]
        sketch = Sketch(plan, options, self.costs, self.from_host)
        sketch.reuses_memory = reuses_memory
        scores = _scores(sketch, plan._links, tuple(sketch.devices.index(g.device) for g in plan.groups))
        count = min(max(_FINALIST_GROUPS // max(len(plan.groups), 1), 2), _MAX_FINALISTS)
        best = sorted(scores, key=scores.__getitem__)[:count]
        return [plan, *(_moved(plan, [sketch.devices[own] for own in one], plan.device) for one in best)]


def _moved(plan: Plan, devices: Sequence[DeviceSpec], default: DeviceSpec) -> Plan:
    """A plan's own device is one that it uses, so that a described one that lost does not keep it from
    running."""
    plan = copy.copy(plan)
    plan._device = default if default in devices or not devices else devices[0]
    return plan._with_groups([Group(g.nodes, own) for g, own in zip(plan.groups, devices, strict=True)])


def _scores(sketch: Sketch, links: GroupGraph, start: Placement) -> dict[Placement, Score]:
    """Of all placements if they are few. Else, from each start, sets of groups move while that pays."""
    choices = sketch.choices
    if math.prod(map(len, choices)) <= min(_MAX_LISTED, _MAX_TRIED_GROUPS // max(len(start), 1)):
        return {placement: sketch.score(placement) for placement in product(*choices)}

    def moved(placement: Placement, places: Iterable[int], device: int) -> Placement:
        changed = list(placement)
        for place in places:
            changed[place] = device if device in choices[place] else changed[place]
        return tuple(changed)

    devices, everything = range(len(sketch.devices)), range(len(start))
    gathered = dict.fromkeys([start, *(moved(start, everything, device) for device in devices)])
    # What a device cannot take is tried on each of the others.
    starts = gathered | {moved(one, everything, device): None for one in gathered for device in devices}
    scores = {placement: sketch.score(placement) for placement in starts}
    sets = _sets(links)
    for best in sorted(starts, key=scores.__getitem__):
        before = None
        while best != before:
            before = best
            for places, device in product(sets, devices):
                if (trial := moved(best, places, device)) not in scores:
                    if len(scores) * len(start) > _MAX_TRIED_GROUPS:
                        return scores
                    scores[trial] = sketch.score(trial)
                best = min(best, trial, key=scores.__getitem__)
    return scores


def _sets(links: GroupGraph) -> list[frozenset[int]]:
    """What is worth moving together, the largest first: a group with all that only it needs, so that a whole
    branch can move; and stretches of the plan's order, so that a pipeline can be cut anywhere."""
    count = len(links.groups)
    owners: dict[int, int] = {}
    for place in reversed(range(count)):  # The nearest group that all paths from it pass through.
        later = set(links.after[place])
        while len(later) > 1 and min(later) in owners:
            later = later - {min(later)} | {owners[min(later)]}
        if len(later) == 1:
            owners[place] = min(later)
    branches = [{place} for place in range(count)]
    for place in sorted(owners):
        branches[owners[place]] |= branches[place]
    lengths = [1 << power for power in range(count.bit_length())]
    stretches = (range(at, min(at + n, count)) for n in lengths for at in range(0, count, max(n // 2, 1)))
    return sorted(dict.fromkeys(map(frozenset, (*branches, *stretches))), key=len, reverse=True)
