"""The tabs: the table of kernels, the advice, the buffers, their source, the history and the script."""

from __future__ import annotations

from collections.abc import Mapping
from html import escape

import panel as pn

from ..editing.buffers import switchable
from ..results.report import described
from ..state.session import Session
from ..subjects.script import script
from ..subjects.subject import Subject
from ..units import count
from .advice import AdviceView
from .board import Board
from .buffers import BuffersView
from .history import HistoryView
from .parts import control, follow, tabbed_card
from .source import builds, changes, code, sources
from .table import MOST_ROWS, NOTHING, table

DETAIL_TABS = ("Kernels", "Advice", "Buffers", "Source", "History", "Script")
_PAGES = {"Source": ("Code", "Changes", "Build"), "Script": ("This plan", "Gestures")}
_COPY = """
const fallback = () => {  // The clipboard API needs https or localhost.
  const area = document.body.appendChild(document.createElement("textarea"))
  area.value = holder.value
  area.select()
  document.execCommand("copy")
  area.remove()
}
navigator.clipboard ? navigator.clipboard.writeText(holder.value).catch(fallback) : fallback()
source.label = "Copied"
setTimeout(() => { source.label = "Copy" }, 1200)
"""


class DetailsView(pn.viewable.Viewer):
    """Only the open tab is drawn and sent."""

    def __init__(
        self, session: Session, subject: Subject, colours: Mapping[str, str], only: str | None = None
    ) -> None:
        super().__init__()
        self._session, self._subject, self._colours = session, subject, colours
        self._is_alone = bool(only)
        tabs = (
            [only] if only else [tab for tab in DETAIL_TABS if tab != "Buffers" or switchable(session.graph)]
        )
        self._tabs = pn.widgets.RadioButtonGroup(options=tabs, **control("tabs"))
        self._buffers, self._advice = BuffersView(session), AdviceView(session)
        self._history, self._body = HistoryView(session), Board(session)
        self._pages = {
            tab: pn.widgets.Select(options=list(pages), width=92, **control(f"small pages {tab.lower()}"))
            for tab, pages in _PAGES.items()
        }
        for pages in self._pages.values():
            pages.param.watch(lambda _: self._refresh(), "value")
        self._text = pn.widgets.TextAreaInput(visible=False, max_length=10**8)
        self._copy = pn.widgets.Button(label="Copy", **control("quiet"))
        self._copy.js_on_click(args={"holder": self._text}, code=_COPY)
        self._tabs.param.watch(lambda _: self._on_tab(), "value")
        follow(session, ["plan", "history", "report", "timing", "prediction"], self._refresh)
        follow(session, ["selection"], lambda: None if self._is_slow else self._refresh())
        follow(session, ["settled_selection"], lambda: self._refresh() if self._is_slow else None)
        follow(session, ["transcript"], lambda: self._refresh() if self._page == "Gestures" else None)
        if only:
            self._on_tab()

    def __panel__(self) -> pn.viewable.Viewable:
        header = (
            self._tabs,
            pn.layout.HSpacer(),
            self._advice.tools,
            self._history.tools,
            *self._pages.values(),
            self._text,
            self._copy,
        )
        bodies = self._body, self._buffers, self._advice, self._history
        return tabbed_card(header, *bodies, can_enlarge=not self._is_alone)

    def _on_tab(self) -> None:
        self._advice.set_open(self._tabs.value == "Advice")
        self._history.set_open(self._tabs.value == "History")
        self._refresh()

    def _refresh(self) -> None:
        with self._session.lock:
            self._buffers.refresh(self._tabs.value == "Buffers")
            self._body.visible = self._tabs.value not in ("Buffers", "Advice", "History")
            for tab, pages in self._pages.items():
                pages.visible = tab == self._tabs.value
            body, text = self._content() if self._body.visible else ("", "")
            self._body.write(body, f"{self._tabs.value} {self._page}")
            self._text.value, self._copy.visible = text, bool(text)

    @property
    def _is_slow(self) -> bool:
        """Whether a browser would take longer over the table than over the answer to a selection."""
        timing = self._session.timing
        return self._tabs.value == "Kernels" and timing is not None and len(timing.launches) > MOST_ROWS

    @property
    def _page(self) -> str:
        return str(self._pages[self._tabs.value].value) if self._tabs.value in self._pages else ""

    def _content(self) -> tuple[str, str]:
        """The HTML to show, and the text to copy."""
        session, report = self._session, self._session.report
        page = self._page
        if page == "Gestures":
            text = "".join(f"{line}\n" for line in session.transcript)
            empty = "<p class='empty'>Each gesture will appear here, as a line of Python.</p>"
            end = f"<p class='footnote lit'>{count(len(session.transcript), 'gesture')} on ui.</p>"
            return code(text, "python") + end if text else empty, text
        if page == "This plan":
            text = script(self._subject, session.plan)
            return code(text, "python"), text
        if report.error and (self._tabs.value == "Kernels" or report.launches is None):
            return f"<pre class='error'>{escape(report.error)}</pre>", report.error
        if self._tabs.value == "Kernels":
            return table(session, self._colours), ""
        if described(session.plan):
            return "<p class='empty'>Nothing is built for a plan that has described devices.</p>", ""
        if report.launches is None:
            return "<p class='empty'>Building&hellip;</p>", ""
        if not report.launches:
            return NOTHING, ""
        selected = set(session.selection)
        if page == "Changes":
            previous = session.history.previous
            return changes(
                session.report_of(previous).launches if previous else None, report.launches, selected
            )
        if page == "Build":
            return builds(report.launches, report.timing, selected)
        return sources(session.graph, report.launches, selected)
