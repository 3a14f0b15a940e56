"""The graph, the roofline and the timeline as SVG, drawn by Matplotlib so that no browser is needed."""

from __future__ import annotations

import io
import threading
from collections.abc import Callable
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch, PathPatch
from matplotlib.path import Path

from ..charts import edges, palette
from ..charts.graph import box_devices
from ..charts.roofline import works
from ..charts.timeline import lanes
from ..drawing.hulls import hull
from ..drawing.layout import BOX_HEIGHT, FONT_SIZE, lay_out
from ..editing.selection import assumptions_within
from ..results.bounds import peak_of, precision_of
from ..results.breakdown import one_step_clock
from ..units import amount
from .snapshot import Snapshot

_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "fusion",
    "text.parse_math": False,
    "text.usetex": False,
    "font.family": "sans-serif",
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_STYLING = threading.Lock()
"""Matplotlib's settings belong to the process."""
_POINTS = 72


def as_svg(taken: Snapshot, figure: str) -> bytes:
    with _STYLING, mpl.rc_context(_STYLE):
        drawn, contents = FIGURES[figure](taken, palette.DeviceColours()), io.BytesIO()
        caption = _printable("\n".join((taken.title, *taken.devices)), keep="\n")
        drawn.text(0, 0, caption, va="top", size=8, color=palette.MUTED)
        drawn.savefig(contents, format="svg", bbox_inches="tight", metadata={"Date": None})
    return contents.getvalue()


def _printable(text: str, keep: str = "") -> str:
    """XML holds no control characters."""
    return "".join(c if c.isprintable() or c in keep else "?" for c in text)


def _graph(taken: Snapshot, colours: palette.DeviceColours) -> Figure:
    plan, graph = taken.plan, taken.plan.graph
    layout = lay_out(graph, taken.open_scopes)
    left, bottom, right, top = np.add((edges.leftmost(layout, graph), *layout.bounds[1:]), (-16, -16, 40, 16))
    figure = Figure(figsize=((right - left) / _POINTS, (top - bottom) / _POINTS))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(left, right), ylim=(bottom, top))
    axes.set_axis_off()
    for group in plan.groups:
        colour = palette.ASSUMED if assumptions_within(plan, group.nodes) else colours[group.device.id]
        boxes = layout.boxes_within(group.nodes) if group.nodes[1:] else ()
        for outline, holes in hull(layout, boxes) if boxes else ():
            shape = Path.make_compound_path(*(Path(ring) for ring in (outline, *holes)))
            axes.add_patch(PathPatch(shape, facecolor=palette.tint(colour, 0.16), edgecolor=colour))
    for points, width, is_dashed in edges.lines(layout, graph):
        axes.plot(*points.T, "--" if is_dashed else "-", color=palette.EDGE, linewidth=width, zorder=1.5)
    for x, y, text, is_new in edges.shapes(layout, graph):
        if is_new:
            axes.text(x, y, text, size=edges.SHAPE_FONT_SIZE, color=palette.MUTED, va="center")
    devices = box_devices(layout, plan)
    for name, box in [*layout.boxes.items(), *layout.markers.items()]:
        own = devices.get(name, []) if box is layout.boxes.get(name) else []
        look: dict[str, Any] = {"facecolor": "white" if own else palette.ARRAY, "zorder": 2}
        look["edgecolor"] = "none" if not own else palette.EDGE if own[1:] else colours[own[0]]
        corner = box.x - box.width / 2, box.y - BOX_HEIGHT / 2
        axes.add_patch(FancyBboxPatch(corner, box.width, BOX_HEIGHT, "round,pad=0,rounding_size=4", **look))
        axes.text(
            box.x, box.y, _printable(box.label), size=FONT_SIZE, color=palette.INK, ha="center", va="center"
        )
    for device in plan.devices:
        axes.plot(
            [], [], "s", color=colours[device.id], fillstyle="none", label=_printable(f"on {device.id}")
        )
    axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def _roofline(taken: Snapshot, colours: palette.DeviceColours) -> Figure:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes, precision, timing = figure.subplots(), precision_of(taken.plan.graph), taken.report.timing
    now, before = works(timing), [] if timing is taken.baseline else works(taken.baseline)
    intensities = [work.flops / work.moved_bytes for work in (*now, *before) if work.flops]
    xs = np.geomspace(min([0.08, *intensities]) / 2.5, max([32, *intensities]) * 4, 200)
    for device in sorted({work.device for work in (*now, *before)} & taken.roofs.keys()):
        roofs = taken.roofs[device]
        used, peak = peak_of(roofs, precision)
        slopes = {"memory": roofs.bandwidth_bytes_per_s, "cache": roofs.cache_bandwidth_bytes_per_s}
        for (name, slope), style in zip(slopes.items(), ("-", "--"), strict=True):
            label = f"{device} {name}, {amount(slope, 'B/s')}" + f"; {used}, {amount(peak, 'FLOP/s')}" * (
                style == "-"
            )
            axes.plot(xs, np.minimum(slope * xs, peak) / 1e9, style, color=colours[device], label=label)
    for found, label, fill in ((before, taken.baseline_title, "none"), (now, "This plan", palette.INK)):
        if found:
            places = zip(*(work.position(xs[0] * 1.2) for work in found), strict=True)
            axes.plot(*places, "o", color=palette.INK, markerfacecolor=fill, label=_printable(label))
    axes.set(xscale="log", yscale="log", xlabel="Arithmetic intensity (FLOP per byte)", ylabel="GFLOP/s")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter("")
    if now or before:
        axes.legend(frameon=False, loc="lower right", fontsize=8)
    return figure


def _timeline(taken: Snapshot, colours: palette.DeviceColours) -> Figure:
    run = taken.report.timing or taken.report.prediction
    spans = run.timeline if run else ()
    clock, rows = one_step_clock(taken.plan.graph, spans), lanes(spans)
    figure = Figure(figsize=(7, 1.1 + 0.3 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for row, own in enumerate(rows.values()):
        bars = [(clock(span.start_s) * 1e3, (span.end_s - span.start_s) * 1e3) for span in own]
        inks = [palette.TRANSFER if span.source else colours[span.device.id] for span in own]
        fills = [
            ink if span.is_critical else palette.tint(ink, 0.35) for ink, span in zip(inks, own, strict=True)
        ]
        axes.broken_barh(bars, (row - 0.4, 0.8), facecolors=fills, edgecolor="white", linewidth=0.4)
    basis = "one profiled run" if taken.report.timing else "predicted, not measured"
    axes.set(
        yticks=range(len(rows)),
        yticklabels=list(map(_printable, rows)),
        xlabel=f"ms, {basis}. The critical path is dark.",
    )
    axes.invert_yaxis()
    return figure


FIGURES: dict[str, Callable[[Snapshot, palette.DeviceColours], Figure]] = {
    "graph": _graph,
    "roofline": _roofline,
    "timeline": _timeline,
}
