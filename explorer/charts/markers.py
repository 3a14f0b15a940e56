"""What users' kernels add to the drawing: a switch on each buffer's edge, and the host's turns."""

from __future__ import annotations

from collections.abc import Mapping, Set
from typing import Any

import holoviews as hv
from bokeh import models

import fusion_kernels as fk

from ..drawing.layout import MARKER_HEIGHT, SWITCH_WIDTH, Layout, marker_width
from ..editing.buffers import PLACES
from ..units import amount
from . import palette
from .hooks import named

_DRAWN = ("x", "y", "width", "label", "track", "knob", "text_x", "colour", "fill")
_COLUMNS = [*_DRAWN, "name", "kind", "origin", "problem"]
_KNOB = 7.0
_REACH = MARKER_HEIGHT / 2 + 2
_SPARE = """
const {x, y, width} = switches.data
const is_hit = (_, i) => Math.abs(cb_obj.x - x[i]) <= width[i] / 2 && Math.abs(cb_obj.y - y[i]) <= reach
tap.setv({behavior: [...x].some(is_hit) ? "inspect" : "select"}, {sync: false})
"""


def _label(
    layout: Layout, graph: fk.Graph, value: str, temporaries: Set[str], places: Mapping[str, str]
) -> str:
    name = layout.markers[value].label
    if graph[value].attrs.get("observed"):
        return f"{name} \N{RIGHTWARDS ARROW} host"
    if graph.memory[value] in temporaries and value in places:
        return f"{name} \N{MIDDLE DOT} {places[value]}"
    return name


def markers_layer(
    layout: Layout, graph: fk.Graph, temporaries: Set[str], places: Mapping[str, str]
) -> hv.Points:
    """`places` has the residence of each value, once the plan is built."""
    rows = []
    for value, box in layout.markers.items():
        name, label = graph.memory[value], _label(layout, graph, value, temporaries, places)
        on, width = name in temporaries, marker_width(label)
        track = box.x - width / 2 + 3 + SWITCH_WIDTH / 2
        where = f" Lives in: {PLACES[places[value]]}." if value in places else ""
        rows.append(
            (
                *(box.x, box.y, width, label),
                *(track, track + (SWITCH_WIDTH - _KNOB - 2) * (on - 0.5), box.x + SWITCH_WIDTH / 2),
                palette.TEMPORARY if on else palette.EDGE,
                palette.tint(palette.TEMPORARY, 0.1) if on else palette.ARRAY,
                name,
                f"{'A temporary' if on else 'A kept buffer'} of {amount(graph[name].nbytes, 'B')}.{where}",
                "Click to keep its final contents." if on else "Click if nothing needs its final contents.",
                "",
            )
        )
    columns = {column: [row[place] for row in rows] for place, column in enumerate(_COLUMNS)}
    # As for the nodes, a hover tool makes HoloViews send the columns that `draw` uses.
    return hv.Points(columns, _COLUMNS[:2], _COLUMNS[2:], group="Switches").opts(
        alpha=0, tools=["hover"], hooks=[named("switches")], apply_ranges=False, default_tools=[]
    )


def marker_at(
    layout: Layout, graph: fk.Graph, temporaries: Set[str], places: Mapping[str, str], x: float, y: float
) -> str | None:
    for value, box in layout.markers.items():
        width = marker_width(_label(layout, graph, value, temporaries, places))
        if abs(x - box.x) <= width / 2 and abs(y - box.y) <= _REACH:
            return value
    return None


def draw(figure: Any, layout: Layout) -> tuple[Any, list[Any]]:
    """Add the glyphs. Returns the markers' outlines, and the texts that must follow the zoom."""
    right = layout.bounds[2]
    turns = list(layout.host_turns)
    font = {"text_baseline": "middle", "text_font": {"value": palette.FONT}}
    figure.hspan(y=turns, line_color=palette.MUTED, line_dash="dotted", name="host")
    host = figure.text(
        [right] * len(turns),
        turns,
        ["host"] * len(turns),
        x_offset=10,
        text_color=palette.MUTED,
        background_fill_color="white",
        padding=(0, 4),
        **font,
    )
    source = figure.select_one({"name": "switches"}).data_source
    shape = {"y": "y", "source": source, "line_color": None}
    outline = figure.rect(
        x="x", width="width", height=MARKER_HEIGHT, fill_color="fill", border_radius=12, **shape
    )
    figure.rect(
        x="track", width=SWITCH_WIDTH, height=_KNOB + 2, fill_color="colour", border_radius=12, **shape
    )
    figure.ellipse(x="knob", width=_KNOB, height=_KNOB, fill_color="white", **shape)
    labels = figure.text(
        "text_x", "y", "label", source=source, text_align="center", text_color=palette.INK, **font
    )
    for text in (host, labels):
        text.selection_glyph = text.nonselection_glyph = text.glyph
    return outline, [host, labels]


def spare_selection(figure: Any, tap: models.TapTool, switches: models.ColumnDataSource) -> None:
    """A click beside the nodes clears the selection, but one on a switch must not."""
    spare = models.CustomJS(args={"tap": tap, "switches": switches, "reach": _REACH}, code=_SPARE)
    figure.js_on_event("mousemove", spare)
