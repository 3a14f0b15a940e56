"""The graph under a plan, as a HoloViews overlay."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import holoviews as hv
import numpy as np
from bokeh import models
from bokeh.transform import factor_hatch
from numpy.typing import NDArray

import fusion_kernels as fk

from ..hulls import hull
from ..layout import BAR, BOX_HEIGHT, FONT_SIZE, MARKER_FONT_SIZE, Edge, Layout
from ..selection import assumptions_within
from ..units import amount, array_type, work_items
from . import markers, palette

_TOOLTIP = """
<div style="font: 12px/1.5 Helvetica, Arial, sans-serif; color: #1c2430; max-width: 420px">
  <b>@name</b><br>@kind<br><span style="color: #5f6b7a">@origin</span>
  <div style="color: #b8420a">@problem</div>
</div>
"""
_MARGIN = 18.0
_TALLEST = 1800.0
"""A longer run of launches would be a mere thread if it were fitted, so it opens on its beginning."""
_BARE: dict[str, Any] = {"apply_ranges": False, "default_tools": []}

# The boxes are in data units and the text is in pixels, so the browser keeps the two in step.
_FIT = """
const {inner_width: width, inner_height: height} = plot
if (!(width > 0 && height > 0)) return
// No style sheet of ours reaches the focus ring that a lasso would leave around the canvas.
cb_context.index.find_one(plot)?.canvas_view.events_el.style.setProperty("outline", "none")
const [left, bottom, right, top] = bounds
// The margin is in pixels, so that a lasso fits around a graph of any size.
const across = Math.max(width - 2 * margin, 1) / (right - left)
const zoom = Math.min(across, Math.max(height - 2 * margin, 1) / (top - bottom), 1.45)
// A tall graph is drawn a little wider, which lets its text fill the boxes.
const wide = Math.max(zoom, Math.min(across, 1.18 * zoom, 1))
const fit = (range, middle, pixels, zoom) => {
  const start = middle - pixels / zoom / 2, end = middle + pixels / zoom / 2
  range.setv({start, end, reset_start: start, reset_end: end})
}
fit(plot.x_range, (left + right) / 2, width, wide)
fit(plot.y_range, (bottom + top) / 2, height, zoom)
"""
_SCALE_TEXT = """
const zoom = plot.inner_width / (plot.x_range.end - plot.x_range.start)
if (!(zoom > 0)) return
for (const [label, font_size] of labels) {
  const size = font_size * zoom
  label.visible = size >= 4
  for (const glyph of [label.glyph, label.selection_glyph, label.nonselection_glyph])
    glyph.text_font_size = {value: `${size.toFixed(1)}px`}
}
// From afar, outlines of full width would blot out a large graph.
for (const glyph of [boxes.glyph, boxes.nonselection_glyph])
  glyph.line_width = {value: Math.min(1, 0.2 + 1.5 * zoom)}
"""


def graph_chart(
    layout: Layout, graph: fk.Graph, backdrop: hv.DynamicMap, switches: hv.DynamicMap, nodes: hv.DynamicMap
) -> hv.DynamicMap:
    """Joins the layers, which are apart so that each is drawn and followed by itself."""
    options = hv.opts.Overlay(
        responsive=True,
        xaxis=None,
        yaxis=None,
        title="",
        border=0,  # A lasso cannot start in the border.
        toolbar="right",
        apply_ranges=False,
        shared_axes=False,
        show_legend=False,
        hooks=[partial(_set_up, layout, graph)],
    )
    return (backdrop * switches * nodes if layout.markers else backdrop * nodes).opts(options)


def backdrop_layer(layout: Layout, plan: fk.Plan, colours: Mapping[str, str]) -> hv.Overlay:
    """Hulls and edges."""
    device_of = _devices(plan)
    plain: list[NDArray[np.float64]] = []
    moved: list[NDArray[np.float64]] = []
    ordering: list[NDArray[np.float64]] = []
    for edge in layout.edges:
        crosses = len({device_of[end] for end in (edge.source, edge.target) if end in device_of}) > 1
        (ordering if edge.value is None else moved if crosses else plain).append(edge.points)
    plain += [_arrowhead(edge) for edge in layout.edges if edge.target in layout.boxes]
    return hv.Overlay(
        [
            _hulls(layout, plan, colours),
            hv.Curve(_strokes(plain), group="Edges").opts(color=palette.EDGE, line_width=1.2, **_BARE),
            hv.Curve(_strokes(ordering), group="Orderings").opts(
                color=palette.EDGE, line_width=1.2, line_dash="3 3", **_BARE
            ),
            hv.Curve(_strokes(moved), group="Transfers").opts(
                color=palette.TRANSFER, line_width=2.2, line_dash="4 2", **_BARE
            ),
        ]
    )


def _devices(plan: fk.Plan) -> dict[str, str]:
    return {name: group.device.id for group in plan.groups for name in group.nodes}


def _hulls(layout: Layout, plan: fk.Plan, colours: Mapping[str, str]) -> hv.Polygons:
    polygons = [
        {
            "x": outline[:, 0],
            "y": outline[:, 1],
            "holes": [list(holes)],
            "colour": palette.ASSUMED if assumptions_within(plan, group.nodes) else colours[group.device.id],
        }
        for group in plan.groups
        if len(group.nodes) > 1
        for outline, holes in hull(layout, group.nodes)
    ]
    # HoloViews picks the glyph at the first drawing, and only one that has met a hole can draw them later.
    # It sends the colours as a column, which the hatching needs, only if there are several.
    nothing = np.zeros((3, 2))
    for clear in ("#ffffff00", "#00000000"):
        polygons.append({"x": nothing[:, 0], "y": nothing[:, 1], "holes": [[nothing]], "colour": clear})
    look = {"fill_color": "colour", "line_color": "colour", "fill_alpha": 0.16, "line_alpha": 0.8}
    return hv.Polygons(polygons, vdims="colour", group="Hulls").opts(
        **look, line_width=1.3, hooks=[_hatch_assumed], **_BARE
    )


def _hatch_assumed(plot: Any, element: hv.Element) -> None:
    """So that colour is not the only sign. HoloViews has no option for it."""
    if (glyph := plot.handles["glyph"]).hatch_pattern is None:
        pattern = factor_hatch("fill_color", ["x"], [palette.ASSUMED])
        glyph.update(hatch_pattern=pattern, hatch_color=palette.ASSUMED, hatch_alpha=0.2)


def _strokes(lines: Iterable[NDArray[np.float64]]) -> NDArray[np.float64]:
    """Many lines as one, lifting the pen in between: far quicker to send and draw than a path each."""
    gap = np.full((1, 2), np.nan)
    return np.vstack([gap, *(part for line in lines for part in (line, gap))])


def _arrowhead(edge: Edge) -> NDArray[np.float64]:
    tip = edge.points[-1]
    back = edge.points[-2] - tip
    back *= 4.5 / np.hypot(*back)
    side = 0.55 * np.array([-back[1], back[0]])
    return np.array([tip + back + side, tip, tip + back - side])


def _kind(node: fk.Node) -> str:
    if node.op == "launch":
        return f"kernel {node.attrs['call'].kernel}, {work_items(node)}"
    return f"{node.op}, {array_type(node)}, {amount(node.nbytes, 'B')}"


def _describe(layout: Layout, graph: fk.Graph, names: Iterable[str]) -> dict[str, list[Any]]:
    nodes = [graph[name] for name in names]
    return {
        "x": [layout.boxes[node.name].x for node in nodes],
        "y": [layout.boxes[node.name].y for node in nodes],
        "width": [layout.boxes[node.name].width for node in nodes],
        "label": [layout.boxes[node.name].label for node in nodes],
        "name": [node.name for node in nodes],
        "kind": [_kind(node) for node in nodes],
        "problem": [node.attrs.get("problem", "") for node in nodes],
        "origin": [
            f"{Path(node.origin.file).name}:{node.origin.line}  {node.origin.text}" if node.origin else ""
            for node in nodes
        ],
    }


def nodes_layer(
    layout: Layout, plan: fk.Plan, selection: Iterable[str], colours: Mapping[str, str]
) -> hv.Points:
    """What the tools select: `plan.graph.kernels`, in order."""
    names, device_of, selected = plan.graph.kernels, _devices(plan), set(selection)
    fused = {name for group in plan.groups if len(group.nodes) > 1 for name in group.nodes}
    columns = _describe(layout, plan.graph, names)
    columns["kind"] = [
        f"{kind}, on {device_of[name]}" for kind, name in zip(columns["kind"], names, strict=True)
    ]
    columns["colour"] = [colours[device_of[name]] for name in names]
    columns["fill"] = [
        "#ffffff" if name in fused else palette.tint(colours[device_of[name]], 0.08) for name in names
    ]
    columns["hatch"] = ["/" if problem else " " for problem in columns["problem"]]
    columns["selected_fill"] = [palette.shade(colour) for colour in columns["colour"]]
    # A hover tool makes HoloViews send every column, which the boxes are drawn from.
    return hv.Points(columns, ["x", "y"], list(columns)[2:], group="Nodes").opts(
        alpha=0,
        selection_alpha=0,
        nonselection_alpha=0,
        tools=["hover"],
        selected=[place for place, name in enumerate(names) if name in selected],
        hooks=[partial(_name, "nodes")],
        **_BARE,
    )


def _name(name: str, plot: Any, element: hv.Element) -> None:
    plot.handles["glyph_renderer"].name = name


def _labels(figure: Any, source: models.ColumnDataSource) -> Any:
    """Drawn from the boxes' own source, so that the browser turns them white as it selects."""
    labels = figure.text(
        "x",
        "y",
        "label",
        source=source,
        text_align="center",
        text_baseline="middle",
        text_color=palette.INK,
        text_font={"value": palette.FONT},
    )
    labels.update(
        name="labels",
        nonselection_glyph=labels.glyph.clone(),
        selection_glyph=labels.glyph.clone(text_color="white"),
    )
    return labels


def _mark_launches(figure: Any, layout: Layout, graph: fk.Graph) -> None:
    """A user's kernel has the double ends of a subroutine in a flow chart."""
    boxes = [layout.boxes[name] for name in graph.kernels if graph[name].op == "launch"]
    xs = [box.x + side * (box.width / 2 - BAR) for box in boxes for side in (-1, 1)]
    ys = np.repeat([box.y for box in boxes], 2)
    figure.segment(xs, ys - BOX_HEIGHT / 2, xs, ys + BOX_HEIGHT / 2, line_color=palette.EDGE, name="bars")


def _set_up(layout: Layout, graph: fk.Graph, plot: Any, element: hv.Element) -> None:
    """What HoloViews has no options for. It runs after every drawing, and acts on the first."""
    figure = plot.state
    if figure.name == "graph":
        return
    figure.update(name="graph", outline_line_color=None, min_border=0, background_fill_color="white")
    figure.output_backend = "canvas"  # Quicker than WebGL at this size, and it leaves no specks.
    centres = figure.select_one({"name": "nodes"})

    # The lasso takes the nodes' centres, and a click takes their boxes. One data source joins the two.
    style = {"x": "x", "y": "y", "width": "width", "height": BOX_HEIGHT}
    boxes = figure.rect(
        **style, source=centres.data_source, fill_color="fill", line_color="colour", border_radius=4
    )
    boxes.glyph.update(
        hatch_pattern={"field": "hatch"}, hatch_color=palette.EDGE, hatch_alpha=0.3, hatch_scale=16
    )
    boxes.nonselection_glyph = boxes.glyph.clone()
    boxes.selection_glyph = boxes.glyph.clone(fill_color="selected_fill", line_color="selected_fill")
    arrays = _describe(layout, graph, (name for name in layout.boxes if name not in layout.kernels))
    pills = figure.rect(
        **style,
        source=models.ColumnDataSource(arrays),
        fill_color=palette.ARRAY,
        line_color=None,
        border_radius=10,
    )
    _mark_launches(figure, layout, graph)
    labels = [(_labels(figure, each.data_source), FONT_SIZE) for each in (boxes, pills)]
    hovered, tap = [boxes, pills], models.TapTool(renderers=[boxes], visible=False)
    if layout.markers:
        switches, texts = markers.draw(figure, layout)
        markers.spare_selection(figure, tap, switches.data_source)
        labels += [(text, MARKER_FONT_SIZE) for text in texts]
        hovered.append(switches)

    lasso = models.LassoSelectTool(renderers=[centres], continuous=False)
    box = models.BoxSelectTool(renderers=[centres])
    for overlay in (lasso.overlay, box.overlay):
        overlay.update(fill_color=palette.INK, fill_alpha=0.05, line_color=palette.INK, line_width=1.2)
    zoom = models.WheelZoomTool(zoom_on_axis=False)
    figure.toolbar.update(
        tools=[
            lasso,
            box,
            models.PanTool(),
            zoom,
            models.ResetTool(description="Fit the graph"),
            tap,
            models.HoverTool(
                renderers=hovered,
                tooltips=_TOOLTIP,
                point_policy="follow_mouse",
                attachment="right",
                visible=False,
            ),
        ],
        active_drag=lasso,
        active_scroll=zoom,
        logo=None,
    )

    bounds = list(layout.bounds)
    figure.x_range.update(start=bounds[0], end=bounds[2])
    figure.y_range.update(start=bounds[1], end=bounds[3])
    fit = models.CustomJS(args={"plot": figure, "bounds": bounds, "margin": _MARGIN}, code=_FIT)
    scaled = {"plot": figure, "labels": labels, "boxes": boxes}
    scale = models.CustomJS(args=scaled, code=_SCALE_TEXT)
    opening = fit
    if layout.markers and bounds[3] - bounds[1] > _TALLEST:
        first = [bounds[0], bounds[3] - _TALLEST / 3, *bounds[2:]]
        opening = models.CustomJS(args={"plot": figure, "bounds": first, "margin": _MARGIN}, code=_FIT)
    figure.js_on_change("inner_width", opening, scale)
    figure.js_on_change("inner_height", opening, scale)
    figure.x_range.js_on_change("start", scale)
    figure.x_range.js_on_change("end", scale)
    figure.reset_policy = "event_only"  # The standard reset would also clear the selection.
    figure.js_on_event("reset", fit)
