"""Turns values into statements, computing each once, and only in the branch that needs it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import TypeAlias

from .builder import closure
from .index import Index, Var
from .ir import Block, Branch, If, Let, Statement, Store, Value

Arms: TypeAlias = tuple[tuple[Value, int], ...]
"""The arms of `choose` values that enclose a statement, outermost first."""

_MAX_NESTING = 12


class Scope:
    """The values that exist at a place in a kernel."""

    def __init__(self, known: Iterable[Value] = (), branching: bool = True) -> None:
        self.known, self.branching = set(known), branching

    def child(self) -> Scope:
        return Scope(self.known, self.branching)

    def compute(self, wanted: Collection[Value]) -> Block:
        pending = closure(wanted, self.known)
        places: dict[Value, Arms] = dict.fromkeys(wanted, ())
        blocks: dict[Arms, list[Statement]] = defaultdict(list)
        for value in reversed(pending):
            place = places[value]
            branches = (
                self.branching
                and value.op == "choose"
                and not value.args[0].lanes
                and len(place) < _MAX_NESTING
            )
            for slot, need in enumerate(value.needs):
                arms = (*place, (value, slot)) if branches and slot else place
                places[need] = _common(places.get(need, arms), arms)
        for value in pending:
            place = places[value]
            then, otherwise = (tuple(blocks.pop((*place, (value, slot)), ())) for slot in (1, 2))
            if value.op not in ("literal", "scalar"):
                blocks[place].append(Branch(value, then, otherwise) if then or otherwise else Let(value))
            if not place:
                self.known.add(value)
        return tuple(blocks[()])

    def hoist(self, wanted: Collection[Value], variables: Collection[Var]) -> Block:
        """Compute ahead of a loop what does not change with its variables."""
        pending = closure(wanted, self.known)
        needs = [
            need for value in pending if not value.variables.isdisjoint(variables) for need in value.needs
        ]
        return self.compute([value for value in (*needs, *wanted) if value.variables.isdisjoint(variables)])


def _common(a: Arms, b: Arms) -> Arms:
    shared = 0
    while shared < min(len(a), len(b)) and a[shared] == b[shared]:
        shared += 1
    return a[:shared]


def guarded(tests: Sequence[Index], body: Sequence[Statement]) -> Block:
    """The body, behind those tests that the bounds leave open."""
    undecided = tuple(test for test in tests if test.low < 0)
    return (If(undecided, tuple(body)),) if undecided else tuple(body)


def below(index: Index, limit: int) -> Index:
    """A test for `index < limit`."""
    return index * -1 + (limit - 1)


def stored(scope: Scope, stores: Sequence[Store]) -> Block:
    return tuple(each for store in stores for each in (*scope.compute([store.value]), store))
