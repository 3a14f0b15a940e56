"""Stored timings, one for each graph on each kind of hardware."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import fusion_kernels as fk

from ..errors import LoadError
from ..keeping.saving import read_document, save_bytes
from ..units import array_type

_FORMAT, _VERSION = "fusion-explorer-baseline", 1
_MAX_BYTES = 8_000_000
_MAX_S = 1e300


def _setting(plan: fk.Plan) -> dict[str, Any]:
    """What must be equal for two timings to be compared. A new driver may well be what made it slower."""
    graph = plan.graph
    hardware = sorted({f"{one.name} ({one.platform}, {one.compute_units} units)" for one in plan.devices})
    return {
        "graph": graph.name,
        "inputs": [array_type(graph[name]) for name in graph.inputs],
        "hardware": hardware,
    }


def _is_for(entry: dict[str, Any], plan: fk.Plan) -> bool:
    return all(entry.get(key) == value for key, value in _setting(plan).items())


def _entries(path: str) -> list[dict[str, Any]]:
    entries = read_document(path, _FORMAT, _VERSION, "a baseline", _MAX_BYTES).get("timings")
    for entry in entries if isinstance(entries, list) else [None]:
        median_s = entry.get("median_s") if isinstance(entry, dict) else None
        if isinstance(median_s, bool) or not (isinstance(median_s, float | int) and 0 < median_s < _MAX_S):
            raise LoadError(f"{path} is damaged: a timing has no median_s above 0.")
    return list(entries or ())


def stored_s(path: str, plan: fk.Plan) -> float:
    entries = _entries(path)
    if not (found := next((entry for entry in entries if _is_for(entry, plan)), None)):
        setting = _setting(plan)
        raise LoadError(
            f"{path} has no timing of {setting['graph']}({', '.join(setting['inputs'])}) on "
            f"{', '.join(setting['hardware'])}. Add one with --save-baseline."
        )
    return float(found["median_s"])


def store(path: str, plan: fk.Plan, timing: fk.Measurement) -> None:
    others = [entry for entry in (_entries(path) if Path(path).exists() else ()) if not _is_for(entry, plan)]
    drivers = sorted({device.driver for device in plan.devices})
    own = _setting(plan) | {"drivers": drivers, "median_s": timing.median_s, "spread_s": timing.spread_s}
    document = {"format": _FORMAT, "version": _VERSION, "timings": [*others, own]}
    save_bytes(path, (json.dumps(document, indent=1) + "\n").encode())
