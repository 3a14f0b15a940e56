"""Index expressions in C."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..schedules.index import Atom, Derived, Index, Loaded, Var
from ..schedules.ir import Value
from .text import Text

_INT_MAX = 2**31 - 1


class NarrowIndexError(Exception):
    """An index does not fit in an `int`."""


class IndexPrinter:
    def __init__(self, text: Text, ctype: str, read: Callable[[Value, int | None], str]) -> None:
        """`read` spells a value, or one lane of it."""
        self.text, self.ctype, self._read = text, ctype, read
        self._named: dict[tuple[Atom, int | None], str] = {}

    @contextmanager
    def scope(self) -> Iterator[None]:
        outer = dict(self._named)
        yield
        self._named = outer

    def __call__(self, index: Index, lane: int | None = None) -> str:
        """`lane` picks the lane of indices that were loaded as vectors."""
        reach = abs(index.offset) + sum(abs(f) * max(-atom.low, atom.high) for atom, f in index.terms)
        if reach > _INT_MAX - 64 and self.ctype == "int":
            raise NarrowIndexError
        parts = []
        for atom, factor in sorted(index.terms, key=lambda term: (term[1] < 0, -abs(term[1]))):
            term = self._atom(atom, lane)
            parts += ["-" if factor < 0 else "+", term if abs(factor) == 1 else f"{term} * {abs(factor)}"]
        if index.offset or not parts:
            offset = ["-" if index.offset < 0 else "+", str(abs(index.offset))]
            parts = offset + parts if parts[:1] == ["-"] and index.offset > 0 else parts + offset
        return ("0 - " if parts[0] == "-" and index.terms else parts[0].strip("+")) + " ".join(parts[1:])

    def test(self, index: Index, lane: int | None = None) -> str:
        """`index >= 0`, as a person would write it."""
        variable = index - index.offset
        if all(factor < 0 for _, factor in index.terms):
            return f"{self(variable * -1, lane)} < {index.offset + 1}"
        return f"{self(variable, lane)} >= {-index.offset}"

    def _atom(self, atom: Atom, lane: int | None) -> str:
        if isinstance(atom, Var):
            return atom.name
        if isinstance(atom, Loaded):
            return f"({self.ctype}){self._read(atom.value, lane)}"
        assert isinstance(atom, Derived)
        if (atom, lane) in self._named:
            return self._named[atom, lane]
        text = self._derived(atom, self(atom.inner, lane))
        if len(text) > 72:  # Else the text could double with each nested reshape.
            name = self._named[atom, lane] = self.text.name(object(), "index", "at")
            self.text.line(f"const {self.ctype} {name} = {text};")
            return name
        return text

    def _derived(self, atom: Derived, inner: str) -> str:
        if atom.op != "clamp":
            operand = f"({inner})" if " " in inner else inner
            return f"({operand} {'/' if atom.op == 'div' else '%'} {atom.n})"
        suffix = "L" if self.ctype == "long" else ""
        if atom.inner.low < atom.low:
            inner = f"max({inner}, {atom.low}{suffix})"
        return f"min({inner}, {atom.high}{suffix})" if atom.inner.high > atom.high else inner
