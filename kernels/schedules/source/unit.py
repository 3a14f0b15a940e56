"""The functions of a fused kernel, each taking as parameters what it uses of its callers' variables."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

from ...frontends.opencl import syntax
from ...frontends.opencl.syntax import (
    Cast,
    Declare,
    Element,
    Expression,
    Function,
    Invoke,
    Literal,
    Name,
    Variable,
)
from ...frontends.opencl.types import INT, Array, Pointer, Type
from .array_body import identifier

Bindings = Mapping[Variable, Expression]


class Unit:
    def __init__(self) -> None:
        self.functions: dict[str, Function] = {}
        self.tables: dict[Hashable, Declare] = {}
        self._names: dict[Hashable, str] = {}
        self._shared: set[Variable] = set()
        self._borrowed: dict[str, tuple[Variable, ...]] = {}
        self._taken: Counter[str] = Counter()

    def shared(self, name: str, kind: Type) -> Variable:
        """A variable that any function may use without declaring it."""
        variable = Variable(identifier(name), kind)
        self._shared.add(variable)
        return variable

    def define(self, function: Function) -> str:
        """Returns the name that it gets."""
        name = stem = function.name if function.name.isidentifier() else identifier(function.name)
        while name in self.functions:
            self._taken[stem] += 1
            name = f"{stem}_{self._taken[stem] + 1}"
        borrowed = self._borrowed[name] = tuple(v for v in mentioned(function) if v in self._shared)
        self.functions[name] = replace(function, name=name, parameters=(*function.parameters, *borrowed))
        return name

    def define_once(self, function: Function) -> str:
        """As `define`, unless there is a function that reads the same."""
        form = _form(function, {variable: place for place, variable in enumerate(_own(function))})
        if form not in self._names:
            self._names[form] = self.define(function)
        return self._names[form]

    def table(self, table: Declare) -> Variable:
        """The variable that stands for it, and for all that read the same."""
        return self.tables.setdefault(_form(table, {table.variable: 0}), table).variable

    def invoke(self, name: str, arguments: Sequence[Expression], bindings: Bindings | None = None) -> Invoke:
        """`bindings` gives shared variables their values; the others are passed on."""
        passed = ((bindings or {}).get(variable) or named(variable) for variable in self._borrowed[name])
        return Invoke(self.functions[name].result, name, (*arguments, *passed))


def _own(function: Function) -> list[Variable]:
    declared = (node.variable for node in syntax.walk(function) if isinstance(node, Declare))
    return [*function.parameters, *declared]


def _form(part: Any, own: Mapping[Variable, int]) -> Hashable:
    """Equal for equal trees, wherever they were written. Variables that are not `own` must be the same."""
    if isinstance(part, Variable) and part not in own:
        return part
    if isinstance(part, syntax.Syntax | Variable):
        held = (getattr(part, each.name) for each in fields(part) if each.name != "origin")
        return type(part), own.get(part) if isinstance(part, Variable) else None, _form(tuple(held), own)
    if isinstance(part, tuple):
        return tuple([_form(each, own) for each in part])
    return repr(part) if isinstance(part, float) else part  # -0.0 equals 0.0.


def mentioned(node: syntax.Syntax) -> dict[Variable, None]:
    return dict.fromkeys(each.variable for each in syntax.walk(node) if isinstance(each, Name))


def named(variable: Variable) -> Name:
    return Name(variable.type, variable)


def decayed(array: Variable) -> Expression:
    """A pointer to its first element."""
    assert isinstance(array.type, Array)
    return Cast(
        Pointer(array.type.element, array.space, volatile=array.volatile), named(array), implicit=True
    )


def element_at(pointer: Expression, index: Expression | None = None) -> Element:
    assert isinstance(pointer.type, Pointer)
    return Element(pointer.type.target, pointer, index or Literal(INT, 0))


def converted(expression: Expression, kind: Type) -> Expression:
    return expression if expression.type == kind else Cast(kind, expression)
