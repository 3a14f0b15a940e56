"""Arithmetic in `long long`, which comes with constants such as `3ULL`.

The type is reserved, and has 64 bits in some drivers and 128 in others. Where only the low 64 bits of a
result are kept, and no higher bit can reach them, `ulong` gives the same in both.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from .. import syntax as s
from ..types import ULONG, Scalar, Type
from .cursors import Cursor, Kind
from .libclang import api

if TYPE_CHECKING:
    from .expressions import Expressions

_LONG_LONG = (11, 19)
_MODULAR = ("+", "-", "*", "&", "|", "^")


def keeps_low_bits(operand: Cursor, result: Type, op: str = "+") -> bool:
    """Whether a `long long` goes into an ordinary integer, by a conversion or a compound assignment."""
    return _is_integer(result) and op in _MODULAR and _is_wide(operand)


def low_bits(expressions: Expressions, cursor: Cursor) -> s.Expression:
    while cursor.kind in (Kind.PARENTHESES, Kind.CONVERSION, Kind.CAST) and _is_wide(cursor):
        cursor = cursor.children[-1]
    origin, parts = expressions.unit.origin(cursor), cursor.children
    if not _is_wide(cursor):
        value = expressions.value(cursor)
        if _is_integer(value.type):
            return expressions.converted(value, ULONG, cursor)
    elif cursor.kind == Kind.INTEGER and isinstance(cursor.value, int):
        return s.Literal(ULONG, cursor.value % 2**64, origin=origin)
    elif cursor.kind == Kind.BINARY:
        op = cursor.operator
        if op in _MODULAR or (op == "<<" and parts[1].value in range(64)):
            expressions.routines.enter(cursor)
            left, right = (low_bits(expressions, part) for part in parts)
            expressions.routines.leave()
            return s.Binary(ULONG, op, left, right, origin=origin)
    raise expressions.unit.refusal("it computes in `long long`, whose size differs between drivers", cursor)


def _is_wide(cursor: Cursor) -> bool:
    return api().getCanonicalType(cursor.type).kind in _LONG_LONG


def _is_integer(own: Type) -> bool:
    return isinstance(own, Scalar) and own.dtype.kind in "iu"
