"""Cuts a row where paddings, updates and concatenations change their source.

Within a segment the bounds decide those tests, so loads become plain vector loads. Where the cuts fall only
matters for speed: the code for any range is right.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import pairwise

from .index import Derived, Index, Var, constant
from .ir import Value

_MAX_SEGMENTS = 32


def segments(values: Iterable[Value], column: Var, shortest: int, multiple: int) -> list[tuple[int, int]]:
    """Ranges that cover the column. Those under `shortest` are joined, and all start at a `multiple`."""
    length = column.high + 1
    tests = {test for value in values for test in _tests(value) if test.variables == {column}}
    cuts = sorted({0, length, *(_first_change(test, column) for test in tests)})
    plain = [
        (-(-start // multiple) * multiple, stop // multiple * multiple) for start, stop in pairwise(cuts)
    ]
    plain = sorted(
        (part for part in plain if part[1] - part[0] >= shortest), key=lambda part: part[0] - part[1]
    )
    return list(pairwise(sorted({0, length, *(edge for part in plain[:_MAX_SEGMENTS] for edge in part)})))


def _tests(value: Value) -> Iterator[Index]:
    """Indices whose sign decides how a value is computed."""
    if value.index is None:
        return
    if value.op == "test":
        yield value.index
    for atom in value.index.atoms():
        if isinstance(atom, Derived) and atom.op == "clamp":
            yield from (atom.inner - atom.low, atom.inner - (atom.high + 1))
        elif isinstance(atom, Derived) and atom.inner.high < 3 * atom.n:
            yield from (atom.inner - atom.n, atom.inner - 2 * atom.n)


def _first_change(test: Index, column: Var) -> int:
    def holds(position: int) -> bool:
        return test.substitute({column: constant(position)}).low >= 0

    at_start = holds(0)
    return bisect_left(range(column.high + 1), True, key=lambda position: holds(position) != at_start)
