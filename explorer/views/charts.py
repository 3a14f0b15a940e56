"""The card of charts: the roofline, the timeline, the memory, a comparison and live timings."""

from __future__ import annotations

from collections.abc import Mapping
from html import escape

import panel as pn

from ..charts.live import live_chart
from ..charts.timeline import memory_chart, timeline_chart
from ..gestures import Gestures
from ..results.records import comparable
from ..results.report import described
from ..state.comparing import Difference
from ..state.session import Session
from .board import Board
from .parts import control, follow, html_pane, legend, tabbed_card
from .roofline import RooflineView

_KEYS = {
    "Timeline": [
        "<i class='swatch critical'></i>critical path",
        "<i class='swatch hatched'></i>predicted",
        "<span class='roomy'>scroll to zoom</span>",
    ],
    "Memory": [
        "<i class='stroke'></i>held, measured",
        "<i class='stroke dashed estimate'></i>live, predicted",
    ],
    "Compare": ["pin a baseline in the History tab"],
    "Live": ["<i class='stroke'></i>median", "<i class='stroke dashed'></i>baseline"],
}
_NOT_TIMED = "A plan with described devices is not timed."
CHART_TABS = ("Roofline", *_KEYS)


class ChartsView(pn.viewable.Viewer):
    def __init__(self, session: Session, colours: Mapping[str, str], only: str | None = None) -> None:
        super().__init__()
        self._session, self._colours = session, colours
        self._roofline, self._board, self._key = (
            RooflineView(session, colours),
            Board(session),
            html_pane(height=35),
        )
        self._tabs = pn.widgets.RadioButtonGroup(
            options=[only] if only else list(CHART_TABS), **control("tabs")
        )
        self._tabs.param.watch(lambda _: self._on_tab(), "value")
        self._could_run, self._was_live, self._is_alone = True, False, bool(only)
        if only == "Live":
            session.set_live(True)
        shown = ["plan", "selection", "report", "timing", "prediction", "baseline", "is_live", "rounds"]
        follow(session, shown, self._refresh)

    def __panel__(self) -> pn.viewable.Viewable:
        header = self._tabs, self._key
        return tabbed_card(header, self._roofline, self._board, can_enlarge=not self._is_alone)

    def _on_tab(self) -> None:
        with self._session.lock:
            if (self._tabs.value == "Live") != self._session.is_live:
                Gestures(self._session).live(self._tabs.value == "Live")
            self._refresh()

    def _refresh(self) -> None:
        with self._session.lock:
            was_live, self._was_live = self._was_live, self._session.is_live
            if was_live != self._was_live != (self._tabs.value == "Live") and not self._is_alone:
                self._tabs.value = "Live" if self._was_live else "Roofline"
            could_run, self._could_run = self._could_run, not described(self._session.plan)
            if could_run and not self._could_run and self._tabs.value == "Roofline" and not self._is_alone:
                self._tabs.value = "Timeline"  # The roofline has nothing of a plan that never runs.
            key = _KEYS.get(self._tabs.value)
            self._roofline.set_open(key is None)
            self._board.visible = key is not None
            self._key.object = legend(key or ())
            draw = {"Compare": self._comparison, "Live": self._live}.get(self._tabs.value, self._chart)
            self._board.write(draw() if key else "")

    def _comparison(self) -> str:
        session, baseline = self._session, self._session.reference
        pair = comparable(session.records(baseline.plan), session.records(session.plan))
        if baseline.plan == session.plan:
            return "<p class='empty'>This plan is the baseline. Edit it, or go to another in History.</p>"
        if pair is None or pair[0].series != session.series:
            why = _NOT_TIMED if described(session.plan) else "It will appear once this plan has been timed."
            return f"<p class='empty'>{escape(session.report.error or '') or why}</p>"
        return Difference(
            (baseline.title, session.history.name_of(session.plan) or "This plan"), *pair
        )._repr_html_()

    def _live(self) -> str:
        session, report, baseline = self._session, self._session.report, self._session.baseline
        why = "" if session.rounds else "Timings stream in here while you look."
        if described(session.plan):
            why = _NOT_TIMED
        elif report.check is not None and not report.check.ok:
            why = "This plan gives a wrong result."
        if why:
            return f"<p class='empty' data-watched>{escape(report.error or why)}</p>"
        against = baseline.samples_s if baseline and baseline is not report.timing else ()
        first_s = report.timing.median_s if report.timing else 0.0
        return "<i data-watched></i>" + live_chart(
            session.rounds, first_s, against, self._colours[session.plan.devices[0].id]
        )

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
