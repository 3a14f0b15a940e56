"""A file of placement rules. The format is described in docs/formats.md."""

from __future__ import annotations

import difflib
import os
import re
import reprlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from ..errors import DeviceError, PlanError
from ..graph.device import DeviceSpec
from .described import KINDS, describe
from .entries import Entry
from .names import listing

VERSION = 1
_ID = re.compile(rf"({'|'.join(KINDS)})(:\d+(\.\d+)?)?")
_RULE = "a rule such as `encoder/*: gpu`"
_MAX_ALIAS_DEPTH = 16
_MAX_NAMES = 256
"""Each name that is not here is compared with all the others, to find slips."""

Find = Callable[[str], DeviceSpec]


@dataclass(frozen=True)
class Rule:
    pattern: Entry
    device: Entry


@dataclass(frozen=True, repr=False)
class Rules:
    """Ordered rules from pattern to device, for `Plan.place_by`. They depend on no graph and no machine."""

    source: str
    devices: Mapping[str, DeviceSpec]
    """The devices that the file describes, by name."""
    aliases: Mapping[str, tuple[Entry, ...]]
    rules: tuple[Rule, ...]

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Rules:
        from .yaml_reader import MAX_BYTES

        if not isinstance(path, str | os.PathLike) or not set(str(path)).isdisjoint("\0\n"):
            raise PlanError(
                f"Rules are named by a path, not by {reprlib.repr(path)}. fk.Rules.from_yaml takes text."
            )
        try:
            with open(path, "rb") as file:
                content = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise PlanError(f"Cannot read the rules {os.fspath(path)}: {error.strerror}.") from error
        return cls.from_yaml(content, os.fspath(path))

    @classmethod
    def from_yaml(cls, content: str | bytes, source: str = "rules") -> Rules:
        """From text, or a file's bytes. Errors call it `source`."""
        from .yaml_reader import read

        if not isinstance(content, str | bytes | bytearray):
            raise PlanError(
                f"Rules are read from YAML text, not from {reprlib.repr(content)}. Rules.load takes a path."
            )
        document = read(content, source)
        _require_version(document)
        parts = document.fields("version", "rules", "aliases", "devices")
        nothing = Entry(document.where, "")
        entries = parts.get("devices", nothing).named("a device's name, and its description under it")
        devices = {device.id: device for device in (describe(*pair) for pair in entries.values())}
        aliases = {}
        for name, (key, value) in parts.get("aliases", nothing).named("`name: [device, ...]`").items():
            if name in entries:
                raise key.error(f"{key} names both an alias and a described device.")
            aliases[name] = _choices(value)
        rules = tuple(rule for item in parts.get("rules", nothing).items() for rule in _rules(item))
        if not rules and not devices:
            raise document.error(f"There are no rules. Under `rules:`, put {_RULE} on each line.")
        lists = (*aliases.values(), *(rule.device.items() for rule in rules))
        used = {item.text("a device").lower() for items in lists for item in items}
        if len(used.union(entries, aliases)) > _MAX_NAMES:
            raise PlanError(f"{source} names more than {_MAX_NAMES} devices and aliases, which is the limit.")
        return cls(source, devices, aliases, rules)

    def __repr__(self) -> str:
        return f"<Rules of {self.source}: rules={len(self.rules)}, described={listing(list(self.devices))}>"


def _require_version(document: Entry) -> None:
    """Before the keys are checked, since a later version may have others."""
    _, entry = document.named("the keys version, rules, aliases, devices").get("version", (None, None))
    if entry and not re.fullmatch(rf"v?{VERSION}(\.0+)?", entry.text("a version").lower()):
        raise entry.error(f"The version is {entry}, and this release reads {VERSION}.")


def _choices(entry: Entry) -> tuple[Entry, ...]:
    """One device, or several of which the first that is present counts."""
    for item in entry.items() or (entry,):
        item.text("a device")
    return entry.items()


def _rules(item: Entry) -> Iterator[Rule]:
    pairs = item.pairs(_RULE)
    if any(str(key.value).lower() in ("match", "pattern", "device") for key, _ in pairs):
        given = item.fields("match", "pattern", "device")
        if len(given) != 2 or "device" not in given:
            raise item.error("This form of rule has the two keys `match` and `device`.")
        pairs = [(given.get("match") or given["pattern"], given["device"])]
    for patterns, device in pairs:
        _choices(device)
        for pattern in patterns.items() or (patterns,):
            pattern.text("a pattern")
            yield Rule(pattern, device)


class Lookup:
    """What a file's names for devices mean on this machine."""

    def __init__(self, rules: Rules, known: Sequence[DeviceSpec], find: Find) -> None:
        """`known` are the machine's devices, and described ones that the file need not describe again."""
        self._aliases, self._find = rules.aliases, find
        self._present = [device for device in known if not device.is_described]
        described = (device for device in (*known, *rules.devices.values()) if device.is_described)
        self._described = {device.id.lower(): device for device in described}
        self._words = list(dict.fromkeys([*self._aliases, *self._described, *KINDS]))
        self._meanings: dict[str, DeviceSpec | None] = {}
        self._absent: set[str] = set()

    def check_aliases(self) -> None:
        for name in self._aliases:
            self._alias(name, ())

    def device(self, entry: Entry) -> DeviceSpec:
        if device := self._first(entry.items(), ()):
            return device
        names = [item.text("a device") for item in entry.items()]
        if len(names) == 1 and (choices := self._aliases.get(names[0].lower())):
            problem = f"No device of the alias {entry} is here: {listing([str(each) for each in choices])}."
        else:
            problem = f"No device matches {listing([repr(name) for name in names])}."
        raise entry.error(f"{problem} {self._hint(names[0])}")

    def _first(self, choices: Sequence[Entry], within: tuple[str, ...]) -> DeviceSpec | None:
        """All are looked at, so that a misspelling shows on every machine."""
        found = [self._device(choice, within) for choice in choices]
        return next(filter(None, found), None)

    def _alias(self, name: str, within: tuple[str, ...]) -> DeviceSpec | None:
        if name not in self._meanings:
            self._meanings[name] = self._first(self._aliases[name], (*within, name))
        return self._meanings[name]

    def _device(self, entry: Entry, within: tuple[str, ...]) -> DeviceSpec | None:
        name = entry.text("a device").lower()
        if name in self._aliases and within[-1:] != (name,):  # In `gpu: [gpu, cpu]`, it is the real one.
            if name in within or len(within) >= _MAX_ALIAS_DEPTH:
                raise entry.error(f"The aliases {listing(within)} lead to each other, or too far.")
            return self._alias(name, within)
        if name in self._described:
            return self._described[name]
        if re.fullmatch(r"\d\d?(\.\d)?", name):  # As part of a name, 1 would find an H100 that is gpu:0.
            raise entry.error(f"{entry} needs its kind, as in gpu:{name}. {self._hint(name)}")
        if name in self._absent:
            return None
        try:
            return self._find(name)
        except DeviceError:
            # Part of a name, such as `H100`, may match on another machine. A slip matches on none.
            if not _ID.fullmatch(name) and (self._near(name) or not re.fullmatch(r"[\w ().+@-]+", name)):
                raise entry.error(f"No device matches {entry}. {self._hint(name)}") from None
            self._absent.add(name)
            return None

    def _near(self, name: str, cutoff: float = 0.75) -> list[str]:
        words = [word for word in self._words if word != name]
        swapped = [word for word in words if len(word) == len(name) and sorted(word) == sorted(name)]
        return swapped or difflib.get_close_matches(name[:80], words, cutoff=cutoff)

    def _hint(self, name: str) -> str:
        name, own = name.lower(), [*self._aliases, *self._described]
        if _ID.fullmatch(name):
            near = [device.id for device in self._present if device.kind == name.partition(":")[0]]
        else:
            near = self._near(name, 0.6)
        hint = f"This machine has {listing([str(device) for device in self._present])}"
        hint += f"; the file names {listing(own)}." if own else "."
        return f"Did you mean {listing(near)}? {hint}" if near else hint
