"""`Plan.suggest` and `Plan.appraise`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, partial

from ...errors import Error, PlanError
from ...graph.device import DeviceSpec
from ...schedules.sections import UnschedulableError
from ..placement import auto_place, useful_queues
from ..plan import Plan, rates_of
from ..prediction.costs import Costs
from ..prediction.model import predict_plan
from ..prediction.result import Prediction
from .candidates import Candidate, fusion, regroupings
from .moves import Move, Suggestion
from .pricing import crossing, difference, overlap, price

_FEW_GROUPS = 40
"""Up to so many, a move is priced by predicting the whole plan. Past it, by the kernels that it changes."""
_MANY_GROUPS = 400
"""Past so many, queues and devices are not considered: each would take a long prediction."""
_PRICED_EACH, _PRICED_NODES = 4, 60
"""For each suggestion that is asked for, so many candidates are priced, of so many nodes together."""
_LEAST_GAIN = 0.02
"""Of the kernels that a move changes. The model cannot tell a smaller gain from none."""


def suggest(plan: Plan, limit: int, devices: Sequence[DeviceSpec]) -> tuple[Suggestion, ...]:
    if isinstance(limit, bool) or not isinstance(limit, int) or limit < 1:
        raise PlanError(f"The limit is a whole number from 1 up, not {limit!r}.")
    advisor = _Advisor(plan)
    found = [*advisor.queues(), *advisor.placements(devices)] if len(plan.groups) <= _MANY_GROUPS else []
    priced = 0
    for place, (gain_s, candidate) in enumerate(regroupings(plan)[: _PRICED_EACH * limit]):
        if priced > _PRICED_NODES * limit and (place >= limit or gain_s <= 0):
            break
        priced += sum(len(work.nodes) for work in candidate.before)
        with suppress(PlanError, UnschedulableError):
            suggestion, before_s = advisor.priced(candidate)
            found += [suggestion] * (suggestion.gain_s > _LEAST_GAIN * before_s)
    chosen: list[Suggestion] = []
    for one in sorted(found, key=lambda suggestion: -suggestion.gain_s):
        rivals = (other.nodes for other in chosen if other.kind == one.kind)
        if len(chosen) < limit and not any(not nodes or set(nodes) & set(one.nodes) for nodes in rivals):
            with suppress(PlanError):
                one.apply(plan)
                chosen.append(one)
    return tuple(chosen)


def appraise(plan: Plan, places: Sequence[int]) -> Suggestion:
    return _Advisor(plan).priced(fusion(plan, places))[0]


class _Advisor:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.costs = plan, Costs(rates_of)
        self.prediction = cache(partial(predict_plan, costs=self.costs))

    def priced(self, candidate: Candidate) -> tuple[Suggestion, float]:
        """Also the time of the kernels that it changes."""
        plan = self.plan
        before, after = (price(plan, works, self.costs) for works in (candidate.before, candidate.after))
        gain_s = before.time_s - after.time_s
        if len(plan.groups) <= _FEW_GROUPS:
            gain_s = self.prediction(plan).time_s - self.prediction(candidate.move.apply(plan)).time_s
        return Suggestion(candidate.move, gain_s, difference(before, after)), before.time_s

    def _whole(self, move: Move) -> Iterator[tuple[float, Prediction, Prediction]]:
        """The gain and the predictions after and before, if it gains and fits."""
        before, after = self.prediction(self.plan), self.prediction(move.apply(self.plan))
        if after.fits and (gain_s := before.time_s - after.time_s) > _LEAST_GAIN * before.time_s:
            yield gain_s, after, before

    def queues(self) -> Iterator[Suggestion]:
        best_s = 0.0
        for queues in (one for one in useful_queues(self.plan) if one != self.plan.options.queues):
            for gain_s, after, before in self._whole(move := Move("queues", values=(("queues", queues),))):
                if gain_s > (1 + _LEAST_GAIN) * best_s:
                    best_s = gain_s
                    yield Suggestion(move, gain_s, overlap(after, before, queues))

    def placements(self, devices: Sequence[DeviceSpec]) -> Iterator[Suggestion]:
        """For each device, all that automatic placement would move there."""
        plan = self.plan
        if len(known := list(dict.fromkeys([*plan.devices, *devices]))) < 2:
            return
        try:
            placed = auto_place(plan, known, lambda same: same, from_host=False)
        except Error:
            return
        now = {group.nodes: group.device for group in plan.groups}
        for device in placed.devices:
            moved = (g for g in placed.groups if g.device == device and now[g.nodes] != device)
            if nodes := tuple(name for group in moved for name in group.nodes):
                for gain_s, after, before in self._whole(move := Move("place", nodes, device=device)):
                    yield Suggestion(move, gain_s, crossing(after, before, nodes))
