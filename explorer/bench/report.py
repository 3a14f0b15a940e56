"""The benchmark as a table, printed line by line, and as JSON."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import fusion_kernels as fk

from .results import OURS, Roof, Row, by_size, geometric_mean
from .timing import Timing

_LABEL_WIDTH = 24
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
        columns = "".join(name.rjust(_TIME_WIDTH) for name in self.libraries)
        lines = [
            f"device   {self.device}, {self.device.platform}, driver {self.device.driver}",
            f"roofs    {roof.bandwidth_bytes_per_s / 1e9:,.1f} GB/s, {roof.peak_flops_per_s / 1e9:,.0f} "
            f"GFLOP/s in float32, ridge at {roof.ridge_flops_per_byte:.1f} flop/byte",
            *(f"{name:<9}{description}" for name, description in self.libraries.items()),
            *(f"{name:<9}skipped: {reason}" for name, reason in self.skipped.items()),
            "",
            "Median time per call, +- half the interquartile range. Every result is checked against NumPy.",
            "ratio: the best peer's time over ours. roof: compulsory bytes per second over the roof.",
            "",
            f"{'case':<{_LABEL_WIDTH}}{columns}{'ratio':>9}  {'best':<8}{'roof':>6}  bound",
        ]
        return "\n".join(lines)

    def line(self, row: Row) -> str:
        times = "".join(_time(row.timings.get(name)).rjust(_TIME_WIDTH) for name in self.libraries)
        share = "-" if row.roof_share is None else f"{row.roof_share:.0%}"
        bound = {True: "memory", False: "compute", None: "-"}[row.memory_bound]
        figures = f"{_ratio(row.speedup):>9}  {row.best_peer or '-':<8}{share:>6}  {bound}"
        failures = "".join(f"\n    {name}: {reason}" for name, reason in row.failures.items())
        return f"{row.case:<17}{row.size:<7}{times}{figures}{failures}"

    def summary(self, rows: Sequence[Row]) -> str:
        peers = [name for name in self.libraries if name != OURS]
        lines = []
        if peers:
            columns = "".join(name.rjust(_TIME_WIDTH) for name in (*peers, "best peer"))
            lines += ["", f"{'geometric mean of ratios':<{_LABEL_WIDTH}}{columns}"]
            for size, group in by_size(rows).items():
                means = [geometric_mean([row.speedup_over(peer) for row in group]) for peer in peers]
                means.append(geometric_mean([row.speedup for row in group]))
                label = f"{size} ({sum(row.speedup is not None for row in group)} of {len(group)})"
                lines.append(label.ljust(_LABEL_WIDTH) + "".join(_ratio(m).rjust(_TIME_WIDTH) for m in means))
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
        means = {
            size: geometric_mean([row.speedup for row in group]) for size, group in by_size(rows).items()
        }
        document = asdict(self) | {"rows": [_row_data(row) for row in rows], "speedups": means}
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
        "failures": row.failures,
        "timings": {
            name: {"median_s": timing.median_s, "spread": timing.spread} | asdict(timing)
            for name, timing in row.timings.items()
        },
    }


def _time(timing: Timing | None) -> str:
    if timing is None:
        return "failed"
    value, unit = (timing.median_s * 1e6, "us") if timing.median_s < 1e-3 else (timing.median_s * 1e3, "ms")
    decimals = 2 if value < 10 else 1 if value < 100 else 0
    return f"{value:.{decimals}f} {unit} {f'+-{timing.spread:.0%}':>5}"


def _ratio(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.2f}x"
