"""The whole app, as one Panel component."""

from __future__ import annotations

import asyncio
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from html import escape
from typing import Any

import panel as pn
import param

import fusion_kernels as fk

from ..gestures import Gestures
from ..keeping import exploration
from ..keeping.formats import exporter
from ..keeping.saving import save_bytes
from ..keeping.snapshot import snapshot
from ..state.session import Session
from ..state.transcript import call, gesture
from ..subjects.script import script
from ..subjects.subject import WORKLOADS, Sizes, Subject, from_call, from_model, from_workload
from . import notebook, reloading
from .chrome import THEMES, Chrome
from .connection import hush_closed_tabs
from .files import FilesView
from .parts import attempt, column, control, html_pane, in_browser_session, row
from .screen import Screen
from .sheet import Sheet
from .sizes import ask_new_sizes

_PAGE_LOAD_S = 8.0
"""The longest that the first timing waits for a page to load."""
_FIRST_DRAWING_S = 0.6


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
        self._screens: dict[str, Screen] = {}
        if target is None:
            name = next(iter(WORKLOADS))
            subject = from_workload(WORKLOADS[name])
            titles = {workload.title: workload.name for workload in WORKLOADS.values()}
        else:
            caller = sys._getframe(1)
            name, subject = "", from_call(target, args, kwargs, {**caller.f_globals, **caller.f_locals})
            titles = {subject.title: name}
        self._picker = pn.widgets.Select(
            options=titles, value=name, width=280, visible=target is None, **control("workload")
        )
        self._picker.param.watch(lambda event: attempt(self.session, lambda: self._pick(event.new)), "value")
        self._sheet = Sheet()
        self._files = FilesView(self, self._sheet, self._add)
        self._about = html_pane(sizing_mode="stretch_both")
        self._body = column()
        self._sizes = pn.widgets.Button(label="Sizes", on_click=lambda _: self._ask_sizes(), **control())
        self._own = name, subject
        self._left: dict[str, reloading.Left] = {}
        token, earlier = "", None
        if in_browser_session() and pn.state.curdoc is not None:
            hush_closed_tabs()
            token, earlier = reloading.enter(pn.state.curdoc, self._leave)
        self._chrome = Chrome(token)
        if earlier is not None:
            self._left = dict(earlier.explorations)
            titles |= {left.subject.title: key for key, left in self._left.items() if left.subject}
            name = earlier.current if earlier.current in titles.values() else name
            with param.discard_events(self._picker):
                self._picker.param.update(options=titles, value=name, visible=len(titles) > 1)
        self._pick(name)
        self.param.watch(self._on_plan_set, "plan")
        if in_browser_session():
            pn.state.on_session_destroyed(lambda _: self.close())

    # What is on screen

    @property
    def graph(self) -> fk.Graph:
        """The graph that is open."""
        return self.session.graph

    @property
    def selection(self) -> tuple[str, ...]:
        """The names of the selected nodes."""
        return self.session.selection

    @property
    def baseline(self) -> fk.Measurement | None:
        """The timing of the unfused plan, or of the one that is pinned, once it has been taken."""
        return self.session.baseline

    @property
    def script(self) -> str:
        """Python that rebuilds the current plan and runs it."""
        return script(self._screen.subject, self.session.plan)

    @property
    def transcript(self) -> str:
        """Every gesture so far, as Python on an explorer named `ui`."""
        return "".join(f"{line}\n" for line in self.session.transcript)

    def view(self, name: str) -> pn.viewable.Viewable:
        """One view by itself, such as `"graph"` or `"roofline"`, for a notebook or a layout of your own. It
        shares the plan and the selection of the graph that is open now."""
        screen = self._screen
        body, height = screen.alone(name)
        return notebook.embedded(Chrome(is_shown=False), body, session=lambda: screen.session, height=height)

    def widget(self, name: str | None = None) -> Any:
        """The explorer, or one view, as an ipywidget. It needs jupyter_bokeh."""
        return notebook.as_widget(self.view(name) if name else self._embedded())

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

    def resize(self, sizes: Sizes, *, partial: bool = False) -> None:
        """Explore the same plans at other sizes: `"large"` for a workload, `{"batch": 8}` for a model, or
        `{1024: 4096}` for all axes of a length. `partial` is as in `fk.Plan.load`."""
        self._take_resized(_resized(self._screen.subject, sizes), sizes, partial)

    @gesture
    def export(self, path: str | os.PathLike[str], figure: str | None = None) -> None:
        """By the file's ending: an `.html` report, the kernels as `.csv`, a `.json` trace for Perfetto, or an
        `.svg` of the `figure`: `"graph"`, `"roofline"` or `"timeline"`. It waits for the plan's results."""
        make = exporter(path, figure)
        self.wait()
        save_bytes(path, make(snapshot(self.session, self._screen.subject)))

    def set_theme(self, theme: str) -> None:
        """`"light"`, `"dark"`, or `"auto"`, which follows the notebook or the system."""
        if theme not in THEMES:
            raise fk.ArgumentError(f"The theme is one of {', '.join(THEMES)}, not {theme!r}.")
        self._chrome.theme = theme

    def close(self) -> None:
        """Stop measuring. The worker process ends with the last explorer."""
        for screen in self._screens.values():
            screen.session.close()

    # Layout

    def __panel__(self) -> pn.viewable.Viewable:
        if in_browser_session():
            return self.fill_window()
        return self._embedded()

    def _embedded(self) -> notebook.NotebookFrame:
        return notebook.embedded(self._header(), self._body, self._sheet, session=lambda: self.session)

    def fill_window(self) -> pn.viewable.Viewable:
        """The app as a whole page."""
        return column(self._header(), self._body, self._sheet, style="app", min_height=560)

    def _header(self) -> pn.Row:
        brand = html_pane("<h1 class='brand'>Fusion Explorer</h1>", sizing_mode=None, align="center")
        tools = row(self._sizes, self._files, self._chrome, style="cluster", sizing_mode=None, align="center")
        return row(brand, self._picker, self._about, tools, style="bar masthead", height=52)

    def _make_screen(self, subject: Subject) -> Screen:
        loading = in_browser_session() and not pn.state.loaded
        session = Session(subject.plan, quiet_in_s=_PAGE_LOAD_S if loading else 0.0)
        if loading:
            pn.state.onload(lambda: session.expect_drawing(_FIRST_DRAWING_S))
        elif self._screens:
            session.expect_drawing(3 * _FIRST_DRAWING_S)
        session.param.watch(lambda _: self._follow(session), "plan")
        if not self._screens:
            self.session = session
        return Screen(subject, session)

    def _pick(self, name: str) -> None:
        if name not in self._screens:
            left = self._left.pop(name, None)
            subject = (left and left.subject) or (
                self._own[1] if name == self._own[0] else from_workload(WORKLOADS[name])
            )
            self._screens[name] = self._go_on(subject, left) if left else self._make_screen(subject)
            if not left and name != self._own[0]:
                self._screens[name].session.transcript = (call("open", name),)
        self._enter(self._screens[name])

    def _go_on(self, subject: Subject, left: reloading.Left) -> Screen:
        """From where the page that this one replaces was left."""
        with suppress(fk.Error):  # Then it opens at its first sizes.
            for sizes in left.sizes:
                subject = _resized(subject, sizes)
        screen = self._make_screen(subject)
        screen.sizes = left.sizes
        try:
            Gestures(screen.session).load(left.contents)
            screen.session.transcript = left.transcript
        except fk.Error as error:
            screen.session.tell(f"What was done before the reload no longer fits. {error}")
        return screen

    def _leave(self) -> reloading.Tab:
        found = dict(self._left)
        for name, screen in self._screens.items():
            is_own = name == self._own[0]
            subject, sizes = (None, screen.sizes) if is_own else (screen.subject, ())
            found[name] = reloading.Left(
                subject, exploration.dump(screen.session), screen.session.transcript, sizes
            )
        return reloading.Tab(self._picker.value, found)

    def _ask_sizes(self) -> None:
        async def resize(sizes: Sizes, partial: bool) -> None:
            self._take_resized(await asyncio.to_thread(_resized, screen.subject, sizes), sizes, partial)

        if (screen := self._screen).subject.resizing is not None:
            ask_new_sizes(self._sheet, screen.subject.resizing, resize)

    def _take_resized(self, subject: Subject, sizes: Sizes, partial: bool) -> None:
        old = self._screen
        found = exploration.parse(exploration.dump(old.session), subject.plan.graph, partial=partial)
        screen = self._make_screen(replace(subject, plan=found.history.entries[0].plan))
        exploration.restore(screen.session, found)
        screen.session.meet(old.session.devices.values())
        screen.session.colouring, screen.sizes = old.session.colouring, (*old.sizes, sizes)
        screen.session.transcript = (
            *old.session.transcript,
            call("resize", sizes, **{"partial": True} if partial else {}),
        )
        self._screens[self._picker.value] = screen
        self._enter(screen)
        old.session.close()

    def _add(self, subject: Subject) -> None:
        """A model takes the place of an earlier one of its name, and so frees its weights."""
        name = self._picker.options.get(subject.title, subject.title)
        self._left.pop(name, None)
        old, self._screens[name] = self._screens.get(name), self._make_screen(subject)
        self._screens[name].session.transcript = (call("open", subject.title),)
        self._picker.param.update(options={**self._picker.options, subject.title: name}, value=name)
        self._picker.visible = len(self._picker.options) > 1
        self._enter(self._screens[name])
        if old is not None:
            old.session.close()

    def _enter(self, screen: Screen) -> None:
        self._screen, self.session = screen, screen.session
        title = "" if self._picker.visible else f"<b>{escape(screen.subject.title)}</b> "
        description = escape(screen.subject.description)
        self._about.object = f"<div class='about'><p title='{description}'>{title}{description}</p></div>"
        with screen.session.lock:
            self._files.refresh(screen.subject)
            self._sizes.visible = screen.subject.resizing is not None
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


def _resized(subject: Subject, sizes: Sizes) -> Subject:
    if subject.resizing is None:
        raise fk.ArgumentError(
            "This graph's sizes are fixed. Open the explorer on a function and its inputs, on a workload, "
            "or on a model with dynamic dimensions."
        )
    new = subject.resizing.remake(sizes)
    return replace(new, description=new.description or subject.description)
