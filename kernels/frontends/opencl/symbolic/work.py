"""Adds up the work in a ledger."""

from __future__ import annotations

import math

from ..counting import count_points
from .ledger import Cost, Dearer
from .run import Run
from .terms import FALSE, Condition, Symbol, all_of, conjuncts, nonnegative, term_of, weakened

_GUESSED_TURNS = 16


def total_work(run: Run) -> tuple[int | None, int]:
    """The flops, or None if a trip count around some is unknown; and the operations."""
    executions: dict[tuple[Condition, tuple[Symbol, ...]], int] = {}
    is_known = True

    def total(costs: list[Cost | Dearer]) -> tuple[int, int]:
        nonlocal is_known
        flops = operations = 0
        for cost in costs:
            if isinstance(cost, Dearer):
                arms = [total(arm) for arm in cost.arms]
                flops += max(arm[0] for arm in arms)
                operations += max(arm[1] for arm in arms)
                continue
            if (key := (cost.path, cost.turns)) not in executions:
                executions[key] = _executions(run, *key)
            flops += executions[key] * cost.flops
            operations += executions[key] * cost.operations
            is_known &= not (cost.flops and executions[key] and run.uncounted.intersection(cost.turns))
        return flops, operations

    flops, operations = total(run.ledger.costs)
    return flops if is_known else None, operations


def _executions(run: Run, path: Condition, turns: tuple[Symbol, ...]) -> int:
    """How often a place is reached if all tests on data lead to it. Loops of unknown length are cut short."""
    path = weakened(path)
    lengths = {turn: turn.high + 1 for turn in turns}
    for turn in run.uncounted.intersection(turns):
        lengths[turn] = min(lengths[turn], _GUESSED_TURNS)
        path = all_of((path, nonnegative(-term_of(turn) + (_GUESSED_TURNS - 1))))
    if path is FALSE:
        return 0
    free = math.prod(length for turn, length in lengths.items() if turn not in path.symbols)
    if not path.symbols:
        return run.range.items * free
    for condition in dict.fromkeys((path, all_of(part for part in conjuncts(path) if part.size == 1))):
        space = run.solver.space
        found = run.solver.attempt(lambda c=condition: count_points(space(path.symbols).points(c)))  # type: ignore[misc]
        if found is not None:
            return found * free
    return run.range.items * math.prod(lengths.values())
