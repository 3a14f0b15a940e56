"""isl's sets and functions as expressions. Each is checked, since isl's own simplification can be wrong."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import islpy as isl

from ...frontends.opencl.syntax import Binary, Builtin, Cast, Conditional, Expression, Literal, Unary
from ...frontends.opencl.types import INT, LONG, Scalar
from .sets import stays_put

_OP: Any = isl.ast_expr_op_type  # Its stubs lack some members, and have the getters return integers.
_KIND: Any = isl.ast_expr_type
_DIM = isl.dim_type
_MOST_PIECES = 12

_Meaning = Callable[[isl.PwAff, isl.PwAff], isl.PwAff]
_OPERATORS: dict[object, tuple[str, _Meaning]] = {
    _OP.add: ("+", isl.PwAff.add),
    _OP.sub: ("-", isl.PwAff.sub),
    _OP.mul: ("*", isl.PwAff.mul),
    **dict.fromkeys((_OP.div, _OP.pdiv_q), ("/", isl.PwAff.tdiv_q)),
    **dict.fromkeys((_OP.pdiv_r, _OP.zdiv_r), ("%", isl.PwAff.tdiv_r)),
    _OP.fdiv_q: ("/", lambda a, b: a.div(b).floor()),
    _OP.min: ("min", isl.PwAff.min),
    _OP.max: ("max", isl.PwAff.max),
    _OP.eq: ("==", lambda a, b: a.eq_set(b).indicator_function()),
    _OP.le: ("<=", lambda a, b: a.le_set(b).indicator_function()),
    _OP.lt: ("<", lambda a, b: a.lt_set(b).indicator_function()),
    _OP.ge: (">=", lambda a, b: a.ge_set(b).indicator_function()),
    _OP.gt: (">", lambda a, b: a.gt_set(b).indicator_function()),
    **dict.fromkeys(
        (_OP.and_, _OP.and_then),
        ("&&", lambda a, b: (a.non_zero_set() & b.non_zero_set()).indicator_function()),
    ),
    **dict.fromkeys(
        (_OP.or_, _OP.or_else),
        ("||", lambda a, b: (a.non_zero_set() | b.non_zero_set()).indicator_function()),
    ),
}


class IntricateError(Exception):
    """No short formula was found that is proven right."""


@dataclass(frozen=True)
class _Term:
    expression: Expression
    bound: int
    """On its magnitude. Arithmetic is 32-bit wherever that cannot overflow."""
    meaning: isl.PwAff
    """What C makes of the expression."""


def integer_type(bound: int) -> Scalar:
    return INT if bound < 2**31 else LONG


def cast(expression: Expression, kind: Scalar) -> Expression:
    if isinstance(expression, Literal):
        return Literal(kind, expression.value)
    return expression if expression.type == kind else Cast(kind, expression)


class Formulas:
    """Over variables that are known to lie in a set."""

    def __init__(self, variables: Sequence[Expression], known: isl.Set) -> None:
        self._variables, self._known = variables, known
        self._names = ", ".join(f"v{axis}" for axis in range(len(variables)))
        self._ends = [
            (known.dim_min_val(axis).to_python(), known.dim_max_val(axis).to_python())
            for axis in range(len(variables))
        ]
        bounds = " and ".join(f"{low} <= v{axis} <= {high}" for axis, (low, high) in enumerate(self._ends))
        self._context = isl.Set(f"[{self._names}] -> {{ : {bounds} }}")
        self._build = isl.AstBuild.from_context(self._context)

    def test(self, inside: isl.Set) -> Expression | None:
        """Whether they lie in another set; None if they always do."""
        outside = self._known.subtract(inside)
        if outside.is_empty():
            return None
        simple = inside.compute_divs().coalesce()
        if simple.n_basic_set() > _MOST_PIECES:
            raise IntricateError
        for axis in range(len(self._variables)):
            simple = simple.set_dim_name(_DIM.set, axis, f"v{axis}")
        simple = simple.move_dims(_DIM.param, 0, _DIM.set, 0, len(self._variables)).params()
        term = self._term(self._build.expr_from_set(simple))
        missed = term.meaning.zero_set().intersect(inside).intersect(self._known)
        if not (missed.is_empty() and term.meaning.non_zero_set().is_disjoint(outside)):
            raise IntricateError
        return term.expression

    def values(self, function: isl.Map, spelled: isl.PwMultiAff | None = None) -> list[Expression]:
        """What a single-valued map makes of them, if they lie in its domain. `spelled` may say it plainly."""
        parts = spelled or function.detect_equalities().coalesce().lexmin_pw_multi_aff()
        terms = []
        for axis in range(function.dim(_DIM.out)):
            part = parts.get_pw_aff(axis).coalesce()
            if part.n_piece() > _MOST_PIECES:
                raise IntricateError
            for variable in range(len(self._variables)):
                part = part.set_dim_id(_DIM.in_, variable, self._context.get_dim_id(_DIM.param, variable))
            part = part.move_dims(_DIM.param, 0, _DIM.in_, 0, len(self._variables)).project_domain_on_params()
            terms.append(self._term(self._build.expr_from_pw_aff(part)))
        meant = reduce(isl.Map.flat_range_product, (isl.Map.from_pw_aff(term.meaning) for term in terms))
        if not stays_put(function.intersect_domain(self._known).reverse().apply_range(meant)):
            raise IntricateError
        return [term.expression for term in terms]

    def _meaning(self, text: object) -> isl.PwAff:
        return isl.PwAff(f"{{ [{self._names}] -> [({text})] }}")

    def _term(self, tree: isl.AstExpr) -> _Term:
        if tree.get_type() == _KIND.int:
            number = tree.get_val().to_python()
            return _Term(Literal(integer_type(abs(number)), number), abs(number), self._meaning(number))
        if tree.get_type() == _KIND.id:
            name = tree.get_id().get_name()
            axis = int(name[1:])
            bound = max(map(abs, self._ends[axis]))
            return _Term(cast(self._variables[axis], integer_type(bound)), bound, self._meaning(name))
        op = tree.get_op_type()
        first, *others = (self._term(tree.get_op_arg(place)) for place in range(tree.get_op_n_arg()))
        if op == _OP.minus:
            return _Term(
                Unary(first.expression.type, "-", first.expression), first.bound, first.meaning.neg()
            )
        if op in (_OP.cond, _OP.select):
            bound, (then, otherwise) = _alike(others, 0)
            meaning = first.meaning.cond(others[0].meaning, others[1].meaning)
            return _Term(Conditional(then.type, first.expression, then, otherwise), bound, meaning)
        return reduce(lambda left, right: _binary(op, left, right), others, first)


def _alike(terms: Sequence[_Term], bound: int) -> tuple[int, list[Expression]]:
    bound = max(bound, *(term.bound for term in terms))
    return bound, [cast(term.expression, integer_type(bound)) for term in terms]


def _binary(op: object, left: _Term, right: _Term) -> _Term:
    symbol, apply = _OPERATORS[op]
    grows = op in (_OP.add, _OP.sub, _OP.fdiv_q)
    most = left.bound * right.bound if op == _OP.mul else left.bound + right.bound if grows else 0
    bound, (a, b) = _alike([left, right], most)
    kind, meaning = a.type, apply(left.meaning, right.meaning).coalesce()
    if symbol in ("min", "max"):
        return _Term(Builtin(kind, symbol, (a, b)), bound, meaning)
    if symbol not in "+-*/%":
        return _Term(Binary(INT, symbol, a, b), 1, meaning)
    if op == _OP.fdiv_q:  # C rounds towards zero. The divisor is a positive number.
        lowered = Binary(kind, "-", a, Literal(kind, right.bound - 1))
        a = Conditional(kind, Binary(INT, "<", a, Literal(kind, 0)), lowered, a)
    return _Term(Binary(kind, symbol, a, b), bound, meaning)
