"""The field that finds nodes, and steps through them."""

from __future__ import annotations

import panel as pn

from ..gestures import Gestures
from ..state.session import Session
from .parts import attempt, control, follow, html_pane


class Finder:
    """Enter selects all that match, and then each in turn. `tally` goes beside `field`."""

    def __init__(self, session: Session) -> None:
        self._session, self._gestures = session, Gestures(session)
        self._text, self._matches = "", tuple[str, ...]()
        self.field = pn.widgets.TextInput(placeholder="Find: text or gelu/*", width=140, **control("find"))
        self.field.param.watch(lambda _: attempt(session, self._on_enter), "enter_pressed")
        self.tally = html_pane(sizing_mode=None, align="center", visible=False)
        follow(session, ["selection"], self._refresh)

    def _place(self) -> int | None:
        """Which match is selected, from 1; 0 for all, and None for something else."""
        selection = self._session.selection
        if len(selection) == 1 and selection[0] in self._matches:
            return self._matches.index(selection[0]) + 1
        return 0 if selection and selection == self._matches else None

    def _on_enter(self) -> None:
        text = (self.field.value_input or "").strip()
        with self._session.lock:
            try:
                if text == self._text and (place := self._place()) is not None:
                    self._gestures.find(self._matches[place % len(self._matches)])
                    self._gestures.zoom_to_selection()
                else:
                    self._matches = ()
                    self._gestures.find(text)
                    self._text, self._matches = text, self._session.selection
            finally:
                self._refresh()

    def _refresh(self) -> None:
        place, total = self._place(), len(self._matches)
        self.tally.visible = place is not None
        if place is not None:
            words = f"{place:,} of {total:,}" if place else f"{total:,} found"
            self.tally.object = f"<span class='tally' title='Enter goes to the next'>{words}</span>"
