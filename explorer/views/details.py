"""The tabs: the table of kernels, their source, the buffers, and the script."""

from __future__ import annotations

from collections.abc import Mapping
from html import escape

import panel as pn

import fusion_kernels as fk

from ..buffers import switchable
from ..script import script
from ..session import Session
from ..subject import Subject
from ..units import amount, duration, rate, share
from .buffers import BuffersView
from .parts import column, control, follow, html_pane, row, swatch
from .source import code, sources

Step = fk.LaunchTiming | fk.TransferTiming

_NOTHING = "<p class='empty'>No kernel runs: there is no array element to compute.</p>"
_MOST_ROWS = 200
_COLUMNS = {
    "Kernel, slowest first": "A fused kernel is named after one of its nodes",
    "Device": "Where it runs; for a transfer, where the data goes",
    "Time": "The median, without the cost of launching",
    "Spread": "The interquartile range, as a share of the median",
    "Moved": "The bytes that it must read and write, each counted once",
    "Bandwidth": "The bytes moved, over the time",
    "Arithmetic": "The operations that the function asks for, over the time: recomputing adds none",
}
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
        self._body = html_pane(sizing_mode="stretch_both", css_classes=["scrolling"])
        self._text = pn.widgets.TextAreaInput(visible=False, max_length=10**8)
        self._copy = pn.widgets.Button(label="Copy", **control("quiet"))
        self._copy.js_on_click(args={"holder": self._text}, code=_COPY)
        self._tabs.param.watch(lambda _: self._refresh(), "value")
        follow(session, ["plan", "selection", "report", "timing"], self._refresh)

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
            self._body.object, self._text.value, self._copy.visible = body, text, bool(text)

    def _content(self) -> tuple[str, str]:
        """The HTML to show, and the text to copy."""
        session, report = self._session, self._session.report
        if self._tabs.value == "Script":
            text = script(self._subject, session.plan)
            return code(text, "python"), text
        if report.error and (self._tabs.value == "Kernels" or report.launches is None):
            return f"<pre class='error'>{escape(report.error)}</pre>", report.error
        if self._tabs.value == "Kernels":
            return _table(session.timing, set(session.selection), session.stale, self._colours), ""
        if report.launches is None:
            return "<p class='empty'>Building&hellip;</p>", ""
        return (
            sources(session.graph, report.launches, set(session.selection))
            if report.launches
            else (_NOTHING, "")
        )


def _table(timing: fk.Measurement | None, selected: set[str], stale: bool, colours: Mapping[str, str]) -> str:
    if timing is None:
        return "<p class='empty'>Timings will appear here.</p>"
    steps: list[Step] = [*timing.launches, *timing.transfers]
    if not steps:
        return _NOTHING
    steps.sort(key=lambda step: -step.median_s)
    head = "".join(f"<th title='{meaning}'>{title}</th>" for title, meaning in _COLUMNS.items())
    body = "".join(_row(step, steps[0].median_s, selected, colours) for step in steps[:_MOST_ROWS])
    more = f"And {len(steps) - _MOST_ROWS} quicker ones. " * (len(steps) > _MOST_ROWS)
    return (
        f"<table class='{'stale' if stale else 'fresh'}'><thead><tr>{head}</tr></thead>{body}</table>"
        f"<p class='footnote'>{more}Rows are timed apart from the whole, and need not add up to it.</p>"
    )


def _row(step: Step, longest_s: float, selected: set[str], colours: Mapping[str, str]) -> str:
    if isinstance(step, fk.LaunchTiming):
        style = "launch" if selected.isdisjoint(step.nodes) else "launch selected"
        hint, flops = ", ".join(step.nodes), step.flops
        name = escape(step.nodes[0])
        if len(step.nodes) > 1:
            name = f"{escape(step.name)} <small>({len(step.nodes)} nodes)</small>"
        where = swatch(colours[step.device.id]) + escape(step.device.id)
    else:
        kind = "copy" if step.source == step.destination else "transfer"
        style, hint, flops = kind, f"{step.node}, from {step.source.id} to {step.destination.id}", 0
        name = f"{kind.capitalize()} of {escape(step.node)}"
        where = f"<i class='stroke transfer'></i>{escape(step.destination.id)}"
    bar = step.median_s / longest_s if longest_s else 0
    return (
        f"<tr class='{style}'><td title='{escape(hint)}'>{name}</td><td>{where}</td>"
        f"<td class='time' style='--share: {bar:.0%}'>{duration(step.median_s)}</td>"
        f"<td class='minor'>{share(step.spread_s, step.median_s)}</td>"
        f"<td>{amount(step.moved_bytes, 'B')}</td>"
        f"<td>{rate(step.moved_bytes, step.median_s, 'B')}</td>"
        f"<td>{rate(flops, step.median_s, 'FLOP')}</td></tr>"
    )
