"""Timings as they stream in, beside their distribution, as HTML."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..results.report import compare, is_drift
from ..units import duration, round_step, share, tick

_BINS, _LEAST_ROUNDS = 28, 30


def live_chart(
    rounds: Sequence[Sequence[float]], first_s: float, baseline_s: Sequence[float], colour: str
) -> str:
    """Each round is a mark at its median, in a bar over its interquartile range. The same plan took `first_s`
    when it was set against the baseline."""
    samples = np.concatenate(rounds)
    low, median, high = np.percentile(samples, [25, 50, 75])
    quartiles = np.array([np.percentile(own, [25, 50, 75]) for own in rounds])
    against = float(np.median(baseline_s)) if len(baseline_s) else None
    top = 1.15 * max(np.percentile(samples, 98), quartiles[:, 1].max())
    if against is not None and against < 3 * top:
        top = max(top, 1.15 * against)
    step = 100 / max(len(rounds), _LEAST_ROUNDS)
    marks = "".join(
        f"<rect x='{at * step:.2f}' width='{0.7 * step:.2f}' "
        f"y='{100 - 100 * upper:.2f}' height='{100 * (upper - lower):.2f}'/>"
        f"<path d='M{at * step:.2f} {100 - 100 * middle:.2f}h{0.7 * step:.2f}'/>"
        for at, (lower, middle, upper) in enumerate(np.minimum(quartiles / top, 1))
    )
    counts, _ = np.histogram(np.minimum(samples, top), _BINS, (0, top))
    bars = "".join(
        f"<rect y='{100 - 100 * (at + 1) / _BINS:.2f}' height='{90 / _BINS:.2f}' "
        f"width='{100 * number / counts.max():.1f}'/>"
        for at, number in enumerate(counts)
    )
    tick_s = round_step(top)
    ticks = "".join(
        f"<i style='bottom:{at * tick_s / top:.1%}'>{tick(at * tick_s, top)}</i>"
        for at in range(int(0.97 * top / tick_s) + 1)
    )
    line = f"<hr style='bottom:{against / top:.1%}'>" if against is not None and against < top else ""
    facts = f"IQR {share(high - low, median)}, {len(samples):,} samples"
    if first_s and is_drift(median / first_s):
        facts += f". The machine's speed has moved: at first it took {duration(first_s)}"
    elif against:
        facts += f". Against the baseline: {str(compare(baseline_s, samples.tolist())).lower()}"
    frame = "viewBox='0 0 100 100' preserveAspectRatio='none'"
    return (
        f"<div class='live' style='--colour:{colour}'><h5><b>{duration(median)}</b> {facts}</h5>"
        f"<label>{ticks}</label><div class='rounds'><svg {frame}>{marks}</svg>{line}</div>"
        f"<div class='spread'><svg {frame}>{bars}</svg></div>"
        "<small class='rounds'>Rounds, the latest on the right</small><small>All samples</small></div>"
    )
