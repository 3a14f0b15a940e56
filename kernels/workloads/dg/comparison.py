"""A time step under four plans: with and without fusion, on one queue and on several."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...graph.device import DeviceSpec
from ...graph.graph import Graph
from ...planning.automatic import auto_plan
from ...planning.plan import Plan
from ...planning.prediction.result import Prediction
from ...runtime.measure import Measurement
from .problem import Problem
from .solver import Fields

QUEUES = 8


def four_plans(graph: Graph, device: str | DeviceSpec | None = None) -> dict[str, Plan]:
    unfused = Plan(graph, device)
    fused = auto_plan(unfused)
    return {
        "unfused": unfused,
        "task graph": unfused.with_options(queues=QUEUES),
        "fused": fused,
        "both": fused.with_options(queues=QUEUES),
    }


def difference(state: Fields, expected: Fields) -> float:
    """The largest, relative to the largest value."""
    return float(np.abs(np.subtract(state, expected)).max() / np.abs(expected).max())


@dataclass(frozen=True)
class Outcome:
    """One step under one plan."""

    launches: int
    predicted: Prediction
    measured: Measurement
    difference: float
    """From NumPy's result."""

    @property
    def peak_bytes(self) -> int:
        return sum(self.measured.peak_bytes.values())

    @property
    def predicted_bytes(self) -> int:
        return sum(self.predicted.peak_bytes.values())


def compare(problem: Problem, plans: dict[str, Plan], budget_s: float = 0.5) -> dict[str, Outcome]:
    """The plans are of `problem.graph()`."""
    state = problem.exact(0.1)
    expected, found = problem.advance(state, problem.dt, 1), {}
    for name, plan in plans.items():
        predicted, program = plan.predict(), plan.compile()
        error = difference(program(state, problem.dt, 1), expected)
        measured = program.measure(state, problem.dt, 1, budget_s=budget_s)
        found[name] = Outcome(len(program.launches), predicted, measured, error)
    return found


def table(outcomes: dict[str, Outcome]) -> str:
    """Speed-ups are over the first."""
    heads = "launches", "ms", "predicted", "speed-up", "peak MB", "predicted", "difference"
    lines, first = [_line("", heads)], next(iter(outcomes.values())).measured.median_s
    for name, own in outcomes.items():
        times = (f"{1e3 * seconds:.3f}" for seconds in (own.measured.median_s, own.predicted.time_s))
        sizes = (f"{nbytes / 1e6:.2f}" for nbytes in (own.peak_bytes, own.predicted_bytes))
        speed_up = f"{first / own.measured.median_s:.2f}x"
        lines.append(_line(name, (str(own.launches), *times, speed_up, *sizes, f"{own.difference:.0e}")))
    return "\n".join(lines)


def _line(name: str, cells: Sequence[str]) -> str:
    return f"{name:<12}" + "".join(f"{cell:>12}" for cell in cells)


def gain(outcomes: dict[str, Outcome], before: str, after: str) -> str:
    """What a change of plan does to the time and the memory, and what was predicted."""
    old, new = outcomes[before], outcomes[after]
    return (
        f"{before} to {after}: {old.measured.median_s / new.measured.median_s:.2f}x the speed "
        f"(predicted {old.predicted.time_s / new.predicted.time_s:.2f}x), "
        f"{new.peak_bytes / old.peak_bytes:.2f}x the memory "
        f"(predicted {new.predicted_bytes / old.predicted_bytes:.2f}x)"
    )
