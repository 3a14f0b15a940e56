"""isl's sets and functions as expressions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import islpy as isl

from ...frontends.opencl.syntax import Binary, Builtin, Cast, Conditional, Expression, Literal, Unary
from ...frontends.opencl.types import INT, LONG, Scalar

_OP, _DIM = isl.ast_expr_op_type, isl.dim_type
_ARITHMETIC = {_OP.add: "+", _OP.sub: "-", _OP.mul: "*"}
_DIVISIONS = {_OP.div: "/", _OP.pdiv_q: "/", _OP.pdiv_r: "%", _OP.zdiv_r: "%"}
_TESTS = {
    **{_OP.eq: "==", _OP.le: "<=", _OP.lt: "<", _OP.ge: ">=", _OP.gt: ">"},
    **{_OP.and_: "&&", _OP.and_then: "&&", _OP.or_: "||", _OP.or_else: "||"},
}


@dataclass(frozen=True)
class Term:
    expression: Expression
    bound: int
    """On its magnitude. Arithmetic is 32-bit wherever that cannot overflow."""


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
        self._bounds = [
            max(abs(known.dim_min_val(axis).to_python()), abs(known.dim_max_val(axis).to_python()))
            for axis in range(len(variables))
        ]

    def test(self, inside: isl.Set) -> Expression | None:
        """Whether they lie in another set; None if they always do."""
        if self._known.is_subset(inside):
            return None
        build = isl.AstBuild.from_context(self._as_parameters(self._known.remove_divs().simple_hull()))
        return self._term(build.expr_from_set(self._as_parameters(inside.compute_divs()))).expression

    def values(self, function: isl.Map) -> list[Expression]:
        """What a single-valued map makes of them, provided that they lie in its domain."""
        function = function.intersect_domain(self._known).coalesce()
        build = isl.AstBuild.from_context(self._as_parameters(function.domain().remove_divs().simple_hull()))
        for axis in range(len(self._variables)):
            function = function.set_dim_name(_DIM.in_, axis, f"v{axis}")
        moved = function.move_dims(_DIM.param, 0, _DIM.in_, 0, len(self._variables))
        parts = self._named(moved.range()).lexmin_pw_multi_aff()
        return [
            self._term(build.expr_from_pw_aff(parts.get_pw_aff(axis).coalesce())).expression
            for axis in range(function.dim(_DIM.out))
        ]

    def _as_parameters(self, points: isl.Set | isl.BasicSet) -> isl.Set:
        points = points if isinstance(points, isl.Set) else isl.Set.from_basic_set(points)
        return self._named(points.move_dims(_DIM.param, 0, _DIM.set, 0, len(self._variables))).params()

    def _named(self, points: isl.Set) -> isl.Set:
        for axis in range(len(self._variables)):
            points = points.set_dim_name(_DIM.param, axis, f"v{axis}")
        return points

    def _term(self, tree: isl.AstExpr) -> Term:
        if tree.get_type() == isl.ast_expr_type.int:
            number = tree.get_val().to_python()
            return Term(Literal(integer_type(abs(number)), number), abs(number))
        if tree.get_type() == isl.ast_expr_type.id:
            axis = int(tree.get_id().get_name()[1:])
            return Term(cast(self._variables[axis], integer_type(self._bounds[axis])), self._bounds[axis])
        op = tree.get_op_type()
        terms = [self._term(tree.get_op_arg(place)) for place in range(tree.get_op_n_arg())]
        if op == _OP.minus:
            return Term(Unary(terms[0].expression.type, "-", terms[0].expression), terms[0].bound)
        if op in (_OP.cond, _OP.select):
            bound, arms = _alike(terms[1:], 0)
            return Term(Conditional(arms[0].type, terms[0].expression, *arms), bound)
        return reduce(lambda left, right: _binary(op, left, right), terms)


def _alike(terms: Sequence[Term], bound: int) -> tuple[int, list[Expression]]:
    bound = max(bound, *(term.bound for term in terms))
    return bound, [cast(term.expression, integer_type(bound)) for term in terms]


def _binary(op: isl.ast_expr_op_type, left: Term, right: Term) -> Term:
    grows = op in _ARITHMETIC or op == _OP.fdiv_q
    most = left.bound * right.bound if op == _OP.mul else left.bound + right.bound if grows else 0
    bound, (a, b) = _alike([left, right], most)
    kind = a.type
    if op in _TESTS:
        return Term(Binary(INT, _TESTS[op], a, b), 1)
    if op in (_OP.min, _OP.max):
        return Term(Builtin(kind, "min" if op == _OP.min else "max", (a, b)), bound)
    if op == _OP.fdiv_q:  # C rounds towards zero. The divisor is a positive number.
        lowered = Binary(kind, "-", a, Literal(kind, right.bound - 1))
        a = Conditional(kind, Binary(INT, "<", a, Literal(kind, 0)), lowered, a)
        return Term(Binary(kind, "/", a, b), bound)
    return Term(Binary(kind, (_ARITHMETIC | _DIVISIONS)[op], a, b), bound)
