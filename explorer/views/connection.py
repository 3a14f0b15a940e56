"""What a served page does about its connection to the server."""

from __future__ import annotations

from bokeh.document import Document
from bokeh.models import CustomJS

from .files import LARGEST_PLAN_BYTES

# A very long message makes the server hang up. One byte too many is enough for it to refuse the file.
_SHORTEN_UPLOADS = """
addEventListener("input", (event) => {
  const [field] = event.composedPath(), file = field.files?.[0]
  if (!(file?.size > largest) || !field.getRootNode().host?.matches(".control.upload")) return
  const shortened = new DataTransfer()
  shortened.items.add(new File([file.slice(0, largest + 1)], file.name, {type: file.type}))
  field.files = shortened.files
}, true)
"""
_SAY_LOST = """
if (document.getElementById("connection-lost")) return
const veil = document.body.appendChild(document.createElement("div"))
Object.assign(veil, {id: "connection-lost", role: "alert"})
veil.textContent = "The connection to the server is lost. Start it again if it has stopped, and reload."
veil.style.cssText = `position: fixed; inset: 0; z-index: 1000; display: grid; place-items: center;
  background: #ffffffe0; color: #1c2430; font: 600 15px Helvetica, Arial, sans-serif`
"""


def guard(document: Document) -> None:
    """Keep an upload from breaking the connection, and keep a page without one from looking alive."""
    shorten = CustomJS(args={"largest": LARGEST_PLAN_BYTES}, code=_SHORTEN_UPLOADS)
    document.js_on_event("document_ready", shorten)
    document.js_on_event("connection_lost", CustomJS(code=_SAY_LOST))
