"""Settings that people write, as a tree that knows where each one stands."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from dataclasses import dataclass

from ..errors import PlanError
from .names import listing


@dataclass(frozen=True)
class Entry:
    """A text, a list or a mapping. Texts get their meaning from their reader, so `no` is not false."""

    where: str
    """Such as `rules.yaml, line 3`."""
    value: str | tuple[Entry, ...] | tuple[tuple[Entry, Entry], ...]
    is_mapping: bool = False

    def error(self, message: str) -> PlanError:
        return PlanError(f"{self.where}: {message}")

    def text(self, what: str) -> str:
        if not isinstance(self.value, str) or not self.value.strip():
            raise self.error(f"Expected {what}, but found {self}.")
        return self.value.strip()

    def items(self) -> tuple[Entry, ...]:
        """Those of a list. Anything else is a list of one."""
        if isinstance(self.value, str) or self.is_mapping:
            return (self,) if self.value != "" else ()
        return tuple(item for item in self.value if isinstance(item, Entry))

    def pairs(self, what: str) -> list[tuple[Entry, Entry]]:
        """Those of a mapping, or of a list of mappings, in order."""
        found = []
        for item in self.items():
            if not item.is_mapping:
                hint = " Put a space after the colon." if isinstance(item.value, str) else ""
                raise item.error(f"Expected {what}, but found {item}.{hint if ':' in str(item) else ''}")
            found += [pair for pair in item.value if isinstance(pair, tuple)]
        return found

    def named(self, what: str) -> dict[str, tuple[Entry, Entry]]:
        """The pairs by their keys in lower case."""
        found: dict[str, tuple[Entry, Entry]] = {}
        for key, value in self.pairs(what):
            name = key.text("a name").lower()
            if name in found:
                raise key.error(f"{key} is given twice; the first is at {found[name][0].where}. Keep one.")
            found[name] = key, value
        return found

    def fields(self, *known: str) -> dict[str, Entry]:
        """The values of a mapping that may have these keys. A space or a hyphen does for an underscore."""
        found = {}
        for name, (key, value) in self.named(f"the keys {', '.join(known)}").items():
            name = name.replace(" ", "_").replace("-", "_")
            if name not in known:
                raise key.error(f"There is no key {key} here. {suggestion(name, known, 'keys')}")
            if name in found:
                raise key.error(f"{key} is given twice. Keep one.")
            found[name] = value
        return found

    def __str__(self) -> str:
        if isinstance(self.value, str):
            return repr(self.value[:80]) if self.value.strip() else "nothing"
        return "a mapping" if self.is_mapping else "a list"


def suggestion(wrong: str, known: Iterable[str], plural: str) -> str:
    """The near matches, or else the choices."""
    names = list(dict.fromkeys(known))
    if near := difflib.get_close_matches(wrong[:200].lower(), names, cutoff=0.6):
        return f"Did you mean {listing(near)}?"
    return f"The {plural} are {listing(names, 12)}."


def from_data(where: str, data: object, depth: int = 3) -> Entry:
    """Of what JSON holds."""
    if isinstance(data, dict) and depth:
        pairs = ((Entry(where, key), from_data(where, value, depth - 1)) for key, value in data.items())
        return Entry(where, tuple(pairs), is_mapping=True)
    if isinstance(data, list) and depth:
        return Entry(where, tuple(from_data(where, item, depth - 1) for item in data))
    return Entry(where, str(data) if isinstance(data, str | int | float) else "")
