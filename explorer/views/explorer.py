"""The whole app, as one Panel component."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from html import escape
from typing import Any

import panel as pn
import param

import fusion_kernels as fk
from fusion_kernels.workloads import GALLERY, OPENCL_GALLERY, TRAINING_GALLERY

from ..charts.palette import device_colours
from ..results import Report
from ..script import script
from ..session import Session
from ..subject import Subject, from_call, from_workload
from . import notebook
from .details import DetailsView
from .editing import EditingView
from .files import FilesView
from .graph import GraphView
from .headline import HeadlineView
from .parts import SessionRow, attempt, column, control, frame, html_pane, row
from .roofline import RooflineView

_WORKLOADS = {**GALLERY, **OPENCL_GALLERY, **TRAINING_GALLERY}
_PAGE_LOAD_S = 8.0
"""The longest that the first timing waits for a page to load."""
_FIRST_DRAWING_S = 0.6


@dataclass(frozen=True)
class _Screen:
    subject: Subject
    session: Session
    files: FilesView
    body: pn.Row


class Explorer(pn.viewable.Viewer):
    """Draws a graph, and lets you fuse, place, time and check it.

    `Explorer(f, *args, **kwargs)` traces `f` on those example inputs. `Explorer(graph)`, `Explorer(plan)` and
    `Explorer(workload)` open on what they are given, and `Explorer()` on the gallery. End a notebook cell
    with it, or call `.servable()`.

    Every gesture has a method. Those that take node names or patterns use the selection when given none.
    """

    plan: param.Parameter[fk.Plan] = param.Parameter(
        doc="The current plan. Setting it is a step in the history."
    )

    def __init__(self, target: object = None, /, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        notebook.load_extension()
        self._screens: dict[str, _Screen] = {}
        self._picker = None
        if target is None:
            name = next(iter(_WORKLOADS))
            subject = from_workload(_WORKLOADS[name])
            titles = {workload.title: workload.name for workload in _WORKLOADS.values()}
            self._picker = pn.widgets.Select(options=titles, value=name, width=290, **control("workload"))
            self._picker.param.watch(
                lambda event: attempt(self.session, lambda: self._pick(event.new)), "value"
            )
        else:
            caller = sys._getframe(1)
            name, subject = "", from_call(target, args, kwargs, {**caller.f_globals, **caller.f_locals})

        self._about = html_pane(sizing_mode="stretch_both")
        self._files = row(sizing_mode=None, align="center")
        self._body = column()
        self._screen = self._screens[name] = self._make_screen(subject)
        self._enter(self._screen)
        self.param.watch(self._on_plan_set, "plan")
        if _in_browser_session():
            pn.state.on_session_destroyed(lambda _: self.close())

    # What is on screen

    @property
    def session(self) -> Session:
        return self._screen.session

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

    # Gestures

    def select(self, *patterns: str) -> tuple[fk.Refusal, ...]:
        """Select these nodes, or none. Returns why they cannot fuse: empty if they can."""
        self.session.select(patterns)
        return self.plan.check(*self.selection) if self.selection else ()

    def fuse(self, *patterns: str) -> None:
        self.session.fuse(*patterns)

    def split(self, *patterns: str) -> None:
        self.session.split(*patterns)

    def place(self, *patterns_then_device: str | fk.DeviceSpec) -> None:
        """`place("gpu")` moves the selection's groups; `place("encoder/*", "gpu")` moves those named."""
        if not patterns_then_device:
            raise fk.PlanError('Name a device, as in place("cpu").')
        *patterns, device = patterns_then_device
        self.session.place(device, *map(str, patterns))

    def auto(self) -> None:
        self.session.auto()

    def unfuse(self) -> None:
        self.session.unfuse()

    def set_precision(self, precision: str) -> None:
        """`"tf32"` lets tensor cores round the operands of float32 products; `"exact"` does not."""
        self.session.set_precision(precision)

    def set_temporary(self, buffer: str, on: bool = True) -> None:
        """Give up a buffer's final contents, so that it may leave global memory; or keep them after all."""
        self.session.set_temporary(buffer, on)

    def assume_independent(self, *patterns: str) -> None:
        """Assert the independence that could not be proven between these nodes, so that they can fuse."""
        self.session.assume_independent(*patterns)

    def withdraw_assumptions(self, *patterns: str) -> None:
        """Take back the assertions about these nodes, or with no selection all. Their groups are split."""
        self.session.withdraw_assumptions(*patterns)

    def undo(self) -> None:
        self.session.undo()

    def redo(self) -> None:
        self.session.redo()

    def remeasure(self) -> None:
        self.session.remeasure()

    def open(self, workload: str) -> None:
        """Switch an `Explorer()` to another workload of the gallery. Each keeps its own history."""
        if self._picker is None or workload not in _WORKLOADS:
            raise fk.ArgumentError(
                f"Only Explorer() opens workloads, and only these: {', '.join(_WORKLOADS)}."
            )
        self._picker.value = workload

    def wait(self, timeout_s: float | None = None) -> Report:
        """Block until the plan is built, timed and checked. Returns `.launches`, `.timing` and `.check`."""
        return self.session.wait(timeout_s)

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
            session=lambda: self.session,
            sizing_mode="stretch_width",
            height=notebook.HEIGHT,
            **frame("app embedded"),
        )

    def fill_window(self) -> pn.viewable.Viewable:
        """The app as a whole page."""
        return column(self._header(), self._body, style="app", min_height=560)

    def _header(self) -> pn.Row:
        brand = html_pane("<h1 class='brand'>Fusion Explorer</h1>", sizing_mode=None, align="center")
        parts = (brand, self._picker, self._about, self._files)
        return row(*(part for part in parts if part is not None), style="bar masthead", height=52)

    def _make_screen(self, subject: Subject) -> _Screen:
        loading = _in_browser_session() and not pn.state.loaded
        session = Session(subject.plan, quiet_in_s=_PAGE_LOAD_S if loading else 0.0)
        if loading:
            pn.state.onload(lambda: session.expect_drawing(_FIRST_DRAWING_S))
        elif self._screens:
            session.expect_drawing(3 * _FIRST_DRAWING_S)
        session.param.watch(lambda _: self._follow(session), "plan")
        colours = device_colours(fk.devices())
        editing = EditingView(session)
        left = column(editing.toolbar, GraphView(session, colours), editing.verdict, style="card graph")
        right = column(
            HeadlineView(session),
            RooflineView(session, colours),
            DetailsView(session, subject, colours),
            style="results",
        )
        return _Screen(subject, session, FilesView(session), SessionRow(session, left, right, style="body"))

    def _pick(self, name: str) -> None:
        if name not in self._screens:
            self._screens[name] = self._make_screen(from_workload(_WORKLOADS[name]))
        self._enter(self._screens[name])

    def _enter(self, screen: _Screen) -> None:
        self._screen = screen
        title = "" if self._picker else f"<b>{escape(screen.subject.title)}</b> "
        description = escape(screen.subject.description)
        self._about.object = f"<div class='about'><p title='{description}'>{title}{description}</p></div>"
        with screen.session.lock:
            self._files.objects = [screen.files]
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
