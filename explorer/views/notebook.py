"""Showing the app in a notebook's output."""

from __future__ import annotations

import base64
import sys
from collections.abc import Callable
from typing import Any

import panel as pn
from bokeh.models import ImportedStyleSheet
from panel.io.resources import CDN_DIST, DIST_DIR

from ..errors import LoadError
from ..state.session import Session
from .parts import frame

_HEIGHT = 720
_FIRST_DRAWING_S = 1.0
_NOWHERE = "data:text/css,/*"
"""Stands for the CDN in a style sheet that is sent before it could be embedded."""


def load_extension() -> None:
    """Load Panel's JavaScript into a notebook that has not done so, from this machine."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if hasattr(shell, "kernel") and not pn.extension._loaded:
        pn.extension(inline=True)


def _embed(sheet: ImportedStyleSheet) -> None:
    """In a notebook, Panel has the browser fetch its style sheets from a CDN. They are installed too."""
    if sheet.url.startswith((CDN_DIST, _NOWHERE)):
        path = DIST_DIR / sheet.url.removeprefix(CDN_DIST).removeprefix(_NOWHERE).partition("?")[0]
        if path.is_file():
            sheet.url = f"data:text/css;base64,{base64.b64encode(path.read_bytes()).decode()}"


class _LocalSheets(dict[str, ImportedStyleSheet]):
    """Takes the place of Panel's cache of a document's style sheets."""

    def __setitem__(self, url: str, sheet: ImportedStyleSheet) -> None:
        _embed(sheet)
        super().__setitem__(url, sheet)


def _keep_local(doc: Any) -> None:
    if not doc.session_context and not isinstance(pn.state._stylesheets.get(doc), _LocalSheets):
        pn.state._stylesheets[doc] = _LocalSheets()
        doc._template_variables["dist_url"] = _NOWHERE


class NotebookFrame(pn.Column):
    """The outermost column. It keeps Panel's updates whole and in order while results stream in.

    Updates made before the browser has connected are retried on timers, and overtake each other; so drawing
    waits for the connection. And ipykernel 7 handles the browser's messages on another thread, where they
    discard an update that is half made; so they take the session's lock.
    """

    def __init__(self, *children: Any, session: Callable[[], Session], **options: Any) -> None:
        super().__init__(*children, **options)
        self._session = session

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> Any:
        session = self._session()
        with session.lock:
            if pn.config.comms in ("vscode", "ipywidgets"):
                return as_widget(self)._repr_mimebundle_(include=include, exclude=exclude), {}
            session.connected = True  # Catch up, if an earlier output never connected.
            session.expect_drawing(_FIRST_DRAWING_S)
            return super()._repr_mimebundle_(include, exclude)

    def _render_mimebundle(self, model: Any, doc: Any, comm: Any, location: Any = None) -> Any:
        bundle = super()._render_mimebundle(model, doc, comm, location)
        session, (_, from_browser) = self._session(), self._comms[model.ref["id"]]

        def on_open(message: object) -> None:
            with session.lock:
                comm.init()
                session.connected = True

        from_browser._on_open, session.connected = on_open, False
        return bundle

    def _get_model(self, doc: Any, *args: Any, **kwargs: Any) -> Any:
        _keep_local(doc)
        return super()._get_model(doc, *args, **kwargs)

    def _preprocess(self, root: Any, changed: Any = None, old_models: Any = None) -> None:
        super()._preprocess(root, changed, old_models)
        for sheet in root.select({"type": ImportedStyleSheet}):
            _embed(sheet)

    def _on_msg(self, ref: str, manager: Any, msg: Any) -> None:
        with self._session().lock:
            super()._on_msg(ref, manager, msg)


def embedded(*children: Any, session: Callable[[], Session], height: int = _HEIGHT) -> NotebookFrame:
    return NotebookFrame(
        *children, session=session, sizing_mode="stretch_width", height=height, **frame("app embedded")
    )


def as_widget(viewable: pn.viewable.Viewable) -> Any:
    try:
        widget = pn.ipywidget(viewable)
    except ImportError as error:
        raise LoadError(
            "An ipywidget needs jupyter_bokeh. Install it, and restart the notebook's server."
        ) from error
    _keep_local(widget._document)
    widget.combine_events = False  # Combining them fails on a button's click, and drops it.
    return widget
