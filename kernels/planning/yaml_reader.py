"""From YAML to entries, within limits. Nothing is constructed, so a file cannot run code."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import Any

import yaml

from ..errors import PlanError
from .entries import Entry

MAX_BYTES = 256 << 10
MAX_DEPTH = 16
MAX_VALUES = 20_000
"""An alias counts for all that it stands for."""

_ALIAS = re.compile(r"\*([\w-]+)(?=[\s,\]}\0])")


def read(content: str | bytes, source: str) -> Entry:
    if len(content) > MAX_BYTES:
        raise PlanError(f"{source} is larger than {MAX_BYTES >> 10} KB, the limit for placement rules.")
    if not isinstance(content, str):
        content = content.decode(json.detect_encoding(content), errors="replace")
    text = content.lstrip("\ufeff").replace("\xa0", " ").expandtabs(4)
    try:
        return _Reader(text, source).document()
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise PlanError(f"{source}, line {line}: This is not text: it holds a control character.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        context = f", {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
        raise PlanError(f"{source}, line {line}: This is not valid YAML: {error.problem}{context}.") from None
    except PlanError:
        raise
    except (ValueError, OverflowError):
        raise PlanError(f"{source} is not valid YAML: a number or an escape is out of range.") from None


class _Reader(yaml.BaseLoader):
    get_event: Callable[[], Any]

    def __init__(self, text: str, source: str) -> None:
        super().__init__(text)
        self._source, self._count = source, 0
        self._anchor_names: set[str] = set()
        self._anchored: dict[str, tuple[Entry, int]] = {}

    def fetch_anchor(self) -> None:
        super().fetch_anchor()
        self._anchor_names.add(self.tokens[-1].value)

    def fetch_alias(self) -> None:
        """An unquoted `*` begins a pattern, unless an anchor has that name."""
        found = _ALIAS.match(self.prefix(200))
        if found and found[1] in self._anchor_names:
            super().fetch_alias()
        else:
            self.fetch_plain()

    def fetch_flow_collection_start(self, token: type) -> None:
        """The scanner looks ahead, in quadratic time, before the parser sees the depth."""
        if self.flow_level >= MAX_DEPTH:
            raise self._too_deep(self.line)
        super().fetch_flow_collection_start(token)

    def document(self) -> Entry:
        found = None
        while not self.check_event(yaml.StreamEndEvent):
            if isinstance(self.get_event(), yaml.DocumentStartEvent) and (entry := self._entry(0)).value:
                if found:
                    raise entry.error("A second YAML document begins here. Join the two.")
                found = entry
        return found or Entry(self._where(0), "")

    def _where(self, line: int) -> str:
        return f"{self._source}, line {line + 1}"

    def _too_deep(self, line: int) -> PlanError:
        return PlanError(f"{self._where(line)}: This is nested more than {MAX_DEPTH} deep.")

    def _entry(self, depth: int) -> Entry:
        event, before = self.get_event(), self._count
        where = self._where(event.start_mark.line)
        if depth > MAX_DEPTH:
            raise self._too_deep(event.start_mark.line)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchored:
                raise PlanError(f"{where}: *{event.anchor} stands for what holds it.")
            entry, size = self._anchored[event.anchor]
            self._spend(size, where)
            return entry
        self._spend(1, where)
        if event.tag is not None and event.tag not in ("tag:yaml.org,2002:" + t for t in _PLAIN_TAGS):
            raise PlanError(f"{where}: Tags such as {event.tag!r} are not read. Quote it, or leave it out.")
        if isinstance(event, yaml.ScalarEvent):
            is_null = not event.style and event.value in ("~", "null")
            entry = Entry(where, "" if is_null else event.value)
        else:
            items = []
            while not self.check_event(yaml.CollectionEndEvent):
                items.append(self._entry(depth + 1))
            self.get_event()
            is_mapping = isinstance(event, yaml.MappingStartEvent)
            entry = Entry(where, _merged(items) if is_mapping else tuple(items), is_mapping)
        if event.anchor:
            self._anchored[event.anchor] = entry, self._count - before
        return entry

    def _spend(self, values: int, where: str) -> None:
        self._count += values
        if self._count > MAX_VALUES:
            raise PlanError(f"{where}: The file has more than {MAX_VALUES:,} values, aliases included.")


_PLAIN_TAGS = ("str", "int", "float", "seq", "map", "omap")


def _merged(items: list[Entry]) -> tuple[tuple[Entry, Entry], ...]:
    """A mapping's pairs. `<<` adds, in its place, those of other mappings whose keys it lacks."""
    pairs = list(zip(items[::2], items[1::2], strict=True))
    taken, found = {str(key).lower() for key, _ in pairs}, []
    for key, value in pairs:
        if key.value != "<<":
            found.append((key, value))
            continue
        for pair in value.pairs("a mapping to merge"):
            if (name := str(pair[0]).lower()) not in taken:
                taken.add(name)
                found.append(pair)
    return tuple(found)
