"""The tabs: the table of kernels, their source, the buffers, and the script."""

from __future__ import annotations

from collections.abc import Mapping
from html import escape

import panel as pn

from ..buffers import switchable
from ..results import described
from ..script import script
from ..session import Session
from ..subject import Subject
from .board import Board
from .buffers import BuffersView
from .parts import column, control, follow, row
from .source import code, sources
from .table import NOTHING, table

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

    def __init__(self, session: Session, subject: Subject, colours: Mapping[str, str]) -> None:
        super().__init__()
        self._session, self._subject, self._colours = session, subject, colours
        tabs = ["Kernels", *["Buffers"] * bool(switchable(session.graph)), "Source", "Script"]
        self._tabs = pn.widgets.RadioButtonGroup(options=tabs, **control("tabs"))
        self._buffers = BuffersView(session)
        self._body = Board(session)
        self._text = pn.widgets.TextAreaInput(visible=False, max_length=10**8)
        self._copy = pn.widgets.Button(label="Copy", **control("quiet"))
        self._copy.js_on_click(args={"holder": self._text}, code=_COPY)
        self._tabs.param.watch(lambda _: self._refresh(), "value")
        follow(session, ["plan", "selection", "report", "timing", "prediction"], self._refresh)

    def __panel__(self) -> pn.viewable.Viewable:
        header = row(
            self._tabs, pn.layout.HSpacer(), self._text, self._copy, style="bar above slim", height=36
        )
        return column(header, self._body, self._buffers, style="card")

    def _refresh(self) -> None:
        with self._session.lock:
            self._buffers.refresh(is_open := self._tabs.value == "Buffers")
            self._body.visible = not is_open
            body, text = ("", "") if is_open else self._content()
            self._body.write(body)
            self._text.value, self._copy.visible = text, bool(text)

    def _content(self) -> tuple[str, str]:
        """The HTML to show, and the text to copy."""
        session, report = self._session, self._session.report
        if self._tabs.value == "Script":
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
        return (
            sources(session.graph, report.launches, set(session.selection))
            if report.launches
            else (NOTHING, "")
        )
