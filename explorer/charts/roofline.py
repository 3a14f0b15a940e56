"""The roofline: each kernel's arithmetic rate against its intensity, under the device's measured roofs."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import partial
from typing import Any

import holoviews as hv
from bokeh import models
from bokeh.models.annotations.arrows import Arrow, VeeHead

import fusion_kernels as fk

from ..results.bounds import limit, peak_of
from ..units import amount, duration, rate
from . import palette
from .hooks import named
from .tooltips import tooltip

Move = tuple[float, float, float, float]
"""An arrow: x and y before, then after."""

MOST_ARROWS = 6
_TOOLTIP = tooltip("<b>@name</b><br>@facts")
_PICK = """
const view = cb_context.index.find_one(plot), {x, y, node} = source.data, {x_scale, y_scale} = view.frame
const {sx, sy} = cb_obj
const gaps = [...x].map((at, i) => Math.hypot(x_scale.compute(at) - sx, y_scale.compute(y[i]) - sy))
const least = gaps.reduce((a, b) => Math.min(a, b), 10), detail = node[gaps.indexOf(least)]
if (detail === undefined) return
view.el.dispatchEvent(new CustomEvent("pick", {bubbles: true, composed: true, detail}))
"""
_PLAIN_NUMBERS = """
return tick >= 1e6 ? `${tick / 1e6}M` : tick >= 1e3 ? `${tick / 1e3}k` : `${Number(tick.toPrecision(3))}`
"""


@dataclass(frozen=True)
class Work:
    """One launch, or several taken together."""

    name: str
    device: str
    flops: float | None
    """None if the source does not say."""
    moved_bytes: float
    time_s: float
    nodes: tuple[str, ...] = ()

    def position(self, leftmost: float) -> tuple[float, float]:
        """(FLOP per byte, GFLOP/s). Work without arithmetic stands at the left edge, at the height where its
        distance from the slanted roof is its true share of the bandwidth."""
        assert self.flops is not None
        intensity = self.flops / self.moved_bytes or leftmost
        return intensity, intensity * self.moved_bytes / self.time_s / 1e9


def works(timing: fk.Measurement | None) -> list[Work]:
    """The launches that have a place on the chart."""
    return [work for work in _launches(timing) if work.flops is not None]


def uncounted(timing: fk.Measurement | None) -> list[Work]:
    """The launches of unknown arithmetic. Each lies somewhere on the line of its bandwidth."""
    return [work for work in _launches(timing) if work.flops is None]


def _launches(timing: fk.Measurement | None) -> list[Work]:
    return [_together(each.name, [each]) for each in (timing.launches if timing else ()) if _drawable(each)]


def changes(baseline: fk.Measurement | None, timing: fk.Measurement | None) -> list[tuple[Work, Work]]:
    """(before, after) for each group that was fused or moved, the most costly first."""
    if baseline is None or timing is None or timing is baseline:
        return []
    starting: dict[str, list[fk.LaunchTiming]] = {}
    for launch in filter(_drawable, baseline.launches):
        starting.setdefault(launch.nodes[0], []).append(launch)
    by_group: dict[frozenset[str], list[fk.LaunchTiming]] = {}
    for launch in filter(_drawable, timing.launches):
        by_group.setdefault(frozenset(launch.nodes), []).append(launch)
    pairs = []
    for nodes, after in by_group.items():
        before = [
            one for name in after[0].nodes for one in starting.get(name, ()) if nodes.issuperset(one.nodes)
        ]
        if any(each.flops is None for each in (*before, *after)):
            continue
        if before and any(set(each.nodes) != nodes or each.device != after[0].device for each in before):
            pairs.append(
                (
                    _together(f"{after[0].name}: its unfused kernels together", before),
                    _together(after[0].name, after),
                )
            )
    return sorted(pairs, key=lambda pair: -pair[0].time_s)[:MOST_ARROWS]


def _drawable(launch: fk.LaunchTiming) -> bool:
    return launch.moved_bytes > 0 and launch.median_s > 0


def _together(name: str, launches: Sequence[fk.LaunchTiming]) -> Work:
    counts = [each.flops for each in launches if each.flops is not None]
    return Work(
        name,
        launches[0].device.id,
        sum(counts) if len(counts) == len(launches) else None,
        sum(each.moved_bytes for each in launches),
        sum(each.median_s for each in launches),
        tuple(name for each in launches for name in each.nodes),
    )


def roofline_chart(
    baseline: fk.Measurement | None,
    timing: fk.Measurement | None,
    roofs: Mapping[str, fk.Roofs],
    precision: str,
    colours: Mapping[str, str],
    selected: Set[str],
) -> hv.Overlay:
    now, arrows = works(timing), changes(baseline, timing)
    before = [] if timing is baseline else works(baseline)
    unknown = uncounted(timing)
    used = {work.device for work in (*now, *before, *unknown)} or set(roofs)
    limits = {
        device: (each.bandwidth_bytes_per_s / 1e9, each.cache_bandwidth_bytes_per_s / 1e9, peak / 1e9)
        for device, each in sorted(roofs.items())
        if device in used and (peak := peak_of(each, precision)[1])
    }

    intensities = [work.flops / work.moved_bytes for work in (*now, *before) if work.flops]
    ridges = [peak / memory for memory, _, peak in limits.values()]
    left, right = min([0.08, *intensities]) / 2.5, max([8.0, *intensities, *ridges]) * 4
    leftmost = left * 1.2
    heights = [work.position(leftmost)[1] for work in (*now, *before)]
    heights += [work.moved_bytes / work.time_s / 1e9 for work in unknown]
    bottom = min([*heights, *(memory * left for memory, _, _ in limits.values())], default=0.1) / 1.8
    peaks = [peak / 1e9 for device in limits for peak in roofs[device].peak_flops_per_s.values()]
    top = max([*heights, *peaks], default=100) * 1.3
    top *= (top / bottom) ** (0.02 + 0.1 * len(limits))  # Room for the notes, clear of every point.

    memory_lines, cache_lines, notes, others = [], [], [], []
    for place, (device, (memory, cache, peak)) in enumerate(limits.items()):
        colour = colours[device]
        memory_lines.append((left, memory * left, peak / memory, peak, colour))
        memory_lines.append((peak / memory, peak, right, peak, colour))
        used_precision = peak_of(roofs[device], precision)[0]
        near = roofs[device].near_cache_bandwidth_bytes_per_s / 1e9
        caches = [level for level, behind in ((cache, memory), (near, 1.2 * cache)) if level > behind]
        for level in caches:
            cache_lines.append((left, level * left, peak / level, peak, colour))
            cache_lines.append((peak / level, peak, peak / memory, peak, colour))
        rest = {name: n / 1e9 for name, n in roofs[device].peak_flops_per_s.items() if name != used_precision}
        cache_lines += [(other / memory, other, right, other, colour) for other in rest.values()]
        others += [(right / 1.1, *label) for label in _peak_labels(rest, (top / bottom) ** 0.06)]
        facts = (
            f"{device}: {amount(peak * 1e9, 'FLOP/s')} in {_peak_name(used_precision)}, "
            f"memory {amount(memory * 1e9, 'B/s')}"
        )
        facts += f", cache {' and '.join(amount(level * 1e9, 'B/s') for level in caches)}" * bool(caches)
        notes.append((right / 1.1, bottom * (top / bottom) ** (0.99 - 0.08 * place), facts))

    unknown_lines = []
    for work in unknown:
        bandwidth = work.moved_bytes / work.time_s / 1e9
        end = min(right, limits[work.device][2] / bandwidth) if work.device in limits else right
        line = (left, bandwidth * left, end, bandwidth * end)
        unknown_lines.append((*line, work.name, _facts(work)))

    points = partial(_points, leftmost, colours, roofs, precision)
    segments = (["x0", "y0", "x1", "y1"], "colour")
    layers = [
        hv.Segments(memory_lines, *segments, group="Roofs").opts(color="colour", line_width=1.8),
        hv.Segments(cache_lines, *segments, group="Cache").opts(color="colour", line_dash="3 3", alpha=0.7),
        hv.Segments(unknown_lines, segments[0], ["name", "facts"], group="Unknown").opts(
            color=palette.INK,
            line_dash="1 3",
            line_width=1.5,
            tools=["hover"],
            hooks=[named("unknown")],
        ),
        hv.Labels(notes + others, ["x", "y"], "text").opts(
            text_align="right",
            text_baseline="top",
            text_color=palette.MUTED,
            text_font={"value": palette.FONT},
            text_font_size="11px",
        ),
        points(before, "Before").opts(fill_color="white", line_color=palette.EDGE, size=7),
        points([start for start, _ in arrows], "Totals").opts(marker="diamond", color=palette.INK, size=9),
        points(now, "Now").opts(fill_color="colour", line_color="white", line_alpha=0.35, size=10),
        points([work for work in now if not selected.isdisjoint(work.nodes)], "Chosen").opts(
            marker="circle", fill_alpha=0, line_color=palette.INK, line_width=1.5, size=15
        ),
    ]
    moves = [(*start.position(leftmost), *end.position(leftmost)) for start, end in arrows]
    return hv.Overlay([layer.opts(apply_ranges=False, default_tools=[]) for layer in layers]).opts(
        responsive=True,
        logx=True,
        logy=True,
        xlabel="Arithmetic intensity (FLOP per byte)",
        ylabel="GFLOP/s",
        title="",
        toolbar=None,
        show_grid=True,
        show_legend=False,
        shared_axes=False,
        apply_ranges=False,
        hooks=[partial(_finish, (left, right), (bottom, top), moves)],
    )


def _peak_name(precision: str) -> str:
    return precision + " on tensor cores" * (precision == "float16")


def _peak_labels(peaks: Mapping[str, float], least_ratio: float) -> list[tuple[float, str]]:
    """Heights and texts. Lines that are too close for a label each share one, the higher named first."""
    labels: list[tuple[float, str]] = []
    for name, peak in sorted(peaks.items(), key=lambda item: -item[1]):
        is_close = bool(labels) and labels[-1][0] < least_ratio * peak
        labels.append((peak, (f"{labels.pop()[1]}, " if is_close else "") + _peak_name(name)))
    return labels


def _facts(work: Work) -> str:
    arithmetic = "unknown arithmetic" if work.flops is None else "" if work.flops else "no arithmetic"
    return (
        f"{duration(work.time_s)} on {work.device}, {rate(work.moved_bytes, work.time_s, 'B')}, "
        f"{arithmetic or rate(work.flops, work.time_s, 'FLOP')}"
    )


def _points(
    leftmost: float,
    colours: Mapping[str, str],
    roofs: Mapping[str, fk.Roofs],
    precision: str,
    found: Iterable[Work],
    group: str,
) -> hv.Points:
    rows = []
    for work in found:
        bound = limit(work.flops, work.moved_bytes, roofs.get(work.device), precision)
        shape = "inverted_triangle" if bound == "launch" else "circle" if work.flops else "square"
        facts = _facts(work) + f"; {bound} bound" * bool(bound)
        rows.append((*work.position(leftmost), work.name, facts, colours[work.device], shape, work.nodes[0]))
    return hv.Points(rows, ["x", "y"], ["name", "facts", "colour", "shape", "node"], group=group).opts(
        marker="shape", tools=["hover"], hooks=[named(group.lower())]
    )


def _finish(
    xs: tuple[float, float],
    ys: tuple[float, float],
    moves: list[Move],
    plot: Any,
    element: hv.Element,
) -> None:
    figure = plot.state
    if figure.name != "roofline":
        plot.handles["arrows"] = _set_up(figure)
    figure.x_range.update(start=xs[0], end=xs[1])
    figure.y_range.update(start=ys[0], end=ys[1])
    visible = [_shortened(move, xs, ys) for move in moves if move[:2] != move[2:]]
    plot.handles["arrows"].data = {
        column: [move[place] for move in visible]
        for place, column in enumerate(("x_start", "y_start", "x_end", "y_end"))
    }


def _shortened(move: Move, xs: tuple[float, float], ys: tuple[float, float]) -> Move:
    """Stop an arrow about at the rim of its point, for a chart of the usual size."""
    x0, y0, x1, y1 = move
    pixels = math.hypot(520 * math.log(x1 / x0, xs[1] / xs[0]), 200 * math.log(y1 / y0, ys[1] / ys[0]))
    share = max(0.5, 1 - 7 / pixels)
    return x0, y0, x0 * (x1 / x0) ** share, y0 * (y1 / y0) ** share


def _set_up(figure: Any) -> models.ColumnDataSource:
    """Style the figure, and return the source of its arrows: HoloViews' own cannot point at any angle."""
    figure.update(name="roofline", outline_line_color=None, min_border_top=4, min_border_right=14)
    figure.output_backend = "canvas"
    points = [figure.select_one({"name": name}) for name in ("unknown", "before", "totals", "now")]
    figure.toolbar.tools = [models.HoverTool(renderers=points, tooltips=_TOOLTIP)]
    figure.js_on_event(
        "tap", models.CustomJS(args={"plot": figure, "source": points[-1].data_source}, code=_PICK)
    )
    for grid in figure.grid:
        grid.grid_line_color = palette.RULE
    for axis in figure.axis:
        axis.update(
            formatter=models.CustomJSTickFormatter(code=_PLAIN_NUMBERS),
            axis_line_color=palette.EDGE,
            major_tick_line_color=palette.EDGE,
            minor_tick_line_color=None,
            major_tick_in=0,
            major_label_text_color=palette.MUTED,
            major_label_text_font=palette.FONT,
            axis_label_text_color=palette.MUTED,
            axis_label_text_font=palette.FONT,
            axis_label_text_font_size="11px",
            axis_label_text_font_style="normal",
            axis_label_standoff=2,
        )
    arrows = models.ColumnDataSource({"x_start": [], "y_start": [], "x_end": [], "y_end": []}, name="arrows")
    head = VeeHead(size=7, fill_color=palette.INK, line_color=palette.INK)
    figure.add_layout(Arrow(source=arrows, end=head))
    return arrows
