"""The benchmark as a table, printed line by line, and as JSON."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import fusion_kernels as fk

from .peers import BASELINE
from .results import FLOOR, OURS, Roof, Row, by_category, geometric_mean, losses
from .timing import Timing

_LABEL_WIDTH = 24
_MEANS_WIDTH = 32
_NAME_WIDTH = 20
_TIME_WIDTH = 15


@dataclass(frozen=True)
class Report:
    """The setting of a run, and the ways to show its rows."""

    device: fk.DeviceSpec
    roof: Roof
    libraries: Mapping[str, str]
    """The description of each library that takes part, ours first."""
    skipped: Mapping[str, str]
    """Why each of the other peers does not."""

    def heading(self) -> str:
        roof = self.roof
        columns = "".join(_cell(name, name) for name in self.libraries)
        versus = _versus("default", "peer", "best", "peer")
        lines = [
            f"{'device':<{_NAME_WIDTH}}{self.device}, {self.device.platform}, driver {self.device.driver}",
            f"{'roofs':<{_NAME_WIDTH}}{roof.bandwidth_bytes_per_s / 1e9:,.1f} GB/s, "
            f"{roof.peak_flops_per_s / 1e9:,.0f} GFLOP/s in float32, "
            f"ridge at {roof.ridge_flops_per_byte:.1f} flop/byte",
            *(f"{name:<{_NAME_WIDTH}}{description}" for name, description in self.libraries.items()),
            *(f"{name:<{_NAME_WIDTH}}skipped: {reason}" for name, reason in self.skipped.items()),
            "",
            "Median time per call, +- half the interquartile range. Every result is checked against NumPy.",
            f"default: the time of the best of {', '.join(BASELINE)} at default settings, over ours.",
            "best: the same for the best peer at its best setting.",
            "roof: compulsory bytes per second over the roof.",
            "",
            f"{'case':<{_LABEL_WIDTH}}{columns}{versus}{'roof':>6}  bound",
        ]
        return "\n".join(lines)

    def line(self, row: Row) -> str:
        times = "".join(_cell(_time(row.timings.get(name)), name) for name in self.libraries)
        share = "-" if row.roof_share is None else f"{row.roof_share:.0%}"
        bound = {True: "memory", False: "compute", None: "-"}[row.memory_bound]
        versus = _versus(_ratio(row.baseline_speedup), row.best_baseline, _ratio(row.speedup), row.best_peer)
        figures = f"{versus}{share:>6}  {bound}"
        failures = "".join(f"\n    {name}: {reason}" for name, reason in row.failures.items())
        return f"{row.case:<17}{row.size:<7}{times}{figures}{failures}"

    def summary(self, rows: Sequence[Row]) -> str:
        peers = [name for name in self.libraries if name != OURS]
        lines = []
        if peers:
            names = (*peers, "default", "best")
            columns = "".join(_cell(name, name) for name in names)
            lines += ["", f"{'geometric mean of ratios':<{_MEANS_WIDTH}}{columns}"]
            for category, group in by_category(rows).items():
                means = [geometric_mean([row.speedup_over(peer) for row in group]) for peer in peers]
                means.append(geometric_mean([row.baseline_speedup for row in group]))
                means.append(geometric_mean([row.speedup for row in group]))
                label = f"{category} ({sum(row.speedup is not None for row in group)} of {len(group)})"
                cells = "".join(_cell(_ratio(mean), name) for mean, name in zip(means, names, strict=True))
                lines.append(label.ljust(_MEANS_WIDTH) + cells)
            lost = [
                f"    {row.case} {row.size}: {_ratio(row.speedup)} against {row.best_peer}"
                f" ({_ratio(row.baseline_speedup)} against default settings)"
                for row in losses(rows)
            ]
            lines += ["", f"Under {FLOOR}x:" if lost else f"No case is under {FLOOR}x.", *lost]
        shares = {
            row.case: row.roof_share
            for row in rows
            if row.size == "large" and row.memory_bound and row.roof_share is not None
        }
        if shares:
            lowest = min(shares, key=shares.__getitem__)
            lines += [
                "",
                f"Large memory-bound cases: {geometric_mean(list(shares.values())):.0%} of the roof "
                f"(geometric mean); the lowest is {lowest}, at {shares[lowest]:.0%}.",
            ]
        failed = [f"{name} on {row.case} {row.size}" for row in rows for name in row.failures]
        if failed:
            lines += ["", f"Failed, and left out of the means: {', '.join(failed)}."]
        return "\n".join(lines)

    def to_json(self, rows: Sequence[Row]) -> str:
        groups = by_category(rows).items()
        document = asdict(self) | {
            "rows": [_row_data(row) for row in rows],
            "speedups": {name: geometric_mean([row.speedup for row in group]) for name, group in groups},
            "baseline_speedups": {
                name: geometric_mean([row.baseline_speedup for row in group]) for name, group in groups
            },
        }
        return json.dumps(document, indent=1) + "\n"


def _row_data(row: Row) -> dict[str, Any]:
    return {
        "case": row.case,
        "size": row.size,
        "compulsory_bytes": row.compulsory_bytes,
        "flops": row.flops,
        "memory_bound": row.memory_bound,
        "roof_bytes_per_s": row.roof.bandwidth_bytes_per_s,
        "roof_share": row.roof_share,
        "best_peer": row.best_peer,
        "speedup": row.speedup,
        "best_baseline": row.best_baseline,
        "baseline_speedup": row.baseline_speedup,
        "category": row.category,
        "failures": row.failures,
        "timings": {
            name: {"median_s": timing.median_s, "spread": timing.spread} | asdict(timing)
            for name, timing in row.timings.items()
        },
    }


def _cell(text: str, column: str) -> str:
    return text.rjust(max(_TIME_WIDTH, len(column) + 2))


def _versus(baseline_ratio: str, baseline: str | None, ratio: str, peer: str | None) -> str:
    return f"{baseline_ratio:>9}  {baseline or '-':<8}{ratio:>7}  {peer or '-':<{_NAME_WIDTH - 2}}"


def _time(timing: Timing | None) -> str:
    if timing is None:
        return "failed"
    value, unit = (timing.median_s * 1e6, "us") if timing.median_s < 1e-3 else (timing.median_s * 1e3, "ms")
    decimals = 2 if value < 10 else 1 if value < 100 else 0
    return f"{value:.{decimals}f} {unit} {f'+-{timing.spread:.0%}':>5}"


def _ratio(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.2f}x"
