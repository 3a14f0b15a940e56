"""The tabs: the table of kernels, the advice, their source, the buffers, and the script."""

from __future__ import annotations

from collections.abc import Mapping
from html import escape

import panel as pn

from ..buffers import switchable
from ..results import described
from ..script import script
from ..session import Session
from ..subject import Subject
from .advice import AdviceView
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
        tabs = ["Kernels", "Advice", *["Buffers"] * bool(switchable(session.graph)), "Source", "Script"]
        self._tabs = pn.widgets.RadioButtonGroup(options=tabs, **control("tabs"))
        self._buffers, self._advice = BuffersView(session), AdviceView(session)
        self._body = Board(session)
        self._text = pn.widgets.TextAreaInput(visible=False, max_length=10**8)
        self._copy = pn.widgets.Button(label="Copy", **control("quiet"))
        self._copy.js_on_click(args={"holder": self._text}, code=_COPY)
        self._tabs.param.watch(lambda _: self._on_tab(), "value")
        follow(session, ["plan", "selection", "report", "timing", "prediction"], self._refresh)

    def __panel__(self) -> pn.viewable.Viewable:
        header = row(
            self._tabs,
            pn.layout.HSpacer(),
            self._advice.tools,
            self._text,
            self._copy,
            style="bar above slim",
            height=36,
        )
        return column(header, self._body, self._buffers, self._advice, style="card")

    def _on_tab(self) -> None:
        self._advice.set_open(self._tabs.value == "Advice")
        self._refresh()

    def _refresh(self) -> None:
        with self._session.lock:
            self._buffers.refresh(self._tabs.value == "Buffers")
            self._body.visible = self._tabs.value not in ("Buffers", "Advice")
            body, text = self._content() if self._body.visible else ("", "")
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
