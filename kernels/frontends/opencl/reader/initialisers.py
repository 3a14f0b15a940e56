"""Initialisers in braces. libclang shows them as written, with designators and without the inner braces."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ....graph.node import Origin
from ..syntax import Cast, Compose, Expression, Literal
from ..types import INT, Array, Scalar, Struct, Type, Vector
from .cursors import Cursor, Kind
from .details import is_named
from .libclang import encoded

if TYPE_CHECKING:
    from .expressions import Expressions


@dataclass
class _Aggregate:
    """An array or a struct that is being filled."""

    type: Array | Struct
    parts: dict[int, Expression | _Aggregate] = field(default_factory=dict)
    at: int = 0

    @property
    def is_full(self) -> bool:
        return self.at >= (self.type.length if isinstance(self.type, Array) else len(self.type.fields))

    @property
    def is_union(self) -> bool:
        return isinstance(self.type, Struct) and self.type.is_union

    def type_at(self, at: int) -> Type:
        return self.type.element if isinstance(self.type, Array) else self.type.fields[at].type

    def put(self, part: Expression | _Aggregate) -> None:
        if self.is_union:
            self.parts.clear()
        self.parts[self.at] = part

    def advance(self) -> None:
        self.at += self.type.size * 8 + 1 if self.is_union else 1


class Initialisers:
    def __init__(self, expressions: Expressions) -> None:
        self._expressions = expressions
        self._unit = expressions.unit

    def value(self, cursor: Cursor, wanted: Type) -> Expression:
        if cursor.kind != Kind.LIST:
            return self._fitted(self._expressions.value(cursor), wanted, cursor)
        items, origin = cursor.children, self._unit.origin(cursor)
        if not items:
            return _zero(wanted, origin)
        if isinstance(wanted, Vector):
            return self._vector(cursor, wanted)
        if not isinstance(wanted, Array | Struct) or (items[0].kind == Kind.STRING and _is_text(wanted)):
            return self.value(items[0], wanted)
        whole = _Aggregate(wanted)
        path = [whole]
        for item in items:
            if item.kind == Kind.DESIGNATED:
                *designators, item = item.children
                path = self._designated(whole, designators)
            while len(path) > 1 and path[-1].is_full:
                path.pop()
                path[-1].advance()
            if not path[-1].is_full:
                self._place(path, item)
        return self._finished(whole, cursor)

    def _vector(self, cursor: Cursor, wanted: Vector) -> Expression:
        parts, count = [], 0
        for item in cursor.children:
            part = (
                self.value(item, wanted.element) if item.kind == Kind.LIST else self._expressions.value(item)
            )
            lanes = part.type.count if isinstance(part.type, Vector) else 1
            own = Vector(wanted.element, lanes) if lanes > 1 else wanted.element
            parts.append(self._expressions.converted(part, own, item))
            count += lanes
        if count != wanted.count:
            raise self._unit.refusal("a vector is given the wrong number of elements", cursor)
        return (
            parts[0] if len(parts) == 1 else Compose(wanted, tuple(parts), origin=self._unit.origin(cursor))
        )

    def _place(self, path: list[_Aggregate], item: Cursor) -> None:
        if item.kind == Kind.LIST:
            path[-1].put(self.value(item, path[-1].type_at(path[-1].at)))
        else:
            value = self._expressions.value(item)
            is_string = isinstance(value, Literal) and isinstance(value.value, str)
            while isinstance(slot := path[-1].type_at(path[-1].at), Array | Struct):
                if value.type == slot or (is_string and _is_text(slot)):
                    break
                path.append(self._entered(path[-1], item))
            path[-1].put(self._fitted(value, slot, item))
        path[-1].advance()

    def _entered(self, outer: _Aggregate, where: Cursor) -> _Aggregate:
        inner, slot = outer.parts.get(outer.at), outer.type_at(outer.at)
        if isinstance(inner, Expression) or not isinstance(slot, Array | Struct) or not slot.size:
            raise self._unit.refusal("an initialiser sets a part of what it has already set", where)
        inner = inner or _Aggregate(slot)
        inner.at = 0
        outer.put(inner)
        return inner

    def _designated(self, whole: _Aggregate, designators: list[Cursor]) -> list[_Aggregate]:
        path = [whole]
        for number, designator in enumerate(
            each for each in designators if each.is_expression or is_named(each)
        ):
            if number:
                path.append(self._entered(path[-1], designator))
            holder = path[-1].type
            if isinstance(holder, Array):
                path[-1].at = self._expressions.integer(designator)
                continue
            for depth, member in enumerate(self._expressions.types.path(holder, designator.name)):
                if depth:
                    path.append(self._entered(path[-1], designator))
                assert isinstance(path[-1].type, Struct)
                path[-1].at = path[-1].type.fields.index(member)
        return path

    def _finished(self, part: Expression | _Aggregate, where: Cursor) -> Expression:
        if isinstance(part, Expression):
            return part
        origin = self._unit.origin(where)
        places = list(part.parts) if part.is_union else range(max(part.parts, default=-1) + 1)
        self._expressions.spend(len(places) - len(part.parts), where)
        parts = [
            self._finished(part.parts.get(at) or _zero(part.type_at(at), origin), where) for at in places
        ]
        return Compose(part.type, tuple(parts), origin=origin)

    def _fitted(self, value: Expression, wanted: Type, where: Cursor) -> Expression:
        if isinstance(wanted, Array) and isinstance(value, Literal) and isinstance(value.value, str):
            assert isinstance(wanted.element, Scalar)
            codes = memoryview(encoded(value.value)).cast("b" if wanted.element.name == "char" else "B")
            letters = (Literal(wanted.element, code, origin=value.origin) for code in codes[: wanted.length])
            return Compose(wanted, tuple(letters), origin=value.origin)
        return self._expressions.converted(value, wanted, where)


def _is_text(own: Type) -> bool:
    return isinstance(own, Array) and own.element in (Scalar("char"), Scalar("uchar"))


def _zero(own: Type, origin: Origin | None) -> Expression:
    if isinstance(own, Array | Struct):
        return Compose(own, (), origin=origin)
    if isinstance(own, Scalar):
        return Literal(own, 0.0 if own.dtype.kind == "f" else 0, origin=origin)
    return Cast(own, _zero(own.element if isinstance(own, Vector) else INT, origin), origin=origin)
