"""A file field that sends its file in pieces, since a server hangs up on one long message."""

from __future__ import annotations

import base64
import binascii
import contextlib
from collections.abc import Awaitable, Callable
from typing import Any, ClassVar

import panel as pn
import param

_RENDER = """
state.send = (start) => {
  const {file} = state, reader = new FileReader(), end = Math.min(start + 3e6, file.size)
  reader.onloadend = () => {  // A file that cannot be read arrives as an empty one.
    const text = reader.error || end == start ? "" : reader.result.slice(reader.result.lastIndexOf(",") + 1)
    data.piece = [file.name, reader.error ? 0 : file.size, reader.error ? 0 : start, text, state.ticket]
  }
  reader.readAsDataURL(file.slice(start, end))
}
field.oninput = () => {
  if (!field.files.length) return
  Object.assign(state, {file: field.files[0], ticket: Math.random()})
  field.value = ""  // So that the same file can be chosen again.
  state.send(0)
}
"""
_TEMPLATE = """<input id="field" type="file" accept=".json,.yaml,.yml,.onnx,.exploration"
  aria-label="Open file" title="A plan, an exploration, placement rules or an ONNX model"></input>"""


class Upload(pn.reactive.ReactiveHTML):
    """`admit(name, size, received)` is asked at each piece whether to go on, and `take` gets the whole."""

    piece: param.Parameter[list[Any]] = param.List([], doc="Name, size, offset, Base64 and a ticket.")
    wanted: param.Parameter[list[Any]] = param.List([], doc="The ticket, and the offset of the next piece.")

    _template = _TEMPLATE
    _scripts: ClassVar[dict[str, str | list[str]]] = {
        "render": _RENDER,
        "wanted": "if (data.wanted[0] === state.ticket && state.file) state.send(data.wanted[1])",
    }

    def __init__(
        self,
        admit: Callable[[str, int, int], bool],
        take: Callable[[str, bytes], Awaitable[None]],
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self._admit, self._take, self._received = admit, take, bytearray()
        self.param.watch(self._on_piece, "piece")

    async def _on_piece(self, event: param.parameterized.Event) -> None:
        if not event.new:
            return
        name, size, start, text, ticket = event.new
        received, self._received = self._received if start else bytearray(), bytearray()
        if start != len(received):
            return
        with contextlib.suppress(binascii.Error):
            received += base64.b64decode(text)
        if not self._admit(name, max(size, len(received)), len(received)):
            return
        if start < len(received) < size:
            self._received, self.wanted = received, [ticket, len(received)]
        else:
            await self._take(name, bytes(received))
