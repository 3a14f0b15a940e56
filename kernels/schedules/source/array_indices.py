"""Symbolic indices as plain integer arithmetic, which the analysis of accesses reads exactly."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ...frontends.opencl import syntax as c
from ...frontends.opencl.types import INT, LONG, Scalar
from ..index import Atom, Derived, Index, Loaded
from ..ir import Value

_INT_MAX = 2**31 - 1


def index_type(indices: list[Index]) -> Scalar:
    """`int`, unless some sum on the way to one of the indices might not fit."""
    inner = [atom.inner for index in indices for atom in index.atoms() if isinstance(atom, Derived)]
    reaches = (
        abs(index.offset) + sum(abs(factor) * max(-atom.low, atom.high) for atom, factor in index.terms)
        for index in (*indices, *inner)
    )
    return INT if max(reaches) <= _INT_MAX else LONG


class Indices:
    """Writes into a block. Each quotient, remainder and clamp is declared once, where it is first needed."""

    def __init__(self, kind: Scalar, read: Callable[[Value], c.Expression]) -> None:
        self.type, self._read = kind, read
        self.variables: dict[Atom, c.Variable] = {}
        self.statements: list[c.Statement] = []

    @contextmanager
    def block(self) -> Iterator[list[c.Statement]]:
        outer = self.statements, self.variables
        self.statements, self.variables = [], dict(self.variables)
        yield self.statements
        self.statements, self.variables = outer

    def number(self, value: int) -> c.Expression:
        return c.Literal(self.type, value)

    def __call__(self, index: Index) -> c.Expression:
        total: c.Expression | None = None
        for atom, factor in sorted(index.terms, key=lambda term: (term[1] < 0, -abs(term[1]))):
            term = self._atom(atom)
            if abs(factor) != 1:
                term = c.Binary(self.type, "*", term, self.number(abs(factor)))
            if total is None:
                total = term if factor > 0 else c.Unary(self.type, "-", term)
            else:
                total = c.Binary(self.type, "+" if factor > 0 else "-", total, term)
        if total is None:
            return self.number(index.offset)
        if not index.offset:
            return total
        return c.Binary(self.type, "+" if index.offset > 0 else "-", total, self.number(abs(index.offset)))

    def test(self, index: Index) -> c.Expression:
        """`index >= 0`, as a person would write it."""
        variable = index - index.offset
        if all(factor < 0 for _, factor in index.terms):
            return c.Binary(INT, "<=", self(variable * -1), self.number(index.offset))
        return c.Binary(INT, ">=", self(variable), self.number(-index.offset))

    def _atom(self, atom: Atom) -> c.Expression:
        if isinstance(atom, Loaded):
            loaded = self._read(atom.value)
            return loaded if loaded.type == self.type else c.Cast(self.type, loaded)
        if atom not in self.variables:
            assert isinstance(atom, Derived)
            value = self._derived(atom)
            self.variables[atom] = c.Variable("at", self.type, const=True)
            self.statements.append(c.Declare(self.variables[atom], value))
        return c.Name(self.type, self.variables[atom])

    def _derived(self, atom: Derived) -> c.Expression:
        value = self(atom.inner)
        if atom.op != "clamp":
            return c.Binary(self.type, "/" if atom.op == "div" else "%", value, self.number(atom.n))
        if atom.inner.low < atom.low:
            value = c.Builtin(self.type, "max", (value, self.number(atom.low)))
        if atom.inner.high > atom.high:
            value = c.Builtin(self.type, "min", (value, self.number(atom.high)))
        return value
