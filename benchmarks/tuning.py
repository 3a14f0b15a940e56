"""How close `fk.auto_plan` and `fk.tune` come to the best plan.

python benchmarks/tuning.py [--device gpu] [--budget 30] [--only gallery]
"""

from __future__ import annotations

import argparse
import statistics
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from predictions import galleries

import fusion_kernels as fk

Array = Any


def centred(x: Array) -> Array:
    y = np.exp(x)
    return y / y.sum(axis=1, keepdims=True) - x.mean(axis=0)


def smoothed(x: Array) -> Array:
    y = np.tanh(x)
    return np.sqrt(np.abs(y[2:] + y[:-2] + y[1:-1]))


def gated(x: Array) -> Array:
    y = np.sin(x @ x[:64].T)
    return y.max(axis=0) + y * y


SMALL = (centred, smoothed, gated)


def groupings(plan: fk.Plan) -> list[fk.Plan]:
    """All that are legal."""

    def partitions(names: Sequence[str]) -> Iterator[list[list[str]]]:
        if not names:
            yield []
            return
        for rest in partitions(names[1:]):
            yield [[names[0]], *rest]
            yield from ([*rest[:at], [names[0], *part], *rest[at + 1 :]] for at, part in enumerate(rest))

    def made(partition: list[list[str]]) -> fk.Plan | None:
        found, pending = plan, partition
        while pending:  # One part may become legal only once another is fused.
            if not (part := next((part for part in pending if not found.check(part)), None)):
                return None
            found, pending = found.fuse(part), [other for other in pending if other is not part]
        return found

    return list(dict.fromkeys(filter(None, map(made, partitions(plan.graph.kernels)))))


def times_s(plans: Sequence[fk.Plan], rounds: int = 7) -> list[float]:
    """In turns. Equal plans share one figure."""
    programs = {plan: plan.compile() for plan in plans}
    found: dict[fk.Plan, list[float]] = {plan: [] for plan in programs}
    for _ in range(rounds):
        for plan, program in programs.items():
            found[plan].append(program.measure(budget_s=0.08).median_s)
    return [statistics.median(found[plan]) for plan in plans]


def enumerated(arguments: argparse.Namespace) -> None:
    print("| Graph | Legal groupings | Best of them, µs | Tuned, µs | Tuned over best |\n" + "|---" * 5 + "|")
    x = np.random.default_rng(0).standard_normal((1024, 1024), np.float32)
    for function in SMALL:
        unfused = fk.Plan(fk.trace(function, x), arguments.device)
        every = groupings(unfused)
        finalists = sorted(every, key=lambda plan: plan.compile().measure(budget_s=0.03).median_s)[:4]
        tuned_s, *others_s = times_s([fk.tune(unfused, arguments.budget, store=False), *finalists])
        cells = f"{1e6 * min(others_s):,.0f} | {1e6 * tuned_s:,.0f} | {tuned_s / min(others_s):.2f}"
        print(f"| `{function.__name__}` | {len(every)} | {cells} |", flush=True)


def gallery(arguments: argparse.Namespace) -> None:
    print("\n| Workload | Unfused, µs | Automatic | Tuned | Automatic over tuned |\n" + "|---" * 5 + "|")
    for name in arguments.workloads:
        unfused = fk.Plan(galleries()[name].graph(device=arguments.device), arguments.device)
        automatic = fk.auto_plan(unfused)
        found_s = times_s([unfused, automatic, fk.tune(automatic, arguments.budget, store=False)])
        cells = " | ".join(f"{1e6 * time_s:,.0f}" for time_s in found_s)
        print(f"| `{name}` | {cells} | {found_s[1] / found_s[2]:.2f} |", flush=True)


def main() -> None:
    parts = {"enumerated": enumerated, "gallery": gallery}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device")
    parser.add_argument("--budget", type=float, default=30.0, help="seconds of tuning for each graph")
    parser.add_argument("--only", choices=parts, nargs="+", default=list(parts))
    parser.add_argument("--workloads", choices=galleries(), nargs="+", default=list(galleries()))
    arguments = parser.parse_args()
    for name in arguments.only:
        parts[name](arguments)


if __name__ == "__main__":
    main()
