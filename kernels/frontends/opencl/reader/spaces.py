"""Gives each pointer of a routine the one address space that it points into.

OpenCL C 2.0, and PoCL by default, let `float *p` point anywhere. OpenCL C 1.2 does not.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, cast

from .. import syntax as s
from ..accesses import UnanalysableError
from ..types import Array, Pointer, Space, Struct, Type
from .expressions import is_null


def with_named_spaces(routine: s.Routine) -> s.Routine:
    spaces = _Spaces(routine)
    return replace(
        routine,
        kernel=spaces.retyped(routine.kernel),
        helpers=tuple(map(spaces.retyped, routine.helpers)),
        tables=tuple(map(spaces.retyped, routine.tables)),
    )


class _Spaces:
    """Sets of expressions, variables and functions that point into one space. Its name is the set's root."""

    def __init__(self, routine: s.Routine) -> None:
        self._parent: dict[object, object] = {}
        self._variables: dict[s.Variable, s.Variable] = {}
        self._helpers = {helper.name: helper for helper in routine.helpers}
        for parameter in routine.kernel.parameters:
            self._keep(parameter, routine.kernel)
        for root in (*routine.tables, *routine.helpers, routine.kernel):
            for node in s.walk(root):
                self._relate(node, root)

    def _relate(self, node: s.Syntax, function: s.Syntax) -> None:
        match node:
            case s.Name():
                self._unite(node, node, node.variable)
            case s.Declare():
                self._unite(node, node.variable, node.initial)
            case s.Return() if node.value and isinstance(node.value.type, Pointer):
                self._join(node, function, node.value)
            case s.Invoke():
                helper = self._helpers[node.function]
                if isinstance(node.type, Pointer):
                    self._join(node, node, helper)
                for pair in zip(node.arguments, helper.parameters, strict=True):
                    self._unite(node, *pair)
            case s.Unary(op="&") | s.Cast(operand=s.Expression(type=Array()), type=Pointer()):
                self._keep(node.operand, node)
                self._point_at(node, node.operand)
            case s.Cast() if isinstance(node.operand.type, Pointer) or is_null(node):
                self._unite(node, node, node.operand)
            case s.Binary() if node.op not in ("&&", "||"):
                self._unite(node, node, node.right, None if node.op == "," else node.left)
            case s.Conditional():
                self._unite(node, node, node.then, node.otherwise)
            case s.Assign():
                self._unite(node, node, node.target, node.value)
            case s.Increment():
                self._unite(node, node, node.target)
            case s.Compose():
                for part in node.parts:
                    self._keep(part, node)
            case s.Expression():
                self._keep(node, node)

    def _point_at(self, pointer: s.Expression, place: s.Expression) -> None:
        while isinstance(place, s.Member | s.Swizzle):
            place = place.base
        if isinstance(place, s.Element):
            self._join(pointer, pointer, place.pointer)
        elif isinstance(place, s.Name):
            self._join(pointer, pointer, place.variable.space)
        else:
            self._join(pointer, pointer, "constant" if isinstance(place, s.Literal) else "private")

    def _keep(self, typed: s.Expression | s.Variable, where: s.Syntax) -> None:
        if isinstance(typed.type, Pointer):
            self._join(where, typed, typed.type.space)

    def _unite(self, where: s.Syntax, *typed: s.Expression | s.Variable | None) -> None:
        pointers = [each for each in typed if each and isinstance(each.type, Pointer)]
        for other in pointers[1:]:
            self._join(where, pointers[0], other)

    def _join(self, where: s.Syntax, one: object, other: object) -> None:
        one, other = self._root(one), self._root(other)
        if "generic" in (one, other):
            raise UnanalysableError("It keeps a pointer without an address space in memory.", where.origin)
        if one == other:
            return
        if isinstance(one, str) and isinstance(other, str):
            raise UnanalysableError(f"A pointer may point into {one} or {other} memory.", where.origin)
        child, root = (other, one) if isinstance(one, str) else (one, other)
        self._parent[child] = root

    def _root(self, item: object) -> object:
        path = []
        while item in self._parent:
            path.append(item)
            item = self._parent[item]
        self._parent.update(dict.fromkeys(path, item))
        return item

    def retyped(self, node: Any) -> Any:
        new = s.rebuilt(node, self.retyped)
        if isinstance(node, s.Function):
            parameters = tuple(self._variable(parameter, node) for parameter in node.parameters)
            return replace(new, parameters=parameters, result=self._type(node, node.result, node))
        if isinstance(node, s.Name | s.Declare):
            new = replace(new, variable=self._variable(node.variable, node))
        if isinstance(node, s.Expression):
            new = replace(new, type=self._type(node, node.type, node))
        return new.operand if isinstance(new, s.Cast) and new.operand.type == new.type else new

    def _variable(self, variable: s.Variable, where: s.Syntax) -> s.Variable:
        if variable not in self._variables:
            self._variables[variable] = replace(variable, type=self._type(variable, variable.type, where))
        return self._variables[variable]

    def _type(self, item: object, own: Type, where: s.Syntax) -> Type:
        if _holds_generic(own.target if isinstance(own, Pointer) else own):
            raise UnanalysableError("It keeps a pointer without an address space in memory.", where.origin)
        if not isinstance(own, Pointer):
            return own
        root = self._root(item)
        return replace(own, space=cast(Space, root) if isinstance(root, str) else "global")


def _holds_generic(own: Type) -> bool:
    if isinstance(own, Struct):
        return any(_holds_generic(field.type) for field in own.fields)
    if isinstance(own, Array):
        return _holds_generic(own.element)
    return isinstance(own, Pointer) and (own.space == "generic" or _holds_generic(own.target))
