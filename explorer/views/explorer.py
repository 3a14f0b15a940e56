"""The whole app, as one Panel component."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from html import escape
from typing import Any

import panel as pn
import param

import fusion_kernels as fk

from ..charts.palette import DeviceColours
from ..gestures import Gestures
from ..script import script
from ..session import Session
from ..subject import WORKLOADS, Subject, from_call, from_model, from_workload
from . import notebook
from .charts import ChartsView
from .details import DetailsView
from .editing import EditingView
from .files import FilesView
from .graph import GraphView
from .headline import HeadlineView
from .parts import SessionRow, attempt, column, control, frame, html_pane, row
from .sheet import Sheet

_PAGE_LOAD_S = 8.0
"""The longest that the first timing waits for a page to load."""
_FIRST_DRAWING_S = 0.6


@dataclass(frozen=True)
class _Screen:
    subject: Subject
    session: Session
    body: pn.Row


class Explorer(pn.viewable.Viewer, Gestures):
    """Draws a graph, and lets you fuse, place, time and check it.

    `Explorer(f, *args, **kwargs)` traces `f` on those example inputs. `Explorer(graph)`, `Explorer(plan)` and
    `Explorer(workload)` open on what they are given, `Explorer("model.onnx", sizes={"batch": 1})` on a model,
    and `Explorer()` on the gallery. End a notebook cell with it, or call `.servable()`.

    Every gesture has a method. Those that take node names or patterns use the selection when given none.
    """

    plan: param.Parameter[fk.Plan] = param.Parameter(
        doc="The current plan. Setting it is a step in the history."
    )

    def __init__(self, target: object = None, /, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        notebook.load_extension()
        self._screens: dict[str, _Screen] = {}
        if target is None:
            name = next(iter(WORKLOADS))
            subject = from_workload(WORKLOADS[name])
            titles = {workload.title: workload.name for workload in WORKLOADS.values()}
        else:
            caller = sys._getframe(1)
            name, subject = "", from_call(target, args, kwargs, {**caller.f_globals, **caller.f_locals})
            titles = {subject.title: name}
        self._picker = pn.widgets.Select(
            options=titles, value=name, width=290, visible=target is None, **control("workload")
        )
        self._picker.param.watch(lambda event: attempt(self.session, lambda: self._pick(event.new)), "value")
        self._sheet = Sheet()
        self._files = FilesView(self, self._sheet, self._add)
        self._about = html_pane(sizing_mode="stretch_both")
        self._body = column()
        self._screen = self._screens[name] = self._make_screen(subject)
        self._enter(self._screen)
        self.param.watch(self._on_plan_set, "plan")
        if _in_browser_session():
            pn.state.on_session_destroyed(lambda _: self.close())

    # What is on screen

    @property
    def graph(self) -> fk.Graph:
        return self.session.graph

    @property
    def selection(self) -> tuple[str, ...]:
        return self.session.selection

    @property
    def baseline(self) -> fk.Measurement | None:
        """The timing of the unfused plan, once it has been taken."""
        return self.session.baseline

    @property
    def script(self) -> str:
        """Python that rebuilds the current plan and runs it."""
        return script(self._screen.subject, self.session.plan)

    # Gestures beyond those on one graph

    def open(self, target: str | os.PathLike[str], *, sizes: Mapping[str, int] | None = None) -> None:
        """Switch to a workload of the gallery, or to an ONNX model's file. Each keeps its own history."""
        if target in self._picker.values:
            self._picker.value = target
        elif os.fspath(target).lower().endswith(".onnx"):
            self._add(from_model(target, sizes=sizes))
        else:
            offered = ", ".join(self._picker.values) if len(self._picker.values) > 1 else "no workloads"
            raise fk.ArgumentError(
                f"Expected a path that ends in .onnx. This explorer also offers {offered}."
            )

    def close(self) -> None:
        """Stop measuring. The worker process ends with the last explorer."""
        for screen in self._screens.values():
            screen.session.close()

    # Layout

    def __panel__(self) -> pn.viewable.Viewable:
        if _in_browser_session():
            return self.fill_window()
        return notebook.NotebookFrame(
            self._header(),
            self._body,
            self._sheet,
            session=lambda: self.session,
            sizing_mode="stretch_width",
            height=notebook.HEIGHT,
            **frame("app embedded"),
        )

    def fill_window(self) -> pn.viewable.Viewable:
        """The app as a whole page."""
        return column(self._header(), self._body, self._sheet, style="app", min_height=560)

    def _header(self) -> pn.Row:
        brand = html_pane("<h1 class='brand'>Fusion Explorer</h1>", sizing_mode=None, align="center")
        return row(brand, self._picker, self._about, self._files, style="bar masthead", height=52)

    def _make_screen(self, subject: Subject) -> _Screen:
        loading = _in_browser_session() and not pn.state.loaded
        session = Session(subject.plan, quiet_in_s=_PAGE_LOAD_S if loading else 0.0)
        if loading:
            pn.state.onload(lambda: session.expect_drawing(_FIRST_DRAWING_S))
        elif self._screens:
            session.expect_drawing(3 * _FIRST_DRAWING_S)
        session.param.watch(lambda _: self._follow(session), "plan")
        colours = DeviceColours()
        editing = EditingView(session)
        left = column(editing.toolbar, GraphView(session, colours), editing.verdict, style="card graph")
        right = column(
            HeadlineView(session),
            ChartsView(session, colours),
            DetailsView(session, subject, colours),
            style="results",
        )
        return _Screen(subject, session, SessionRow(session, left, right, style="body"))

    def _pick(self, name: str) -> None:
        if name not in self._screens:
            self._screens[name] = self._make_screen(from_workload(WORKLOADS[name]))
        self._enter(self._screens[name])

    def _add(self, subject: Subject) -> None:
        """A model takes the place of an earlier one of its name, and so frees its weights."""
        name = self._picker.options.get(subject.title, subject.title)
        old, self._screens[name] = self._screens.get(name), self._make_screen(subject)
        self._picker.param.update(options={**self._picker.options, subject.title: name}, value=name)
        self._picker.visible = len(self._picker.options) > 1
        self._enter(self._screens[name])
        if old is not None:
            old.session.close()

    def _enter(self, screen: _Screen) -> None:
        self._screen, self.session = screen, screen.session
        title = "" if self._picker.visible else f"<b>{escape(screen.subject.title)}</b> "
        description = escape(screen.subject.description)
        self._about.object = f"<div class='about'><p title='{description}'>{title}{description}</p></div>"
        with screen.session.lock:
            self._files.refresh()
            self._body.objects = [screen.body]
        self._follow(screen.session)

    def _follow(self, session: Session) -> None:
        if session is self.session and self.plan is not session.plan:
            self.plan = session.plan

    def _on_plan_set(self, event: param.parameterized.Event) -> None:
        try:
            if event.new is not self.session.plan:
                self.session.apply(event.new)
        finally:
            self._follow(self.session)  # A plan that was refused does not stay.


def _in_browser_session() -> bool:
    return pn.state.curdoc is not None and pn.state.curdoc.session_context is not None
