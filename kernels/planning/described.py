"""Devices that are described, and not here: their entries, and what they refuse."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from ..errors import PlanError, Refusal
from ..graph import kinds
from ..graph.device import Description, DeviceSpec
from ..graph.graph import Graph
from ..graph.ops import ELEMENTWISE
from . import quantities
from .entries import Entry, suggestion
from .groups import Group
from .names import listing

KINDS = ("cpu", "gpu", "accelerator")
_UNLIMITED_BYTES = 1 << 60
_FLOATS = ("float16", "float32", "float64")
_DTYPES = (*_FLOATS, *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)), "bool")
_SPELLINGS = {f"{short}{name[-2:]}": name for name in _FLOATS for short in ("fp", "f")}
_CLASSES: Mapping[str, Collection[str]] = {
    "elementwise": {*ELEMENTWISE, "iota"},
    "reductions": kinds.REDUCTIONS,
    "movements": kinds.MOVEMENTS,
    "scans": kinds.SCANS,
}
_OPERATIONS = sorted({*_CLASSES, *kinds.ACCUMULATIONS, "launch"}.union(*_CLASSES.values()))
_REQUIRED = ("peak", "bandwidth", "link")
_OPTIONAL = ("memory", "operations", "dtypes", "latency", "launch", "compute_units", "local_memory")


def describe(key: Entry, entry: Entry) -> DeviceSpec:
    name = key.text("a device's name")
    if name.lower() in KINDS or not re.fullmatch(r"\w[\w .+-]{0,63}", name):
        raise key.error(
            f"{key} cannot name a described device. Use up to 64 letters, digits, spaces and . _ + -, "
            f"and none of {listing(KINDS)}, which mean real devices."
        )
    given = entry.fields(*_REQUIRED, *_OPTIONAL)
    if missing := [field for field in _REQUIRED if field not in given]:
        raise key.error(f"The description of {name} lacks {listing(missing)}.")
    dtypes = tuple(sorted(set(map(_dtype, _some(given["dtypes"], "dtypes"))))) if "dtypes" in given else None
    description = Description(
        peaks=_peaks(given["peak"], dtypes),
        bandwidth_bytes_per_s=quantities.bytes_per_s(given["bandwidth"]),
        link_bytes_per_s=quantities.bytes_per_s(given["link"]),
        link_latency_s=quantities.seconds(given["latency"]) if "latency" in given else 10e-6,
        launch_s=quantities.seconds(given["launch"]) if "launch" in given else 5e-6,
        operations=_operations(given["operations"]) if "operations" in given else None,
        dtypes=dtypes,
    )
    memory = quantities.size_bytes(given["memory"], 1e5) if "memory" in given else _UNLIMITED_BYTES
    local = quantities.size_bytes(given["local_memory"], 1024) if "local_memory" in given else 48 << 10
    return DeviceSpec(
        id=name,
        name=name,
        platform="described",
        driver="none",
        target="gpu",
        compute_units=quantities.count(given["compute_units"]) if "compute_units" in given else 64,
        vector_bytes=16,
        max_work_group_size=1024,
        local_memory_bytes=local,
        cache_bytes=0,
        memory_bytes=memory,
        max_allocation_bytes=memory,
        max_argument_bytes=4096,
        has_float64=_has_dtype(description, "float64"),
        description=description,
    )


def as_data(device: DeviceSpec) -> dict[str, Any]:
    """The entry from which `describe` makes this device again."""
    told = device.description
    assert told is not None
    optional = {
        "memory": device.memory_bytes if device.memory_bytes != _UNLIMITED_BYTES else None,
        "operations": told.operations,
        "dtypes": told.dtypes,
    }
    return {
        "peak": {dtype: f"{rate!r} FLOP/s" for dtype, rate in told.peaks},
        "bandwidth": f"{told.bandwidth_bytes_per_s!r} B/s",
        "link": f"{told.link_bytes_per_s!r} B/s",
        "latency": f"{told.link_latency_s!r} s",
        "launch": f"{told.launch_s!r} s",
        "compute_units": device.compute_units,
        "local_memory": device.local_memory_bytes,
        **{key: value for key, value in optional.items() if value is not None},
    }


def with_units(data: object) -> object:
    """`as_data` gives sizes as bare numbers, which are bytes however small they are."""
    if not isinstance(data, dict):
        return data
    return data | {key: f"{data[key]} B" for key in ("memory", "local_memory") if type(data.get(key)) is int}


def _some(entry: Entry, what: str) -> list[Entry]:
    """The items of a list, or of a text with commas."""
    texts = ((item, item.text(f"a list of {what}")) for item in entry.items())
    found = [Entry(item.where, part) for item, text in texts for part in text.split(",") if part.strip()]
    if not found:
        raise entry.error(f"The list of {what} is empty. Leave the key out to allow all.")
    return found


def _dtype(entry: Entry) -> str:
    text = entry.text("a dtype").lower()
    if (name := _SPELLINGS.get(text, text)) not in _DTYPES:
        raise entry.error(f"There is no dtype {entry}. {suggestion(text, _DTYPES, 'dtypes')}")
    return name


def _peaks(entry: Entry, dtypes: tuple[str, ...] | None) -> tuple[tuple[str, float], ...]:
    if isinstance(entry.value, str):
        rate = quantities.flops_per_s(entry)
        return tuple((name, rate) for name in dtypes or _FLOATS)
    peaks: dict[str, float] = {}
    for key, value in entry.pairs("a rate for each dtype"):
        if _dtype(key) in peaks:
            raise key.error(f"The peak of {_dtype(key)} is given twice. Keep one.")
        peaks[_dtype(key)] = quantities.flops_per_s(value)
    if not peaks or (lacking := [name for name in dtypes or () if name in _FLOATS and name not in peaks]):
        raise entry.error(f"There is no peak for {listing(lacking) if peaks else 'any dtype'}.")
    return tuple(sorted(peaks.items()))


def _operations(entry: Entry) -> tuple[str, ...] | None:
    found = set()
    for item in _some(entry, "operations"):
        name = item.text("an operation").lower()
        name = f"{name}s" if f"{name}s" in _CLASSES else name
        if name not in (*_OPERATIONS, "all", "*"):
            hint = suggestion(name, [*_CLASSES, "matmul", *_OPERATIONS], "classes and operations")
            raise item.error(f"There is no operation {item}. {hint}")
        found.add(name)
    return None if found & {"all", "*"} else tuple(sorted(found))


def _has_dtype(description: Description, name: str) -> bool:
    if description.dtypes is not None:
        return name in description.dtypes or name == "bool"
    return name not in _FLOATS or name in description.peak_flops_per_s


def require_distinct(devices: Iterable[DeviceSpec]) -> None:
    """A plan knows its described devices by their names."""
    named: dict[str, DeviceSpec] = {}
    for device in devices:
        if device.is_described and named.setdefault(device.id, device) != device:
            raise PlanError(
                f"The plan already has another device named {device.id}. Give the new one another name, "
                f"or replace the old one: plan.remap({{{device.id!r}: device}})."
            )


def unsupported(graph: Graph, group: Group) -> Iterator[Refusal]:
    """What a group needs that its device's description lacks."""
    device, told = group.device, group.device.description
    if told is None:
        return
    fix = "Place them on another device, or add to the description."
    allowed = {op for name in told.operations or () for op in _CLASSES.get(name, (name,))}
    if told.operations and (nodes := tuple(name for name in group.nodes if graph[name].op not in allowed)):
        ops = listing(list(dict.fromkeys(graph[name].op for name in nodes)))
        reason = f"{device} has no {ops}, for {listing(nodes)}. It has {listing(told.operations, 12)}."
        yield Refusal("operation", nodes, reason, fix)
    needs = {name: [d for d in _dtypes_of(graph, name) if not _has_dtype(told, d)] for name in group.nodes}
    if nodes := tuple(name for name, lacking in needs.items() if lacking):
        dtypes = listing(sorted({dtype for lacking in needs.values() for dtype in lacking}))
        yield Refusal("dtype", nodes, f"{device} has no {dtypes}, for {listing(nodes)}.", fix)


def _dtypes_of(graph: Graph, name: str) -> set[str]:
    """The host converts a scalar before it passes it."""
    arrays = (graph[each] for each in (*graph.operands[name], *graph.made[name]))
    found = {node.dtype.name for node in arrays if node.op not in kinds.HOST}
    return found.union(graph[name].attrs.get("loop", ()) if graph[name].op != "astype" else ())
