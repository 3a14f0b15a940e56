"""The graph, its legend, and the selection tools."""

from __future__ import annotations

from collections.abc import Mapping
from html import escape

import holoviews as hv
import panel as pn

import fusion_kernels as fk

from ..buffers import has_launches, residences
from ..charts.graph import backdrop_layer, graph_chart, nodes_layer
from ..charts.markers import marker_at, markers_layer
from ..charts.palette import ASSUMED, shade, tint
from ..layout import Layout, lay_out
from ..selection import assumptions_within
from ..session import Session
from .parts import attempt, column, follow, html_pane, swatch


class GraphView(pn.viewable.Viewer):
    def __init__(self, session: Session, colours: Mapping[str, str]) -> None:
        super().__init__()
        self._session, self._colours = session, colours
        self._layout = lay_out(session.graph)
        self._drawn = (session.plan, session.selection)
        self._redraw = hv.streams.Counter()
        backdrop = hv.DynamicMap(self._draw_backdrop, streams=[self._redraw])
        self._nodes = hv.DynamicMap(self._draw_nodes, streams=[self._redraw])
        self._switched = self._switches_now()
        self._redraw_switches = hv.streams.Counter()
        switches = hv.DynamicMap(self._draw_switches, streams=[self._redraw_switches])
        self._chart = graph_chart(self._layout, session.graph, backdrop, switches, self._nodes)
        if self._layout.markers:
            self._tapped = hv.streams.SingleTap(source=switches)
            self._tapped.add_subscriber(self._on_tap)
        self._picked = hv.streams.Selection1D(source=self._nodes)
        self._picked.add_subscriber(self._on_pick)
        self._legend = html_pane(css_classes=["floating"], sizing_mode=None)
        follow(session, ["plan", "selection"], self._refresh)
        follow(session, ["plan", "report"], self._refresh_switches)

    def __panel__(self) -> pn.viewable.Viewable:
        if not self._session.graph.kernels:
            return column(html_pane("<p class='empty'>This function computes nothing on arrays.</p>"))
        plot = pn.pane.HoloViews(self._chart, sizing_mode="stretch_both", margin=0, linked_axes=False)
        return column(plot, self._legend, style="canvas")

    def _draw_backdrop(self, counter: int) -> hv.Overlay:
        return backdrop_layer(self._layout, self._session.plan, self._colours)

    def _draw_nodes(self, counter: int) -> hv.Points:
        return nodes_layer(self._layout, self._session.plan, self._session.selection, self._colours)

    def _switches_now(self) -> tuple[frozenset[str], dict[str, str]]:
        session = self._session
        return frozenset(session.plan.temporaries), residences(session.graph, session.report.launches)

    def _draw_switches(self, counter: int) -> hv.Points:
        return markers_layer(self._layout, self._session.graph, *self._switched)

    def _refresh_switches(self) -> None:
        if (now := self._switches_now()) != self._switched:
            self._switched = now
            self._redraw_switches.event()

    def _on_tap(self, x: float | None, y: float | None) -> None:
        session = self._session
        with session.lock:
            if x is None or y is None:
                return
            if value := marker_at(self._layout, session.graph, *self._switched, x, y):
                name = session.graph.memory[value]
                attempt(session, lambda: session.set_temporary(name, name not in session.plan.temporaries))

    def _on_pick(self, index: list[int]) -> None:
        session, kernels = self._session, self._session.graph.kernels
        names = tuple(kernels[place] for place in sorted(set(index)) if 0 <= place < len(kernels))
        with session.lock:
            self._drawn = (self._drawn[0], names)  # The browser has drawn it already.
            session.select(names)

    def _refresh(self) -> None:
        plan, selection = self._session.plan, self._session.selection
        self._legend.object = _legend(plan, self._colours, self._layout)
        if plan is not self._drawn[0] or selection != self._drawn[1]:
            self._drawn = (plan, selection)
            self._redraw.event()


def _box(colour: str, strength: float, style: str = "") -> str:
    look = f"border: 1px solid {colour}; background: {tint(colour, strength)}"
    return f"<i class='swatch {style}' style='{look}'></i>"


def _legend(plan: fk.Plan, colours: Mapping[str, str], layout: Layout) -> str:
    devices = sorted({group.device for group in plan.groups}, key=lambda device: device.id)
    if not devices:
        return ""
    colour = colours[devices[0].id]
    items = [
        f"<span><b>{escape(short)}</b> = {escape(name)}</span>" for name, short in layout.initials.items()
    ]
    items.append("<span><i class='swatch array'></i>array</span>")
    items += [
        f"<span title='{escape(device.name)}'>{_box(colours[device.id], 0.08)}on {escape(device.id)}</span>"
        for device in devices
    ]
    items.append(f"<span>{swatch(shade(colour))}selected</span>")
    if any(len(group.nodes) > 1 for group in plan.groups):
        items.append(f"<span>{_box(colour, 0.25, 'hull')}fused group</span>")
    if has_launches(plan.graph):
        items += _launch_legend(plan, layout)
    if len(devices) > 1:
        items.append("<span><i class='stroke transfer'></i>transfer</span>")
    return f"<div class='legend stacked'>{''.join(items)}</div>"


def _launch_legend(plan: fk.Plan, layout: Layout) -> list[str]:
    graph = plan.graph
    entries = (
        (
            any(assumptions_within(plan, g.nodes) for g in plan.groups),
            _box(ASSUMED, 0.25, "hull"),
            "assumed independent",
        ),
        (
            any(graph[name].op != "launch" for name in graph.kernels),
            "<i class='swatch launch'></i>",
            "your kernel",
        ),
        (
            any(graph[name].attrs.get("problem") for name in graph.kernels),
            "<i class='swatch opaque'></i>",
            "not analysed",
        ),
        (layout.markers, "<i class='switch'></i>", "buffer is kept"),
        (layout.markers, "<i class='switch on'></i>", "temporary"),
        (any(edge.value is None for edge in layout.edges), "<i class='stroke dashed'></i>", "order only"),
    )
    return [f"<span>{sign}{meaning}</span>" for shown, sign, meaning in entries if shown]
