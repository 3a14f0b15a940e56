"""Plans as JSON. The format is described in docs/formats.md."""

from __future__ import annotations

import json
import os
import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

from ..errors import DeviceError, MissingDevicesError, PlanError
from ..graph.device import DeviceSpec
from ..graph.graph import Graph
from ..schedules.source.choices import Choices
from .atomic import write_atomically
from .described import as_data, describe, with_units
from .entries import Entry, from_data
from .groups import Group
from .names import listing
from .options import Options
from .stored import Assumption, StoredPlan, fingerprint, source_digest
from .tuning import Tuned, checked_values

FORMAT = "fusion-explorer plan"
VERSION = 2
MAX_BYTES = 64 << 20

T = TypeVar("T")


def write(
    graph: Graph,
    device: DeviceSpec,
    options: Options,
    choices: Choices,
    groups: Sequence[Group],
    pinned: frozenset[str],
    recomputed: frozenset[str],
    tuning: Sequence[Tuned],
) -> str:
    """In the oldest version that can hold the plan."""
    listed = [group for group in groups if len(group.nodes) > 1 or group.device != device]
    document: dict[str, Any] = {
        "format": FORMAT,
        "version": 1,
        "graph": {"name": graph.name, "kernels": fingerprint(graph)},
        "device": device.id,
        "options": {"strict": options.strict, "target": options.target},
        "groups": [
            {"nodes": list(group.nodes), **({} if group.device == device else {"device": group.device.id})}
            for group in sorted(listed, key=lambda group: graph.position[group.nodes[0]])
        ],
    }
    lowered: dict[str, Any] = {} if options.precision == "exact" else {"precision": options.precision}
    lowered |= {} if options.queues == 1 else {"queues": options.queues}
    if choices.temporaries or graph.temporaries or choices.independent or not options.specialise or lowered:
        document |= {
            "version": 2,
            "options": {**document["options"], "specialise": options.specialise, **lowered},
            "temporaries": sorted(choices.temporaries),
            "assumptions": [
                {"independent": list(pair), "sources": [source_digest(graph[name]) for name in pair]}
                for pair in sorted(choices.independent)
            ],
        }
    placement: dict[str, Any] = {}
    if pinned != {name for group in groups if group.device != device for name in group.nodes}:
        placement["pinned"] = sorted(pinned, key=graph.position.__getitem__)
    if described := {each for each in (device, *(group.device for group in groups)) if each.is_described}:
        placement["described"] = {each.id: as_data(each) for each in described}
    if recomputed:
        placement["recomputed"] = sorted(recomputed, key=graph.position.__getitem__)
    if tuning:
        placement["tuning"] = [{**asdict(entry), "values": dict(entry.values)} for entry in tuning]
    if placement:
        document = {"temporaries": [], "assumptions": [], **document, **placement, "version": 2}
    return json.dumps(document, indent=2, sort_keys=True) + "\n"


def save(path: str | os.PathLike[str], text: str) -> None:
    """Replace the file in one step, so that a failure leaves the old one whole."""
    target = _path(path)
    try:
        write_atomically(target, text.encode())
    except OSError as error:
        raise PlanError(f"Cannot save the plan as {target}: {error.strerror}.") from error


def _path(path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise PlanError(f"A plan's file is named by a path, not by {reprlib.repr(path)}.")
    return Path(path)


def load(path: str | os.PathLike[str]) -> bytes:
    try:
        with _path(path).open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise PlanError(f"Cannot read the plan {os.fspath(path)}: {error.strerror}.") from error


def read(text: str | bytes) -> StoredPlan:
    if not isinstance(text, str | bytes | bytearray):
        raise PlanError(
            f"A plan is read from JSON text, not from {reprlib.repr(text)}. Plan.load takes a path."
        )
    if len(text) > MAX_BYTES:
        raise PlanError(f"This is not a plan: it is larger than {MAX_BYTES >> 20} MB.")
    try:
        document = json.loads(
            text.lstrip("\ufeff") if isinstance(text, str) else text, object_pairs_hook=_unique
        )
    except json.JSONDecodeError as error:
        raise PlanError(
            f"The plan is not valid JSON, at line {error.lineno}, column {error.colno}: {error.msg}."
        ) from None
    except PlanError:
        raise
    except (ValueError, RecursionError):
        raise PlanError("This is not a plan: it is not readable JSON text.") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise PlanError(f'This is not a plan: it lacks "format": "{FORMAT}".')
    version = _field(document, "version", int)
    if not 1 <= version <= VERSION:
        raise PlanError(
            f"The plan has format version {version}, and this release reads 1 to {VERSION}. "
            "Upgrade to open it."
        )
    added = (
        ("temporaries", "assumptions", "pinned", "described", "recomputed", "tuning") if version >= 2 else ()
    )
    _only(document, "format", "version", "graph", "device", "options", "groups", *added)

    kernels = _field(_field(document, "graph", dict), "kernels", dict)
    default, groups, seen = _field(document, "device", str), [], set()
    for entry in _field(document, "groups", list):
        nodes = _field(entry, "nodes", list)
        _only(entry, "nodes", "device")
        for name in nodes:
            if not isinstance(name, str) or name not in kernels:
                raise PlanError(
                    f"A group of the plan holds {name!r}, which is not one of the plan's kernels."
                )
            if name in seen:
                raise PlanError(f"The plan puts {name!r} in a group twice.")
            seen.add(name)
        if nodes:
            groups.append((tuple(nodes), _field({"device": default, **entry}, "device", str)))
    options = asdict(Options().changed(_field(document, "options", dict)))
    temporaries = _names(document, "temporaries") if added else None
    assumptions = (
        [_assumption(entry, kernels) for entry in _field(document, "assumptions", list)] if added else []
    )
    moved = (name for nodes, device in groups if device != default for name in nodes)
    pinned = frozenset(_names(document, "pinned") if "pinned" in document else moved)
    if strays := sorted(pinned - kernels.keys()):
        raise PlanError(f"The plan pins {listing(strays)}, which are not among its kernels.")
    recomputed = frozenset(_names({"recomputed": [], **document}, "recomputed"))
    if strays := sorted(recomputed - kernels.keys()):
        raise PlanError(f"The plan recomputes {listing(strays)}, which are not among its kernels.")
    where = "The plan's described devices"
    described = {
        name: describe(Entry(where, name), from_data(where, with_units(entry)))
        for name, entry in _field({"described": {}, **document}, "described", dict).items()
    }
    return StoredPlan(
        kernels,
        default,
        options,
        tuple(groups),
        temporaries,
        tuple(assumptions),
        pinned,
        described,
        recomputed,
        _tuning(_field({"tuning": [], **document}, "tuning", list), kernels),
    )


def _tuning(entries: list[Any], kernels: Mapping[str, str]) -> tuple[Tuned, ...]:
    found: dict[tuple[Any, ...], Tuned] = {}
    for entry in entries:
        nodes = _names(entry, "nodes")
        _only(entry, "nodes", "hardware", "target", "arrays", "values")
        if not nodes or not all(name in kernels for name in nodes):
            raise PlanError(f"The plan tunes {reprlib.repr(list(nodes))}, which are not among its kernels.")
        key = nodes, _field(entry, "hardware", str), _field(entry, "target", str), _names(entry, "arrays")
        if key in found:
            raise PlanError(f"The plan tunes {listing(nodes)} twice for one size and device.")
        try:
            found[key] = Tuned(*key, checked_values(_field(entry, "values", dict)))
        except PlanError as error:
            raise PlanError(f"The tuning of {listing(nodes)} is not valid. {error}") from None
    return tuple(entry for entry in found.values() if entry.values)


def _assumption(entry: Any, kernels: Mapping[str, str]) -> Assumption:
    nodes, digests = _names(entry, "independent"), _field(entry, "sources", list)
    _only(entry, "independent", "sources")
    if len(nodes) != 2 or nodes[0] == nodes[1] or not all(name in kernels for name in nodes):
        raise PlanError(
            f"An assumption of the plan names {reprlib.repr(list(nodes))}, not two of its kernels."
        )
    if len(digests) != 2 or not all(isinstance(digest, str | None) for digest in digests):
        raise PlanError('The plan is damaged: "sources" must hold a digest for each of the two kernels.')
    return Assumption(nodes, tuple(digests))


def _names(holder: object, key: str) -> tuple[str, ...]:
    names = _field(holder, key, list)
    if not all(isinstance(name, str) for name in names):
        raise PlanError(f'The plan is damaged: "{key}" must be a list of names.')
    return tuple(names)


def devices(
    names: Iterable[str],
    described: Mapping[str, DeviceSpec],
    remapped: Mapping[str, str | DeviceSpec],
    find: Callable[[str | DeviceSpec], DeviceSpec],
) -> dict[str, DeviceSpec]:
    """The devices that a plan's names stand for here. `remapped` may be keyed by `gpu:0` or by `gpu`."""
    if not isinstance(remapped, Mapping):
        raise PlanError(f"devices is a mapping such as {{'gpu': 'cpu'}}, not {reprlib.repr(remapped)}.")
    targets = {folded(key): target for key, target in remapped.items()}
    if len(targets) < len(remapped):
        raise PlanError(f"A device is remapped twice, among {listing([*map(repr, remapped)])}. Keep one.")
    by_name = {folded(name): device for name, device in described.items()}
    found: dict[str, DeviceSpec] = {}
    missing: dict[str, str] = {}
    for name in names:
        kind = "described" if name in described else name.partition(":")[0]
        wanted = remapped.get(name, targets.get(folded(name), targets.get(folded(kind), name)))
        try:
            is_named = isinstance(wanted, str)
            known = described.get(str(wanted), by_name.get(folded(wanted))) if is_named else None
            found[name] = find(known or wanted)
        except DeviceError as error:
            missing[name] = repr(name) if wanted == name else f"{name!r} (remapped to {str(wanted)!r})"
            reason = error
    if missing:
        are, them = ("are", "them") if len(missing) > 1 else ("is", "it")
        raise MissingDevicesError(
            f"The plan uses {', '.join(missing.values())}, which {are} not here. {reason} "
            f"Remap {them}, as in devices={dict.fromkeys(missing, 'cpu')}.",
            tuple(missing),
        )
    return found


def folded(device: object) -> str:
    """A device's name, in which case does not count."""
    return (device.id if isinstance(device, DeviceSpec) else str(device)).strip().lower()


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise PlanError(f"The plan has the key {key!r} twice in one object.")
        found[key] = value
    return found


def _field(holder: object, key: str, kind: type[T]) -> T:
    value = holder.get(key) if isinstance(holder, dict) else None
    if not isinstance(value, kind) or isinstance(value, bool):
        expected = {int: "a whole number", str: "a string", list: "a list", dict: "an object"}[kind]
        raise PlanError(f'The plan is damaged: "{key}" must be {expected}.')
    return value


def _only(holder: Mapping[str, Any], *keys: str) -> None:
    for key in holder:
        if key not in keys:
            raise PlanError(f"The plan has an unknown key {key!r}, where it may have {', '.join(keys)}.")
