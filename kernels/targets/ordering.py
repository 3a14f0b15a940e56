"""A GPU's compiler moves no load across a branch, and exact division and library functions have branches. A
work-item would wait for memory once ahead of them, and again after."""

from __future__ import annotations

from itertools import groupby

from ..schedules.ir import Block, Let, Statement

_BRANCHING = frozenset({"divide", "reciprocal", "sqrt", "power", "sin", "cos", "tan", "fmod", "remainder"})
_MOST_WORDS = 16
"""Of registers that hold early loads. More would cost resident work-items, which also hide the wait."""


def loads_first(block: Block) -> Block:
    """Loads move ahead of the first operation that branches, but never past a store or another statement."""
    ordered: list[Statement] = []
    for _, statements in groupby(block, lambda statement: isinstance(statement, Let)):
        later: list[Statement] = []
        words = 0
        for statement in statements:
            value = statement.value if isinstance(statement, Let) else None
            if value and later and value.op == "load" and not value.needs and not value.detail.is_on_chip:
                words += value.width * max(value.dtype.itemsize // 4, 1)
                (ordered if words <= _MOST_WORDS else later).append(statement)
            else:
                (later if later or (value and value.op in _BRANCHING) else ordered).append(statement)
        ordered += later
    return tuple(ordered)
