"""The Buffers tab: the switches of the graph's edges, for the keyboard."""

from __future__ import annotations

from functools import partial

import panel as pn
import param

from ..editing.buffers import PLACES, residences, switchable
from ..gestures import Gestures
from ..state.session import Session
from ..units import amount
from .parts import attempt, column, control, html_pane, row

_MOST_ROWS = 100
_ADVICE = "Switch a buffer on to make it a temporary. Its final contents are then undefined."


class BuffersView(pn.viewable.Viewer):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._rows: dict[str, tuple[pn.widgets.CheckBoxGroup, pn.pane.HTML]] = {}
        self._list = column(style="buffers", visible=False)

    def __panel__(self) -> pn.viewable.Viewable:
        return self._list

    def refresh(self, is_open: bool) -> None:
        """The rows are made once and then updated, so that a switch keeps the focus."""
        self._list.visible = is_open
        if not is_open:
            return
        session, graph = self._session, self._session.graph
        if not self._rows:
            self._fill()
        places: dict[str, dict[str, None]] = {}
        for value, place in residences(graph, session.report.launches).items():
            places.setdefault(graph.memory[value], {})[PLACES[place]] = None
        for name, (switch, facts) in self._rows.items():
            on = name in session.plan.temporaries
            switch.value = [name] * on
            where = "; ".join(places.get(name, ["&hellip;"]))
            cells = (amount(graph[name].nbytes, "B"), "temporary" if on else "kept", where)
            facts.object = f"<div class='buffer'>{''.join(f'<span>{cell}</span>' for cell in cells)}</div>"

    def _fill(self) -> None:
        names = switchable(self._session.graph)
        for name in names[:_MOST_ROWS]:
            # Unlike a lone Checkbox, a group of one ties the label to the box, as screen readers need.
            switch = pn.widgets.CheckBoxGroup(options=[name], width=170, **control("switch"))
            switch.param.watch(partial(self._on_switch, name), "value")
            self._rows[name] = switch, html_pane(align="center")
        more = f" The other {len(names) - _MOST_ROWS} have their switches on the graph." * (
            len(names) > _MOST_ROWS
        )
        rows = [row(*parts, style="entry", height=26) for parts in self._rows.values()]
        self._list.objects = [html_pane(f"<p class='footnote'>{_ADVICE}{more}</p>"), *rows]

    def _on_switch(self, name: str, event: param.parameterized.Event) -> None:
        session, on = self._session, bool(event.new)
        with session.lock:
            if on != (name in session.plan.temporaries):
                attempt(session, lambda: Gestures(session).set_temporary(name, on))
                self.refresh(True)  # A switch that was refused springs back.
