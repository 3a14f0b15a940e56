"""One chart of wins and losses, from the files that `--json` saved."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

import fusion_kernels as fk

from .results import FLOOR, geometric_mean

# Okabe and Ito's colours. A bar's direction says the same as its colour.
_WIN, _TIE, _LOSS = "#0072b2", "#999999", "#d55e00"
_DIAMOND: dict[str, Any] = {"linestyle": "", "marker": "D", "ms": 4.5, "color": "black", "mfc": "white"}


@dataclass(frozen=True)
class _Bar:
    ratio: float | None
    baseline_ratio: float | None
    peer: str | None


_Panel = dict[tuple[str, str], _Bar]
"""The bars of one device, by size and case."""


def draw(sources: Sequence[Path], target: Path) -> None:
    """A panel for each device. Where files repeat a case on a device, the last one counts."""
    formats = (".svg", ".png", ".pdf")
    if target.suffix.lower() not in formats:
        raise fk.ArgumentError(f"The name of the chart must end in one of {', '.join(formats)}.")
    panels: dict[str, _Panel] = {}
    for source in sources:
        device, bars = _read(source)
        panels.setdefault(device, {}).update(bars)
    keys = list(dict.fromkeys(key for panel in panels.values() for key in panel))
    sizes = list(dict.fromkeys(size for size, _ in keys))
    keys.sort(key=lambda key: sizes.index(key[0]))
    places = {key: i + 0.7 * sizes.index(key[0]) for i, key in enumerate(keys)}
    ratios = [r for p in panels.values() for bar in p.values() for r in (bar.ratio, bar.baseline_ratio) if r]
    low, high = min([0.6, *ratios]) / 1.05, max([1.5, *ratios]) * 1.05
    powers = range(math.floor(math.log2(low)), math.ceil(math.log2(high)) + 1)

    with mpl.rc_context({"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "bench"}):
        columns, rows = min(len(panels), 2), math.ceil(len(panels) / 2)
        figure = Figure(
            figsize=(2 + 5 * columns, 0.5 + rows * (1.3 + 0.22 * len(keys))), layout="constrained"
        )
        cells = list(figure.subplots(rows, columns, sharey=True, squeeze=False).flat)
        for axes, (device, panel) in zip(cells, panels.items(), strict=False):
            _draw_panel(axes, device, panel, places, powers)
        for axes in cells[len(panels) :]:
            axes.set_axis_off()
        cells[0].set_yticks(list(places.values()), [f"{case}, {size}" for size, case in places])
        cells[0].set_ylim(max(places.values()) + 0.7, -0.7)
        figure.legend(
            [Patch(color=_WIN), Patch(color=_TIE), Patch(color=_LOSS), Line2D([], [], **_DIAMOND)],
            ["we win", f"a tie, {FLOOR}x to {1 / FLOOR:.2f}x", "we lose", "against default settings"],
            loc="outside lower center",
            ncols=4,
            frameon=False,
        )
        figure.savefig(target, metadata={"Date": None} if target.suffix.lower() == ".svg" else None)


def _read(source: Path) -> tuple[str, _Panel]:
    try:
        document = json.loads(source.read_bytes())
        device = str(document["device"]["name"])
        bars = {
            (str(row["size"]), str(row["case"])): _Bar(
                _ratio(row["speedup"]), _ratio(row["baseline_speedup"]), row["best_peer"]
            )
            for row in document["rows"]
        }
    except (ValueError, KeyError, TypeError) as error:
        raise fk.ArgumentError(f"{source} is not a file that `bench --json` saved ({error!r}).") from error
    if not any(bar.ratio for bar in bars.values()):
        raise fk.ArgumentError(f"{source} compares no case with a peer.")
    return device, bars


def _ratio(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise ValueError(f"a ratio of {value}")
    return value


def _draw_panel(
    axes: Axes, device: str, panel: _Panel, places: dict[tuple[str, str], float], powers: range
) -> None:
    for key, bar in panel.items():
        y = places[key]
        if bar.ratio:
            colour = _LOSS if bar.ratio < FLOOR else _WIN if bar.ratio > 1 / FLOOR else _TIE
            axes.barh(y, bar.ratio - 1, left=1, height=0.68, color=colour)
        if bar.baseline_ratio:
            axes.plot(bar.baseline_ratio, y, **_DIAMOND)
        label = f"{bar.ratio:.2f}x {bar.peer}" if bar.ratio else "no result"
        axes.text(1.02, y, label, transform=axes.get_yaxis_transform(), va="center", fontsize=8)
    best = geometric_mean([bar.ratio for bar in panel.values()])
    baseline = geometric_mean([bar.baseline_ratio for bar in panel.values()])
    means = f"geometric mean {best:.2f}x" if best else "no result"
    means += f"; {baseline:.2f}x against default settings" if baseline else ""
    axes.set_title(f"{device}\n{means}", loc="left", fontsize=9, parse_math=False)
    axes.set_xscale("log")
    axes.set_xlim(2.0 ** powers[0], 2.0 ** powers[-1])
    axes.set_xticks([2.0**p for p in powers], [f"{2**p}x" if p >= 0 else f"1/{2**-p}" for p in powers])
    axes.minorticks_off()
    axes.set_xlabel("time of the best peer at its best setting, over ours")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.grid(axis="x", color="#e2e2e2")
    axes.set_axisbelow(True)
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)
