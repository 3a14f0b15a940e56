"""The library of OpenCL C helpers in this folder's `.cl` files, instantiated by dtype and width.

A file is a list of definitions, each under a header that says where it applies:

    //: name  f32 f64x8  cpu  vector

A type is a dtype kind (`i`, `u`, `f`), a kind with its bits, or those with a width. `cpu` or `nvidia` ties
the definition to that target, and `scalar` or `vector` to those widths. Of those that apply, one for the
target comes first, then the most specific type. float16 shares float32's helpers, unless one is for `f16`.

A call to `name` goes to the helper for the caller's own dtype and width, or to the OpenCL built-in when none
applies; `builtin_name` is always the built-in, and `each_lane(name, x)` applies it lane by lane.
`placeholders` lists what `$` stands for.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources
from string import Template

from ..graph.node import DType
from .math_constants import float_constants
from .spelling_types import integer_type, lanes, literal, register_dtype, register_type, wrapping_type

_CALL_OR_COMMENT = re.compile(r"//.*|\b([a-z]\w*)\(")
_EACH_LANE = re.compile(r"each_lane\((\w+), (\w+)\)")
_HEADER = re.compile(r"^//: (\w+) +(.+)\n", re.MULTILINE)
_CONDITIONS = frozenset({"cpu", "nvidia", "scalar", "vector"})


@dataclass(frozen=True)
class _Definition:
    types: frozenset[str]
    conditions: frozenset[str]
    text: str


@functools.cache
def _library() -> Mapping[str, list[_Definition]]:
    library: dict[str, list[_Definition]] = {}
    for file in sorted(resources.files(__package__).iterdir(), key=lambda file: file.name):
        if not file.name.endswith(".cl"):
            continue
        _, *parts = _HEADER.split(file.read_text(encoding="utf-8"))
        for name, header, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            tags = frozenset(header.split())
            definition = _Definition(tags - _CONDITIONS, tags & _CONDITIONS, text.strip())
            library.setdefault(name, []).append(definition)
    return library


@functools.cache
def placeholders(dtype: DType, width: int) -> Mapping[str, str]:
    """What each `$name` stands for, in helpers and in the table of operations."""
    held = register_dtype(dtype)
    vector = register_type(held, width)
    names = {
        "T": vector,
        "E": register_type(held, 1),  # one element
        "S": integer_type(held.itemsize, width, signed=True),  # also the type of a comparison of vectors
        "U": integer_type(held.itemsize, width, signed=False),
        "UE": integer_type(held.itemsize, 1, signed=False),
        "W": wrapping_type(held, width),
        "N": lanes(width),
        "WIDTH": str(width),
        "BITS": str(8 * held.itemsize),
        "F": "f" if held.itemsize == 4 else "",
    }
    for name, value in (("zero", 0), ("one", 1)):
        names[name] = literal(value, held) if width == 1 else f"({vector})({literal(value, held)})"
    return names | float_constants(held) if held.kind == "f" else names


def _type_tag(dtype: DType) -> str:
    return f"{dtype.kind}{8 * dtype.itemsize}"


class Helpers:
    """The helpers that one source has used, each after those that it calls."""

    def __init__(self, target: str) -> None:
        self._target = target
        self._sources: dict[str, str] = {}

    def expand(self, template: str, dtype: DType, width: int, **operands: str) -> str:
        """Fills in a template and binds its calls. The operands are C already, and go in untouched."""

        def bind(call: re.Match[str]) -> str:
            return call[0] if call[1] is None else f"{self.function(call[1], dtype, width)}("

        def by_lanes(call: re.Match[str]) -> str:
            return f"($T)({', '.join(f'{call[1]}({call[2]}.s{i:x})' for i in range(width))})"

        bound = _EACH_LANE.sub(by_lanes, _CALL_OR_COMMENT.sub(bind, template))
        return Template(bound).substitute(placeholders(dtype, width), **operands)

    def function(self, name: str, dtype: DType, width: int) -> str:
        """The name by which to call a helper, or a built-in if there is none."""
        definition = self._find(name, dtype, width)
        if definition is None:
            return name.removeprefix("builtin_")
        if _type_tag(dtype) not in definition.types:
            dtype = register_dtype(dtype)
        instance = f"fk_{name}_{_type_tag(dtype)}" + (f"x{width}" if width > 1 else "")
        if instance not in self._sources:
            self._sources[instance] = ""  # the definition names itself
            source = self.expand(definition.text, dtype, width, inline=self._inline)
            del self._sources[instance]  # and goes after the helpers that it has just pulled in
            self._sources[instance] = source
        return instance

    def source(self) -> str:
        """Guarded, so that the sources of several kernels can be joined into one program."""
        return "".join(
            f"#ifndef {name.upper()}\n#define {name.upper()}\n{source}\n#endif\n\n"
            for name, source in self._sources.items()
        )

    @property
    def _inline(self) -> str:
        return "static inline __attribute__((always_inline))" if self._target == "cpu" else "static inline"

    def _find(self, name: str, dtype: DType, width: int) -> _Definition | None:
        holding = {"scalar" if width == 1 else "vector", self._target}
        held = _type_tag(register_dtype(dtype))
        tags = list(dict.fromkeys([dtype.kind, held, f"{held}x{width}", _type_tag(dtype)]))
        fitting = [
            ((self._target in found.conditions, precision), found)
            for found in _library().get(name, ())
            for precision, tag in enumerate(tags)
            if tag in found.types and found.conditions <= holding
        ]
        return max(fitting, key=lambda pair: pair[0])[1] if fitting else None
