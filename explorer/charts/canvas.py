"""The figure that the graph's layers are drawn on: its glyphs, its tools, and how it fits the page."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from operator import mul
from typing import Any

import holoviews as hv
import numpy as np
from bokeh import models

import fusion_kernels as fk

from ..drawing.folding import is_large
from ..drawing.layout import BAR, BOX_HEIGHT, FONT_SIZE, MARKER_FONT_SIZE, Layout
from . import edges, markers, notes, palette
from .graph import describe
from .tooltips import tooltip

_TOOLTIP = tooltip(
    "<b>@name</b><br>@kind<br><span class='muted'>@origin</span><div class='bad'>@problem</div>"
)
_MARGIN = 18.0
_TALLEST, _OPENING = 900.0, 620.0
"""The labels of a taller graph could not be read if it were fitted, so it opens on a part of this height."""
_NOTES_WIDTH = 40.0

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
_REVEAL = """
const {x, y} = source.data, chosen = [...source.selected.indices]
const holds = (range, value) => range.start <= value && value <= range.end
if (!chosen.length || chosen.some((i) => holds(plot.x_range, x[i]) && holds(plot.y_range, y[i]))) return
for (const [range, value] of [[plot.x_range, x[chosen[0]]], [plot.y_range, y[chosen[0]]]]) {
  const shift = holds(range, value) ? 0 : value - (range.start + range.end) / 2
  range.setv({start: range.start + shift, end: range.end + shift})
}
"""
_ANNOUNCE = """
const detail = cb_context.index.find_one(plot)
detail?.el.dispatchEvent(new CustomEvent("graphchange", {bubbles: true, composed: true, detail}))
"""
_SCALE_TEXT = """
const zoom = plot.inner_width / (plot.x_range.end - plot.x_range.start)
if (!(zoom > 0)) return
for (const [label, font_size, smallest] of labels) {
  const size = font_size * zoom
  label.visible = size >= smallest
  for (const glyph of [label.glyph, label.selection_glyph, label.nonselection_glyph])
    glyph.text_font_size = {value: `${size.toFixed(1)}px`}
}
// From afar, outlines of full width would blot out a large graph.
for (const glyph of [boxes.glyph, boxes.nonselection_glyph])
  glyph.line_width = {value: Math.min(1, 0.2 + 1.5 * zoom)}
"""


def graph_chart(
    layout: Layout,
    graph: fk.Graph,
    rails: Sequence[notes.Rail],
    top: float,
    layers: Sequence[hv.DynamicMap],
) -> hv.DynamicMap:
    """Joins the layers, which are apart so that each is drawn and followed by itself. A graph that is too
    tall to read opens at the height `top`."""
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
        hooks=[partial(_set_up, layout, graph, rails, top)],
    )
    return reduce(mul, layers).opts(options)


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
    boxes = [
        layout.boxes[name] for name in graph.kernels if graph[name].op == "launch" and name in layout.boxes
    ]
    xs = [box.x + side * (box.width / 2 - BAR) for box in boxes for side in (-1, 1)]
    ys = np.repeat([box.y for box in boxes], 2)
    figure.segment(xs, ys - BOX_HEIGHT / 2, xs, ys + BOX_HEIGHT / 2, line_color=palette.EDGE, name="bars")


def _set_up(
    layout: Layout,
    graph: fk.Graph,
    rails: Sequence[notes.Rail],
    top: float,
    plot: Any,
    element: hv.Element,
) -> None:
    """What HoloViews has no options for. It runs after every drawing, and acts on the first."""
    figure = plot.state
    if figure.name == "graph":
        return
    figure.update(name="graph", outline_line_color=None, min_border=0, background_fill_color="white")
    figure.output_backend = "canvas"  # Quicker than WebGL at this size, and it leaves no specks.
    centres = figure.select_one({"name": "nodes"})

    new_shapes, other_shapes = edges.draw(figure, layout, graph)
    texts = notes.draw(figure, layout, graph, rails)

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
    arrays = describe(layout, graph, (name for name in layout.boxes if name not in layout.members))
    pills = figure.rect(
        **style,
        source=models.ColumnDataSource(arrays),
        fill_color=palette.ARRAY,
        line_color=None,
        border_radius=10,
    )
    _mark_launches(figure, layout, graph)
    labels = [(_labels(figure, each.data_source), FONT_SIZE, 4.0) for each in (boxes, pills)]
    hovered, tap = [boxes, pills], models.TapTool(renderers=[boxes], mode="replace", visible=False)
    if layout.markers:
        switches, names = markers.draw(figure, layout)
        markers.spare_selection(figure, tap, switches.data_source)
        texts += names
        hovered.append(switches)
    labels += [(text, MARKER_FONT_SIZE, 4.0) for text in texts]
    labels += [
        (new_shapes, edges.SHAPE_FONT_SIZE, 6.5),
        (other_shapes, edges.SHAPE_FONT_SIZE, 13.0),
    ]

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
    bounds[0] = min(rail.x for rail in rails) - 14 if rails else edges.leftmost(layout, graph)
    bounds[2] += _NOTES_WIDTH * bool(is_large(graph) or graph.loops)
    figure.x_range.update(start=bounds[0], end=bounds[2])
    figure.y_range.update(start=bounds[1], end=bounds[3])
    fit = models.CustomJS(args={"plot": figure, "bounds": bounds, "margin": _MARGIN}, code=_FIT)
    scaled = {"plot": figure, "labels": labels, "boxes": boxes}
    scale = models.CustomJS(args=scaled, code=_SCALE_TEXT)
    opening = fit
    if bounds[3] - bounds[1] > (_TALLEST if is_large(graph) else 2 * _TALLEST if layout.markers else np.inf):
        bottom = max(min(top, bounds[3]) - _OPENING, bounds[1])
        first = [bounds[0], bottom, bounds[2], bottom + _OPENING]
        opening = models.CustomJS(args={"plot": figure, "bounds": first, "margin": _MARGIN}, code=_FIT)
    announce = models.CustomJS(args={"plot": figure}, code=_ANNOUNCE)
    figure.js_on_change("inner_width", opening, scale, announce)
    figure.js_on_change("inner_height", opening, scale, announce)
    for side in (figure.x_range, figure.y_range):
        side.js_on_change("start", announce)
    figure.x_range.js_on_change("start", scale)
    figure.x_range.js_on_change("end", scale)
    reveal = models.CustomJS(args={"plot": figure, "source": centres.data_source}, code=_REVEAL)
    centres.data_source.selected.js_on_change("indices", reveal, announce)
    figure.reset_policy = "event_only"  # The standard reset would also clear the selection.
    figure.js_on_event("reset", fit)
