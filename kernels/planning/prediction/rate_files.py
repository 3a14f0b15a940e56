"""Devices' rates as JSON, with which predictions are the same from run to run."""

from __future__ import annotations

import json
import os
import reprlib
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from ...errors import DeviceError
from .rates import TIMED_OPERATIONS, Rates

FORMAT = "fusion-explorer rates 1"
MAX_BYTES = 1 << 20
_INSTRUCTIONS = {"float32", "load", "store", "local", "lane", "scalar", "atomic", "barrier"}
_POSITIVE = ("units", "window", "streamed_byte_s", "item_byte_s")
_AGAIN = "Write a new one with fk.calibrate(save=...)."


def load(path: str | os.PathLike[str], must_exist: bool = True) -> Mapping[str, Rates]:
    """By hardware: `cpu`, or the id of another device."""
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise DeviceError(f"A file of rates is named by a path, not by {reprlib.repr(path)}.")
    if not must_exist and not os.path.lexists(path):
        return {}
    try:
        with open(path, "rb") as file:
            return _read(file.read(MAX_BYTES + 1), os.fspath(path))
    except OSError as error:
        raise DeviceError(f"Cannot read the rates {os.fspath(path)}: {error.strerror}.") from error


def save(path: str | os.PathLike[str], rates: Mapping[str, Rates]) -> None:
    document = {"format": FORMAT, "devices": {hardware: vars(own) for hardware, own in rates.items()}}
    try:
        Path(path).write_text(json.dumps(document, indent=2) + "\n", encoding="utf-8")
    except OSError as error:
        raise DeviceError(f"Cannot save the rates as {os.fspath(path)}: {error.strerror}.") from error


@lru_cache(maxsize=4)
def _read(content: bytes, source: str) -> Mapping[str, Rates]:
    try:
        document = json.loads(content) if len(content) <= MAX_BYTES else None
    except (ValueError, RecursionError):
        document = None
    devices = document.get("devices") if isinstance(document, dict) else None
    if not document or not isinstance(devices, dict) or document.get("format") != FORMAT:
        raise DeviceError(f"{source} is not a file of rates that this release reads. {_AGAIN}")
    for hardware, given in devices.items():
        fields = given if isinstance(given, dict) else {}
        for name in (*Rates.__annotations__, *fields):
            if not _is_sound(name, fields.get(name)):
                fault = f"{name[:80]!r} of {hardware[:80]!r} is missing or wrong"
                raise DeviceError(f"{source} is damaged: {fault}. {_AGAIN}")
    return {hardware: Rates(**fields) for hardware, fields in devices.items()}


def _is_sound(name: str, value: Any) -> bool:
    match Rates.__annotations__.get(name), value:
        case "bool", _:
            return isinstance(value, bool)
        case "int" | "float", _:
            return _is_positive(value) or (value == 0 and name not in _POSITIVE)
        case "Curve", [_, *_]:
            return all(isinstance(at, list) and len(at) == 2 and all(map(_is_positive, at)) for at in value)
        case "Mapping[str, float]", dict():
            dear = {f"{op} float32" for op in TIMED_OPERATIONS}
            needed = _INSTRUCTIONS | dear if name == "instruction_s" else {"multiply-add"}
            return needed <= value.keys() and all(map(_is_positive, value.values()))
    return False


def _is_positive(value: object) -> bool:
    return isinstance(value, int | float) and 0 < value < 1e30
