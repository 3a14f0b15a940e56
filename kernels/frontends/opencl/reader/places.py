"""Parts of things: elements of memory, members of structs and lanes of vectors."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from .. import syntax as s
from ..types import INT, Pointer, Struct, Type, Vector
from .cursors import Cursor, Kind
from .details import is_named
from .types import is_volatile

if TYPE_CHECKING:
    from .expressions import Expressions


class Places:
    def __init__(self, expressions: Expressions) -> None:
        self._expressions = expressions
        self._unit, self._types = expressions.unit, expressions.types

    def part(self, cursor: Cursor) -> s.Expression:
        base = self._expressions.value(cursor.children[0])
        if cursor.kind == Kind.SUBSCRIPT:
            index = self._expressions.value(cursor.children[1])
            if isinstance(base.type, Vector):
                return self._lane(base, index, cursor)
            if isinstance(index.type, Pointer):
                base, index = index, base
            return self.element(base, index, cursor)
        if isinstance(base.type, Pointer):
            self._types.check_alignment(cursor.children[0], of_target=True)
            base = self.element(base, None, cursor)
        return self._member(base, cursor) if cursor.kind == Kind.MEMBER else self._swizzle(base, cursor)

    def element(self, pointer: s.Expression, index: s.Expression | None, cursor: Cursor) -> s.Expression:
        if not isinstance(pointer.type, Pointer):
            raise self._unit.refusal("it indexes something that is not a pointer", cursor)
        self._types.check_alignment(cursor)
        origin = self._unit.origin(cursor)
        return s.Element(
            pointer.type.target, pointer, index or s.Literal(INT, 0, origin=origin), origin=origin
        )

    def _member(self, base: s.Expression, cursor: Cursor) -> s.Expression:
        """libclang shows only some of the steps into anonymous members, so all are found again."""
        if not is_named(cursor):
            return base
        path = self._types.path(base.type, cursor.name) if isinstance(base.type, Struct) else []
        if not path:
            raise self._unit.refusal(f"the member `{cursor.name}` cannot be found", cursor)
        for field in path:
            base = s.Member(field.type, base, field, origin=self._unit.origin(cursor))
        if (declaration := cursor.referenced) and is_volatile(declaration):
            return self._through_pointer(base, base.type, None, cursor, volatile=True)
        return base

    def _swizzle(self, base: s.Expression, cursor: Cursor) -> s.Expression:
        own = self._types.of_value(cursor)
        lanes = _lanes(cursor.detail or "", base.type.count) if isinstance(base.type, Vector) else ()
        if len(lanes) != (own.count if isinstance(own, Vector) else 1) or min(lanes) < 0:
            raise self._unit.refusal("the lanes of a swizzle cannot be told", cursor)
        return s.Swizzle(own, base, lanes, origin=self._unit.origin(cursor))

    def _lane(self, vector: s.Expression, index: s.Expression, cursor: Cursor) -> s.Expression:
        assert isinstance(vector.type, Vector)
        if isinstance(index, s.Literal) and index.value in range(vector.type.count):
            return s.Swizzle(
                vector.type.element, vector, (int(index.value),), origin=self._unit.origin(cursor)
            )
        return self._through_pointer(vector, vector.type.element, index, cursor)

    def _through_pointer(
        self,
        place: s.Expression,
        own: Type,
        index: s.Expression | None,
        cursor: Cursor,
        volatile: bool = False,
    ) -> s.Expression:
        """`((own *)&place)[index]`."""
        root, origin = place, self._unit.origin(cursor)
        while isinstance(root, s.Member):
            root = root.base
        if isinstance(root, s.Name):
            pointer = Pointer(place.type, root.variable.space, root.variable.const, root.variable.volatile)
        elif isinstance(root, s.Element) and isinstance(root.pointer.type, Pointer):
            pointer = replace(root.pointer.type, target=place.type)
        elif volatile:
            return place
        else:
            raise self._unit.refusal("it picks a lane at run time from a vector that is not stored", cursor)
        address = s.Unary(pointer, "&", place, origin=origin)
        wanted = replace(pointer, target=own, volatile=pointer.volatile or volatile)
        return self.element(s.Cast(wanted, address, origin=origin), index, cursor)


def _lanes(name: str, count: int) -> tuple[int, ...]:
    """A vector of three has the halves of one of four."""
    lanes = tuple(range(count + count % 2))
    half = len(lanes) // 2
    halves = {"lo": lanes[:half], "hi": lanes[half:], "even": lanes[::2], "odd": lanes[1::2]}
    if name in halves:
        return halves[name]
    if name[:1] in ("s", "S"):
        return tuple("0123456789abcdef".find(digit) for digit in name[1:].lower())
    return tuple(max("xyzw".find(letter), "rgba".find(letter)) for letter in name)
