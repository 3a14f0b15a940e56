"""What an expression or a variable holds while a kernel runs on symbols."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias, TypeGuard

from ..syntax import Variable
from ..types import DTYPES, Array, Pointer, Scalar, Struct, Type, Vector
from .formulas import TRUE, ZERO, Condition, Term

Base: TypeAlias = int | Variable | None
"""A memory argument, by its place; a variable; or nothing, for the null pointer."""


@dataclass(frozen=True, eq=False)
class Unknown:
    """A value that is not followed, such as a float. One object stands for one value."""

    varies: bool


@dataclass(frozen=True)
class Address:
    bases: Mapping[Base, Condition]
    """What it may point into, and when."""
    offset: Term = ZERO
    """In bytes."""

    @property
    def varies(self) -> bool:
        return self.offset.varies or any(when.varies for when in self.bases.values())

    def __add__(self, nbytes: Term | int) -> Address:
        return Address(self.bases, self.offset + nbytes)


Leaf: TypeAlias = Term | Address | Unknown
Value: TypeAlias = Leaf | tuple[Leaf, ...]
"""A vector, a struct or an array is the tuple of its `leaves`, or else unknown as a whole."""

UNDEFINED = Unknown(True)
"""What a variable holds before it is set. A valid kernel does not read it, so it may stand for anything."""
NULL = Address({None: TRUE})

_MAX_LEAVES = 4096
_MAX_PRIVATE_LEAVES = 64
LIMITS: dict[str, tuple[int, int]] = {"bool": (0, 1)} | {
    name: (-(1 << 8 * dtype.itemsize - 1), (1 << 8 * dtype.itemsize - 1) - 1)
    if dtype.kind == "i"
    else (0, (1 << 8 * dtype.itemsize) - 1)
    for name, dtype in DTYPES.items()
    if dtype.kind in "iu"
}


def is_integer(kind: Type) -> TypeGuard[Scalar]:
    return isinstance(kind, Scalar) and kind.name in LIMITS


def element_of(kind: Type) -> Type:
    return kind.element if isinstance(kind, Vector) else kind


def lanes_of(kind: Type) -> int:
    return kind.count if isinstance(kind, Vector) else 1


def is_float(kind: Type) -> bool:
    """Also of a vector."""
    element = element_of(kind)
    return isinstance(element, Scalar) and element.name not in LIMITS


def is_aggregate(kind: Type) -> bool:
    return isinstance(kind, Vector | Array | Struct)


def is_followed(kind: Type) -> bool:
    """Whether values of a type can have a part in an address."""
    return bool(leaves(kind)) if is_aggregate(kind) else isinstance(kind, Pointer) or is_integer(kind)


@lru_cache(maxsize=1024)
def leaves(kind: Type) -> tuple[tuple[int, Type], ...]:
    """The offset and type of each part of a type; or nothing, if no part is an integer or a pointer.

    A part that has no leaves of its own, such as a float, a union or a very long array, is one leaf.
    """
    if isinstance(kind, Vector | Array):
        inner, count = leaves(kind.element), kind.count if isinstance(kind, Vector) else kind.length
        if not inner or len(inner) * count > _MAX_LEAVES:
            return ()
        return tuple((n * kind.element.size + at, leaf) for n in range(count) for at, leaf in inner)
    if isinstance(kind, Struct):
        if kind.is_union or not any(leaves(field.type) for field in kind.fields):
            return ()
        return tuple((field.offset + at, leaf) for field in kind.fields for at, leaf in parts_of(field.type))
    return ((0, kind),) if isinstance(kind, Pointer) or is_integer(kind) else ()


def parts_of(kind: Type) -> tuple[tuple[int, Type], ...]:
    return leaves(kind) or ((0, kind),)


def layout_of(variable: Variable) -> tuple[tuple[int, Type], ...]:
    """The parts in which a private variable is followed. A long array is one part, and unknown."""
    parts = parts_of(variable.type)
    return parts if len(parts) <= _MAX_PRIVATE_LEAVES else ((0, variable.type),)


def spread(value: Value, count: int) -> tuple[Leaf, ...]:
    return value if isinstance(value, tuple) else (value,) * count


def gathered(parts: tuple[Leaf, ...], kind: Type) -> Value:
    """The value of a type from those of its `parts_of`."""
    return parts if is_aggregate(kind) and len(parts) == len(leaves(kind)) else parts[0]


def varies(*values: Value) -> bool:
    return any(varies(*value) if isinstance(value, tuple) else value.varies for value in values)


def points_to_argument(value: Value) -> bool:
    return any(
        isinstance(leaf, Address) and any(isinstance(base, int) for base in leaf.bases)
        for leaf in spread(value, 1)
    )
