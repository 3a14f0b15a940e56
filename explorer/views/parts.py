"""Panel components in the app's style."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Iterable, Sequence
from importlib.resources import files
from typing import Any

import panel as pn

import fusion_kernels as fk

from ..background.job import Job
from ..state.session import Session

FRAME_CSS, CONTROLS_CSS, CONTENT_CSS, CHARTS_CSS = (
    files(__package__).joinpath(f"{name}.css").read_text(encoding="utf-8")
    for name in ("frame", "controls", "content", "charts")
)


def html_pane(text: str = "", **options: Any) -> pn.pane.HTML:
    """The caller escapes whatever came from a user."""
    options = {"margin": 0, "sizing_mode": "stretch_width", **options}
    return pn.pane.HTML(text, stylesheets=[CONTENT_CSS], disable_math=True, **options)


def frame(style: str) -> dict[str, Any]:
    """The options that every row and column takes."""
    return {"css_classes": style.split(), "stylesheets": [FRAME_CSS], "margin": 0}


def row(*children: Any, style: str = "", **options: Any) -> pn.Row:
    options = {"sizing_mode": "stretch_width", **options}
    return pn.Row(*children, **frame(style), **options)


def column(*children: Any, style: str = "", **options: Any) -> pn.Column:
    options = {"sizing_mode": "stretch_both", **options}
    return pn.Column(*children, **frame(style), **options)


class SessionRow(pn.Row):
    """Holds a session's views. No result is drawn while they are being rendered: without an event loop, a
    job's thread would update a plot that HoloViews is still creating."""

    def __init__(self, session: Session, *children: Any, style: str) -> None:
        super().__init__(*children, **frame(style), sizing_mode="stretch_both")
        self._session = session

    def _get_model(self, *args: Any, **kwargs: Any) -> Any:
        with self._session.lock:
            return super()._get_model(*args, **kwargs)


def control(style: str = "") -> dict[str, Any]:
    """The options that every widget takes."""
    return {
        "css_classes": ["control", *style.split()],
        "stylesheets": [CONTROLS_CSS],
        "margin": 0,
        "align": "center",
    }


def button(label: str, session: Session, action: Callable[[], object], style: str = "") -> pn.widgets.Button:
    return pn.widgets.Button(label=label, on_click=lambda _: attempt(session, action), **control(style))


def tabbed_card(header: Sequence[Any], *bodies: Any, can_enlarge: bool) -> pn.Column:
    """With a button that lets it cover the other results."""
    enlarge = pn.widgets.Toggle(label="Enlarge", visible=can_enlarge, **control("quiet enlarge"))
    card = column(row(*header, enlarge, style="bar above slim", height=36), *bodies, style="card")
    enlarge.param.watch(lambda on: card.param.update(css_classes=["card", *["enlarged"] * on.new]), "value")
    return card


def attempt(session: Session, action: Callable[[], object]) -> None:
    """Run a gesture. Where a script would get an exception, the screen gets a notice."""
    try:
        action()
    except fk.Error as error:
        session.tell(str(error))


def follow(session: Session, names: list[str], refresh: Callable[[], None]) -> None:
    """Call `refresh` now, and whenever one of these parameters changes.

    Results arrive on a job's thread. They are drawn on the event loop of the server or the notebook, if there
    is one: HoloViews must not update a plot while that loop is still creating it. A served page draws them
    under its document's lock, since Panel would otherwise put each value off, to overwrite a newer one.
    """
    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:
        loop = None
    document = pn.state.curdoc if in_browser_session() else None

    def draw() -> None:
        with session.lock:
            if session.connected:
                refresh()

    def on_change(*events: object) -> None:
        if not isinstance(threading.current_thread(), Job) or loop is None or not loop.is_running():
            draw()
        elif document is not None:
            document.add_next_tick_callback(draw)
        else:
            loop.call_soon_threadsafe(draw)

    session.param.watch(on_change, [*names, "connected"])
    draw()


def in_browser_session() -> bool:
    return pn.state.curdoc is not None and pn.state.curdoc.session_context is not None


def legend(items: Iterable[str]) -> str:
    """For the right end of a bar."""
    return f"<div class='legend beside'>{''.join(f'<span>{item}</span>' for item in items)}</div>"


def swatch(colour: str) -> str:
    return f"<i class='swatch' style='background: {colour}'></i>"
