"""Takes out the casts and the constant arithmetic that answering a work-item function leaves behind."""

from __future__ import annotations

import operator
from dataclasses import replace
from typing import Any

from ...frontends.opencl.syntax import Binary, Cast, Element, Expression, Literal
from ...frontends.opencl.types import ULONG, Scalar, Type
from .formulas import integer_type

_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.floordiv}


def tidied(node: Any) -> Any:
    """An equal node. Its children have been tidied."""
    match node:
        case Cast(operand=Cast(operand=inner) as wide) if wide.type == ULONG:
            if _are_whole(node.type, inner.type):
                return inner if inner.type == node.type else replace(node, operand=inner)
        case Element(index=Cast(type=wide, operand=inner)) if wide == ULONG and _are_whole(inner.type):
            return replace(node, index=inner)
        case Binary(type=wide, op=op) if wide == ULONG and op in _OPERATORS:
            left, right = _number(node.left), _number(node.right)
            if left is not None and right and 0 <= (value := _OPERATORS[op](left, right)) < 2**63:
                return size_literal(value)
    return node


def size_literal(value: int) -> Expression:
    """A `ulong` that is printed without a suffix wherever C converts it anyway."""
    return Cast(ULONG, Literal(integer_type(value), value), implicit=True)


def _are_whole(*kinds: Type) -> bool:
    return all(isinstance(kind, Scalar) and kind.dtype.kind in "iu" for kind in kinds)


def _number(node: Any) -> int | None:
    """The value of a whole number that is not negative, as a `ulong`."""
    literal = node.operand if isinstance(node, Cast) else node
    if isinstance(literal, Literal) and isinstance(literal.value, int) and 0 <= literal.value < 2**63:
        return literal.value
    return None
