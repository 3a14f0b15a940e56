"""Where each node and edge of a graph is drawn. It depends on the graph alone, so edits move nothing.

Units are pixels at a zoom of one, and y points up. Data flows down.
"""

from __future__ import annotations

import itertools
import re
from collections import Counter
from dataclasses import dataclass

import igraph
import numpy as np
from numpy.typing import NDArray

import fusion_kernels as fk

from .spacing import spread, straighten

FONT_SIZE = 12.5
BOX_HEIGHT = 19.0
_LONGEST_LABEL = 30
_MOST_INITIALS = 6
_SMALL = 500
"""The most vertices for which several orders are tried."""
_PAGE_WIDTH, _PAGE_HEIGHT = 720.0, 580.0
"""The graph's share of a laptop screen. Labels and spacing are chosen to suit it."""


@dataclass(frozen=True)
class Box:
    label: str
    x: float
    y: float
    width: float


@dataclass(frozen=True, eq=False)
class Edge:
    source: str
    target: str
    points: NDArray[np.float64]
    """From the bottom of the source to the top of the target, as rows of (x, y)."""


@dataclass(frozen=True, eq=False)
class Layout:
    boxes: dict[str, Box]
    kernels: frozenset[str]
    """The boxes that compute. The others are arrays."""
    edges: tuple[Edge, ...]
    pitch: float
    """The distance between layers."""
    initials: dict[str, str]
    """What stands for each function in the labels, where its name would not fit."""

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """Left, bottom, right and top."""
        xs = [box.x + side * box.width / 2 for box in self.boxes.values() for side in (-1, 1)]
        xs += [float(x) for edge in self.edges for x in (edge.points[:, 0].min(), edge.points[:, 0].max())]
        ys = [box.y for box in self.boxes.values()] or [0.0]
        return min(xs, default=0), min(ys) - BOX_HEIGHT / 2, max(xs, default=0), max(ys) + BOX_HEIGHT / 2


def lay_out(graph: fk.Graph) -> Layout:
    """Draws kernel nodes and the arrays they read. Views and host scalars cost nothing, and are left out."""
    kernels = frozenset(graph.kernels)
    names = [
        node.name
        for node in graph.nodes
        if node.name in kernels or (node.op in ("input", "constant") and graph.readers[node.name])
    ]
    if not names:
        return Layout({}, frozenset(), (), 0.0, {})
    index = {name: place for place, name in enumerate(names)}
    links = [
        (index[read], index[name]) for name in graph.kernels for read in graph.operands[name] if read in index
    ]
    layers = _layers(len(names), links)

    # Long edges get a waypoint in each layer that they cross, which keeps them clear of the boxes there.
    # Those from one source share a trunk, or an array read in every turn of a loop would fill the page.
    trunks: list[list[int]] = [[] for _ in names]
    routes = []
    for source, target in links:
        trunk, crossed = trunks[source], layers[target] - layers[source] - 1
        while len(trunk) < crossed:
            trunk.append(len(layers))
            layers.append(layers[source] + len(trunk))
        routes.append([source, *trunk[:crossed], target])
    steps = list(dict.fromkeys(step for route in routes for step in itertools.pairwise(route)))
    rows = _rows(layers, steps)

    pitch = float(np.clip(_PAGE_HEIGHT / len(rows), 28, 60))
    # Kernels line up with each other. Arrays give way to them, and waypoints to both.
    firmness = [1.0 if name in kernels else 0.03 for name in names] + [0.002] * (len(layers) - len(names))
    for initials in ({}, _initials(names)):
        labels = _labels(graph, names, initials)
        widths = np.zeros(len(layers))
        widths[: len(names)] = [_width(label) for label in labels]
        xs = spread(rows, steps, widths, firmness)
        if np.ptp(xs) + widths.max() <= _PAGE_WIDTH * max(1, pitch * len(rows) / _PAGE_HEIGHT):
            break
    straighten(xs, rows, trunks, widths)
    ys = -pitch * np.array(layers, dtype=float)
    return Layout(
        {name: Box(labels[i], float(xs[i]), float(ys[i]), float(widths[i])) for i, name in enumerate(names)},
        kernels,
        tuple(
            Edge(names[route[0]], names[route[-1]], _curve(xs[route], ys[route], widths[route]))
            for route in routes
        ),
        pitch,
        initials,
    )


def _initials(names: list[str]) -> dict[str, str]:
    """`nc` for `normal_cdf`, unless that saves little or could be taken for another function."""
    functions = dict.fromkeys(_function(scope) for name in names for scope in name.split("/")[:-1])
    short = {each: "".join(word[:1] for word in each.split("_")) for each in functions}
    taken = Counter([*functions, *short.values()])
    found = [(each, letters) for each, letters in short.items() if letters and taken[letters] == 1]
    found = [(each, letters) for each, letters in found if len(each) > len(letters) + 4]
    return dict(sorted(found, key=lambda pair: -len(pair[0]))[:_MOST_INITIALS])


def _function(scope: str) -> str:
    """The scope without the number of its call."""
    return re.sub(r"\.\d+$", "", scope)


def _labels(graph: fk.Graph, names: list[str], initials: dict[str, str]) -> list[str]:
    """Results say where they go."""
    destinations = {graph.storage[name]: "out" for name in graph.outputs}
    destinations |= {graph.storage[value]: argument for argument, value in graph.writes}
    labels = []
    for name in names:
        *scopes, last = name.split("/")
        parts = [(_function(scope), scope) for scope in scopes]
        label = "/".join([*(initials.get(head, head) + scope[len(head) :] for head, scope in parts), last])
        if len(label) > _LONGEST_LABEL:
            label = "\N{HORIZONTAL ELLIPSIS}" + label[1 - _LONGEST_LABEL :]
        labels.append(f"{label} \N{RIGHTWARDS ARROW} {destinations[name]}" if name in destinations else label)
    return labels


def _width(label: str) -> float:
    """Room for a label in Helvetica, near enough."""
    ems = sum(
        0.3 if c in "fijlrt./ " else 0.9 if c in "mw" or c.isupper() or not c.isascii() else 0.56
        for c in label
    )
    return max(36.0, 16 + FONT_SIZE * ems)


def _layers(size: int, links: list[tuple[int, int]]) -> list[int]:
    """As early as possible; then each node sinks towards its readers, if that shortens the edges."""
    sources: list[list[int]] = [[] for _ in range(size)]
    readers: list[list[int]] = [[] for _ in range(size)]
    for source, target in links:
        sources[target].append(source)
        readers[source].append(target)
    layers = [0] * size
    for vertex in range(size):
        layers[vertex] = max((layers[source] + 1 for source in sources[vertex]), default=0)
    for vertex in reversed(range(size)):
        shared = [source for source in sources[vertex] if sources[source] or len(readers[source]) > 1]
        if readers[vertex] and len(readers[vertex]) >= len(shared):
            layers[vertex] = min(layers[reader] for reader in readers[vertex]) - 1
    return layers


def _rows(layers: list[int], steps: list[tuple[int, int]]) -> list[list[int]]:
    """Each layer from left to right. igraph's order depends on where it starts, so a few starts are tried."""
    size, (sources, targets) = len(layers), np.array(steps, int).reshape(-1, 2).T
    depth, rng = np.array(layers), np.random.default_rng(0)

    def order(ids: NDArray[np.int64]) -> NDArray[np.float64]:
        renamed = igraph.Graph(size, np.column_stack([ids[sources], ids[targets]]).tolist(), directed=True)
        places = renamed.layout_sugiyama(layers=depth[np.argsort(ids)].tolist()).coords
        return np.array([places[each][0] for each in ids])

    def crossings(xs: NDArray[np.float64]) -> int:
        above, below, level = xs[sources], xs[targets], depth[sources]
        return int(((above[:, None] < above) & (below[:, None] > below) & (level[:, None] == level)).sum())

    xs = order(np.arange(size))
    if size <= _SMALL:
        xs = min([xs, *(order(rng.permutation(size)) for _ in range(40))], key=crossings)
    rows: list[list[int]] = [[] for _ in range(max(layers) + 1)]
    for vertex in np.argsort(xs, kind="stable").tolist():
        rows[layers[vertex]].append(vertex)
    return rows


def _curve(
    xs: NDArray[np.float64], ys: NDArray[np.float64], widths: NDArray[np.float64]
) -> NDArray[np.float64]:
    """An edge through its waypoints. Its ends slide along the boxes, towards where it is heading."""
    keep = np.ones(len(xs), bool)  # The inside of a vertical run adds nothing.
    keep[2:-2] = (xs[2:-2] != xs[1:-3]) | (xs[2:-2] != xs[3:-1]) if len(xs) > 4 else True
    xs, ys = xs[keep], ys[keep]
    for end, neighbour in ((0, 1), (-1, -2)):
        reach = widths[end] / 2 - 8
        xs[end] += np.clip((xs[neighbour] - xs[end]) * (0.5 if end == 0 else 0.8), -reach, reach)
    ys[0] -= BOX_HEIGHT / 2
    ys[-1] += BOX_HEIGHT / 2
    corners = [(xs[0], ys[0])]
    for before, x, after, y in zip(xs, xs[1:], xs[2:], ys[1:], strict=False):
        # After or before a sharp turn, run straight down past the boxes of the layer.
        corners += [(x, y + BOX_HEIGHT / 2)] if abs(x - before) > 12 else []
        corners += [(x, y - BOX_HEIGHT / 2 if abs(x - after) > 12 else y)]
    points = np.array([*corners, (xs[-1], ys[-1])])
    for radius in (16, 8) if len(points) > 2 else ():  # Chaikin's corner cutting, kept near the corners
        legs = np.diff(points, axis=0)
        legs *= np.minimum(0.25, radius / np.hypot(*legs.T))[:, None]
        cut = np.stack([points[:-1] + legs, points[1:] - legs], axis=1)
        points = np.vstack([points[:1], cut.reshape(-1, 2)[1:-1], points[-1:]])
    return points
