"""Numbers with units, as data sheets spell them."""

from __future__ import annotations

import re

from .entries import Entry

_NUMBER = re.compile(r"\+?((?:\d+(?:_\d+)*\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)\s*(\D.*)?", re.ASCII | re.DOTALL)
_PREFIXES: dict[str, int] = {"": 1, **{prefix: 1000**power for power, prefix in enumerate("kmgtpe", 1)}}
_BINARY: dict[str, int] = {f"{prefix}i": 1024**power for power, prefix in enumerate("kmgtpe", 1)}
_SECONDS = {"s": 1, "ms": 1e-3, "us": 1e-6, "\u00b5s": 1e-6, "\u03bcs": 1e-6, "ns": 1e-9, "ps": 1e-12}
_LEAST_BARE_RATE = 1e5
"""Who writes `bandwidth: 900` does not mean bytes."""
_LARGEST = 1e30


def flops_per_s(entry: Entry) -> float:
    example = "a rate such as 200 TFLOP/s or 2e14"
    number, unit = _split(entry, example)
    found = re.fullmatch(r"([kmgtpe]?)(?:fl)?op(?:s|s?/s|s?/sec)", unit.lower())
    return _scaled(entry, example, number, _PREFIXES[found[1]] if found else _bare_rate(number, unit))


def bytes_per_s(entry: Entry) -> float:
    example = "a rate such as 900 GB/s, 100 Gbit/s or 9e11"
    number, unit = _split(entry, example)
    found = re.fullmatch(r"(.+)(?:/s|/sec|ps)", unit, re.IGNORECASE)
    return _scaled(entry, example, number, _byte_unit(entry, found[1]) if found else _bare_rate(number, unit))


def size_bytes(entry: Entry, least_bare: float) -> int:
    """Who writes a number under `least_bare` with no unit does not mean bytes."""
    example = "a size such as 16 GiB or 16e9"
    number, unit = _split(entry, example)
    scale = _byte_unit(entry, unit) if unit else None if 0 < number < least_bare else 1
    return max(round(_scaled(entry, example, number, scale)), 1)


def seconds(entry: Entry) -> float:
    example = "a time such as 5 us or 5e-6"
    number, unit = _split(entry, example)
    scale = _SECONDS.get(unit.lower()) if unit else 1 if number < 1 else None
    return _scaled(entry, example, number, scale) if number or not scale else 0.0


def count(entry: Entry) -> int:
    text = entry.text("a whole number")
    if not re.fullmatch(r"[1-9][0-9]{0,5}", text):
        raise entry.error(f"Expected a whole number from 1 to 999999, but found {entry}.")
    return int(text)


def _split(entry: Entry, example: str) -> tuple[float, str]:
    text = entry.text(example)
    if "," in text:
        raise entry.error(f"The comma in {entry} is ambiguous. Write 1.5 or 1500, with no comma.")
    if len(text) > 64 or not (found := _NUMBER.fullmatch(text)):
        raise entry.error(f"Expected {example}, but found {entry}.")
    return float(found[1]), "".join((found[2] or "").split())


def _bare_rate(number: float, unit: str) -> int | None:
    return 1 if not unit and number >= _LEAST_BARE_RATE else None


def _byte_unit(entry: Entry, unit: str) -> float | None:
    if not (found := re.fullmatch(r"([kmgtpe]i?|)(b|bytes?|bits?)", unit, re.IGNORECASE)):
        return None
    if found[2] == "b":
        raise entry.error(
            f"{entry} may be bits or bytes. Write {found[1].title()}B or {found[1].title()}bit."
        )
    return (_PREFIXES | _BINARY)[found[1].lower()] / (8 if found[2].lower().startswith("bit") else 1)


def _scaled(entry: Entry, example: str, number: float, scale: float | None) -> float:
    if scale is None:
        raise entry.error(f"Expected {example}, but found {entry}. Check its unit.")
    if not 1 / _LARGEST < number * scale < _LARGEST:
        raise entry.error(f"Expected {example}, but {entry} is {'out of range' if number else 'zero'}.")
    return float(number * scale)
