"""The roofline and its key."""

from __future__ import annotations

from collections.abc import Mapping
from html import escape
from typing import Any

import holoviews as hv
import panel as pn

from ..charts.roofline import changes, roofline_chart, uncounted, works
from ..results.bounds import COUNTING, limit, precision_of
from ..results.report import described
from ..state.session import Session
from .board import Picks
from .parts import column, follow, html_pane, legend


class RooflineView(pn.viewable.Viewer):
    def __init__(self, session: Session, colours: Mapping[str, str]) -> None:
        super().__init__()
        self._session, self._colours = session, colours
        self._precision, self._drawn = precision_of(session.graph), self._state()
        self._redraw = hv.streams.Counter()
        self._key = html_pane(height=20)
        chart = hv.DynamicMap(self._draw, streams=[self._redraw])
        self._plot = pn.pane.HoloViews(
            chart, sizing_mode="stretch_both", margin=(0, 4, 0, 6), linked_axes=False
        )
        self._canvas = column(self._plot, self._key, Picks(session), style="canvas")
        follow(session, ["timing", "baseline", "roofs", "report", "settled_selection"], self._refresh)

    def __panel__(self) -> pn.viewable.Viewable:
        return self._canvas

    def set_open(self, is_open: bool) -> None:
        self._canvas.visible = is_open

    def _state(self) -> tuple[Any, ...]:
        session = self._session
        return session.timing, session.baseline, session.roofs, session.settled_selection

    def _draw(self, counter: int) -> hv.Overlay:
        session = self._session
        selected = set(session.settled_selection)
        return roofline_chart(
            session.baseline, session.timing, session.roofs, self._precision, self._colours, selected
        )

    def _refresh(self) -> None:
        session = self._session
        self._canvas.styles = {"opacity": "0.35" if session.stale or described(session.plan) else "1"}
        self._key.object = _key(session, self._colours[session.plan.device.id], self._precision)
        if (shown := self._state()) != self._drawn:
            self._drawn = shown
            self._redraw.event()


def _key(session: Session, colour: str, precision: str) -> str:
    if described(session.plan):
        return legend(["Only the baseline was measured"])
    items = [f"<i class='dot' style='background: {colour}'></i>kernel"]
    if session.timing is not session.baseline:
        items.append(f"<i class='dot hollow'></i>{'baseline' if session.history.baseline else 'unfused'}")
    if changes(session.baseline, session.timing):
        items.append("<i class='dot total'></i>before fusion")
    if any(not work.flops for work in works(session.timing) + works(session.baseline)):
        items.append("<i class='dot hollow square'></i>no arithmetic")
    if uncounted(session.timing):
        hint = "The data decide how much it computes. It lies somewhere on this line, which is its bandwidth."
        items.append(f"<span title='{hint}'><i class='stroke dotted'></i>flops unknown</span>")
    found = works(session.timing) + works(session.baseline)
    if any(limit(w.flops, w.moved_bytes, session.roofs.get(w.device), precision) == "launch" for w in found):
        items.append("<i class='dot wedge'></i>launch bound")
    items.append(f"<abbr title='{escape(COUNTING)}'>how counted</abbr>")
    return legend(items)
