"""Plans as JSON. The format is described in docs/plans.md."""

from __future__ import annotations

import json
import os
import reprlib
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar

from ..errors import DeviceError, PlanError
from ..graph.device import DeviceSpec
from ..graph.graph import Graph
from ..graph.kinds import HOST
from .groups import Group
from .options import Options

FORMAT = "fusion-explorer plan"
VERSION = 1
MAX_BYTES = 64 << 20

T = TypeVar("T")


def fingerprint(graph: Graph) -> dict[str, str]:
    """Each kernel's operation, operands, dtype and rank. Sizes, views and scalars' values are left out."""
    found = {}
    for name in graph.kernels:
        node = graph[name]
        sources = (graph[graph.storage[operand]] for operand in node.inputs)
        operands = [
            source.name if source.name in graph.operands else "scalar" if source.op in HOST else source.op
            for source in sources
        ]
        found[name] = f"{node.op}({', '.join(operands)}) -> {node.dtype.name}, rank {len(node.shape)}"
    return found


def write(graph: Graph, device: DeviceSpec, options: Options, groups: Sequence[Group]) -> str:
    listed = [group for group in groups if len(group.nodes) > 1 or group.device != device]
    document = {
        "format": FORMAT,
        "version": VERSION,
        "graph": {"name": graph.name, "kernels": fingerprint(graph)},
        "device": device.id,
        "options": asdict(options),
        "groups": [
            {"nodes": list(group.nodes), **({} if group.device == device else {"device": group.device.id})}
            for group in sorted(listed, key=lambda group: graph.position[group.nodes[0]])
        ],
    }
    return json.dumps(document, indent=2, sort_keys=True) + "\n"


def save(path: str | os.PathLike[str], text: str) -> None:
    """Replace the file in one step, so that a failure leaves the old one whole."""
    target = _path(path)
    try:
        if target.exists() and not target.is_file():  # A pipe or a terminal must stay what it is.
            target.write_text(text, encoding="utf-8")
        else:
            _replace(Path(os.path.realpath(target)), text)
    except OSError as error:
        raise PlanError(f"Cannot save the plan as {target}: {error.strerror}.") from error


def _replace(target: Path, text: str) -> None:
    draft = target.with_name(f".plan.{os.urandom(8).hex()}")
    try:
        draft.write_text(text, encoding="utf-8")
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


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


@dataclass(frozen=True)
class StoredPlan:
    kernels: Mapping[str, str]
    device: str
    options: Mapping[str, Any]
    groups: tuple[tuple[tuple[str, ...], str], ...]

    @property
    def device_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([self.device, *(name for _, name in self.groups)]))

    def changes(self, graph: Graph) -> dict[str, str]:
        """What became of each kernel that is not as it was."""
        now = fingerprint(graph)
        found = {
            name: f"{name} was [{was}] and is now [{now[name]}]" if name in now else f"{name} is gone"
            for name, was in self.kernels.items()
            if now.get(name) != was
        }
        return found | {name: f"{name} is new" for name in now if name not in self.kernels}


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
    if version != VERSION:
        raise PlanError(
            f"The plan has format version {version}, and this release reads {VERSION}. Upgrade to open it."
        )
    _only(document, "format", "version", "graph", "device", "options", "groups")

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
    return StoredPlan(
        kernels, default, asdict(Options().changed(_field(document, "options", dict))), tuple(groups)
    )


def device(
    name: str, remapped: Mapping[str, str | DeviceSpec], find: Callable[[str | DeviceSpec], DeviceSpec]
) -> DeviceSpec:
    """The device that a plan's name stands for here. `remapped` may be keyed by `gpu:0` or by `gpu`."""
    if not isinstance(remapped, Mapping):
        raise PlanError(f"devices is a mapping such as {{{name!r}: 'cpu'}}, not {remapped!r}.")
    wanted = remapped.get(name, remapped.get(name.partition(":")[0], name))
    try:
        return find(wanted)
    except DeviceError as error:
        raise PlanError(
            f"The plan uses {name!r}. {error} Remap it, as in devices={{{name!r}: 'cpu'}}."
        ) from None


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
