"""What is written on the graph: open scopes, loops, each box's share of the time, and what transfers cost."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import holoviews as hv
import numpy as np

import fusion_kernels as fk

from ..drawing.folding import is_large, paths, scopes_of
from ..drawing.hulls import hull
from ..drawing.layout import BOX_HEIGHT, Layout
from ..drawing.wiring import reads
from ..results.bounds import bound, precision_of
from ..results.breakdown import Step, shares
from ..units import ABOUT, amount, duration, share
from . import palette
from .edges import leftmost
from .graph import box_devices
from .hooks import named

Note = tuple[float, float, float, str, float, str, str]
_COLUMNS = ["x", "y", "width", "fill", "text_x", "text", "colour"]
"""A note is a shaded box, a text, or both."""
_BLANK: Note = (0.0, 0.0, 0.0, "#ffffff00", 0.0, "", palette.INK)
"""An empty column would reach the browser as numbers, which it refuses as colours."""

RAIL_PITCH = 20.0
_MOST_RAILS_ABREAST = 6
_LEAST_SHARE = 0.001
_CHARACTER = 6.0


@dataclass(frozen=True)
class Rail:
    """A bracket beside the rows of an open scope."""

    scope: str
    x: float
    bottom: float
    top: float


def rails(layout: Layout, graph: fk.Graph) -> list[Rail]:
    """Outer scopes lie further out. Those that share rows stand side by side, while there is room."""
    heights: dict[str, list[float]] = defaultdict(list)
    for box in layout.members if is_large(graph) else ():
        for scope in scopes_of(paths(graph).get(box) or box.rpartition("/")[0]):
            heights[scope].append(layout.boxes[box].y)
    placed: dict[str, tuple[int, float, float]] = {}
    for scope in sorted(heights, key=lambda each: each.count("/")):
        bottom, top, parent = min(heights[scope]), max(heights[scope]), scope.rpartition("/")[0]
        if top - bottom < 2 * layout.pitch or (parent and parent not in placed):
            continue
        taken = {lane for lane, low, high in placed.values() if low <= top and bottom <= high}
        free = set(range(placed[parent][0] + 1 if parent else 0, _MOST_RAILS_ABREAST)) - taken
        if free:
            placed[scope] = min(free), bottom, top
    if not placed:
        return []
    left = leftmost(layout, graph) - RAIL_PITCH * (1 + max(lane for lane, _, _ in placed.values()))
    return [
        Rail(scope, left + RAIL_PITCH * lane, bottom - BOX_HEIGHT / 2, top + BOX_HEIGHT / 2)
        for scope, (lane, bottom, top) in placed.items()
    ]


def notes(
    layout: Layout,
    plan: fk.Plan,
    steps: Sequence[Step],
    colouring: str,
    roofs: Mapping[str, fk.Roofs],
    colours: Mapping[str, str],
) -> list[Note]:
    about, found = ABOUT * any(step.spread_s is None for step in steps), []
    if colouring == "time":
        found = _shares(layout, plan, steps, colours, about)
    elif colouring == "bound":
        found = _bounds(layout, plan.graph, steps, roofs)
    return found + _transfers(layout, plan, steps, about)


def with_contents(
    found: Sequence[Note], layout: Layout, plan: fk.Plan, selection: Sequence[str]
) -> list[Note]:
    """Beside a folded box, what its look cannot tell: that only a part is selected, or is fused."""
    if len(layout.members) == len(plan.graph.kernels):
        return list(found)
    chosen = Counter(layout.box_of[name] for name in selection)
    groups = Counter(box for group in plan.groups for box in {layout.box_of[name] for name in group.nodes})
    written = {note[:2]: note[5] for note in found}
    added = []
    for name, members in layout.members.items():
        box = layout.boxes[name]
        facts = [f"{chosen[name]} selected"] * (0 < chosen[name] < len(members))
        facts += [f"{groups[name]} groups"] * (1 < groups[name] < len(members))
        before, text = written.get((box.x, box.y), ""), ", ".join(facts)
        x = box.x + box.width / 2 + 6 + (_CHARACTER * len(before) + 10) * bool(before)
        if text and not _is_taken(layout, box.x + box.width / 2, len(text) + len(before) + 2, box.y):
            added.append((x, box.y, 0.0, "#ffffff00", x, text, palette.MUTED))
    return [*found, *added]


def _bounds(
    layout: Layout, graph: fk.Graph, steps: Sequence[Step], roofs: Mapping[str, fk.Roofs]
) -> list[Note]:
    """A box of several kernels gets the bound that most of its time has."""
    precision, found = precision_of(graph), []
    times_s: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for step in steps:
        if kind := bound(step, roofs, precision):
            for holder in {layout.box_of[name] for name in step.nodes}:
                times_s[holder][kind] += step.count * step.time_s
    for name in layout.members:
        box, most = layout.boxes[name], max(times_s[name], key=times_s[name].__getitem__, default="")
        fill = palette.tint(palette.BOUNDS[most], 0.4) if most else "#ffffff"
        found.append(
            (box.x, box.y, box.width, fill, box.x + box.width / 2 + 3, most[:1].upper(), palette.INK)
        )
    return found


def _shares(
    layout: Layout, plan: fk.Plan, steps: Sequence[Step], colours: Mapping[str, str], about: str
) -> list[Note]:
    of_node = shares(plan.graph, steps)
    of_box = {box: sum(of_node.get(name, 0.0) for name in names) for box, names in layout.members.items()}
    most, found = max(of_box.values(), default=0.0) or 1.0, []
    for name, devices in box_devices(layout, plan).items():
        box, part = layout.boxes[name], of_box[name]
        fill = palette.tint(palette.EDGE if devices[1:] else colours[devices[0]], 0.45 * (part / most) ** 0.6)
        text, x = about + share(part, 1), box.x + box.width / 2 + 6
        if part < _LEAST_SHARE or (not is_large(plan.graph) and _is_taken(layout, x, len(text), box.y)):
            text = ""
        ink = palette.ESTIMATE if about else palette.INK
        found.append((box.x, box.y, box.width, fill, x, text, ink))
    return found


def _is_taken(layout: Layout, x: float, characters: int, y: float) -> bool:
    """Only a large graph leaves room for a share beside every box."""
    lefts = (box.x - box.width / 2 for box in layout.boxes.values() if box.y == y)
    return any(x <= left < x + 7 * characters for left in lefts)


def _transfers(layout: Layout, plan: fk.Plan, steps: Sequence[Step], about: str) -> list[Note]:
    """A transfer is noted once, on the edge to its first reader. Those on one edge are added up."""
    moves = {(step.name, step.device): step for step in steps if step.source not in (None, step.device)}
    if not moves:
        return []
    device_of = {name: group.device.id for group in plan.groups for name in group.nodes}
    on_edge: dict[tuple[str, str], list[Step]] = defaultdict(list)
    for source, value, name in reads(plan.graph):
        if step := moves.pop((value, device_of[name]), None):
            on_edge[layout.box_of.get(source, source), layout.box_of[name]].append(step)
    found: list[Note] = []
    in_gap: Counter[float] = Counter()
    for edge in sorted(layout.edges, key=lambda edge: edge.points[-1, 0]):
        if own := on_edge.pop((edge.source, edge.target), None):
            size, time_s = sum(step.moved_bytes for step in own), sum(step.time_s for step in own)
            target = layout.boxes[edge.target]
            y = target.y + layout.pitch / 2
            # Rows that lie close leave no room between them, so the note stands beside both.
            beside = [box for box in layout.boxes.values() if abs(box.y - y) < BOX_HEIGHT / 2 + 6]
            x = max([float(edge.points[-1, 0]), *(box.x + box.width / 2 for box in beside)]) + 8
            x, text = max(x, in_gap.get(y, x)), f"{amount(size, 'B')} in {about}{duration(time_s)}"
            in_gap[y] = round(x + _CHARACTER * len(text) + 8)
            found.append((x, y, 0.0, "#ffffff00", x, text, palette.ESTIMATE if about else palette.ASSUMED))
    return found


def notes_layer(found: Sequence[Note]) -> hv.Points:
    found = found or [_BLANK]
    columns = {column: [note[place] for note in found] for place, column in enumerate(_COLUMNS)}
    # As for the nodes, a hover tool makes HoloViews send the columns that `draw` uses.
    return hv.Points(columns, _COLUMNS[:2], _COLUMNS[2:], group="Notes").opts(
        alpha=0, tools=["hover"], hooks=[named("notes")], apply_ranges=False, default_tools=[]
    )


def draw(figure: Any, layout: Layout, graph: fk.Graph, brackets: Sequence[Rail]) -> list[Any]:
    """Add the glyphs. Returns the texts, which must follow the zoom."""
    source = figure.select_one({"name": "notes"}).data_source
    font = {"text_font": {"value": palette.FONT}, "text_baseline": "middle"}
    figure.rect(
        "x", "y", "width", BOX_HEIGHT, source=source, fill_color="fill", line_color=None, border_radius=4
    )
    texts = [figure.text("text_x", "y", "text", source=source, text_color="colour", **font, **palette.HALO)]
    if brackets:
        figure.multi_line(
            [[rail.x + 5, rail.x, rail.x, rail.x + 5] for rail in brackets],
            [[rail.top, rail.top, rail.bottom, rail.bottom] for rail in brackets],
            line_color=palette.FAINT,
        )
        names = [r.scope.rpartition("/")[2][: int((r.top - r.bottom) / _CHARACTER) - 2] for r in brackets]
        look = {"text_color": palette.MUTED, "background_fill_color": "white", "padding": (4, 0), **font}
        xs, ys = [rail.x for rail in brackets], [rail.top - 8 for rail in brackets]
        texts.append(figure.text(xs, ys, names, angle=np.pi / 2, text_align="right", name="rails", **look))
    if loops := _loops(layout, graph):
        rings, corners, labels = zip(*loops, strict=True)
        outlines = [ring for own in rings for ring in own]
        xs_of, ys_of = ([ring[:, axis] for ring in outlines] for axis in (0, 1))
        figure.multi_line(xs_of, ys_of, line_color=palette.INK, line_dash="5 3")
        look = {"text_color": palette.INK, "text_font_style": "bold", **font}
        texts.append(figure.text(*map(list, zip(*corners, strict=True)), list(labels), name="loops", **look))
    for text in texts:
        text.selection_glyph = text.nonselection_glyph = text.glyph
    return texts


def _loops(layout: Layout, graph: fk.Graph) -> list[tuple[list[Any], tuple[float, float], str]]:
    """Of each loop: its outlines, the place of its label, and its steps for one of the loop around it."""
    found = []
    for loop in graph.loops:
        if boxes := layout.boxes_within(loop.nodes):
            is_outer = any(inner.parent == loop.name for inner in graph.loops)
            rings = [outline for outline, _ in hull(layout, boxes, 6.0 if is_outer else 3.0)]
            points = np.vstack(rings)
            y = max(layout.boxes[box].y for box in boxes) + is_outer * BOX_HEIGHT * 0.7
            steps = graph.steps[loop.name] / ((graph.steps[loop.parent] or 1) if loop.parent else 1)
            label = (
                f"\N{MULTIPLICATION SIGN} {steps:,.0f}"
                if steps.is_integer()
                else f"\N{MULTIPLICATION SIGN} {steps:,.1f} on average"
            )
            x = points[points[:, 1] > y - layout.pitch, 0].max() + 6 + 30 * is_large(graph)
            found.append((rings, (float(x), y), label))
    return found
