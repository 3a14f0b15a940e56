"""Hypotheses about what a variable holds at the start of any turn of a loop.

A leaf of a variable is unchanged (it has no rule), or moves by a `Step`, or is `Anything`.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from ..syntax import Variable
from ..types import Pointer, Type
from .formulas import Modulo, Term
from .run import FAR, Run
from .terms import choice, congruent, is_zero, modulo, term_of
from .values import (
    LIMITS,
    UNDEFINED,
    Address,
    Base,
    Leaf,
    Unknown,
    Value,
    gathered,
    is_integer,
    layout_of,
    spread,
)


@dataclass(frozen=True)
class Step:
    by: int
    modulus: int = 0
    """Of a counter that goes round, as in `i = (i + 3) % n`."""


@dataclass(frozen=True)
class Anything:
    varying: bool
    is_data: bool = False
    """If not, following the turns one by one may tell its values."""
    bases: tuple[Base, ...] | None = ()
    """Of a pointer. None if they are not known."""


Rule: TypeAlias = Step | Anything
Rules: TypeAlias = dict[Variable, dict[int, Rule]]


def leaves_in(variable: Variable, value: Value) -> tuple[Leaf, ...]:
    return spread(value, len(layout_of(variable)))


def supposed(run: Run, entry: dict[Variable, Value], rules: Rules, turn: Term) -> dict[Variable, Value]:
    variables = dict(entry)
    for variable, own in rules.items():
        values, layout = list(leaves_in(variable, entry[variable])), layout_of(variable)
        for index, rule in own.items():
            values[index] = _supposed(run, values[index], layout[index][1], rule, turn)
        variables[variable] = gathered(tuple(values), variable.type)
    return variables


def _supposed(run: Run, first: Leaf, kind: Type, rule: Rule, turn: Term) -> Leaf:
    if isinstance(rule, Step):
        assert not isinstance(first, Unknown)
        if not rule.modulus:
            return first + turn * rule.by
        assert isinstance(first, Term)
        later = modulo(first + turn * rule.by, rule.modulus)
        return later if first.low >= 0 and first.high < rule.modulus else choice(is_zero(turn), first, later)

    def anything(low: int, high: int) -> Term:
        return term_of(run.symbol("data" if rule.is_data else "lost", low, high, rule.varying))

    if is_integer(kind):
        return anything(*LIMITS[kind.name])
    if not rule.bases:
        is_unset = rule.bases == () and isinstance(kind, Pointer)
        return UNDEFINED if is_unset else Unknown(rule.varying)
    which = anything(0, len(rule.bases) - 1)
    return Address({base: is_zero(which - at) for at, base in enumerate(rule.bases)}, anything(-FAR, FAR))


def distance(before: Leaf, after: Leaf, kind: Type) -> int | None:
    """By how much a leaf has moved, if by a constant. An integer may have wrapped around."""
    if isinstance(before, Address) and isinstance(after, Address) and before.bases == after.bases:
        difference = congruent(after.offset - before.offset, 2**64)
    elif isinstance(before, Term) and isinstance(after, Term) and is_integer(kind) and kind.name != "bool":
        difference = congruent(after - before, 1 << 8 * kind.size)
    else:
        return 0 if before is after or before == after else None
    return None if difference.parts else difference.constant


def cycle(before: Leaf, after: Leaf, modulus: int = 0) -> Step | None:
    """The step of a counter that goes round: by the given modulus, or else by the one that it shows."""
    if not isinstance(before, Term) or not isinstance(after, Term):
        return None
    modulus = modulus or next((atom.divisor for atom in after.parts if isinstance(atom, Modulo)), 0)
    if after.low < 0 or after.high >= modulus or (difference := congruent(after - before, modulus)).parts:
        return None
    return Step(difference.constant, modulus)


def covering(run: Run, *values: Leaf, rule: Rule | None = None) -> Anything:
    """The narrowest rule of its kind that allows these values, and all that another rule allows."""
    old = rule if isinstance(rule, Anything) else Anything(not run.tracks_variation)
    varying, is_data, bases = old.varying, old.is_data, old.bases
    for value in values:
        if value is UNDEFINED:
            continue
        varying |= value.varies
        if isinstance(value, Unknown):
            is_data, bases = True, None
            continue
        term = value.offset if isinstance(value, Address) else value
        is_data |= any(symbol.role == "data" for symbol in term.symbols)
        if isinstance(value, Address) and bases is not None:
            bases = tuple(dict.fromkeys((*bases, *value.bases)))
    return Anything(varying, is_data, bases)


def revise(
    run: Run,
    rules: Rules,
    entry: dict[Variable, Value],
    head: dict[Variable, Value],
    end: dict[Variable, Value],
) -> bool:
    """Weakens the rules that a turn from `head` to `end` has broken, and says whether there were any."""
    is_broken = False
    for variable, start in head.items():
        if variable not in rules and end.get(variable, start) is start:
            continue
        columns = (leaves_in(variable, state.get(variable, start)) for state in (entry, head, end))
        rows = zip(layout_of(variable), *columns, strict=True)
        for index, ((_, kind), first, before, after) in enumerate(rows):
            rule = rules.get(variable, {}).get(index)
            new: Rule
            if isinstance(rule, Anything):
                new = covering(run, after, rule=rule)
                is_broken |= new.varying != rule.varying or (
                    isinstance(kind, Pointer) and new.bases != rule.bases
                )
            else:
                if (revised := _revised_step(rule, before, after, kind)) == (rule or Step(0)):
                    continue
                new, is_broken = revised or covering(run, first, after), True
            rules.setdefault(variable, {})[index] = new
    return is_broken


def _revised_step(rule: Step | None, before: Leaf, after: Leaf, kind: Type) -> Step | None:
    """No rule may become a step, and that a cycle, but never the other way, so that revising ends."""
    if rule is not None and rule.modulus:
        return rule if cycle(before, after, rule.modulus) == rule else None
    moved = distance(before, after, kind)
    if moved is not None and (rule is None or moved == rule.by):
        return Step(moved)
    return cycle(before, after)
