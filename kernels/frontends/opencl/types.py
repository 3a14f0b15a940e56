"""The types of OpenCL C on a 64-bit device. Typedefs and enums are resolved; equal types compare equal."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from ...graph.node import DType

Space: TypeAlias = Literal["private", "global", "local", "constant", "generic"]

DTYPES: dict[str, DType] = {
    name: np.dtype(code)
    for name, code in {
        **{"bool": "?", "char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2"},
        **{"int": "i4", "uint": "u4", "long": "i8", "ulong": "u8"},
        **{"half": "f2", "float": "f4", "double": "f8"},
    }.items()
}


@dataclass(frozen=True)
class Scalar:
    name: str
    """A key of `DTYPES`."""

    @property
    def dtype(self) -> DType:
        return DTYPES[self.name]

    @property
    def size(self) -> int:
        return self.dtype.itemsize


@dataclass(frozen=True)
class Vector:
    element: Scalar
    count: int

    @property
    def size(self) -> int:
        return self.element.size * (4 if self.count == 3 else self.count)


@dataclass(frozen=True)
class Pointer:
    target: Type
    space: Space
    const: bool = False
    """Of the target, as is `volatile`."""
    volatile: bool = False
    size = 8


@dataclass(frozen=True)
class Array:
    element: Type
    length: int

    @property
    def size(self) -> int:
        return self.element.size * self.length


@dataclass(frozen=True)
class Field:
    name: str
    type: Type
    offset: int


@dataclass(frozen=True)
class Struct:
    name: str
    """Only a hint for the reader: two programs may give it to different types."""
    fields: tuple[Field, ...]
    size: int
    alignment: int
    is_union: bool = False


@dataclass(frozen=True)
class Special:
    """`void`, `sampler_t`, `event_t`, or an image type such as `image2d_t`."""

    name: str
    access: str = ""
    """Of an image: `read_only`, `write_only` or `read_write`."""
    size = 1

    @property
    def is_image(self) -> bool:
        return self.name.startswith("image")


Type: TypeAlias = Scalar | Vector | Pointer | Array | Struct | Special

VOID = Special("void")
BOOL, INT, UINT, LONG, ULONG = map(Scalar, ("bool", "int", "uint", "long", "ulong"))


def alignment_of(own: Type) -> int:
    if isinstance(own, Array):
        return alignment_of(own.element)
    return own.alignment if isinstance(own, Struct) else own.size


def scalar_of(dtype: DType) -> Scalar:
    return Scalar(next(name for name, own in DTYPES.items() if own == dtype))
