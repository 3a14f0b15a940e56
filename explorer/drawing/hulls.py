"""The outline around a group of nodes."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
import shapely
from numpy.typing import NDArray

from .layout import BOX_HEIGHT, Box, Layout

Ring = NDArray[np.float64]


@lru_cache(maxsize=1024)
def hull(
    layout: Layout, members: tuple[str, ...], wider: float = 0.0
) -> tuple[tuple[Ring, tuple[Ring, ...]], ...]:
    """Polygons, each an outline and its holes, that cover these boxes and no other.

    It is convex unless that would reach another kernel, and so show a group that does not exist.
    """
    inside = set(members)
    margin = min(8.0, (layout.pitch - BOX_HEIGHT) / 2 - 1)
    parts = [_rectangle(layout.boxes[name]) for name in members]
    parts += [
        shapely.LineString(edge.points)
        for edge in layout.edges
        if edge.source in inside and edge.target in inside
    ]
    passed = {edge.value for edge in layout.edges if edge.source in inside and edge.target in inside}
    parts += [_rectangle(box) for value, box in layout.markers.items() if value in passed]
    strangers = np.array(
        [_rectangle(box) for name, box in layout.boxes.items() if name not in inside], object
    )
    shape = shapely.GeometryCollection(parts).convex_hull.buffer(margin, quad_segs=4)
    rivals = [_rectangle(layout.boxes[name]) for name in layout.members.keys() - inside]
    if shapely.intersects(shape, rivals).any():
        shape = _joined(shapely.union_all(shapely.buffer(parts, margin, quad_segs=4)), margin)
        shape = shape.buffer(90).buffer(-90).union(shape)  # Fills the bays.
    near = strangers[shapely.dwithin(shape, strangers, margin)]
    shape = shape.difference(shapely.union_all(shapely.buffer(near, margin, quad_segs=4)))
    shape = shape.buffer(0.5 - margin).buffer(margin + wider - 0.5, quad_segs=4)  # Rounds the cuts.
    return tuple(
        (np.array(part.exterior.coords), tuple(np.array(hole.coords) for hole in part.interiors))
        for part in shapely.get_parts(shape.simplify(0.1))
    )


def _rectangle(box: Box) -> shapely.Polygon:
    half_width, half_height = box.width / 2 + 3, BOX_HEIGHT / 2
    return shapely.box(box.x - half_width, box.y - half_height, box.x + half_width, box.y + half_height)


def _joined(shape: shapely.Geometry, width: float) -> shapely.Geometry:
    """Nodes fused side by side share no edge, so bridge their islands."""
    joined, *islands = shapely.get_parts(shape)
    while islands:
        island = islands.pop(int(np.argmin(shapely.distance(joined, islands))))
        joined = shapely.union_all([joined, island, shapely.shortest_line(joined, island).buffer(width)])
    return joined
