"""Bounds on the elements of a node, whatever the arguments. An index within them needs no check."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..graph.graph import Graph
from ..graph.kinds import VIEWS
from ..graph.node import DType, Node


@dataclass(frozen=True)
class Range:
    """Python integers for an integer or a bool, so nothing here overflows."""

    low: Any
    high: Any
    nan: bool = False
    """Whether an element may also be NaN."""

    @property
    def is_finite(self) -> bool:
        return bool(-math.inf < self.low and self.high < math.inf)


_ANY_FLOAT = Range(-math.inf, math.inf, True)
_known: WeakKeyDictionary[Graph, dict[str, Range]] = WeakKeyDictionary()


def value_range(graph: Graph, name: str) -> Range:
    known, pending = _known.setdefault(graph, {}), [name]
    while name not in known:
        node = graph[pending[-1]]
        sources = _sources(node)
        if missing := [source for source in sources if source not in known]:
            pending += missing
        else:
            known[pending.pop()] = _of(graph, node, [known[source] for source in sources])
    return known[name]


def _sources(node: Node) -> Sequence[str]:
    """The inputs whose bounds tell something about a node."""
    if node.op == "gather":
        return node.inputs[:1]
    return node.inputs if node.op in _MOVES or node.op in _RULES or node.op == "sum" else ()


def _of(graph: Graph, node: Node, inputs: Sequence[Range]) -> Range:
    if node.op in ("literal", "constant"):
        return _of_array(np.asarray(graph.constants.get(node.name, node.attrs.get("value")), node.dtype))
    if node.op == "iota":
        return _converted(Range(0, max(node.size - 1, 0)), node.dtype)
    if node.op in ("argmin", "argmax"):
        return Range(0, max(math.prod(graph[node.inputs[0]].shape[a] for a in node.attrs["axes"]) - 1, 0))
    if node.op in _MOVES:
        return _converted(_hull(*inputs), node.dtype)
    if node.op == "sum" and node.dtype.kind in "iu":
        term = _converted(inputs[0], node.dtype)
        count = graph[node.inputs[0]].size // max(node.size, 1)
        return _converted(Range(term.low * count, term.high * count), node.dtype)
    if node.op not in _RULES:
        return _everything(node.dtype)
    operands = [_converted(one, np.dtype(loop)) for one, loop in zip(inputs, node.attrs["loop"], strict=True)]
    is_float = np.dtype(node.attrs["loop"][-1]).kind == "f"
    if is_float and node.op not in _SELECTING:
        if node.op not in _FOR_FLOATS or not all(one.is_finite for one in operands):
            return _everything(node.dtype)
    elif node.dtype.kind == "b" and node.op not in _SELECTING:
        return _everything(node.dtype)
    found = _RULES[node.op](*operands)
    if found is None:
        return _everything(node.dtype)
    if is_float and node.op not in _SELECTING:
        found = Range(found.low, found.high, any(one.nan for one in operands))
    if is_float and node.op in ("add", "subtract"):
        # A fused multiply-add skips the rounding of its product, so a sum can pass what rounded terms give.
        products = (
            one for one, name in zip(operands, node.inputs, strict=True) if graph[name].op == "multiply"
        )
        sizes = [(abs(one.low), abs(one.high)) for one in products]
        below, above = (sum(size[side] for size in sizes) for side in (0, 1))
        if node.op == "subtract":
            below = above = below + above
        eps = float(np.finfo(node.dtype).eps)
        found = Range(found.low - eps * below, found.high + eps * above, found.nan)
    return _converted(found, node.dtype)


def _everything(dtype: DType) -> Range:
    if dtype.kind not in "biu":
        return _ANY_FLOAT
    return Range(0, 1) if dtype.kind == "b" else Range(int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def _of_array(values: Any) -> Range:
    if not values.size or (values.dtype.kind == "f" and np.isnan(values).any()):
        return _everything(values.dtype)
    number = float if values.dtype.kind == "f" else int
    return Range(number(values.min()), number(values.max()))


def _converted(known: Range, dtype: DType) -> Range:
    """Rounding keeps order. What does not fit an integer, NaN included, may become any."""
    whole = _everything(dtype)
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            low, high = (float(dtype.type(bound)) for bound in (known.low, known.high))
        if isinstance(known.low, int) and max(-known.low, known.high) > 2**53:  # It was rounded twice.
            return Range(-math.inf, math.inf)
        # A device may flush what is tiny to zero.
        tiny = float(np.finfo(dtype).tiny)
        return Range(0.0 if 0 < low < tiny else low, 0.0 if -tiny < high < 0 else high, known.nan)
    if dtype.kind == "b" or known.nan or not known.is_finite:
        return whole
    low, high = math.trunc(known.low), math.trunc(known.high)
    return Range(low, high) if whole.low <= low and high <= whole.high else whole


def _hull(*ranges: Range) -> Range:
    return Range(min(r.low for r in ranges), max(r.high for r in ranges), any(r.nan for r in ranges))


def _corners(function: Callable[[Any, Any], Any], a: Range, b: Range) -> Range:
    """For a function that is monotonic in each operand while the other stays."""
    values = [function(x, y) for x in (a.low, a.high) for y in (b.low, b.high)]
    return Range(min(values), max(values), a.nan or b.nan)


def _ignoring_nan(function: Callable[[Any, Any], Any], a: Range, b: Range) -> Range:
    found = _hull(_corners(function, a, b), *([b] if a.nan else []), *([a] if b.nan else []))
    return Range(found.low, found.high, a.nan and b.nan)


def _remainder(a: Range, b: Range) -> Range | None:
    """A remainder by zero is zero."""
    if b.low < 0:
        return None
    return Range(0, min(a.high, max(b.high - 1, 0)) if a.low >= 0 else max(b.high - 1, 0))


def _and(a: Range, b: Range) -> Range | None:
    highs = [one.high for one in (a, b) if one.low >= 0]
    return Range(0, min(highs)) if highs else None


def _or(a: Range, b: Range) -> Range | None:
    return Range(0, (1 << max(a.high, b.high).bit_length()) - 1) if min(a.low, b.low) >= 0 else None


def _shift(function: Callable[[int, int], int]) -> Callable[[Range, Range], Range | None]:
    return lambda a, b: _corners(function, a, b) if b.low >= 0 and b.high < 64 else None


def _rounding(function: Callable[[Any], int]) -> Callable[[Range], Range]:
    return lambda a: Range(*(type(bound)(function(bound)) for bound in (a.low, a.high)))


_MOVES = VIEWS | {"update", "concatenate", "pad", "roll", "gather", "min", "max"}
_SELECTING: Mapping[str, Callable[..., Range | None]] = {
    **dict.fromkeys(("astype", "copy", "positive"), lambda a: a),
    "where": lambda _, a, b: _hull(a, b),
    "minimum": lambda a, b: _corners(min, a, b),
    "maximum": lambda a, b: _corners(max, a, b),
    "fmin": lambda a, b: _ignoring_nan(min, a, b),
    "fmax": lambda a, b: _ignoring_nan(max, a, b),
    "clip": lambda a, low, high: _corners(min, _corners(max, a, low), high),
}
"""These hold for any floats, infinities and NaN included."""
_FOR_FLOATS: Mapping[str, Callable[..., Range | None]] = {
    "add": lambda a, b: Range(a.low + b.low, a.high + b.high),
    "subtract": lambda a, b: Range(a.low - b.high, a.high - b.low),
    "multiply": lambda a, b: _corners(lambda x, y: x * y, a, b),
    "negative": lambda a: Range(-a.high, -a.low),
    "absolute": lambda a: Range(max(a.low, -a.high, type(a.low)(0)), max(-a.low, a.high)),
    "floor": _rounding(math.floor),
    "ceil": _rounding(math.ceil),
    "trunc": _rounding(math.trunc),
    "rint": _rounding(round),
}
"""These hold for integers, and for finite floats, since every device rounds them correctly."""
_RULES: Mapping[str, Callable[..., Range | None]] = {
    **_SELECTING,
    **_FOR_FLOATS,
    "floor_divide": lambda a, b: _corners(lambda x, y: x // y, a, b) if b.low > 0 else None,
    "remainder": _remainder,
    "fmod": lambda a, b: _remainder(a, b) if a.low >= 0 else None,
    "bitwise_and": _and,
    "bitwise_or": _or,
    "bitwise_xor": _or,
    "left_shift": _shift(lambda x, y: x << y),
    "right_shift": _shift(lambda x, y: x >> y),
}
