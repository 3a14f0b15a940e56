"""What is known about a plan, and how two timings compare."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

import fusion_kernels as fk

NOISE_FLOOR = 0.05
"""Timings taken moments apart drift by more than their own spread, so a smaller share counts as none."""
_MOST_DRIFT = 1.25


@dataclass(frozen=True, eq=False)
class Report:
    """The results for one plan. They arrive in the order of the fields; those to come are None."""

    launches: tuple[fk.Launch, ...] | None = None
    timing: fk.Measurement | None = None
    check: fk.Verification | None = None
    prediction: fk.Prediction | None = None
    """All that a plan with described devices gets."""
    unpredicted: str = ""
    """Why a plan that ran has no prediction."""
    suggestions: tuple[fk.Suggestion, ...] | None = None
    """Only where advice is wanted."""
    unadvised: str = ""
    """Why there are none, if they could not be worked out."""
    untimed: str = ""
    """Why it could not be timed as the baseline of another plan."""
    error: str | None = None


def described(plan: fk.Plan) -> list[str]:
    """The devices that keep a plan from running, since they are only described."""
    devices = plan.device, *(group.device for group in plan.groups)  # `plan.devices` would hash each.
    return list(dict.fromkeys(device.id for device in devices if device.is_described))


def is_drift(ratio: float) -> bool:
    """Whether two timings of the same work differ too much for others of those moments to be compared."""
    return not 1 / _MOST_DRIFT < ratio < _MOST_DRIFT


@dataclass(frozen=True)
class Comparison:
    outcome: Literal["faster", "slower", "same", "unclear"]
    ratio: float
    """The longer time over the shorter."""

    def __str__(self) -> str:
        if self.outcome in ("same", "unclear"):
            return "Same speed" if self.outcome == "same" else "Unclear"
        return f"{self.ratio:.{2 if self.ratio < 2 else 1}f}\N{MULTIPLICATION SIGN} {self.outcome}"


def compare(before_s: Sequence[float], after_s: Sequence[float], drift: float = 1.0) -> Comparison:
    """Two sets of samples differ when their interquartile ranges do not overlap.

    Medians that are far apart, in ranges that overlap, show neither a difference nor the lack of one. If the
    machine's speed moved by `drift`, only a difference that holds with and without it counts, at its least.
    """
    if drift != 1:
        plain, adjusted = (compare([by * each_s for each_s in before_s], after_s) for by in (1, drift))
        if plain.outcome == adjusted.outcome != "same":
            return min(plain, adjusted, key=lambda found: found.ratio)
        return Comparison("unclear", 1.0)
    before, after = (np.percentile(samples, [25, 50, 75]).tolist() for samples in (before_s, after_s))
    (_, shorter, shorter_high), (longer_low, longer, _) = sorted((before, after), key=lambda each: each[1])
    if longer - shorter <= NOISE_FLOOR * longer:
        return Comparison("same", 1.0)
    if shorter_high >= longer_low:
        return Comparison("unclear", 1.0)
    return Comparison("faster" if after[1] < before[1] else "slower", longer / shorter)
