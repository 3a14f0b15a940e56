"""What a served page does about its connection to the server."""

from __future__ import annotations

from bokeh.document import Document
from bokeh.models import CustomJS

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
