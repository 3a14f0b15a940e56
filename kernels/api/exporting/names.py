"""Names and values, spelled so that whatever users called them stays data."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from ...targets.text import identifier

_MAX_LITERAL_ELEMENTS = 64


class Names:
    """Identifiers for C, Python and file systems, which differ in more than their case."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._taken = {name.lower() for name in reserved}
        self._tries: Counter[str] = Counter()
        self._given: dict[Hashable, str] = {}

    def __call__(self, thing: Hashable, wish: str) -> str:
        if thing not in self._given:
            name = stem = identifier(wish).lower()
            while name in self._taken:
                self._tries[stem] += 1
                name = f"{stem}_{self._tries[stem] + 1}"
            self._taken.add(name)
            self._given[thing] = name
        return self._given[thing]


def type_name(kind: type) -> str:
    """`float` and `int` are Python's, and `numpy.float32` is NumPy's."""
    return f"numpy.{np.dtype(kind).name}" if issubclass(kind, np.generic) else kind.__name__


def number(value: Any) -> dict[str, str]:
    """A scalar for JSON, whose own numbers have no infinities and no 64-bit integers."""
    if isinstance(value, np.void):
        return {"bytes": value.tobytes().hex()}
    kind = type(value)
    is_exact = not isinstance(value, np.floating) or kind(float(str(value))) == value
    return {"value": str(value if is_exact else value.item()), "type": type_name(kind)}


def in_python(name: str) -> str:
    """Of a type or a function."""
    return name.replace("numpy.", "np.").removeprefix("builtins.")


def spelled_number(given: dict[str, str]) -> str:
    if "bytes" in given:
        return f"bytes.fromhex({given['bytes']!r})"
    text, kind = given["value"], in_python(given["type"])
    if "float" in kind and not math.isfinite(float(text)):
        return f"{kind}({text!r})"
    return f"{kind}({text})" if kind.startswith("np.") else text


def literal(value: Any) -> str | None:
    """Python for a value, if it has a short and exact spelling."""
    kind = type(value)
    if value is None or kind in (str, bytes):
        return ascii(value)
    if kind in (bool, int, float) or (isinstance(value, np.generic) and value.dtype.kind in "biuf"):
        return spelled_number(number(value))
    if kind is np.ndarray and value.size <= _MAX_LITERAL_ELEMENTS and value.dtype.kind in "biuf":
        elements = literal(value.ravel().tolist())
        return f"np.array({elements}, {value.dtype.name!r}).reshape({value.shape})"
    if kind in (tuple, list) and None not in (items := [literal(item) for item in value]):
        text = ", ".join(map(str, items))
        return f"[{text}]" if kind is list else f"({text}{',' * (len(items) == 1)})"
    return None
