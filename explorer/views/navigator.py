"""What lies over the graph in the browser: the minimap, the keys, and a newcomer's first steps."""

from __future__ import annotations

from importlib.resources import files
from typing import Any, ClassVar

import panel as pn
import param

from ..drawing.folding import paths, scope_of_box
from ..gestures import COLOURINGS, Gestures
from ..state.session import Session
from .parts import CONTENT_CSS, attempt, follow

_TEMPLATE = """<div class="over">
<canvas id="map" class="minimap" width="168" height="220" hidden aria-label="Minimap"></canvas>
<aside id="hint" class="hint" hidden><button aria-label="Dismiss the hint">\N{MULTIPLICATION SIGN}</button>
<b>Your first speed-up</b>
<ol><li>Draw a lasso around some boxes.</li><li>Press <b>Fuse</b>.</li><li>Read the change in time.</li></ol>
<small>Or press <b>Auto</b>.</small></aside></div>"""
_STAGE = """
hint.querySelectorAll("li").forEach((item, at) => {
  item.className = at < data.stage ? "done" : at == data.stage ? "now" : ""
})
if (data.stage < 0) hint.hidden = true
if (data.stage > 2) state.dismiss()
"""


class Navigator(pn.reactive.ReactiveHTML):
    pressed: param.Parameter[list[Any]] = param.List([], doc="A gesture, whether with Shift, and when.")
    zooms: param.Parameter[int] = param.Integer(0)
    stage: param.Parameter[int] = param.Integer(0, doc="Of the hint; -1 where there is nothing to fuse.")

    _template = _TEMPLATE
    _scripts: ClassVar[dict[str, str | list[str]]] = {
        "render": files(__package__).joinpath("navigator.js").read_text(encoding="utf-8"),
        "remove": "state.listening?.abort()",
        "zooms": "state.zoom()",
        "stage": _STAGE,
    }

    def __init__(self, session: Session) -> None:
        super().__init__(css_classes=["covering"], stylesheets=[CONTENT_CSS], margin=0)
        self._session, self._cursor = session, ""
        self.param.watch(lambda event: attempt(session, lambda: self._on_key(*event.new[:2])), "pressed")
        follow(session, ["zooms", "verdict", "plan", "report"], self._refresh)

    def _refresh(self) -> None:
        session = self._session
        if len(session.unfused.groups) < 2:
            stage = -1
        elif len(session.plan.groups) < len(session.unfused.groups):
            stage = 3 if session.report.check else 2
        else:
            stage = int(session.verdict.can_fuse)
        self.param.update(zooms=session.zooms, stage=stage)

    def _on_key(self, name: str, extends: bool) -> None:
        session, do = self._session, Gestures(self._session)
        following = COLOURINGS[(COLOURINGS.index(session.colouring) + 1) % len(COLOURINGS)]
        actions = {
            "fuse": do.fuse,
            "split": do.split,
            "auto": lambda: do.auto(wait=False),
            "nearest": lambda: session.select(session.verdict.nearest or session.selection),
            "undo": do.undo,
            "redo": do.redo,
            "colour": lambda: do.colour_by(following),
            "clear": lambda: session.select(()),
            "open": lambda: self._open(do),
            "next": lambda: self._walk(+1, extends),
            "previous": lambda: self._walk(-1, extends),
        }
        if name in actions:
            actions[name]()

    def _walk(self, way: int, extends: bool) -> None:
        """From box to box, in the order in which they run."""
        session = self._session
        boxes, selected = list(session.boxes.values()), set(session.selection)
        held = [place for place, names in enumerate(boxes) if not selected.isdisjoint(names)]
        place = (held[-1] if way > 0 else held[0]) + way if held else 0
        if 0 <= place < len(boxes):
            session.select((*boxes[place], *(selected if extends else ())))

    def _open(self, do: Gestures) -> None:
        """The selected boxes that are folded open; if there are none, their scopes close."""
        session, selected = self._session, set(self._session.selection)
        touched = [box for box, names in session.boxes.items() if not selected.isdisjoint(names)]
        folded = [box for box in touched if box not in paths(session.graph)]
        if scopes := [scope for box in folded or touched if (scope := scope_of_box(session.graph, box))]:
            (do.expand if folded else do.collapse)(*dict.fromkeys(scopes))
