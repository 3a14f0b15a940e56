"""The app as a web page."""

from __future__ import annotations

import contextlib
import gc
import os
import socket
from functools import cache
from html import escape

import panel as pn

import fusion_kernels as fk

from .drawing.folding import is_large
from .errors import LoadError
from .subjects.subject import Subject, Unsized
from .views.connection import guard
from .views.explorer import Explorer
from .views.models import ask_sizes
from .views.parts import column, html_pane
from .views.sheet import Sheet

TITLE = "Fusion Explorer"


def page(target: Subject | Explorer | Unsized | None = None) -> pn.viewable.Viewable:
    """What one browser tab shows. Tabs have their own plans, unless `target` is an Explorer to share."""
    _exempt_imports_from_collection()
    if pn.state.curdoc is not None:
        guard(pn.state.curdoc)
    if isinstance(target, Explorer):
        return target.fill_window()
    if isinstance(target, Unsized):
        return _asking(target)
    try:
        return Explorer(target).fill_window()
    except fk.Error as error:
        return html_pane(f"<div class='fatal'><h1>{TITLE} cannot start</h1><p>{escape(str(error))}</p></div>")


def _asking(model: Unsized) -> pn.viewable.Viewable:
    sheet = Sheet(can_cancel=False)
    holder = column(column(sheet, style="app"))

    def show(subject: Subject) -> None:
        holder.objects = [Explorer(subject).fill_window()]

    ask_sizes(sheet, model.path, os.path.basename(model.path), model.sizes, model.missing, show)
    return holder


@cache
def _exempt_imports_from_collection() -> None:
    """Otherwise each full collection walks all of Panel and HoloViews, and stalls a gesture by 0.15 s."""
    gc.freeze()


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def serve(target: Subject | Explorer | Unsized | None, *, port: int, show: bool) -> None:
    """Serve to this machine only, until interrupted."""
    try:
        port = port or _free_port()
        server = pn.io.server.get_server(
            {"/": lambda: page(target)},
            address="127.0.0.1",
            port=port,
            websocket_origin=[f"localhost:{port}", f"127.0.0.1:{port}"],
            title=TITLE,
            start=False,
        )
    except OSError as error:
        raise LoadError(f"Cannot listen on port {port}: {error.strerror}. Try another --port.") from error
    if target is None or (isinstance(target, Subject) and not is_large(target.plan.graph)):
        # Build, and measure the device, before any browser competes for the processor. A large graph would
        # keep the page waiting.
        with contextlib.closing(Explorer(target)) as first, contextlib.suppress(fk.Error):
            print("Building the first kernels, and measuring the device...", flush=True)
            first.wait()
    server.start()
    print(f"{TITLE} is at http://localhost:{server.port}/ (Ctrl+C stops it)", flush=True)
    if show:
        server.io_loop.add_callback(server.show, "/")
    server.run_until_shutdown()
