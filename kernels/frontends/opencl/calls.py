"""One launch of a kernel, as plain data."""

from __future__ import annotations

import hashlib
import math
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

Triple: TypeAlias = tuple[int, int, int]


@dataclass(frozen=True)
class Code:
    """A program, with all that its build depended on."""

    source: str
    options: tuple[str, ...] = ()
    """Paths in them are absolute."""
    headers: tuple[tuple[str, str], ...] = ()
    """The absolute path and the text of each file that it includes."""
    macros: tuple[tuple[str, str], ...] = ()
    """What the driver that it was written for predefines."""
    binary: bytes | None = None
    """Set when there is no source. It runs only on the device that it was built for."""
    label: str = "<program>"
    """What messages call the source."""
    doubt: str = ""
    """Why it is not known what the driver read, if it is not. `headers` then has all that it may have."""

    @cached_property
    def digest(self) -> str:
        """Of what the user wrote, so that it is the same on another machine."""
        definitions = [option for option in self.options if not option.startswith("-I")]
        parts = (self.source, definitions, [text for _, text in self.headers], self.binary)
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Range:
    """The work-items of a launch. Dimensions that are not used have size 1."""

    size: Triple
    local: Triple | None = None
    """None leaves it to the driver."""
    offset: Triple = (0, 0, 0)
    dimensions: int = 1

    @property
    def items(self) -> int:
        return math.prod(self.size)


@dataclass(frozen=True)
class MemoryArgument:
    """An image, or a stretch of a buffer. Arguments that overlap have the same operand."""

    operand: int
    """Its place among the inputs of the node."""
    offset: int
    nbytes: int


@dataclass(frozen=True)
class ValueArgument:
    """A number, a vector or a struct."""

    operand: int | None
    """The place of the host node that gives it at each call, or None if it is always `example`."""
    example: bytes


@dataclass(frozen=True)
class LocalArgument:
    nbytes: int


@dataclass(frozen=True)
class SamplerArgument:
    normalized: bool
    addressing: int
    filter: int


Argument: TypeAlias = MemoryArgument | ValueArgument | LocalArgument | SamplerArgument | None
"""None is a null pointer."""


@dataclass(frozen=True)
class Call:
    code: Code
    kernel: str
    range: Range
    arguments: tuple[Argument, ...]
