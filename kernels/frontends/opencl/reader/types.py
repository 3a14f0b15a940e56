"""Clang's types as ours."""

from __future__ import annotations

from typing import Any

from ..lexing import words_of
from ..syntax import Variable
from ..types import VOID, Array, Field, Pointer, Scalar, Space, Special, Struct, Type, Vector
from .cursors import Cursor
from .details import is_named
from .libclang import COLLECT_FIELDS, api, text_of
from .units import Unit

_SCALARS = {3: "bool", 4: "uchar", 5: "uchar", 8: "ushort", 9: "uint", 10: "ulong", 13: "char", 14: "char"}
_SCALARS |= {16: "short", 17: "int", 18: "long", 21: "float", 22: "double", 31: "half"}
_VOID, _POINTER, _RECORD, _ENUM, _ARRAY, _OPEN_ARRAY, _VECTOR = 2, 101, 105, 106, 112, 114, 176
_IMAGES_SAMPLER_AND_EVENT = range(121, 159)
_UNION = 3
_SPACES: dict[int, Space] = {0: "private", 1: "global", 2: "local", 3: "constant", 4: "private", 5: "generic"}
_MAX_ALIGNMENT = 128
_MAX_FIELDS = 10_000
"""Of a struct and those within it. Comparing types visits each, and each level can double them."""


class Types:
    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        self._known: dict[int, Type] = {}
        self._open: set[int] = set()
        self._field_counts: dict[int, int] = {}
        """By the `id` of a struct."""
        self.anonymous: set[Field] = set()
        """The fields that the user left without a name."""

    def of(self, raw: Any, where: Cursor) -> Type:
        if raw.identity not in self._known:
            self._known[raw.identity] = self._converted(api().getCanonicalType(raw), where)
        return self._known[raw.identity]

    def of_value(self, cursor: Cursor) -> Type:
        """libclang gives a parameter `float a[4]`, and all that is computed from it, the type of an array."""
        raw = api().getCanonicalType(cursor.type)
        if raw.kind in (_ARRAY, _OPEN_ARRAY):
            return self._pointer(self.of(api().getElementType(raw), cursor), raw, cursor)
        return self.of(raw, cursor)

    def parameter(self, cursor: Cursor, number: int) -> Variable:
        raw = api().getCanonicalType(cursor.type)
        qualifiers = (False, False) if raw.kind in (_ARRAY, _OPEN_ARRAY) else _qualifiers(raw)
        return Variable(cursor.name or f"unused_{number}", self.of_value(cursor), "private", *qualifiers)

    def variable(self, cursor: Cursor) -> Variable:
        raw = api().getCanonicalType(cursor.type)
        own, space = self.of(raw, cursor), self._space(raw, cursor)
        return Variable(cursor.name, own, space, *_qualifiers(raw), self._alignment(cursor))

    def check_alignment(self, cursor: Cursor, of_target: bool = False) -> None:
        """A typedef can lower the alignment of what a pointer points to, which our types cannot say."""
        raw = api().getPointeeType(cursor.type) if of_target else cursor.type
        if api().Type_getAlignOf(raw) < api().Type_getAlignOf(api().getCanonicalType(raw)):
            raise self._unit.refusal("it uses a type with a lowered alignment", cursor)

    def _alignment(self, cursor: Cursor) -> int | None:
        natural = api().Type_getAlignOf(api().getCanonicalType(cursor.type))
        wanted = [api().Type_getAlignOf(cursor.type)]
        words = words_of(cursor.printed()) if api().Cursor_hasAttrs(cursor.raw) else []
        for at, word in enumerate(words):
            if word == "cleanup" and words[at - 1] == "(":
                raise self._unit.refusal("it uses the attribute `cleanup`", cursor)
            if word == "_Alignas" or (word == "aligned" and words[at - 1] == "("):
                # An alignment that is not a plain number gets that of the largest type.
                is_plain = words[at + 1] == "(" and words[at + 2].isdigit() and words[at + 3] == ")"
                wanted.append(int(words[at + 2]) if is_plain else _MAX_ALIGNMENT)
        return max(wanted) if max(wanted) > natural else None

    def _converted(self, raw: Any, where: Cursor) -> Type:
        kind = raw.kind
        if kind in _SCALARS:
            return Scalar(_SCALARS[kind])
        if kind == _VOID:
            return VOID
        if kind == _POINTER:
            target = api().getPointeeType(raw)
            return self._pointer(self.of(target, where), target, where)
        if kind == _ENUM:
            return self.of(api().getEnumDeclIntegerType(api().getTypeDeclaration(raw)), where)
        if kind == _RECORD:
            return self._struct(raw, where)
        if kind in (_ARRAY, _VECTOR):
            element, count = self.of(api().getElementType(raw), where), api().getNumElements(raw)
            if kind == _ARRAY:
                return Array(element, count)
            if isinstance(element, Scalar) and count in (2, 3, 4, 8, 16):
                return Vector(element, count)
        spelling = text_of(api().getTypeSpelling(api().getUnqualifiedType(raw)))
        if kind in _IMAGES_SAMPLER_AND_EVENT:
            *access, name = spelling.split()
            return Special(name, access[-1].removeprefix("__") if name.startswith("image") else "")
        raise self._unit.refusal(f"it uses the type `{spelling}`", where)

    def _pointer(self, target: Type, raw_target: Any, where: Cursor) -> Pointer:
        return Pointer(target, self._space(raw_target, where), *_qualifiers(raw_target))

    def _space(self, raw: Any, where: Cursor) -> Space:
        space = _SPACES.get(api().getAddressSpace(raw))
        if space is None:
            raise self._unit.refusal("it uses an address space that OpenCL C does not have", where)
        return space

    def _struct(self, raw: Any, where: Cursor) -> Struct:
        declaration = Cursor(api().getTypeDeclaration(raw))
        name = declaration.name if is_named(declaration) else "unnamed"
        size, alignment = api().Type_getSizeOf(raw), api().Type_getAlignOf(raw)
        if size <= 0 or declaration.identity in self._open:
            raise self._unit.refusal(f"the struct `{name}` is empty, undefined or points to itself", where)
        members: list[Any] = []
        api().Type_visitFields(raw, COLLECT_FIELDS, members)
        cursors = [Cursor(member) for member in members]
        self._open.add(declaration.identity)
        try:
            fields = tuple(self._field(cursor, number, where) for number, cursor in enumerate(cursors))
        finally:
            self._open.remove(declaration.identity)
        if (count := sum(1 + self._fields_within(field.type) for field in fields)) > _MAX_FIELDS:
            raise self._unit.refusal(f"the struct `{name}` nests more than {_MAX_FIELDS:,} fields", where)
        struct = Struct(name, fields, size, alignment, declaration.kind == _UNION)
        self._field_counts[id(struct)] = count
        return struct

    def _fields_within(self, kind: Type) -> int:
        while isinstance(kind, Array | Pointer):
            kind = kind.element if isinstance(kind, Array) else kind.target
        return self._field_counts.get(id(kind), 0)

    def _field(self, cursor: Cursor, number: int, where: Cursor) -> Field:
        if api().Cursor_isBitField(cursor.raw):
            raise self._unit.refusal("it uses a bit-field", cursor)
        name = cursor.name if is_named(cursor) else f"anonymous_{number}"
        field = Field(name, self.of(cursor.type, where), api().Cursor_getOffsetOfField(cursor.raw) // 8)
        if not is_named(cursor):
            self.anonymous.add(field)
        return field

    def path(self, struct: Struct, name: str) -> list[Field]:
        """The fields that lead to a member, through anonymous structs and unions. Empty if there is none."""
        for field in struct.fields:
            if field in self.anonymous and isinstance(field.type, Struct):
                if rest := self.path(field.type, name):
                    return [field, *rest]
            elif field.name == name:
                return [field]
        return []


def _qualifiers(raw: Any) -> tuple[bool, bool]:
    return bool(api().isConstQualifiedType(raw)), bool(api().isVolatileQualifiedType(raw))


def is_volatile(cursor: Cursor) -> bool:
    return _qualifiers(api().getCanonicalType(cursor.type))[1]


def is_const(cursor: Cursor) -> bool:
    return _qualifiers(api().getCanonicalType(cursor.type))[0]
