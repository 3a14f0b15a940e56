"""C's operators and conversions, on values of any type."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..types import LONG, Pointer, Scalar, Type, Vector
from .formulas import FALSE, Condition, Term
from .integers import comparison, converted, flag, is_nonzero, operate, promoted, usual
from .memory import ADDRESS_AS_DATA, moved
from .run import Run
from .terms import any_of, both, floor, negation, nonnegative
from .values import (
    NULL,
    Address,
    Leaf,
    Unknown,
    Value,
    element_of,
    is_float,
    is_integer,
    lanes_of,
    spread,
    varies,
)

COMPARISONS = frozenset({"<", "<=", ">", ">=", "==", "!="})


def lanewise(
    run: Run, kind: Type, operands: Sequence[tuple[Value, Type]], each: Callable[..., Term]
) -> Value:
    """Applies a function of integer terms to each lane. Scalars stand for every lane."""
    count, columns = lanes_of(kind), []
    for value, own in operands:
        element = element_of(own)
        if not is_integer(element) or not is_integer(element_of(kind)):
            return run.unknown(kind, varies(*(value for value, _ in operands)))
        column = [run.number(lane, element) for lane in spread(value, lanes_of(own))]
        columns.append(column * count if len(column) == 1 else column)
    lanes = tuple(each(*row) for row in zip(*columns, strict=True))
    return lanes if isinstance(kind, Vector) else lanes[0]


def truth(run: Run, value: Value) -> Condition:
    if isinstance(value, Term):
        return is_nonzero(value)
    if isinstance(value, Address):
        return negation(value.bases.get(None, FALSE))
    return nonnegative(Term(0, {run.symbol("data", -1, 0, varies(value)): 1}))


def convert(run: Run, value: Value, source: Type, target: Type) -> Value:
    if isinstance(target, Pointer):
        if isinstance(source, Pointer):
            return value
        return NULL if value == Term(0) else Unknown(varies(value))
    if source == target:
        return value
    old, new = element_of(source), element_of(target)
    if isinstance(target, Scalar) and target.name == "bool":
        return flag(truth(run, value))
    if isinstance(source, Pointer) and isinstance(new, Scalar):
        run.refuse(ADDRESS_AS_DATA)
    if not is_integer(old) or not is_integer(new):
        return run.unknown(target, varies(value))
    if old.name == "bool" and isinstance(
        target, Vector
    ):  # whether true fills a lane is the compiler's choice
        return run.unknown(target, varies(value))
    return lanewise(run, target, [(value, source)], lambda lane: converted(run, lane, old, new))


def advanced(run: Run, pointer: Value, kind: Pointer, index: Value, index_type: Type, sign: int = 1) -> Leaf:
    assert is_integer(index_type)
    steps = converted(run, run.number(index, index_type), index_type, LONG)
    address = moved(pointer, steps * (sign * kind.target.size))
    return Address(address.bases, run.capped(address.offset)) if isinstance(address, Address) else address


def binary(run: Run, op: str, a: Value, left: Type, b: Value, right: Type, kind: Type) -> Value:
    """Any operator that evaluates both its operands."""
    is_arithmetic = is_float(left) or is_float(right)
    run.spend(lanes_of(kind) if is_arithmetic and op not in ("&&", "||") else 0)
    if isinstance(left, Pointer) and isinstance(right, Pointer):
        return _of_pointers(run, op, a, b, left, kind)
    if isinstance(left, Pointer):
        return advanced(run, a, left, b, right, 1 if op == "+" else -1)
    if isinstance(right, Pointer):
        return advanced(run, b, right, a, left)
    element, true = element_of(kind), -1 if isinstance(kind, Vector) else 1
    if is_arithmetic and op in COMPARISONS and true == 1:
        return flag(truth(run, Unknown(varies(a, b))))

    def each(x: Term, y: Term) -> Term:
        if op in COMPARISONS:
            return flag(comparison(op, x, y), true)
        if op in ("&&", "||"):
            tests = is_nonzero(x), is_nonzero(y)
            return flag(both(*tests) if op == "&&" else any_of(tests), true)
        assert isinstance(element, Scalar)
        return operate(run, op, x, y, element)

    if isinstance(a, Term) and isinstance(b, Term) and true == 1:
        return run.capped(each(a, b))
    return lanewise(run, kind, [(a, left), (b, right)], each)


def updated(run: Run, op: str, old: Value, kind: Type, value: Value, value_type: Type) -> Value:
    """What a compound assignment stores."""
    if is_integer(kind) and is_integer(value_type):
        common = promoted(kind) if op in ("<<", ">>") else usual(kind, value_type)
        if op not in ("<<", ">>"):
            value, value_type = convert(run, value, value_type, common), common
        new = binary(run, op, convert(run, old, kind, common), common, value, value_type, common)
        return convert(run, new, common, kind)
    if isinstance(kind, Vector) and op not in ("<<", ">>"):
        value, value_type = convert(run, value, value_type, kind), kind
    return binary(run, op, old, kind, value, value_type, kind)


def _share_base(a: Address, b: Address) -> bool:
    return a.bases == b.bases or len({*a.bases, *b.bases}) == 1


def _of_pointers(run: Run, op: str, a: Value, b: Value, pointer: Pointer, kind: Type) -> Value:
    if op in ("==", "!=") and NULL in (a, b):
        is_set = truth(run, b if a == NULL else a)
        return flag(is_set if op == "!=" else negation(is_set))
    if isinstance(a, Address) and isinstance(b, Address) and _share_base(a, b):
        if op == "-":
            return floor(a.offset - b.offset, pointer.target.size)
        return flag(comparison(op, a.offset, b.offset))
    if pointer.space not in ("private", "local"):
        run.refuse("pointers that may lead into different buffers are compared")
    return run.unknown(kind, varies(a, b))
