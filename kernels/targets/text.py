"""A kernel's text as it is written: indented lines, with identifiers left open until the end."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

_PLACEHOLDER = re.compile(r"`(\d+)`")


class Text:
    """Identifiers get users' names for reading, and numbers for building.

    So groups that differ only in their names share a build, and no user's text reaches a compiler.
    """

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._depth = 1
        self._numbers: dict[Hashable, int] = {}
        self._readable: list[str] = []
        self._taken: Counter[str] = Counter()

    def name(self, thing: Hashable, node: str, role: str = "") -> str:
        """The identifier of a thing, which is named after a node and its role for that node."""
        if thing not in self._numbers:
            stem = identifier(node) + (f"_{role}" if role else "")
            self._taken[stem] += 1
            self._numbers[thing] = len(self._readable)
            self._readable.append(stem if self._taken[stem] == 1 else f"{stem}__{self._taken[stem]}")
        return f"`{self._numbers[thing]}`"

    def line(self, text: str) -> None:
        self.lines.append("    " * self._depth + text)

    @contextmanager
    def block(self, head: str = "") -> Iterator[None]:
        if head.startswith("else"):
            self.lines[-1] += f" {head} {{"
        else:
            self.line(f"{head} {{".lstrip())
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}")

    def readable(self, text: str) -> str:
        return _PLACEHOLDER.sub(lambda match: self._readable[int(match[1])], text)

    def anonymous(self, text: str) -> str:
        return _PLACEHOLDER.sub(r"v\1", text)


def identifier(node: str) -> str:
    """A node's name in C. Lower case keeps it clear of macros; its number or a role, of keywords."""
    words = re.findall("[A-Za-z0-9]+", node)
    text = "_".join(word if len(word) == 1 else word.lower() for word in words)[-48:]
    return text if text[:1].isalpha() and not text.startswith(("cl_", "fk_")) else f"n{text}"
