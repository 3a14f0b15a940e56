"""How often the scores of a row are made, and what is computed from them each time.

A *sweep* makes the scores, a block of keys at a time, and runs *passes* over each block. A reduction that
needs an earlier one is a further pass. All passes share a sweep if one block holds all keys, or if the
softmax is online. Otherwise each pass has its own, which holds for any arithmetic.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from ..builder import Builder, closure
from ..ir import Value
from ..roots import Effect
from .structure import Row


@dataclass(frozen=True)
class Pass:
    held: Value
    """What the block holds for each key before it."""
    reductions: tuple[Value, ...]
    stores: tuple[Effect, ...]
    kept: Value | None
    """What the block holds afterwards, if that is something else. The last pass leaves the weight."""


@dataclass(frozen=True)
class Online:
    """The weight is `exp(x - maximum)`, perhaps over its sum, times what needs neither.

    So each block can use the maximum and the sum so far, if what went before is scaled when they change.
    """

    scores: Value
    maximum: Value
    shift: Value
    """The maximum, as it is subtracted."""
    total: Value | None
    divisor: Value | None
    """The sum, as the weight is divided by it."""
    clears: Literal["nan", "masked"] | None
    """Which weights are replaced by zero: those that are NaN, or those of a row whose maximum is -inf."""
    selections: tuple[Value, ...]
    """Each `where` that chooses between the weight and zero, and needs no reduction to decide."""


def sweeps(row: Row, blocks: int) -> tuple[list[list[Pass]], Online | None]:
    reductions = [value for value in row.values if value.op == "reduce"]
    last = max(row.weight.depth, *(v.depth - 1 for v in reductions), *(e.value.depth for e in row.stores), 0)
    online = _online(row, reductions) if blocks > 1 else None
    levels = range(last + 1)
    found = []
    for together in [levels] if blocks == 1 or online else [range(level, level + 1) for level in levels]:
        own = [[value for value in reductions if value.depth == level + 1] for level in together]
        stores = [[effect for effect in row.stores if effect.value.depth == level] for level in together]
        wanted = [[*(v.args[0] for v in a), *(e.value for e in b)] for a, b in zip(own, stores, strict=True)]
        wanted[-1] += [row.weight] if last in together else []
        held, passes = row.score, []
        for place, level in enumerate(together):
            later = [value for values in wanted[place + 1 :] for value in values]
            kept = row.weight if level == last else _worth_keeping(held, wanted[place], later, reductions)
            passes.append(Pass(held, tuple(own[place]), tuple(stores[place]), kept))
            held = kept or held
        found.append(passes)
    return found, online


def _worth_keeping(
    held: Value, now: Sequence[Value], later: Sequence[Value], reductions: Collection[Value]
) -> Value | None:
    """The last value of a pass that can take the place of the held one."""
    stop = {held, *reductions}
    needed, derived = set(closure(later, stop)), {held}
    for value in closure(now, stop):
        if not derived.isdisjoint(value.args):
            derived.add(value)
    for value in sorted(derived & needed, key=lambda value: -value.number):
        if value.dtype.kind == "f" and held not in closure(later, {value, *reductions}):
            return value
    return None


def replaced(builder: Builder, values: Iterable[Value], given: Mapping[Value, Value]) -> list[Value]:
    """The values, with some that they are computed from exchanged for others."""
    values, new = list(values), dict(given)
    for value in closure(values, given):
        if any(arg in new for arg in value.args):
            builder.node = value.node
            args = [new.get(arg, arg) for arg in value.args]
            new[value] = builder.make(value.op, args, value.dtype, value.index, value.detail)
    return [new.get(value, value) for value in values]


def _online(row: Row, reductions: Sequence[Value]) -> Online | None:
    if [(v.detail.combine, v.depth) for v in reductions] not in (
        [("maximum", 1)],
        [("maximum", 1), ("add", 2)],
    ):
        return None
    maximum, total = reductions[0], reductions[1] if len(reductions) > 1 else None
    powers = [value for value in row.values if value.op == "exp" and value.depth == 1]
    if len(powers) != 1 or any(effect.value.depth for effect in row.stores):
        return None
    (power,) = powers
    difference, scores = _uncast(power.args[0], 0), _uncast(maximum.args[0], 0)
    if difference.op != "subtract" or scores.dtype.kind != "f":
        return None
    size, shift = scores.dtype.itemsize, difference.args[1]
    if _uncast(difference.args[0], 0) is not scores or _uncast(shift, size) is not maximum:
        return None
    if total and _uncast(total.args[0], 0) is not power:
        return None

    weight = _uncast(row.weight, 2)
    clears = _clears(weight, maximum)
    factors, divisors, selections = _factors(weight.args[2] if clears else weight)
    if factors != [power] or len(divisors) > 1 or any(_uncast(one, 2) is not total for one in divisors):
        return None
    if clears and not divisors:
        return None
    return Online(scores, maximum, shift, total, divisors[0] if divisors else None, clears, tuple(selections))


def _clears(weight: Value, maximum: Value) -> Literal["nan", "masked"] | None:
    if weight.op != "where" or not _equals(weight.args[1], 0):
        return None
    test = weight.args[0]
    if test.op == "isnan" and test.args[0] is weight.args[2]:
        return "nan"
    is_masked = (
        test.op == "equal" and _uncast(test.args[0], 0) is maximum and _equals(test.args[1], -math.inf)
    )
    return "masked" if is_masked else None


def _uncast(value: Value, narrowest: int) -> Value:
    """What lies behind casts between floats: those to at least some bytes, or for 0 those that widen."""
    while value.op == "astype" and value.dtype.kind == value.args[0].dtype.kind == "f":
        if value.dtype.itemsize < (narrowest or value.args[0].dtype.itemsize):
            break
        value = value.args[0]
    return value


def _equals(value: Value, number: float) -> bool:
    value = _uncast(value, 2)
    return value.op == "literal" and value.detail == number


def _factors(weight: Value) -> tuple[list[Value], list[Value], list[Value]]:
    """What a value is the product of, what that is divided by, and where zero may take its place, as far as
    they need a reduction."""
    factors, divisors, selections, pending = list[Value](), list[Value](), list[Value](), [weight]
    while pending and len(factors) < 2:
        value = _uncast(pending.pop(), 2)
        if not value.depth:
            continue
        if value.op == "multiply":
            pending += value.args
        elif value.op in ("divide", "reciprocal"):
            pending += value.args[:-1]
            divisors += [divisor for divisor in value.args[-1:] if divisor.depth]
        elif (
            value.op == "where" and not value.args[0].depth and any(_equals(arm, 0) for arm in value.args[1:])
        ):
            pending += value.args[1:]
            selections.append(value)
        else:
            factors.append(value)
    return factors, divisors, selections
