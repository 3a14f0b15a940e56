"""The Advice tab: the next moves, why a fusion lost, and the tuner."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape

import panel as pn

import fusion_kernels as fk

from ..background.search import Tuning
from ..gestures import Gestures
from ..state.session import Session
from ..units import duration, gain
from .board import Board
from .parts import attempt, button, column, control, follow, row

_BUDGETS_S = {"10 s": 10.0, "30 s": 30.0, "2 min": 120.0, "10 min": 600.0}
_MOST_SLOWDOWNS, _MOST_TRIALS = 3, 30


class AdviceView(pn.viewable.Viewer):
    """`tools` goes beside the tabs. Suggestions are worked out only while the tab is open."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._gestures = session, Gestures(session)
        self._shown: Sequence[fk.Suggestion] = ()
        self._generation = 0
        self._board = Board(session, on_item=self._on_click, on_hover=self._on_hover)
        self._budget = pn.widgets.Select(options=_BUDGETS_S, value=30.0, width=72, **control("small budget"))
        self._tune = button(
            "Tune", session, lambda: self._gestures.tune(self._budget.value, wait=False), "small"
        )
        self._stop = button("Stop", session, self._gestures.stop, "small")
        self.tools = row(
            self._budget, self._tune, self._stop, style="cluster", sizing_mode=None, align="center"
        )
        self._body = column(self._board, visible=False)
        follow(session, ["report", "baseline", "trials", "activity"], self._refresh)

    def __panel__(self) -> pn.viewable.Viewable:
        return self._body

    def set_open(self, is_open: bool) -> None:
        with self._session.lock:
            self._body.visible = is_open
            self._session.want_advice(is_open)
            self._refresh()

    def _refresh(self) -> None:
        session, is_open = self._session, self._body.visible
        is_tuning = isinstance(session.job, Tuning) and bool(session.activity)
        self.tools.visible = is_open or is_tuning
        self._budget.visible, self._tune.visible, self._stop.visible = not is_tuning, not is_tuning, is_tuning
        if not is_open:
            return
        found = () if is_tuning else session.report.suggestions or ()
        if found is not self._shown:  # A click that was meant for the old list must apply nothing.
            self._shown, self._generation = found, self._generation + 1
        moves = "" if is_tuning else _slowdowns(session) + self._moves()
        self._board.write(moves + _trials(session.trials, is_tuning))

    def _moves(self) -> str:
        report = self._session.report
        if report.suggestions is None:
            waiting = report.error or "Looking for the next moves\N{HORIZONTAL ELLIPSIS}"
            return f"<p class='empty'>{escape(waiting)}</p>"
        if not self._shown:
            nothing = "The model sees no move that gains. Tune measures what it cannot foresee."
            return f"<p class='empty'>{escape(report.unadvised or nothing)}</p>"
        moves = "".join(
            f"<button class='move' data-item='{self._generation} {place}'><b>{escape(one.title)}</b>"
            f"<em>{gain(one.gain_s, report.prediction)}</em><span>{escape(one.reason)}</span></button>"
            for place, one in enumerate(self._shown)
        )
        return (
            f"{moves}<p class='footnote'>Point at a move to see it on the graph, and click to apply it.</p>"
        )

    def _named(self, item: str) -> fk.Suggestion | None:
        return {f"{self._generation} {place}": one for place, one in enumerate(self._shown)}.get(item)

    def _on_hover(self, item: str) -> None:
        self._gestures.preview(self._named(item))

    def _on_click(self, item: str) -> None:
        if suggestion := self._named(item):
            attempt(self._session, lambda: self._gestures.accept(suggestion))


def _slowdowns(session: Session) -> str:
    timing, baseline = session.report.timing, session.baseline
    found = timing.slowdowns(baseline) if timing and baseline else ()
    return "".join(
        f"<p class='slowdown' data-node='{escape(one.nodes[-1])}'>{escape(str(one))}</p>"
        for one in found[:_MOST_SLOWDOWNS]
    )


def _trials(trials: Sequence[fk.Progress], is_tuning: bool) -> str:
    if not trials:
        return "<p class='empty'>Checking the plan before it is tuned&hellip;</p>" * is_tuning
    last = trials[-1]
    title = f"{'Tuning' if is_tuning else 'Tuned'}: {last.tried} tried in {duration(last.elapsed_s)}"
    bar = f"<progress value='{last.elapsed_s:.1f}' max='{last.budget_s:.1f}'></progress>" * is_tuning
    shown = [one for one in trials if is_tuning or one.outcome == "kept"][: -_MOST_TRIALS - 1 : -1]
    rows = "".join(
        f"<tr title='{escape(one.detail)}'><td>{escape(one.move)}</td><td>{escape(one.outcome)}</td>"
        f"<td>{one.speed_up:.2f}&times;</td></tr>"
        for one in shown
    )
    gain = f"{last.speed_up:.2f}&times; as fast" if last.speed_up > 1 else "none faster"
    return f"<h4 class='tuning'>{title}, {gain}{bar}</h4><table>{rows}</table>"
