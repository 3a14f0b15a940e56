"""What is known about a plan, and how two timings compare."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import fusion_kernels as fk

NOISE_FLOOR = 0.05
"""Timings taken moments apart drift by more than their own spread, so a smaller share counts as none."""


@dataclass(frozen=True, eq=False)
class Report:
    """The results for one plan. They arrive in the order of the fields; those to come are None."""

    launches: tuple[fk.Launch, ...] | None = None
    timing: fk.Measurement | None = None
    check: fk.Verification | None = None
    error: str | None = None


@dataclass(frozen=True)
class Comparison:
    outcome: Literal["faster", "slower", "same"]
    ratio: float
    """The longer time over the shorter."""


def compare(before_s: float, before_spread_s: float, after_s: float, after_spread_s: float) -> Comparison:
    """Two medians differ when their interquartile ranges, centred on them, do not overlap."""
    shorter, longer = sorted((before_s, after_s))
    noise_s = max((before_spread_s + after_spread_s) / 2, NOISE_FLOOR * longer)
    if longer - shorter <= noise_s or shorter <= 0:
        return Comparison("same", 1.0)
    return Comparison("faster" if after_s < before_s else "slower", longer / shorter)
