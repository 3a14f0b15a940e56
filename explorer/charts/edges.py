"""The edges of the graph: wider where more bytes flow, and with the shapes of what they carry."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import fusion_kernels as fk

from ..drawing.layout import BOX_HEIGHT, Edge, Layout
from ..drawing.wiring import reads
from ..units import dimensions
from . import palette

SHAPE_FONT_SIZE = 9.5
_LEAST_GAP = 15.0
"""Between rows, for a shape to stand there."""
_WIDTHS = (2.4, 1.6, 1.1, 0.7)
"""From the most bytes down, each for eight times fewer than the last."""


def carried(layout: Layout, graph: fk.Graph) -> dict[tuple[str, str], set[str]]:
    """The values that pass from one box to another."""
    found = defaultdict(set)
    for source, value, name in reads(graph):
        found[layout.box_of.get(source, source), layout.box_of[name]].add(value)
    return found


def widths(layout: Layout, graph: fk.Graph) -> dict[Edge, float]:
    """Of each edge that carries something."""
    between, sizes = carried(layout, graph), {}
    for edge in layout.edges:
        if edge.value is not None:
            values = {edge.value} if edge.value in graph.position else between[edge.source, edge.target]
            sizes[edge] = max(sum(graph[value].nbytes for value in values), 1)
    most = max(sizes.values(), default=1)
    return {
        edge: _WIDTHS[min(round(math.log(most / size, 8)), len(_WIDTHS) - 1)] for edge, size in sizes.items()
    }


def shapes(layout: Layout, graph: fk.Graph) -> list[tuple[float, float, str, bool]]:
    """For each box that one value leaves: x, y, its shape, and whether that shows from afar. It does if no
    value of that shape came in, and there is room: between the rows, or else before the box."""
    into: dict[str, set[tuple[int, ...]]] = defaultdict(set)
    out_of: dict[str, set[tuple[int, ...]]] = defaultdict(set)
    for (source, target), values in carried(layout, graph).items():
        if source != target:
            into[target].update(graph[value].shape for value in values)
            out_of[source].update(graph[value].shape for value in values)
    starts: dict[str, float] = {}
    for edge in layout.edges:
        y = edge.points[0, 1] - 5
        x = float(np.interp(-y, -edge.points[:, 1], edge.points[:, 0]))
        starts[edge.source] = max(starts.get(edge.source, x), x)
    found, ends, rights = [], dict[float, float](), defaultdict[float, list[float]](list)
    for each in layout.boxes.values():
        rights[each.y].append(each.x + each.width / 2)
    for box, x in sorted(starts.items(), key=lambda pair: -pair[1]):
        if len(out_of[box]) == 1 and not layout.markers:
            text, y = dimensions(*out_of[box]), layout.boxes[box].y - BOX_HEIGHT / 2 - 5
            width = 0.58 * SHAPE_FONT_SIZE * len(text)
            is_new, own = not out_of[box] <= into[box], layout.boxes[box]
            if is_new and layout.pitch - BOX_HEIGHT <= _LEAST_GAP:
                left = own.x - own.width / 2 - 5 - width
                is_free = not any(left - 4 < end < own.x for end in rights[own.y])
                if is_free:
                    found.append((left, own.y, text, True))
                    continue
                is_new = False
            if box not in layout.members:  # Nothing flows into an array, so there is more room above it.
                found.append((layout.boxes[box].x - width / 2, y + BOX_HEIGHT + 10, text, is_new))
                continue
            left = x + 5 if x + 10 + width < ends.get(y, math.inf) else min(x, ends[y]) - 7 - width
            ends[y] = min(left, x)
            found.append((left, y, text, is_new))
    return found


def leftmost(layout: Layout, graph: fk.Graph) -> float:
    """The drawing's left end, with the shapes that show from afar."""
    return min([layout.bounds[0], *(x for x, _, _, is_new in shapes(layout, graph) if is_new)])


def strokes(lines: Iterable[NDArray[np.float64]]) -> NDArray[np.float64]:
    """Many lines as one, lifting the pen in between: far quicker to send and draw than a path each."""
    gap = np.full((1, 2), np.nan)
    return np.vstack([gap, *(part for line in lines for part in (line, gap))])


def arrowhead(edge: Edge) -> NDArray[np.float64]:
    tip = edge.points[-1]
    back = edge.points[-2] - tip
    back *= 4.5 / np.hypot(*back)
    side = 0.55 * np.array([-back[1], back[0]])
    return np.array([tip + back + side, tip, tip + back - side])


def lines(layout: Layout, graph: fk.Graph) -> list[tuple[NDArray[np.float64], float, bool]]:
    """The strokes of each width, and whether they are dashed."""
    by_style: dict[tuple[float, bool], list[NDArray[np.float64]]] = defaultdict(list)
    wide = widths(layout, graph)
    for edge in layout.edges:
        by_style[wide.get(edge, 1.2), edge.value is None].append(edge.points)
        if edge.target in layout.boxes:
            by_style[1.2, False].append(arrowhead(edge))
    return [(strokes(own), *style) for style, own in by_style.items()]


def draw(figure: Any, layout: Layout, graph: fk.Graph) -> tuple[Any, Any]:
    """Add the glyphs, just above the hulls. Returns the texts of the new shapes, and of the others."""
    added = [
        figure.line(
            *points.T,
            line_color=palette.EDGE,
            line_width=width,
            line_dash="3 3" if is_dashed else "solid",
            name="edges",
        )
        for points, width, is_dashed in lines(layout, graph)
    ]
    hulls, *others = (each for each in figure.renderers if each not in added)
    figure.renderers = [hulls, *added, *others]
    found, texts = shapes(layout, graph), []
    look = {"text_color": palette.MUTED, "text_font": {"value": palette.FONT}, "text_baseline": "middle"}
    for is_new in (True, False):
        columns = ([row[place] for row in found if row[3] == is_new] for place in range(3))
        texts.append(text := figure.text(*columns, name="shapes" if is_new else "all shapes", **look))
        text.glyph.update(**palette.HALO)
        text.selection_glyph = text.nonselection_glyph = text.glyph
    return texts[0], texts[1]
