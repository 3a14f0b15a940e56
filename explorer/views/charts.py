"""The card of charts: the roofline, the timeline and the memory."""

from __future__ import annotations

from collections.abc import Mapping
from html import escape

import panel as pn

from ..charts.timeline import memory_chart, timeline_chart
from ..results import described
from ..session import Session
from .board import Board
from .parts import column, control, follow, html_pane, legend, row
from .roofline import RooflineView

_KEYS = {
    "Timeline": [
        "<i class='swatch critical'></i>critical path",
        "<i class='swatch hatched'></i>predicted",
        "scroll to zoom",
    ],
    "Memory": [
        "<i class='stroke'></i>held, measured",
        "<i class='stroke dashed estimate'></i>live, predicted",
    ],
}


class ChartsView(pn.viewable.Viewer):
    def __init__(self, session: Session, colours: Mapping[str, str]) -> None:
        super().__init__()
        self._session, self._colours = session, colours
        self._roofline, self._board, self._key = (
            RooflineView(session, colours),
            Board(session),
            html_pane(height=35),
        )
        self._tabs = pn.widgets.RadioButtonGroup(options=["Roofline", *_KEYS], **control("tabs"))
        self._tabs.param.watch(lambda _: self._refresh(), "value")
        self._could_run = True
        follow(session, ["plan", "selection", "report", "timing", "prediction"], self._refresh)

    def __panel__(self) -> pn.viewable.Viewable:
        header = row(self._tabs, self._roofline.key, self._key, style="bar above slim", height=36)
        return column(header, self._roofline, self._board, style="card")

    def _refresh(self) -> None:
        with self._session.lock:
            could_run, self._could_run = self._could_run, not described(self._session.plan)
            if could_run and not self._could_run and self._tabs.value == "Roofline":
                self._tabs.value = "Timeline"  # The roofline has nothing of a plan that never runs.
            key = _KEYS.get(self._tabs.value)
            self._roofline.set_open(key is None)
            self._board.visible = self._key.visible = key is not None
            self._key.object = legend(key or ())
            self._board.write(self._chart() if key else "")

    def _chart(self) -> str:
        """Until a new plan has results, the last ones stay, greyed. Two plans' are never shown together."""
        session, report = self._session, self._session.report
        is_timeline = self._tabs.value == "Timeline"
        is_stale = session.stale or not (is_timeline or report.prediction or report.unpredicted)
        prediction = session.prediction if is_stale else report.prediction
        chart = ""
        if is_timeline:
            shown = None if is_stale and session.timing else prediction
            chart = timeline_chart(
                session.graph, session.timing, shown, set(session.selection), self._colours
            )
        elif prediction is not None:
            chart = memory_chart(
                session.graph, None if is_stale else session.timing, prediction, self._colours
            )
        if chart:
            return f"<div class='{'stale' if is_stale else 'fresh'}'>{chart}</div>"
        why = (
            report.error or report.unpredicted or ("It will appear here." if is_stale else "No kernel runs.")
        )
        return f"<p class='empty'>{escape(why)}</p>"
