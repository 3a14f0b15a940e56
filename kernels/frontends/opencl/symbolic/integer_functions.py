"""OpenCL's built-in functions of integers."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..syntax import Builtin
from ..types import Scalar, Vector
from .formulas import ZERO, Term
from .integers import flag, is_nonzero, operate, wrapped
from .operators import convert, lanewise
from .run import Run
from .terms import all_of, any_of, choice, floor, maximum, minimum, nonnegative
from .values import (
    LIMITS,
    Value,
    element_of,
    is_integer,
    lanes_of,
    spread,
)


def of_integers(run: Run, site: Builtin, values: Sequence[Value]) -> Value | None:
    """None if the result is not followed."""
    name, kind, source = site.name, element_of(site.type), element_of(site.arguments[0].type)
    if not is_integer(kind) or not is_integer(source):
        return None
    operands = [(value, argument.type) for value, argument in zip(values, site.arguments, strict=True)]
    if name in ("any", "all"):
        lanes = spread(values[0], lanes_of(operands[0][1]))
        signs = [nonnegative(-run.number(lane, source) - 1) for lane in lanes]
        return flag(any_of(signs) if name == "any" else all_of(signs))
    if name.startswith(("convert_", "as_")):
        if lanes_of(site.type) != lanes_of(operands[0][1]) or (name[0] == "a" and kind.size != source.size):
            return None
        if "_sat" not in name:
            return convert(run, values[0], operands[0][1], site.type)
        name = "saturate"
    function = _integer_function(run, name, kind, site)
    return function and lanewise(run, site.type, operands, lambda *lanes: run.capped(function(*lanes)))


def _integer_function(run: Run, name: str, kind: Scalar, site: Builtin) -> Callable[..., Term] | None:
    low, high = LIMITS[kind.name]

    def clamp(x: Term, least: Term, most: Term) -> Term:
        return minimum(maximum(x, least), most)

    def saturate(x: Term) -> Term:
        return clamp(x, Term(low), Term(high))

    def mul24(a: Term, b: Term) -> Term:
        """Operands of more than 24 bits give what the driver likes, so they must be shown not to occur."""
        least, most = (-(2**23), 2**23 - 1) if low else (0, 2**24 - 1)
        beyond = [nonnegative(side) for x in (a, b) for side in (-x + (least - 1), x - (most + 1))]
        if run.wraps and run.is_possible(any_of(beyond)):
            return run.guess(low, high, a, b)
        return operate(run, "*", a, b, kind)

    def select(a: Term, b: Term, test: Term) -> Term:
        if not isinstance(site.type, Vector):
            return choice(is_nonzero(test), b, a)
        top = 1 << 8 * kind.size - 1
        return choice(any_of((nonnegative(-test - 1), nonnegative(test - top))), b, a)

    functions: dict[str, Callable[..., Term]] = {
        "min": minimum,
        "max": maximum,
        "clamp": clamp,
        "saturate": saturate,
        "select": select,
        "mul24": mul24,
        "mad24": lambda a, b, c: wrapped(run, mul24(a, b) + c, kind),
        "abs": _distance,
        "abs_diff": lambda a, b: _distance(a - b),
        "add_sat": lambda a, b: saturate(a + b),
        "sub_sat": lambda a, b: saturate(a - b),
        "hadd": lambda a, b: floor(a + b, 2),
        "rhadd": lambda a, b: floor(a + b + 1, 2),
        "upsample": lambda a, b: a * (1 << 4 * kind.size) + b,
        "popcount": lambda a: _bit_count(run, a, kind, int.bit_count),
        "clz": lambda a: _bit_count(run, a, kind, lambda bits: 8 * kind.size - bits.bit_length()),
    }
    return functions.get(name)


def _distance(term: Term) -> Term:
    return maximum(maximum(term, ZERO), -term) if term.low < 0 else term


def _bit_count(run: Run, term: Term, kind: Scalar, count: Callable[[int], int]) -> Term:
    width = 8 * kind.size
    return run.guess(0, width, term) if term.parts else Term(count(term.constant % (1 << width)))
