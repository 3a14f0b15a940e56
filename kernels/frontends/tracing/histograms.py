"""Counting values by the interval that they fall in."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from .operands import as_tracer
from .recorder import refusal
from .shaping import flattened
from .stand_in import are_knowable, call, concrete, rule
from .tracer import Tracer


@rule(np.histogram)
def _histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    samples = as_tracer(a)
    if weights is not None and np.shape(weights) != samples.shape:
        raise ValueError("weights should have the same shape as a.")
    amounts = as_tracer(np.intp(1)) if weights is None else flattened(as_tracer(weights))
    if amounts.dtype.kind == "b" or are_knowable(a, bins, range, weights):
        return NotImplemented
    samples = flattened(samples).astype(np.uint8 if samples.dtype.kind == "b" else samples.dtype)
    edges, is_valid = _edges(samples, bins, range)
    count = len(edges) - 1

    # One more bin takes what lies outside. Where NumPy would raise, the place is beyond even that one.
    places = call(np.searchsorted, edges[1:-1], samples, "right")
    places = call(np.where, (samples >= edges[0]) & (samples <= edges[-1]), places, count)
    totals = call(np.zeros, count + 1, np.float64 if amounts.dtype.kind == "f" else amounts.dtype)
    call(np.add.at, totals, places if is_valid is True else np.where(is_valid, places, count + 1), amounts)
    totals = totals[:count].astype(amounts.dtype)
    return (totals / np.diff(edges).astype(np.float64) / totals.sum() if density else totals), edges


def _edges(samples: Tracer, bins: Any, bounds: Any) -> tuple[Any, Any]:
    """The edges, and whether NumPy would accept them: True, or a traced bool if they depend on the data."""
    if isinstance(bins, str):
        raise refusal(
            f"With bins={bins!r}, the length of np.histogram's result depends on the data.",
            "Give the number of bins, or their edges.",
        )
    if np.ndim(bins) == 1 and not (edges := as_tracer(bins)).is_knowable:
        return edges, (edges[:-1] <= edges[1:]).all()
    is_fixed = not samples.size if bounds is None else are_knowable(bounds)
    if is_fixed or np.ndim(bins):
        fixed = None if np.ndim(bins) else concrete(bounds)
        return call(np.histogram_bin_edges, np.empty(0, samples.dtype), concrete(bins), fixed), True
    if (count := operator.index(concrete(bins))) < 1:
        raise ValueError("`bins` must be positive, when an integer")
    low, high = (samples.min(), samples.max()) if bounds is None else bounds
    dtype = call(np.result_type, low, high, samples, 1.0)
    is_point = low == high
    low, high = call(np.where, is_point, low - 0.5, low), call(np.where, is_point, high + 0.5, high)
    edges = call(np.linspace, low, high, count + 1, dtype=dtype)
    return edges, (edges[:-1] < edges[1:]).all()


@rule(np.digitize)
def _digitize(x: Any, bins: Any, right: Any = False) -> Any:
    edges, side = as_tracer(bins), "left" if right else "right"
    if not edges.is_knowable:  # Whether they rise, fall or do neither would depend on the data.
        return NotImplemented
    known = edges.concrete()
    np.digitize(0, known)  # raises unless they are monotonic
    if len(known) and (known[0] > known[-1] or known[0] != known[0]):
        return len(known) - call(np.searchsorted, known[::-1], x, side)
    return call(np.searchsorted, known, x, side)
