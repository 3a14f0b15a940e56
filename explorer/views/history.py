"""The History tab: each step with its gain, the named plans, and the baseline."""

from __future__ import annotations

from html import escape

import panel as pn

from ..editing.history import LONGEST_NAME, History
from ..gestures import Gestures
from ..state.comparing import Row, rows
from ..state.session import Session
from ..units import duration
from .board import Board
from .parts import attempt, control, follow

_DASH = "\N{EN DASH}"
_HEAD = "".join(f"<th>{head}</th>" for head in ("Step", "", "Groups", "Time", "Its gain", "Baseline"))


class HistoryView(pn.viewable.Viewer):
    """`tools` goes beside the tabs."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._gestures = session, Gestures(session)
        self._shown: list[Row] = []
        self._drawn: History | None = None
        self._generation = 0
        self._board = Board(session, on_item=lambda item: attempt(session, lambda: self._on_click(item)))
        self.tools = pn.widgets.TextInput(
            placeholder="Name this plan, then Enter",
            width=170,
            max_length=LONGEST_NAME,
            **control("find naming"),
        )
        self.tools.param.watch(lambda _: attempt(session, self._on_name), "enter_pressed")
        self._board.visible = self.tools.visible = False
        follow(session, ["history", "report", "baseline"], self._refresh)

    def __panel__(self) -> pn.viewable.Viewable:
        return self._board

    def set_open(self, is_open: bool) -> None:
        with self._session.lock:
            self._board.visible = self.tools.visible = is_open
            self._refresh()

    def _on_name(self) -> None:
        self._gestures.name_plan(self.tools.value_input or "")
        self.tools.param.update(value="", value_input="")

    def _on_click(self, item: str) -> None:
        """A click that was meant for an older list does nothing."""
        for place, row in enumerate(self._shown):
            if item == f"go {self._generation} {place}":
                self._gestures.go_to(row.which)
            elif item == f"pin {self._generation} {place}":
                self._toggle_pin(row)

    def _toggle_pin(self, row: Row) -> None:
        baseline = self._session.history.baseline
        if baseline is not None and row.plan == baseline.plan:
            self._gestures.unpin_baseline()
        else:
            self._gestures.pin_baseline(row.which, wait=False)

    def _refresh(self) -> None:
        if not self._board.visible:
            return
        history, old = self._session.history, self._drawn
        self._generation += (
            old is None or old.entries is not history.entries or old.named is not history.named
        )
        self._drawn, self._shown = history, list(rows(self._session))
        body = "".join(self._row(place, row) for place, row in enumerate(self._shown))
        note = "Click a step to go there. The Compare tab sets this plan beside the baseline."
        self._board.write(
            f"<table class='history'><thead><tr>{_HEAD}</tr></thead>{body}</table>"
            f"<p class='footnote'>{note}</p>"
        )

    def _row(self, place: int, row: Row) -> str:
        session, key = self._session, f"{self._generation} {place}"
        is_step, position = isinstance(row.which, int), session.history.position
        style = "selected lit" if row.which == position else "undone" if is_step and place > position else ""
        name = f"<mark>{escape(row.name)}</mark> " if row.name else ""
        title = f"<small>{row.which if is_step else ''}</small> {name}{escape(row.title)}"
        time, gain = f"<td class='minor'>{_DASH}</td>", f"<td class='minor'>{_DASH}</td>"
        if (record := row.record) and row.is_earlier:
            hint = escape(
                "\n".join(
                    (f"Timed {record.series[:16].replace('T', ' ')} UTC", *record.devices, *record.inputs[:8])
                )
            )
            time = f"<td class='minor' title='{hint}'>earlier: {duration(record.median_s)}</td>"
        elif record:
            time = f"<td>{duration(record.median_s)}</td>"
        if record and record.is_right is False:
            gain = "<td class='slower'>Wrong result</td>"
        elif row.gain:
            gain = f"<td class='{row.gain.outcome}'>{row.gain}</td>"
        is_pinned = row.plan == session.reference.plan
        state, label = ("true", "Pinned") if is_pinned else ("false", "Pin")
        pin = f"<button data-item='pin {key}' aria-pressed='{state}'>{label}</button>"
        return (
            f"<tr class='{style}' data-item='go {key}'><td title='{escape(row.title)}'>"
            f"<button class='plain'>{title}</button></td><td></td>"
            f"<td>{len(row.plan.groups):,}</td>{time}{gain}<td>{pin}</td></tr>"
        )
