"""What a sweep found, as a tidy table."""

from __future__ import annotations

import csv
import io
import math
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import astuple, dataclass, fields
from itertools import combinations, pairwise
from numbers import Real
from typing import Any

from .search import LEAST_GAIN


@dataclass(frozen=True)
class Row:
    plan: str
    size: Hashable
    dtype: str
    device: str
    """As it was asked for."""
    hardware: str
    """The device and the driver that it ran on."""
    status: str
    """`ok`, `wrong`, `refused`, `crashed` or `timeout`. Only the first has times."""
    median_s: float | None
    spread_s: float | None
    launches: int | None
    detail: str


@dataclass(frozen=True)
class Crossing:
    """Between two sizes, another plan becomes the faster."""

    dtype: str
    hardware: str
    faster_below: str
    faster_above: str
    between: tuple[Any, Any]
    size: float | None
    """Interpolated on logarithmic axes; None unless the sizes are positive numbers."""


@dataclass(frozen=True, repr=False)
class Sweep:
    """A table of timings, with a row for each plan, size, dtype and device."""

    rows: tuple[Row, ...]
    """One for each plan, size, dtype and kind of hardware."""

    def crossings(self) -> tuple[Crossing, ...]:
        """Of each two plans, in the order in which the sizes were given. A size at which they differ by no
        more than the noise is passed over."""
        series: dict[tuple[str, str], dict[str, dict[Hashable, Row]]] = defaultdict(lambda: defaultdict(dict))
        for row in self.rows:
            series[row.dtype, row.hardware][row.plan][row.size] = row
        found = []
        for where, plans in series.items():
            for first, second in combinations(plans, 2):
                leads = [
                    (size, lead)
                    for size, row in plans[first].items()
                    if size in plans[second] and (lead := _lead(row, plans[second][size]))
                ]
                for (low, before), (high, after) in pairwise(leads):
                    if before * after < 0:
                        order = (first, second) if before > 0 else (second, first)
                        size = _between(low, high, before / (before - after))
                        found.append(Crossing(*where, *order, (low, high), size))
        return tuple(found)

    def to_csv(self) -> str:
        text = io.StringIO()
        cells = ([_as_text(cell) for cell in astuple(row)] for row in self.rows)
        csv.writer(text, lineterminator="\n").writerows([[field.name for field in fields(Row)], *cells])
        return text.getvalue()

    def to_pandas(self) -> Any:
        import pandas

        return pandas.DataFrame(map(astuple, self.rows), columns=[field.name for field in fields(Row)])

    def __repr__(self) -> str:
        lines = [("plan", "size", "dtype", "device", "time")]
        for row in self.rows:
            time = row.status if row.median_s is None else f"{row.median_s * 1e6:,.1f} µs"
            lines.append((row.plan, str(row.size), row.dtype, row.device, time))
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join("  ".join(map(str.rjust, line, widths)) for line in lines)


def _lead(first: Row, second: Row) -> float:
    """The logarithm of how much faster the first is; 0 within the noise."""
    if not (first.median_s and second.median_s):
        return 0.0
    noise_s = max(((first.spread_s or 0) + (second.spread_s or 0)) / 2, LEAST_GAIN * first.median_s)
    return (
        math.log(second.median_s / first.median_s) if abs(first.median_s - second.median_s) > noise_s else 0.0
    )


def _between(low: Any, high: Any, share: float) -> float | None:
    are_numbers = all(isinstance(size, Real) and float(size) > 0 for size in (low, high))
    return float(low * (high / low) ** share) if are_numbers else None


def _as_text(cell: object) -> object:
    """A spreadsheet would take some texts for formulas."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")) else cell
