"""A sweep's times against size, with the places where plans cross."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from numbers import Real
from typing import Any

import holoviews as hv

import fusion_kernels as fk

from . import palette

_MARKERS = ("circle", "square", "triangle", "diamond", "inverted_triangle")


def plot_sweep(sweep: fk.Sweep) -> hv.Layout:
    """A chart for each dtype and kind of hardware. A dotted line marks where two plans cross."""
    if not isinstance(sweep, fk.Sweep):
        raise fk.ArgumentError(f"Expected the result of fk.sweep, not {type(sweep).__name__}.")
    timed = [row for row in sweep.rows if row.median_s]
    if not timed:
        raise fk.ArgumentError("No plan of this sweep ran. Its rows have the reasons, in `detail`.")
    colours = palette.DeviceColours()
    markers = dict(zip(dict.fromkeys(row.plan for row in timed), itertools.cycle(_MARKERS), strict=False))
    charts, crossings = [], sweep.crossings()
    for where in dict.fromkeys((row.dtype, row.hardware) for row in timed):
        rows = [row for row in timed if (row.dtype, row.hardware) == where]
        sizes = [one.size for one in crossings if (one.dtype, one.hardware) == where and one.size]
        charts.append(_chart(rows, sizes, colours, markers).opts(title=" on ".join(where)))
    return hv.Layout(charts).cols(1).opts(shared_axes=False)


def _chart(
    rows: Sequence[Any], crossings: Sequence[float], colours: dict[str, str], markers: dict[str, str]
) -> hv.Overlay:
    are_numbers = all(isinstance(row.size, Real) and float(row.size) > 0 for row in rows)
    time = hv.Dimension("time", label="Median time", unit="\N{MICRO SIGN}s")
    layers = []
    for plan in dict.fromkeys(row.plan for row in rows):
        points = [(r.size if are_numbers else str(r.size), 1e6 * r.median_s) for r in rows if r.plan == plan]
        points = sorted(points) if are_numbers else points
        layers += [
            hv.Curve(points, "Size", time, label=plan).opts(color=colours[plan]),
            hv.Scatter(points, "Size", time, label=plan).opts(
                color=colours[plan], marker=markers[plan], size=8
            ),
        ]
    if are_numbers:
        layers += [
            hv.VLine(at).opts(color=palette.MUTED, line_dash="dotted", line_width=1) for at in crossings
        ]
    return hv.Overlay(layers).opts(
        logx=are_numbers,
        logy=True,
        width=720,
        height=340,
        show_grid=True,
        legend_position="top_left",
        fontsize={"title": "9pt"},
        toolbar=None,
    )
