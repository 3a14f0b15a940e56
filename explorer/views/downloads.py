"""The sheet that offers the exploration and its exports."""

from __future__ import annotations

import io
from collections.abc import Callable
from functools import partial

import panel as pn

import fusion_kernels as fk

from ..keeping.exploration import dump_checked
from ..keeping.formats import exporter
from ..keeping.snapshot import is_ready, snapshot
from ..state.session import Session
from ..state.transcript import call
from ..subjects.subject import Subject
from .parts import control
from .sheet import Sheet

_EXPORTS = (
    ("Report", "report.html", None, "One HTML page with all figures, to send to a colleague"),
    ("Graph", "graph.svg", "graph", "SVG, folded as it is here"),
    ("Roofline", "roofline.svg", "roofline", "SVG, with the baseline"),
    ("Timeline", "timeline.svg", "timeline", "SVG, with a lane for each queue"),
    ("Kernels", "kernels.csv", None, "CSV, with a row for each launch and transfer"),
    ("Trace", "trace.json", None, "The timeline as JSON, for Perfetto"),
)


def offer_downloads(sheet: Sheet, session: Session, subject: Subject, stem: str) -> None:
    def field(label: str, name: str, line: str, make: Callable[[], bytes]) -> pn.widgets.FileDownload:
        def contents() -> io.BytesIO:
            try:
                with session.noting(line):
                    return io.BytesIO(make())
            except fk.Error as error:
                sheet.tell(f"{name} was not made", str(error))
                raise

        return pn.widgets.FileDownload(callback=contents, filename=name, label=label, width=110, **control())

    name = f"{stem}.exploration"
    about = "All plans, their history and their timings. Open file loads it."
    fields = [(about, field("Exploration", name, call("save", name), partial(dump_checked, session)))]
    with session.lock:
        taken = snapshot(session, subject) if is_ready(session) else None
    if taken is not None:
        for label, ending, figure, about in _EXPORTS:
            name = f"{stem}.{ending}"
            line = call("export", name, *filter(None, [figure]))
            fields.append((about, field(label, name, line, partial(exporter(name, figure), taken))))
    detail = (
        "Each names the devices and their drivers."
        if taken
        else "The exports appear once this plan has results."
    )
    sheet.offer("Save and export", detail, fields)
