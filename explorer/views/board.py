"""HTML that answers to the mouse."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

import panel as pn
import param

from ..session import Session
from .parts import CHARTS_CSS, CONTENT_CSS

_RENDER = """
board.onclick = ({target}) => {
  const {node, item} = target.closest("[data-node], [data-item]")?.dataset ?? {}
  if (node !== undefined) data.clicked = [node, Date.now()]
  if (item !== undefined) data.chosen = [item, Date.now()]
}
const hover = (item = "") => { if (item != data.hovered[0]) data.hovered = [item] }
for (const kind of ["mouseover", "focusin"])
  board.addEventListener(kind, ({target}) => hover(target.closest("[data-item]")?.dataset.item))
for (const kind of ["mouseleave", "focusout"]) board.addEventListener(kind, () => hover())
// The wheel widens a chart around the pointer. Over the labels, it scrolls as usual.
board.addEventListener("wheel", (event) => {
  const track = event.target.closest(".lane > div")
  if (!track || !event.deltaY) return
  event.preventDefault()
  const before = track.getBoundingClientRect(), at = (event.clientX - before.left) / before.width
  state.zoom = Math.min(Math.max((state.zoom ?? 1) * Math.exp(-event.deltaY / 400), 1), 200)
  board.style.setProperty("--zoom", state.zoom)
  const after = track.getBoundingClientRect()
  board.scrollLeft += after.left + at * after.width - event.clientX
}, {passive: false})
self.content()
"""


class Board(pn.reactive.ReactiveHTML):
    """Fills its place and scrolls. A click on an element with `data-node` selects that node's group.
    For one with `data-item`, `on_item` and `on_hover` get its value; the latter gets "" when it is left."""

    content: param.Parameter[list[str]] = param.List([""], doc="In a list, which Panel passes on unchanged.")
    clicked: param.Parameter[list[Any]] = param.List([])
    chosen: param.Parameter[list[Any]] = param.List([])
    hovered: param.Parameter[list[Any]] = param.List([""])

    _template = '<div id="board" class="board"></div>'
    _scripts: ClassVar[dict[str, str | list[str]]] = {
        "render": _RENDER,
        "content": "board.innerHTML = data.content[0]",
    }

    def __init__(
        self,
        session: Session,
        on_item: Callable[[str], object] = str,
        on_hover: Callable[[str], object] = str,
    ) -> None:
        style = [":host { position: relative; }", CONTENT_CSS, CHARTS_CSS]
        super().__init__(sizing_mode="stretch_both", margin=0, stylesheets=style)
        self._session = session
        self.param.watch(lambda event: self._on_click(event.new[0]), "clicked")
        self.param.watch(lambda event: on_item(str(event.new[0])), "chosen")
        self.param.watch(lambda event: on_hover(str(event.new[0])), "hovered")

    def write(self, text: str) -> None:
        """The caller escapes whatever came from a user."""
        self.content = [text]

    def _on_click(self, node: str) -> None:
        session = self._session
        session.select(next((group.nodes for group in session.plan.groups if node in group.nodes), ()))
