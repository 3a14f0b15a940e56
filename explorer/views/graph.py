"""The graph, and the tools that select in it and fold it."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import holoviews as hv
import panel as pn

import fusion_kernels as fk

from ..charts import notes
from ..charts.canvas import graph_chart
from ..charts.graph import backdrop_layer, highlighted, nodes_layer, preview_layer, refusal_layer
from ..charts.markers import marker_at, markers_layer
from ..drawing.folding import first_open, is_large, paths, scope_of_box
from ..drawing.layout import BOX_HEIGHT, lay_out
from ..editing.buffers import residences
from ..gestures import COLOURINGS, Gestures
from ..results.breakdown import steps
from ..state.session import Session
from .finder import Finder
from .key import graph_key
from .navigator import Navigator
from .parts import attempt, button, column, control, follow, html_pane, row


class GraphView(pn.viewable.Viewer):
    def __init__(self, session: Session, colours: Mapping[str, str]) -> None:
        super().__init__()
        self._session, self._colours, self._gestures = session, colours, Gestures(session)
        self._drawing = _Drawing(session, colours, frozenset())
        self._plot = pn.pane.HoloViews(
            self._drawing.chart, sizing_mode="stretch_both", margin=0, linked_axes=False
        )
        self._key = html_pane(css_classes=["floating"], sizing_mode=None)
        self._finder = Finder(session)
        self._overview = button("Overview", session, self._gestures.collapse, "small")
        self._zoom = button("Zoom to selection", session, self._gestures.zoom_to_selection, "small")
        choices = {f"Colour: {each}": each for each in COLOURINGS}
        self._colouring = pn.widgets.Select(
            options=choices, value=session.colouring, width=124, **control("small colouring")
        )
        self._colouring.param.watch(lambda event: self._on_colouring(event.new), "value")
        self._first_open, self._keyed = first_open(session.graph), tuple[object, ...]()
        self._navigator = Navigator(session)
        follow(
            session,
            ["plan", "selection", "report", "open_scopes", "preview", "colouring", "roofs", "verdict"],
            self._refresh,
        )

    def __panel__(self) -> pn.viewable.Viewable:
        if not self._session.graph.kernels:
            return column(html_pane("<p class='empty'>This function computes nothing on arrays.</p>"))
        finder = self._finder
        tools = row(finder.field, finder.tally, self._colouring, self._zoom, self._overview, style="tools")
        return column(tools, self._plot, self._key, self._navigator, style="canvas")

    def _on_colouring(self, quantity: str) -> None:
        if quantity != self._session.colouring:
            self._gestures.colour_by(quantity)

    def _refresh(self) -> None:
        session = self._session
        if session.open_scopes != self._drawing.open_scopes:
            changed = session.open_scopes ^ self._drawing.open_scopes
            self._drawing = _Drawing(session, self._colours, changed)
            self._plot.object = self._drawing.chart
        self._drawing.refresh()
        self._overview.visible = session.open_scopes != self._first_open
        self._zoom.disabled, self._colouring.value = not session.selection, session.colouring
        if (shown := (session.plan, session.colouring, self._drawing)) != self._keyed:
            self._keyed = shown
            self._key.object = graph_key(session.plan, session.colouring, self._colours, self._drawing.layout)


class _Layer:
    """Drawn again only when what it shows has changed."""

    def __init__(self, state: Callable[[], Any], draw: Callable[..., Any]) -> None:
        self._state, self._redraw, self.shown = state, hv.streams.Counter(), state()
        self.map = hv.DynamicMap(lambda counter: draw(*self.shown), streams=[self._redraw])

    def refresh(self) -> None:
        if (now := self._state()) != self.shown:
            self.shown = now
            self._redraw.event()


class _Drawing:
    """The chart for one set of open scopes. It opens on those that have just `changed`, and there on the
    selection."""

    def __init__(self, session: Session, colours: Mapping[str, str], changed: frozenset[str]) -> None:
        graph = session.graph
        self._session, self._gestures, self.open_scopes = session, Gestures(session), session.open_scopes
        self.layout = layout = lay_out(graph, self.open_scopes)
        self._rails = notes.rails(layout, graph)

        def written() -> tuple[list[notes.Note]]:
            found = steps(graph, session.report.timing, session.report.prediction)
            figures = notes.notes(layout, session.plan, found, session.colouring, session.roofs, colours)
            return (notes.with_contents(figures, layout, session.plan, session.selection),)

        def refused() -> tuple[tuple[str, ...], tuple[fk.Refusal, ...]]:
            verdict = session.verdict
            return (verdict.nodes, verdict.refusals) if verdict.refusals else ((), ())

        self._switches = _Layer(
            lambda: (frozenset(session.plan.temporaries), residences(graph, session.report.launches)),
            partial(markers_layer, layout, graph),
        )
        self._nodes = _Layer(
            lambda: (session.plan, session.selection, session.colouring),
            partial(nodes_layer, layout, colours=colours),
        )
        self._layers = [
            _Layer(lambda: (session.plan,), lambda plan: backdrop_layer(layout, plan, colours)),
            _Layer(lambda: (session.preview,), partial(preview_layer, layout)),
            _Layer(refused, partial(refusal_layer, layout)),
            _Layer(written, notes.notes_layer),
            *[self._switches] * bool(layout.markers),
            self._nodes,
        ]
        inside = tuple(f"{scope}/" for scope in changed)
        opened = [box for box in layout.members if paths(graph).get(box, box).startswith(inside)]
        chosen = {layout.box_of[name] for name in session.selection}.intersection(opened)
        top = max((layout.boxes[box].y for box in chosen or opened), default=math.inf) + 2 * layout.pitch
        self.chart = graph_chart(layout, graph, self._rails, top, [layer.map for layer in self._layers])
        self._streams = [hv.streams.Selection1D(source=self._nodes.map, subscribers=[self._on_pick])]
        if layout.markers:
            self._streams.append(hv.streams.SingleTap(source=self._switches.map, subscribers=[self._on_tap]))
        if is_large(graph):
            self._streams.append(hv.streams.DoubleTap(source=self._nodes.map, subscribers=[self._on_double]))

    def refresh(self) -> None:
        for layer in self._layers:
            layer.refresh()

    def _on_tap(self, x: float | None, y: float | None) -> None:
        session = self._session
        with session.lock:
            if x is None or y is None:
                return
            temporaries, places = self._switches.shown
            if value := marker_at(self.layout, session.graph, temporaries, places, x, y):
                name = session.graph.memory[value]
                attempt(
                    session, lambda: self._gestures.set_temporary(name, name not in session.plan.temporaries)
                )

    def _on_double(self, x: float | None, y: float | None) -> None:
        """A folded scope opens. A bracket closes its scope, and a node the one that it is in."""
        if x is None or y is None:
            return
        for rail in self._rails:
            if abs(x - rail.x) <= notes.RAIL_PITCH / 2 and rail.bottom <= y <= rail.top:
                self._gestures.collapse(rail.scope)
        for name, members in self.layout.members.items():
            box, scope = self.layout.boxes[name], scope_of_box(self._session.graph, name)
            if scope and abs(x - box.x) <= box.width / 2 and abs(y - box.y) <= BOX_HEIGHT / 2:
                (self._gestures.expand if members[1:] else self._gestures.collapse)(scope)

    def _on_pick(self, index: list[int]) -> None:
        session, members = self._session, list(self.layout.members.values())
        with session.lock:
            # Our own drawing comes back as a pick, and must not swell a selection to the boxes that hold it.
            if session.open_scopes != self.open_scopes or sorted(set(index)) == highlighted(
                self.layout, session.selection
            ):
                return
            picked = {name for place in index if 0 <= place < len(members) for name in members[place]}
            names = tuple(name for name in session.graph.kernels if name in picked)
            self._nodes.shown = (
                self._nodes.shown[0],
                names,
                self._nodes.shown[2],
            )  # The browser has drawn it already.
            session.select(names)
