"""What the work-item functions return to a stage, whichever work-item plays it."""

from __future__ import annotations

from collections.abc import Sequence

from ...frontends.opencl.calls import Range
from ...frontends.opencl.syntax import (
    Binary,
    Block,
    Builtin,
    Cast,
    Conditional,
    Expression,
    Function,
    Literal,
    Return,
    Variable,
)
from ...frontends.opencl.types import INT, UINT, ULONG
from .formulas import cast, integer_type
from .tidying import size_literal
from .unit import Unit, named

_IDS = ("get_global_id", "get_local_id", "get_group_id")
_SIZES = ("get_global_size", "get_local_size", "get_enqueued_local_size", "get_num_groups")
_BY_AXIS = (*_IDS, *_SIZES, "get_global_offset")
WORK_ITEM_FUNCTIONS = frozenset({*_BY_AXIS, "get_work_dim", "get_global_linear_id", "get_local_linear_id"})


class WorkItem:
    def __init__(self, launched: Range, coordinates: Sequence[Expression] | None, same_groups: bool) -> None:
        """`coordinates` are its global id less the offset, or None if the real ids are right."""
        self._range, self._coordinates = launched, coordinates
        self._real = () if coordinates else _IDS if same_groups else _IDS[:1]

    def answer(self, call: Builtin, unit: Unit) -> Expression:
        launched = self._range
        if call.name == "get_work_dim":
            return Literal(UINT, launched.dimensions)
        if call.name == "get_global_linear_id":
            return _position([self._coordinate(axis) for axis in range(3)], launched.size)
        if call.name == "get_local_linear_id":
            return _position([self._along("get_local_id", axis) for axis in range(3)], self._local)
        axis = call.arguments[0]
        while isinstance(axis, Cast) and isinstance(axis.operand, Literal | Cast):
            axis = axis.operand
        if isinstance(axis, Literal) and axis.value in (0, 1, 2):
            return self._along(call.name, int(axis.value))
        asked = Variable("axis", UINT)  # A parameter, since the argument may have effects.
        answer: Expression = Literal(ULONG, int(call.name in _SIZES))
        for number in reversed(range(launched.dimensions)):
            test = Binary(INT, "==", named(asked), Literal(UINT, number))
            answer = Conditional(ULONG, test, self._along(call.name, number), answer)
        function = Function(call.name.removeprefix("get_"), ULONG, (asked,), Block((Return(answer),)))
        return unit.invoke(unit.define_once(function), call.arguments)

    @property
    def _local(self) -> Sequence[int]:
        assert self._range.local
        return self._range.local

    def _along(self, name: str, axis: int) -> Expression:
        size, offset = self._range.size[axis], self._range.offset[axis]
        if name in self._real and size > 1:
            return query(name, axis)
        match name:
            case "get_global_id":
                return _with("+", self._coordinate(axis), offset)
            case "get_local_id":
                return _with("%", self._coordinate(axis), self._local[axis])
            case "get_group_id":
                return _with("/", self._coordinate(axis), self._local[axis])
            case "get_global_size":
                return size_literal(size)
            case "get_global_offset":
                return size_literal(offset)
            case "get_num_groups":
                return size_literal(size // self._local[axis])
        return size_literal(self._local[axis])

    def _coordinate(self, axis: int) -> Expression:
        if self._range.size[axis] == 1:
            return Literal(ULONG, 0)
        if self._coordinates:
            return cast(self._coordinates[axis], ULONG)
        return real_coordinate(self._range, axis)


def query(name: str, axis: int) -> Expression:
    return Builtin(ULONG, name, (Cast(UINT, Literal(INT, axis), implicit=True),))


def real_coordinate(launched: Range, axis: int) -> Expression:
    return _with("-", query("get_global_id", axis), launched.offset[axis])


def _with(op: str, left: Expression, right: int) -> Expression:
    is_neutral = right == 0 if op in "+-" else right == 1 and op != "%"
    if is_neutral:
        return left
    number = Literal(integer_type(right), right)
    if (
        op in "/%" and isinstance(left, Cast) and left.operand.type == number.type
    ):  # No coordinate is negative.
        return Cast(ULONG, Binary(number.type, op, left.operand, number))
    return Binary(ULONG, op, left, size_literal(right))


def _position(coordinates: Sequence[Expression], size: Sequence[int]) -> Expression:
    x, y, z = coordinates
    rows = Binary(ULONG, "+", y, _with("*", z, size[1]))
    return Binary(ULONG, "+", x, _with("*", rows, size[0]))
