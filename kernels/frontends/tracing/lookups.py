"""Finding values in a sorted table: `searchsorted` and `interp`."""

from __future__ import annotations

from typing import Any

import numpy as np

from .operands import as_tracer
from .stand_in import call, rule
from .tracer import Tracer

_MAX_COMPARED = 32
"""Up to this length a value is compared with the whole table, which needs no traced index."""


def _traced(array: Tracer) -> Any:
    return Tracer.holding(array.read(), None)


@rule(np.searchsorted)
def _searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    table, wanted = as_tracer(a), as_tracer(v)
    if table.ndim != 1:
        raise ValueError("searchsorted needs a one-dimensional array")
    if side not in ("left", "right"):
        raise ValueError(f"search side must be 'left' or 'right' (got {side!r})")
    dtype = np.result_type(table.dtype, wanted.dtype)
    entries = _traced((table if sorter is None else table[sorter]).astype(dtype))
    keys = _traced(wanted.astype(dtype))

    def lies_before(entry: Any, key: Any) -> Any:
        """NaN sorts last."""
        if side == "right":
            return (entry <= key) | (key != key)
        return (entry < key) | ((key != key) & (entry == entry))

    # Count the evenly spaced pivots that lie before the key, then bisect between two of them.
    size, stride = table.size, 1
    while stride * _MAX_COMPARED < size:
        stride *= 2
    count = lies_before(entries[stride - 1 :: stride], keys[..., None]).sum(-1, np.intp) * stride
    while stride > 1:
        stride //= 2
        further = count + stride
        is_passed = (further <= size) & lies_before(entries[np.minimum(further, size) - 1], keys)
        count = np.where(is_passed, further, count)
    return count[()]


@rule(np.interp)
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Any:
    if period is not None:
        return NotImplemented
    at, knots, heights = (_traced(as_tracer(each).astype(np.float64)) for each in (x, xp, fp))
    if knots.ndim != 1 or knots.shape != heights.shape:
        raise ValueError("fp and xp must be one-dimensional and of the same length.")
    if not knots.size:
        raise ValueError("array of sample points is empty")
    inside = heights[0]
    if knots.size > 1:
        low = np.clip(call(np.searchsorted, knots, at, "right") - 1, 0, knots.size - 2)
        x0, x1, y0, y1 = knots[low], knots[low + 1], heights[low], heights[low + 1]
        slope = (y1 - y0) / (x1 - x0)
        line = slope * (at - x0) + y0
        line = np.where(line == line, line, slope * (at - x1) + y1)  # as NumPy does beside an infinity
        line = np.where((line != line) & (y0 == y1), y0, line)
        inside = np.where(at != at, at, np.where(at == x1, y1, np.where(at == x0, y0, line)))
    below, above = (heights[end] if given is None else given for end, given in ((0, left), (-1, right)))
    return np.where(at < knots[0], below, np.where(at > knots[-1], above, inside))[()]
