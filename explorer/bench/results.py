"""The outcome of the benchmark, and the figures that follow from it."""

from __future__ import annotations

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .peers import BASELINE
from .timing import Timing

OURS = "ours"
FLOOR = 0.9
"""A ratio under this is a loss."""


@dataclass(frozen=True)
class Roof:
    """The measured limits of the device, in float32."""

    bandwidth_bytes_per_s: float
    peak_flops_per_s: float

    @property
    def ridge_flops_per_byte(self) -> float:
        return self.peak_flops_per_s / self.bandwidth_bytes_per_s


@dataclass(frozen=True)
class Row:
    """One case at one size. Each library is either in `timings` or in `failures`."""

    case: str
    size: str
    compulsory_bytes: int
    flops: int | None
    roof: Roof
    timings: Mapping[str, Timing]
    failures: Mapping[str, str]

    @property
    def ours(self) -> Timing | None:
        return self.timings.get(OURS)

    @property
    def best_peer(self) -> str | None:
        return self._fastest([name for name in self.timings if name != OURS])

    def _fastest(self, peers: Sequence[str]) -> str | None:
        return min(peers, key=lambda name: self.timings[name].median_s, default=None)

    @property
    def speedup(self) -> float | None:
        """The best peer's time over ours."""
        return self.speedup_over(self.best_peer) if self.best_peer else None

    @property
    def best_baseline(self) -> str | None:
        return self._fastest([name for name in self.timings if name in BASELINE])

    @property
    def baseline_speedup(self) -> float | None:
        """The time of the best baseline peer, at its default settings, over ours."""
        return self.speedup_over(self.best_baseline) if self.best_baseline else None

    @property
    def category(self) -> str:
        """The size, and what bounds a case of that size."""
        if self.size == "small":
            return "small, call-bound"
        if self.size != "large" or self.memory_bound is None:
            return self.size
        return "large, memory-bound" if self.memory_bound else "large, compute-bound"

    def speedup_over(self, peer: str) -> float | None:
        if self.ours is None or peer not in self.timings:
            return None
        return self.timings[peer].median_s / self.ours.median_s

    @property
    def roof_share(self) -> float | None:
        """Compulsory bytes per second, over the bandwidth roof. Data that stays in cache can exceed 1."""
        if self.ours is None:
            return None
        return self.compulsory_bytes / self.ours.median_s / self.roof.bandwidth_bytes_per_s

    @property
    def memory_bound(self) -> bool | None:
        """Whether the arithmetic intensity lies left of the ridge."""
        if self.flops is None:
            return None
        return self.flops / self.compulsory_bytes < self.roof.ridge_flops_per_byte


def geometric_mean(values: Sequence[float | None]) -> float | None:
    """Of the values that are known."""
    known = [value for value in values if value is not None]
    return statistics.geometric_mean(known) if known else None


def by_category(rows: Sequence[Row]) -> dict[str, list[Row]]:
    """The rows of each category, then all of them under `overall`."""
    names = dict.fromkeys(row.category for row in rows)
    return {name: [row for row in rows if row.category == name] for name in names} | {"overall": list(rows)}


def losses(rows: Sequence[Row]) -> list[Row]:
    """The rows under the floor against the best peer, the worst first."""
    return sorted((row for row in rows if (row.speedup or 1) < FLOOR), key=lambda row: row.speedup or 1)
