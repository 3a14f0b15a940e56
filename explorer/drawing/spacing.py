"""Horizontal positions in a layered drawing, once each row is in order. A waypoint has no width."""

from __future__ import annotations

import itertools
from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

_GAP = 16.0


def spread(
    rows: list[list[int]], steps: list[tuple[int, int]], widths: NDArray[np.float64], firmness: list[float]
) -> NDArray[np.float64]:
    """igraph orders each row but takes every vertex for a point. This finds room for the real widths."""
    pulls: dict[int, list[tuple[int, float]]] = defaultdict(list)
    for source, target in steps:
        weight = min(firmness[source], firmness[target]) * (1 if widths[source] or widths[target] else 10)
        pulls[source].append((target, weight))
        pulls[target].append((source, weight))
    xs = [0.0] * len(widths)
    offsets = []
    for row in rows:
        room = np.where(widths[row] > 0, widths[row] + _GAP, _GAP * 0.6)
        offsets.append((np.cumsum(room) - room / 2 - room.sum() / 2).tolist())
        for vertex, offset in zip(row, offsets[-1], strict=True):
            xs[vertex] = offset
    sweep = list(zip(rows, offsets, strict=True))
    for _ in range(max(2, min(200, 30_000 // len(xs)))):
        sweep.reverse()
        for row, packed in sweep:
            wishes = []
            for vertex, offset in zip(row, packed, strict=True):
                neighbours = pulls[vertex] or [(vertex, 1.0)]
                total = sum(weight for _, weight in neighbours)
                wishes.append(
                    (sum(xs[other] * weight for other, weight in neighbours) / total - offset, total)
                )
            for vertex, offset, shift in zip(row, packed, _nearest_ascending(wishes), strict=True):
                xs[vertex] = offset + shift
    return np.array(xs)


def straighten(
    xs: NDArray[np.float64], rows: list[list[int]], trunks: list[list[int]], widths: NDArray[np.float64]
) -> None:
    """Put each trunk's waypoints on one vertical line, where their rows have room for it."""
    beside = [pair for row in rows for pair in itertools.pairwise(row)]
    left_of, right_of = {right: left for left, right in beside}, dict(beside)
    reach = np.where(widths > 0, widths / 2 + _GAP * 0.8, _GAP * 0.6)
    for _ in range(4):  # Trunks that run together make room for each other from the outside in.
        for waypoints in (trunk for trunk in trunks if len(trunk) > 1):
            lefts = [left_of[each] for each in waypoints if each in left_of]
            rights = [right_of[each] for each in waypoints if each in right_of]
            low = np.max(xs[lefts] + reach[lefts], initial=-np.inf)
            high = np.min(xs[rights] - reach[rights], initial=np.inf)
            if low <= high + 1:
                xs[waypoints] = np.clip(xs[waypoints].mean(), low, high)


def _nearest_ascending(wishes: list[tuple[float, float]]) -> list[float]:
    """The non-decreasing sequence closest to (value, weight) pairs, by pooling adjacent violators."""
    pools: list[tuple[float, float, int]] = []
    for value, weight in wishes:
        size = 1
        while pools and pools[-1][0] > value:
            last_value, last_weight, last_size = pools.pop()
            value = (value * weight + last_value * last_weight) / (weight + last_weight)
            weight, size = weight + last_weight, size + last_size
        pools.append((value, weight, size))
    return [value for value, _, size in pools for _ in range(size)]
