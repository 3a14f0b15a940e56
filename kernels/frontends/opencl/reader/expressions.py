"""Clang's expressions as ours."""

from __future__ import annotations

import codecs
import math
from typing import TYPE_CHECKING

from .. import syntax as s
from ..types import INT, VOID, Array, Pointer, Scalar, Special, Type, Vector
from ..vocabulary import is_standard_function
from .cursors import Cursor, Kind
from .initialisers import Initialisers
from .libclang import api, decoded
from .places import Places
from .types import is_const
from .wide import keeps_low_bits, low_bits

if TYPE_CHECKING:
    from .routines import Routines

SAMPLER = Special("sampler_t")
_CONSTANTS = (Kind.INTEGER, Kind.FLOAT, Kind.CHARACTER, Kind.BOOLEAN, Kind.SIZEOF, Kind.OFFSETOF)
_INCREMENTS = {1: (1, False), 2: (-1, False), 3: (1, True), 4: (-1, True)}
_SIGNS = {7: "+", 8: "-", 9: "~", 10: "!"}
_ADDRESS, _DEREFERENCE, _EXTENSION = 5, 6, 13
_NOT_FINITE = dict.fromkeys(("inff", "inf", "huge_valf", "huge_val"), math.inf) | {"nanf": math.nan}


class Expressions:
    """Of one function, or of one table."""

    def __init__(self, routines: Routines) -> None:
        self.routines = routines
        self.unit, self.types, self.spend = routines.unit, routines.types, routines.spend
        self.variables: dict[int, s.Variable] = {}
        self.initialisers = Initialisers(self)
        self._places = Places(self)

    def value(self, cursor: Cursor) -> s.Expression:
        while cursor.kind == Kind.PARENTHESES:
            cursor = cursor.children[0]
        self.routines.enter(cursor)
        kind = cursor.kind
        if kind in (Kind.CONVERSION, Kind.CAST):
            result = self._cast(cursor)
        elif kind == Kind.NAME:
            result = self._name(cursor)
        elif kind in _CONSTANTS:
            result = self._constant(cursor)
        elif kind in (Kind.BINARY, Kind.COMPOUND_ASSIGN):
            result = self._binary(cursor)
        elif kind == Kind.UNARY:
            result = self._unary(cursor)
        elif kind in (Kind.SUBSCRIPT, Kind.MEMBER, Kind.SWIZZLE):
            result = self._places.part(cursor)
        elif kind == Kind.CALL:
            result = self._call(cursor)
        else:
            result = self._other(cursor)
        self.routines.leave()
        return result

    def integer(self, cursor: Cursor) -> int:
        """The value of a label or a designator."""
        if not isinstance(cursor.value, int) or self.routines.depends_on_driver(cursor):
            raise self.unit.refusal("it needs the value of a constant that the driver chooses", cursor)
        return cursor.value

    def converted(
        self, value: s.Expression, wanted: Type, where: Cursor, implicit: bool = True
    ) -> s.Expression:
        own, origin = value.type, self.unit.origin(where)
        if own == wanted:
            return value
        if wanted == SAMPLER:
            raise self.unit.refusal("it makes a sampler in a way that is not understood", where)
        if isinstance(wanted, Vector) and isinstance(own, Vector):
            return _reinterpreted(value, wanted)
        if isinstance(wanted, Vector):
            inner = value
            while isinstance(inner, s.Cast) and inner.implicit and inner.type != Scalar("bool"):
                inner = inner.operand
            if inner.type == Scalar("bool"):
                raise self.unit.refusal("it makes a vector of a bool, which may give 1 or -1", where)
            value = self.converted(value, wanted.element, where)
        elif isinstance(own, Vector) and wanted != VOID:
            return _reinterpreted(value, wanted)
        elif isinstance(wanted, Pointer) and isinstance(value, s.Cast) and is_null(value):
            value = value.operand
        return s.Cast(wanted, value, implicit, origin=origin)

    def _cast(self, cursor: Cursor) -> s.Expression:
        operand, wanted = cursor.children[-1], self.types.of_value(cursor)
        if wanted == SAMPLER and self.types.of_value(operand) != SAMPLER:
            return s.Name(SAMPLER, self.routines.sampler(operand), origin=self.unit.origin(cursor))
        value = low_bits(self, operand) if keeps_low_bits(operand, wanted) else self.value(operand)
        return self.converted(value, wanted, cursor, cursor.kind == Kind.CONVERSION)

    def _constant(self, cursor: Cursor) -> s.Expression:
        own, value = self.types.of_value(cursor), cursor.value
        if value is None or not isinstance(own, Scalar):
            raise self.unit.refusal("the value of a constant is not known", cursor)
        return s.Literal(own, value, origin=self.unit.origin(cursor))

    def _name(self, cursor: Cursor) -> s.Expression:
        declaration, origin = cursor.referenced, self.unit.origin(cursor)
        assert declaration is not None
        if variable := self.variables.get(declaration.identity):
            return s.Name(variable.type, variable, origin=origin)
        if declaration.kind == Kind.ENUMERATOR:
            if self.unit.is_ours(declaration):
                return s.Predefined(INT, declaration.name, origin=origin)
            if not self.routines.depends_on_driver(cursor):
                return self._constant(cursor)
            if declaration.operands:
                return self.converted(self.value(declaration.operands[0]), INT, cursor)
        elif declaration.kind == Kind.VARIABLE:
            if table := self.routines.table(declaration):
                return s.Name(table.type, table, origin=origin)
            if is_const(declaration) and declaration.initialiser and cursor.value is not None:
                # A `const` variable of the kernel, in the initialiser of a table.
                return self.initialisers.value(declaration.initialiser, self.types.of(cursor.type, cursor))
        raise self.unit.refusal(f"the value of `{declaration.name}` is not known", cursor)

    def _binary(self, cursor: Cursor) -> s.Expression:
        op, origin, (first, second) = cursor.operator, self.unit.origin(cursor), cursor.children
        left = self.value(first)
        is_wide = cursor.kind == Kind.COMPOUND_ASSIGN and keeps_low_bits(second, left.type, op[:-1])
        right = low_bits(self, second) if is_wide else self.value(second)
        if op == "=":
            return s.Assign(left.type, "", left, self.converted(right, left.type, cursor), origin=origin)
        if cursor.kind == Kind.COMPOUND_ASSIGN:
            return s.Assign(left.type, op[:-1], left, right, origin=origin)
        return s.Binary(self.types.of_value(cursor), op, left, right, origin=origin)

    def _unary(self, cursor: Cursor) -> s.Expression:
        op, origin = api().getCursorUnaryOperatorKind(cursor.raw), self.unit.origin(cursor)
        operand = self.value(cursor.children[0])
        if op in _INCREMENTS:
            return s.Increment(operand.type, operand, *_INCREMENTS[op], origin=origin)
        if op in _SIGNS:
            return s.Unary(self.types.of_value(cursor), _SIGNS[op], operand, origin=origin)
        if op == _DEREFERENCE:
            return self._places.element(operand, None, cursor)
        if op == _ADDRESS:
            return s.Unary(self.types.of_value(cursor), "&", operand, origin=origin)
        if op == _EXTENSION:
            return operand
        raise self.unit.refusal("it uses an operator that OpenCL C does not have", cursor)

    def _call(self, cursor: Cursor) -> s.Expression:
        callee, origin = cursor.children[0], self.unit.origin(cursor)
        while callee.kind in (Kind.CONVERSION, Kind.PARENTHESES):
            callee = callee.children[0]
        function = callee.referenced if callee.kind == Kind.NAME else None
        if function is None or function.kind != Kind.FUNCTION:
            raise self.unit.refusal("it calls something that is not a function", cursor)
        name, result = function.name, self.types.of_value(cursor)
        if name.startswith("__builtin_") and name.removeprefix("__builtin_") in _NOT_FINITE:
            return s.Literal(result, _NOT_FINITE[name.removeprefix("__builtin_")], origin=origin)
        if name in self.unit.erased:
            raise self.unit.erased[name]
        arguments = [self.value(argument) for argument in cursor.children[1:]]
        if name == "__builtin_expect" and isinstance(cursor.children[2].value, int):
            return arguments[0]
        if definition := function.definition:
            helper = self.routines.helper(definition, cursor)
            if len(arguments) != len(helper.parameters):
                raise self.unit.refusal(f"`{name}` is called with the wrong number of arguments", cursor)
            pairs = zip(arguments, helper.parameters, strict=True)
            fitted = tuple(self.converted(argument, parameter.type, cursor) for argument, parameter in pairs)
            return s.Invoke(result, helper.name, fitted, origin=origin)
        if name == "work_group_barrier" and len(arguments) == 1:
            name = "barrier"
        if not is_standard_function(name):
            raise self.unit.refusal(
                f"it calls `{name}`, which is neither defined nor in OpenCL C 1.2", cursor
            )
        return s.Builtin(result, name, tuple(arguments), origin=origin)

    def _other(self, cursor: Cursor) -> s.Expression:
        kind, origin = cursor.kind, self.unit.origin(cursor)
        if kind == Kind.CONDITIONAL:
            test, then, otherwise = map(self.value, cursor.children)
            return s.Conditional(self.types.of_value(cursor), test, then, otherwise, origin=origin)
        if kind == Kind.COMPOUND_LITERAL:
            return self.initialisers.value(cursor.children[-1], self.types.of(cursor.type, cursor))
        if kind == Kind.REINTERPRET:
            value, wanted = self.value(cursor.children[-1]), self.types.of_value(cursor)
            if isinstance(wanted, Scalar | Vector):
                return _reinterpreted(value, wanted)
        if kind == Kind.STRING and cursor.name.startswith('"'):
            data = codecs.decode(cursor.name[1:-1], "unicode_escape").encode("latin-1")
            return s.Literal(Array(Scalar("char"), len(data) + 1), decoded(data), origin=origin)
        if kind == Kind.STATEMENT_EXPRESSION:
            raise self.unit.refusal("it uses a statement as an expression", cursor)
        raise self.unit.refusal("it uses an expression that OpenCL C 1.2 does not have", cursor)


def is_null(value: s.Expression) -> bool:
    if not (isinstance(value, s.Cast) and isinstance(value.type, Pointer)):
        return False
    return isinstance(value.operand, s.Literal) and value.operand.value == 0


def _reinterpreted(value: s.Expression, wanted: Type) -> s.Expression:
    assert isinstance(wanted, Scalar | Vector)
    name = wanted.name if isinstance(wanted, Scalar) else f"{wanted.element.name}{wanted.count}"
    return s.Builtin(wanted, f"as_{name}", (value,), origin=value.origin)
