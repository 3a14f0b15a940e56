"""The roofline and its key."""

from __future__ import annotations

from collections.abc import Mapping

import holoviews as hv
import numpy as np
import panel as pn

import fusion_kernels as fk

from ..charts.roofline import changes, roofline_chart, uncounted, works
from ..results import described
from ..session import Session
from .parts import column, follow, html_pane, legend


class RooflineView(pn.viewable.Viewer):
    def __init__(self, session: Session, colours: Mapping[str, str]) -> None:
        super().__init__()
        self._session, self._colours = session, colours
        self._drawn = (session.timing, session.baseline, session.roofs)
        self._redraw = hv.streams.Counter()
        self.key = html_pane(height=35)
        chart = hv.DynamicMap(self._draw, streams=[self._redraw])
        self._plot = pn.pane.HoloViews(
            chart, sizing_mode="stretch_both", margin=(0, 4, 4, 6), linked_axes=False
        )
        self._canvas = column(self._plot, style="canvas")
        follow(session, ["timing", "baseline", "roofs", "report"], self._refresh)

    def __panel__(self) -> pn.viewable.Viewable:
        return self._canvas

    def set_open(self, is_open: bool) -> None:
        self._canvas.visible = self.key.visible = is_open

    def _draw(self, counter: int) -> hv.Overlay:
        session = self._session
        precision = _precision(session.graph)
        return roofline_chart(session.baseline, session.timing, session.roofs, precision, self._colours)

    def _refresh(self) -> None:
        session = self._session
        self._canvas.styles = {"opacity": "0.35" if session.stale or described(session.plan) else "1"}
        self.key.object = _key(session, self._colours[session.plan.device.id])
        if (shown := (session.timing, session.baseline, session.roofs)) != self._drawn:
            self._drawn = shown
            self._redraw.event()


def _precision(graph: fk.Graph) -> str:
    """The precision in which most of the work is done."""
    products = [graph[node.inputs[0]].dtype for node in graph.nodes if node.op == "matmul"]
    if products and all(dtype == np.float16 for dtype in products):
        return "float16"
    sizes = [(graph[name].dtype, graph[name].size) for name in graph.maker]
    doubles = sum(size for dtype, size in sizes if dtype == np.float64)
    return "float64" if 2 * doubles > sum(size for _, size in sizes) else "float32"


def _key(session: Session, colour: str) -> str:
    if described(session.plan):
        return legend(["Only the unfused plan was measured"])
    items = [f"<i class='dot' style='background: {colour}'></i>kernel"]
    if session.timing is not session.baseline:
        items.append("<i class='dot hollow'></i>unfused")
    if changes(session.baseline, session.timing):
        items.append("<i class='dot total'></i>together")
    if any(not work.flops for work in works(session.timing) + works(session.baseline)):
        items.append("<i class='dot hollow square'></i>no arithmetic")
    if uncounted(session.timing):
        hint = "The data decide how much it computes. It lies somewhere on this line, which is its bandwidth."
        items.append(f"<span title='{hint}'><i class='stroke dotted'></i>flops unknown</span>")
    items.append(f"<i class='stroke' style='border-color: {colour}'></i>memory")
    items.append(f"<i class='stroke dashed' style='border-color: {colour}'></i>cache")
    return legend(items)
