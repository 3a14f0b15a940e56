"""HTML that answers to the mouse."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

import panel as pn
import param

from ..state.session import Session
from .parts import CHARTS_CSS, CONTENT_CSS, attempt

_RENDER = """
board.onclick = ({target}) => {
  if (!(board.getRootNode().getSelection?.() ?? getSelection()).isCollapsed && target.closest("pre")) return
  const {node, nodes, item} = target.closest("[data-node], [data-nodes], [data-item]")?.dataset ?? {}
  if ((node ?? nodes) !== undefined) data.clicked = [node ?? JSON.parse(nodes), Date.now()]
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
clearInterval(state.pulse)
state.pulse = setInterval(() => {
  if (!board.querySelector("[data-watched]") || document.hidden) return
  const {top, bottom, height} = board.getBoundingClientRect()
  if (height && bottom > 0 && top < innerHeight) data.seen = [Date.now()]
}, 800)
self.content()
"""
_CONTENT = """
board.innerHTML = data.content[0]
if (state.page != data.content[1]) { board.scrollTo(0, 0); state.lit = null }
state.page = data.content[1]
const lit = board.querySelector(".lit"), was = state.lit
state.lit = lit?.textContent
if (lit && state.lit != was) {  // Not scrollIntoView, which would move a notebook too.
  const top = lit.getBoundingClientRect().top - board.getBoundingClientRect().top
  if (top < 24 || top > board.clientHeight - 24) board.scrollTop += top - board.clientHeight / 2
}
"""


class Board(pn.reactive.ReactiveHTML):
    """Fills its place and scrolls. Its elements ask for what they need:

    data-node       a click selects that node's group
    data-nodes      a click selects this JSON list
    data-item       `on_item` and `on_hover` get the value; the latter gets "" when it is left
    data-watched    live timing goes on while the board is in sight
    class="lit"     the first is scrolled to
    """

    content: param.Parameter[list[str]] = param.List([""], doc="In a list, which Panel passes on unchanged.")
    clicked: param.Parameter[list[Any]] = param.List([])
    chosen: param.Parameter[list[Any]] = param.List([])
    hovered: param.Parameter[list[Any]] = param.List([""])
    seen: param.Parameter[list[Any]] = param.List([])

    _template = '<div id="board" class="board"></div>'
    _scripts: ClassVar[dict[str, str | list[str]]] = {
        "render": _RENDER,
        "remove": "clearInterval(state.pulse)",
        "content": _CONTENT,
    }

    def __init__(
        self,
        session: Session,
        on_item: Callable[[str], object] = str,
        on_hover: Callable[[str], object] = str,
    ) -> None:
        style = [":host { position: relative; }", CONTENT_CSS, CHARTS_CSS]
        super().__init__(sizing_mode="stretch_both", margin=0, stylesheets=style)
        self.param.watch(lambda _: session.mark_watched(), "seen")
        self.param.watch(lambda event: _pick(session, event.new[0]), "clicked")
        self.param.watch(lambda event: on_item(str(event.new[0])), "chosen")
        self.param.watch(lambda event: on_hover(str(event.new[0])), "hovered")

    def write(self, text: str, page: str = "") -> None:
        """The caller escapes whatever came from a user. Another page starts at its top."""
        self.content = [text, page]


class Picks(pn.reactive.ReactiveHTML):
    """Selects the group of the node that a chart beside it names in a `pick` event."""

    clicked: param.Parameter[list[Any]] = param.List([])

    _template = '<div id="ear"></div>'
    _scripts: ClassVar[dict[str, str | list[str]]] = {
        "render": """state.hear ??= ({detail}) => { data.clicked = [detail, Date.now()] }
        view.parent.el.addEventListener("pick", state.hear)"""
    }

    def __init__(self, session: Session) -> None:
        super().__init__(visible=False)
        self.param.watch(lambda event: _pick(session, event.new[0]), "clicked")


def _pick(session: Session, clicked: object) -> None:
    if isinstance(clicked, list):
        attempt(session, lambda: session.select(map(str, clicked)))
    else:
        session.select(next((group.nodes for group in session.plan.groups if clicked in group.nodes), ()))
