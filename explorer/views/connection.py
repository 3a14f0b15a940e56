"""What a served page does about its connection to the server."""

from __future__ import annotations

import logging

from bokeh.document import Document
from bokeh.models import CustomJS
from tornado.websocket import WebSocketClosedError

_SAY_LOST = """
if (document.getElementById("connection-lost")) return
const veil = document.body.appendChild(document.createElement("div"))
Object.assign(veil, {id: "connection-lost", role: "alert"})
veil.textContent = "The connection to the server is lost. Start it again if it has stopped, and reload."
veil.style.cssText = `position: fixed; inset: 0; z-index: 1000; display: grid; place-items: center;
  background: #ffffffe0; color: #1c2430; font: 600 15px Helvetica, Arial, sans-serif`
"""


def guard(document: Document) -> None:
    """Keep a page without a connection from looking alive."""
    document.js_on_event("connection_lost", CustomJS(code=_SAY_LOST))


def hush_closed_tabs() -> None:
    """Keep a closed tab from looking like a fault in the server's log."""
    logging.getLogger("asyncio").addFilter(_is_news)


def _is_news(record: logging.LogRecord) -> bool:
    """Panel leaves a write unawaited when the tab closes in the middle of a message."""
    return not (record.exc_info and isinstance(record.exc_info[1], WebSocketClosedError))
