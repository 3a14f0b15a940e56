"""How long a CPU takes over a loop whose instructions wait for each other's results."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Sequence
from typing import NamedTuple


class Step(NamedTuple):
    result: Hashable
    operands: Sequence[Hashable]
    instructions: float
    busy_s: float
    """For how long it keeps the arithmetic units from others."""
    latency_s: float


def turn_s(steps: Sequence[Step], window: float) -> float:
    """A core runs ahead of the oldest unfinished instruction by no more than `window` of them. So short turns
    overlap, and a long chain of dependent operations leaves it idle."""
    size = sum(step.instructions for step in steps)
    if not size:
        return 0.0
    turns = 1 + min(round(2 * window / size), 16)
    ready_s: dict[Hashable, float] = {}
    flying: deque[tuple[float, float]] = deque()
    now_s = retired_s = count = 0.0
    marks_s = []
    for _ in range(2):  # The first round fills the window.
        for result, operands, instructions, busy_s, latency_s in (*steps,) * turns:
            while flying and count - flying[0][0] >= window:
                now_s = max(now_s, flying.popleft()[1])
            start_s = max([now_s, *(ready_s.get(operand, 0.0) for operand in operands)])
            ready_s[result] = start_s + latency_s
            now_s, count, retired_s = (
                now_s + busy_s,
                count + instructions,
                max(retired_s, start_s + latency_s),
            )
            flying.append((count, retired_s))
        marks_s.append(max(retired_s, now_s))
    return (marks_s[1] - marks_s[0]) / turns
