"""Keeps what `auto_plan` found for a large graph on the disk, so that the next process need not search.

An entry only says which groups to merge. It is checked as it is read, and compiling checks legality as
for any plan, so neither a damaged entry nor another user's can change a result.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import platformdirs

from .atomic import write_atomically
from .contents import described
from .groups import Group, GroupGraph, merged
from .plan import Plan
from .scheduling import holds_launch

_LEAST_KERNELS = 64
"""A smaller graph is searched about as quickly as its code is generated."""
_MAX_ENTRIES = 512
_MAX_BYTES = 1 << 22


def cache_folder() -> Path:
    return Path(os.environ.get("FUSION_EXPLORER_CACHE") or platformdirs.user_cache_dir("fusion-explorer"))


def remembered(plan: Plan, search: Callable[[Plan], Sequence[Group]]) -> Sequence[Group]:
    """The groups that `search` merges the plan's into."""
    graph = plan.graph
    if len(graph.kernels) < _LEAST_KERNELS or holds_launch(graph, graph.kernels) or not _code():
        return search(plan)
    key = _key(plan)
    path = cache_folder() / "plans" / f"{key}.json"
    with contextlib.suppress(OSError, ValueError, TypeError, RecursionError):
        return _read(plan, path, key)
    groups = search(plan)
    home = {name: number for number, group in enumerate(groups) for name in group.nodes}
    with contextlib.suppress(OSError):
        _write(path, key, [home[group.nodes[0]] for group in plan.groups])
    return groups


@cache
def _code() -> str:
    """A hash of all the code that a search runs; empty if this installation has no sources."""
    package = Path(__file__).parent.parent
    files = [file for part in ("graph", "schedules", "planning") for file in (package / part).rglob("*.py")]
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(files)))).hexdigest() if files else ""


def _key(plan: Plan) -> str:
    """Of all that the search looks at, but for the values of constants, which bear on no group's legality."""
    graph = plan.graph
    lines = [_code(), repr((plan.options, graph.outputs, graph.writes))]
    lines += [repr((node.name, node.inputs, node.unit, described(node))) for node in graph.nodes]
    devices = list(dict.fromkeys(group.device for group in plan.groups))
    lines += [repr(devices), *(repr((group.nodes, devices.index(group.device))) for group in plan.groups)]
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:32]


def _seal(key: str, homes: object) -> str:
    return hashlib.sha256(f"{key}{homes}".encode()).hexdigest()


def _read(plan: Plan, path: Path, key: str) -> list[Group]:
    if not path.is_file() or path.stat().st_size > _MAX_BYTES:
        raise ValueError
    seal, homes = json.loads(path.read_bytes())
    parts: dict[int, list[Group]] = {}
    for home, group in zip(homes, plan.groups, strict=True):
        parts.setdefault(home, []).append(group)
    if seal != _seal(key, homes) or any(len({part.device for part in own}) > 1 for own in parts.values()):
        raise ValueError
    groups = [merged(plan.graph, parts[home]) for home in sorted(parts)]
    if len(GroupGraph(plan.graph, groups).order()) < len(groups):
        raise ValueError
    return groups


def _write(path: Path, key: str, homes: list[int]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, json.dumps([_seal(key, homes), homes]).encode())
    entries = sorted(path.parent.glob("*.json"), key=lambda entry: entry.stat().st_mtime)
    for entry in entries[:-_MAX_ENTRIES]:
        entry.unlink()
