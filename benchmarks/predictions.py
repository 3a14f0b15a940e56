"""Predicted against measured time and peak memory, over the gallery's unfused and automatic plans.

python benchmarks/predictions.py --device gpu
"""

from __future__ import annotations

import argparse
import statistics

import fusion_kernels as fk
from fusion_kernels import workloads


def galleries() -> dict[str, workloads.Workload]:
    names = [name for name in workloads.__all__ if name.endswith("GALLERY")]
    return {name: workload for gallery in names for name, workload in getattr(workloads, gallery).items()}


def compare(label: str, plan: fk.Plan, options: argparse.Namespace) -> tuple[float, float]:
    """Prints a row, and returns the relative errors of time and of memory."""
    predicted = plan.predict()
    measured = plan.compile().measure(budget_s=options.budget)
    peak, expected = sum(measured.peak_bytes.values()), sum(predicted.peak_bytes.values())
    errors = predicted.time_s / measured.median_s - 1, expected / peak - 1
    times = f"{1e6 * predicted.time_s:,.0f} | {1e6 * measured.median_s:,.0f} | {errors[0]:+.0%}"
    sizes = f"{expected / 1e6:,.2f} | {peak / 1e6:,.2f} | {errors[1]:+.1%}"
    print(f"| {label} | {len(measured.launches)} | {times} | {sizes} |", flush=True)
    spans = {span.name: span.end_s - span.start_s for span in predicted.timeline}
    for launch in sorted(measured.launches, key=lambda launch: -launch.median_s)[: options.launches]:
        print(
            f"|   {launch.name} | | {1e6 * spans[launch.name]:,.0f} | {1e6 * launch.median_s:,.0f} | | | | |"
        )
    return errors


def main() -> None:
    known = galleries()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device")
    parser.add_argument("--size", default="default", choices=["small", "default", "large"])
    parser.add_argument("--queues", type=int, default=1)
    parser.add_argument("--budget", type=float, default=0.5, help="seconds of timing for each plan")
    parser.add_argument("--launches", type=int, default=0, help="also list so many of the longest launches")
    parser.add_argument("--only", nargs="+", choices=known, default=list(known))
    parser.add_argument("--cached", action="store_true", help="use the rates that are on disk")
    options = parser.parse_args()

    if not options.cached:
        fk.calibrate(options.device)
    print("| Case | Plan | Launches | Predicted µs | Measured | Error | Predicted MB | Measured | Error |")
    print("|---" * 9 + "|")
    errors = []
    for name in options.only:
        unfused = fk.Plan(known[name].graph(options.size, options.device), options.device)
        for label, plan in (("unfused", unfused), ("automatic", fk.auto_plan(unfused))):
            errors.append(compare(f"`{name}` | {label}", plan.with_options(queues=options.queues), options))
    times, peaks = ([abs(error) for error in own] for own in zip(*errors, strict=True))
    print(f"\n{unfused.device}, {len(errors)} plans")
    print(f"Time: median error {statistics.median(times):.0%} (aim 25%), worst {max(times):.0%}")
    print(f"Peak memory: median error {statistics.median(peaks):.1%}, worst {max(peaks):.1%} (aim 5%)")


if __name__ == "__main__":
    main()
