"""One graph's session, and its views: all together, or each alone."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import panel as pn

import fusion_kernels as fk

from ..charts.palette import DeviceColours
from ..state.session import Session
from ..subjects.subject import Sizes, Subject
from .charts import CHART_TABS, ChartsView
from .details import DETAIL_TABS, DetailsView
from .editing import EditingView
from .graph import GraphView
from .headline import HeadlineView
from .parts import SessionRow, column

_HEIGHTS = {"graph": 600, "results": 150}
_HEIGHT = 340


@dataclass(eq=False)
class Screen:
    subject: Subject
    session: Session
    sizes: tuple[Sizes, ...] = ()
    """What it was resized to, in turn."""
    colours: DeviceColours = field(default_factory=DeviceColours)
    _body: pn.Row | None = None

    @property
    def body(self) -> pn.Row:
        if self._body is None:
            cards = HeadlineView(self.session), self._charts(), self._details()
            self._body = SessionRow(
                self.session, self._graph(), column(*cards, style="results"), style="body"
            )
        return self._body

    def alone(self, name: str) -> tuple[pn.Row, int]:
        """A view, and the height that suits it."""
        makers: dict[str, Callable[[], Any]] = {
            "graph": self._graph,
            "results": lambda: HeadlineView(self.session),
        }
        for tab in (*CHART_TABS, *DETAIL_TABS):
            make = self._charts if tab in CHART_TABS else self._details
            makers[tab.lower()] = partial(make, tab)
        if name not in makers:
            raise fk.ArgumentError(f"There is no view {name!r}. Choose from {', '.join(makers)}.")
        with self.session.lock:
            return SessionRow(self.session, makers[name](), style="body"), _HEIGHTS.get(name, _HEIGHT)

    def _graph(self) -> pn.Column:
        editing = EditingView(self.session)
        return column(
            editing.toolbar, GraphView(self.session, self.colours), editing.verdict, style="card graph"
        )

    def _charts(self, only: str | None = None) -> ChartsView:
        return ChartsView(self.session, self.colours, only)

    def _details(self, only: str | None = None) -> DetailsView:
        return DetailsView(self.session, self.subject, self.colours, only)
