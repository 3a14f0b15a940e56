"""What a run on symbols writes down: accesses, barriers and work, each with the condition for reaching it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from ....graph.node import Origin
from ..syntax import Builtin, Element
from .formulas import Condition, Symbol, Term


@dataclass(eq=False)
class Event:
    path: Condition
    """Holds exactly when it happens."""
    turns: tuple[Symbol, ...]
    """Of the loops around it, outermost first."""


@dataclass(eq=False)
class Touch(Event):
    parameter: int
    kind: Literal["read", "write"]
    site: Element | Builtin
    offset: Term
    nbytes: int
    located: bool = True
    sure: bool = True
    """False if it may not happen although it is reached."""


@dataclass(eq=False)
class Barrier(Event):
    origin: Origin | None


@dataclass(eq=False)
class Cost(Event):
    flops: int
    operations: int


@dataclass(eq=False)
class Dearer:
    """The arms of a test on data."""

    arms: tuple[list[Cost | Dearer], ...]


@dataclass
class Ledger:
    touches: list[Touch] = field(default_factory=list)
    """In the order in which they happen within one turn of each loop."""
    barriers: list[Barrier] = field(default_factory=list)
    costs: list[Cost | Dearer] = field(default_factory=list)
    has_effects: bool = False

    def extend(self, other: Ledger) -> None:
        self.touches += other.touches
        self.barriers += other.barriers
        self.costs += other.costs
        self.has_effects |= other.has_effects

    def restrict(self, narrower: Callable[[Condition], Condition]) -> None:
        paths: dict[Condition, Condition] = {}
        for event in (*self.touches, *self.barriers, *_flat(self.costs)):
            if event.path not in paths:
                paths[event.path] = narrower(event.path)
            event.path = paths[event.path]


def _flat(costs: list[Cost | Dearer]) -> Iterator[Cost]:
    for cost in costs:
        if isinstance(cost, Cost):
            yield cost
        else:
            for arm in cost.arms:
                yield from _flat(arm)
