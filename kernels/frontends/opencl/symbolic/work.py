"""Adds up the work in a ledger."""

from __future__ import annotations

import math
from functools import partial

from ..counting import count_points
from .formulas import FALSE, Condition
from .ledger import Cost, Dearer
from .rewriting import weakened
from .run import Run
from .terms import all_of, both, conjuncts, nonnegative, term_of

_GUESSED_TURNS = 16
_MAX_COUNTS_FOR_FLOPS = 256
_MAX_COUNTS_FOR_OPERATIONS = 24
"""Beyond so many different paths, a place counts as reached by every work-item in every turn."""
_MAX_SIZE_FOR_FLOPS = 64
_MAX_SIZE_FOR_OPERATIONS = 16


def total_work(run: Run) -> tuple[int | None, int]:
    """The flops, or None if a trip count around some is unknown; and the operations."""
    tally = _Tally(run)
    flops, operations = tally.total(run.ledger.costs)
    return flops if tally.knows_flops else None, operations


class _Tally:
    def __init__(self, run: Run) -> None:
        self.knows_flops = True
        self._run = run
        self._counts: dict[Condition, int] = {}

    def total(self, costs: list[Cost | Dearer]) -> tuple[int, int]:
        flops = operations = 0
        for cost in costs:
            if isinstance(cost, Dearer):
                arms = [self.total(arm) for arm in cost.arms]
                flops += max(arm[0] for arm in arms)
                operations += max(arm[1] for arm in arms)
            elif executions := self._executions(cost):
                flops += executions * cost.flops
                operations += executions * cost.operations
                self.knows_flops &= not cost.flops or self._run.uncounted.isdisjoint(cost.turns)
        return flops, operations

    def _executions(self, cost: Cost) -> int:
        """If all tests on data lead here. Loops of unknown length are cut short."""
        path = weakened(cost.path)
        lengths = {turn: turn.high + 1 for turn in cost.turns}
        for turn in self._run.uncounted.intersection(cost.turns):
            lengths[turn] = min(lengths[turn], _GUESSED_TURNS)
            path = both(path, nonnegative(-term_of(turn) + (_GUESSED_TURNS - 1)))
        if path is FALSE:
            return 0
        limit = _MAX_COUNTS_FOR_FLOPS if cost.flops else _MAX_COUNTS_FOR_OPERATIONS
        if path.symbols and path not in self._counts and len(self._counts) < limit:
            simple = all_of(part for part in conjuncts(path) if part.size == 1)
            is_worth_it = path.size <= (_MAX_SIZE_FOR_FLOPS if cost.flops else _MAX_SIZE_FOR_OPERATIONS)
            for condition in dict.fromkeys((path, simple) if is_worth_it else (simple,)):
                if (found := self._run.solver.attempt(partial(self._count, path, condition))) is not None:
                    self._counts[path] = found
                    break
        if path not in self._counts:
            return self._run.range.items * math.prod(lengths.values())
        return self._counts[path] * math.prod(n for turn, n in lengths.items() if turn not in path.symbols)

    def _count(self, path: Condition, condition: Condition) -> int:
        return count_points(self._run.solver.space(path.symbols).points(condition))
