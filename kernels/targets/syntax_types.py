"""Types as OpenCL C, and the definitions of the structs among them."""

from __future__ import annotations

from ..frontends.opencl.syntax import Variable
from ..frontends.opencl.types import (
    Array,
    Field,
    Pointer,
    Scalar,
    Space,
    Special,
    Struct,
    Type,
    Vector,
    alignment_of,
)
from .syntax_names import identifier


class TypePrinter:
    def __init__(self) -> None:
        self.definitions: list[str] = []
        """Of the structs printed so far, each after those that it holds."""
        self.uses_double = False
        self._tags: dict[Struct, str] = {}
        self._fields: dict[Struct, dict[Field, str]] = {}

    def name(self, own: Type) -> str:
        return self.declaration(own, "")

    def variable(self, variable: Variable, name: str, restrict: bool = False) -> str:
        qualifiers = _qualifiers(variable.space, variable.const, variable.volatile)
        if restrict and isinstance(variable.type, Pointer):
            qualifiers += "restrict "
        text = self.declaration(variable.type, name, qualifiers)
        return f"{text} __attribute__((aligned({variable.alignment})))" if variable.alignment else text

    def declaration(self, own: Type, inner: str, qualifiers: str = "") -> str:
        """`qualifiers` are those of the thing that is declared, each with a space after it."""
        if isinstance(own, Array):
            inner = f"({inner})" if inner.startswith("*") else inner
            return self.declaration(own.element, f"{inner}[{own.length}]", qualifiers)
        if isinstance(own, Pointer):
            of_target = _qualifiers(own.space, own.const, own.volatile)
            return self.declaration(own.target, f"*{qualifiers}{inner}", of_target)
        return f"{qualifiers}{self._plain(own)} {inner}".rstrip()

    def field(self, struct: Struct, field: Field) -> str:
        self._plain(struct)
        return self._fields[struct][field]

    def _plain(self, own: Scalar | Vector | Struct | Special) -> str:
        if isinstance(own, Scalar):
            self.uses_double |= own.name == "double"
            return own.name
        if isinstance(own, Vector):
            return f"{self._plain(own.element)}{own.count}"
        if isinstance(own, Special):
            return f"__{own.access} {own.name}" if own.access else own.name
        if own not in self._tags:
            self._define(own)
        return f"{'union' if own.is_union else 'struct'} {self._tags[own]}"

    def _define(self, struct: Struct) -> None:
        self._tags[struct] = identifier(struct.name, list(self._tags.values()))
        names = self._fields[struct] = {}
        for field in struct.fields:
            others = {each.name for each in struct.fields if each != field}
            names[field] = identifier(field.name, others, list(names.values()))
        is_natural = _is_natural(struct)
        lines, end = [], 0
        for field in struct.fields:
            if field.offset > end and not is_natural:
                lines.append(
                    f"char {identifier(f'padding_{end}', list(names.values()))}[{field.offset - end}]"
                )
            lines.append(self.declaration(field.type, names[field]))
            end = max(end, field.offset + field.type.size)
        if _rounded(end, struct.alignment) < struct.size:
            size = struct.size if struct.is_union else struct.size - end
            lines.append(f"char {identifier(f'padding_{end}', list(names.values()))}[{size}]")
        layout = "" if is_natural else f" __attribute__((packed, aligned({struct.alignment})))"
        body = "".join(f"    {line};\n" for line in lines)
        self.definitions.append(f"{self._plain(struct)} {{\n{body}}}{layout};\n")


def _qualifiers(space: Space, const: bool, volatile: bool) -> str:
    where = "" if space == "private" else f"__{space} "
    return where + "const " * (const and space != "constant") + "volatile " * volatile


def _rounded(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment


def _is_natural(struct: Struct) -> bool:
    """Whether C lays it out so without being told."""
    end = 0
    for field in struct.fields:
        if field.offset != (0 if struct.is_union else _rounded(end, alignment_of(field.type))):
            return False
        end = max(end, field.offset + field.type.size)
    alignment = max((alignment_of(field.type) for field in struct.fields), default=1)
    return (struct.alignment, struct.size) == (alignment, _rounded(end, alignment))
