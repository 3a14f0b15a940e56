"""Where each node and edge of a graph is drawn. It does not depend on the plan, so edits move nothing.

Units are pixels at a zoom of one, and y points up. Data flows down.
"""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Set
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

import fusion_kernels as fk

from .folding import all_scopes, fold, is_large
from .layers import assign_layers, order_rows
from .spacing import spread, straighten
from .wiring import Link, Wiring, wire

FONT_SIZE = 12.5
BOX_HEIGHT = 19.0
BAR = 4.0
"""A launch has a bar this far inside each end of its box."""
MARKER_FONT_SIZE, MARKER_HEIGHT, SWITCH_WIDTH = 11.0, 15.0, 17.0
_SHARE_WIDTH = 30.0
"""The room beside each box of a large graph for its share of the time."""
_LONGEST_LABEL = 30
_MOST_INITIALS = 6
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
    value: str | None
    """What travels along it. None if the target only waits, in order to overwrite what the source reads."""


@dataclass(frozen=True, eq=False)
class Layout:
    boxes: dict[str, Box]
    members: dict[str, tuple[str, ...]]
    """The kernel nodes in each box that computes: one, or those of a folded scope. The others are arrays."""
    edges: tuple[Edge, ...]
    pitch: float
    """The distance between layers."""
    initials: dict[str, str]
    """What stands for each function in the labels, where its name would not fit."""
    markers: dict[str, Box]
    """For each value that a launch leaves in a buffer, the room for its switch. Its edges pass through."""
    host_turns: tuple[float, ...]
    """The heights at which the host read or wrote between launches."""

    @cached_property
    def box_of(self) -> dict[str, str]:
        """For each kernel node, the box that it is or is in."""
        return {name: box for box, names in self.members.items() for name in names}

    def boxes_within(self, nodes: Iterable[str]) -> tuple[str, ...]:
        """The boxes that hold nothing else."""
        counts = Counter(self.box_of[name] for name in nodes if name in self.box_of)
        return tuple(box for box, number in counts.items() if number == len(self.members[box]))

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """Left, bottom, right and top."""
        boxes = [*self.boxes.values(), *self.markers.values()]
        xs = [box.x + side * box.width / 2 for box in boxes for side in (-1, 1)]
        xs += [float(x) for edge in self.edges for x in (edge.points[:, 0].min(), edge.points[:, 0].max())]
        ys = [box.y for box in boxes] or [0.0]
        return min(xs, default=0), min(ys) - BOX_HEIGHT / 2, max(xs, default=0), max(ys) + BOX_HEIGHT / 2


def lay_out(graph: fk.Graph, open_scopes: Set[str] | None = None) -> Layout:
    """By default no scope is folded."""
    members = fold(graph, all_scopes(graph) if open_scopes is None else open_scopes)
    wiring, large = wire(graph, members), is_large(graph)
    names = list(wiring.boxes)
    if not names:
        return Layout({}, {}, (), 0.0, {}, {}, ())
    index = {name: place for place, name in enumerate([*names, *wiring.marked])}
    layers, breaks = _layers(graph, wiring, index)

    # Long edges get a waypoint in each layer that they cross, which keeps them clear of the boxes there.
    # Those of one value share a trunk, or an array read in every turn of a loop would fill the page.
    trunks: dict[object, list[int]] = {name: [] for name in names}
    marked, routes = set(wiring.marked), []
    for link in wiring.links:
        start = [index[link.source], *([index[link.value]] if link.value in marked else [])]
        trunk, target = trunks.setdefault(link.value or link, []), index[link.target]
        crossed = layers[target] - layers[start[-1]] - 1
        while len(trunk) < crossed:
            trunk.append(len(layers))
            layers.append(layers[start[-1]] + len(trunk))
        routes.append([*start, *trunk[:crossed], target])
    unread = [Link(graph.maker[value], value, value) for value in wiring.marked if not graph.readers[value]]
    routes += [[index[link.source], index[link.target]] for link in unread]
    steps = list(dict.fromkeys(step for route in routes for step in itertools.pairwise(route)))
    rows = order_rows(layers, steps)

    pitch = float(np.clip(_PAGE_HEIGHT / len(rows), 28, 40 if marked else 60))
    # Kernels line up with each other. Arrays give way to them, and waypoints to both.
    firmness = [1.0 if name in members or name in marked else 0.03 for name in index]
    firmness += [0.002] * (len(layers) - len(index))
    tags = [_shortened(graph.memory[value]) for value in wiring.marked]
    for initials in [{}] if large else [{}, _initials(names)]:
        labels = _labels(graph, names, members, initials, marked)
        widths = np.zeros(len(layers))
        widths[: len(names)] = [
            _width(label) + 2 * BAR * (name in graph.position and graph[name].op == "launch")
            for name, label in zip(names, labels, strict=True)
        ]
        widths[len(names) : len(index)] = [marker_width(f"{tag} \N{MIDDLE DOT} recomputed") for tag in tags]
        room = widths + 2 * _SHARE_WIDTH * large * (widths > 0)
        xs = spread(rows, steps, room, firmness)
        if np.ptp(xs) + widths.max() <= _PAGE_WIDTH * max(1, pitch * len(rows) / _PAGE_HEIGHT):
            break
    straighten(xs, rows, list(trunks.values()), room)
    ys = -pitch * np.array(layers, dtype=float)
    placed = {
        name: Box(label, float(xs[i]), float(ys[i]), float(widths[i]))
        for (name, i), label in zip(index.items(), [*labels, *tags], strict=True)
    }
    thin = {*breaks, *(layers[index[value]] for value in marked)}
    heights = np.array([MARKER_HEIGHT if layer in thin else BOX_HEIGHT for layer in layers])
    heights[: len(names)] = BOX_HEIGHT
    widths[len(names) : len(index)] = 16  # An edge meets a marker in the middle.
    return Layout(
        {name: placed[name] for name in names},
        members,
        tuple(
            Edge(link.source, link.target, _curve(xs[at], ys[at], widths[at], heights[at]), link.value)
            for link, at in zip([*wiring.links, *unread], routes, strict=True)
        ),
        pitch,
        initials,
        {value: placed[value] for value in wiring.marked},
        tuple(-pitch * layer for layer in breaks),
    )


def _layers(graph: fk.Graph, wiring: Wiring, index: dict[str, int]) -> tuple[list[int], list[int]]:
    """The layer of each box and marker, and those of the host's turns. The last two get rows of their own."""
    segments = [graph[name].attrs.get("segment") if name in graph.position else None for name in wiring.boxes]
    layers = assign_layers([(index[link.source], index[link.target]) for link in wiring.links], segments)
    ends = {
        segment: layer for layer, segment in sorted(zip(layers, segments, strict=True), key=itemgetter(0))
    }
    turns = sorted(layer for segment, layer in ends.items() if segment is not None)[:-1]
    rows = [(layer, 0) for layer in layers]
    rows += [(layers[index[graph.maker[value]]], 1) for value in wiring.marked]
    host = [(layer, 2) for layer in turns]
    thin = set(rows[len(layers) :])
    for place, name in enumerate(wiring.boxes):  # An array stands right above its first reader.
        if name not in graph.made and (layers[place], 1) in thin:
            rows[place] = (layers[place], 1)
    numbers = {row: number for number, row in enumerate(sorted({*rows, *host}))}
    return [numbers[row] for row in rows], [numbers[row] for row in host]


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


def _labels(
    graph: fk.Graph,
    names: list[str],
    members: dict[str, tuple[str, ...]],
    initials: dict[str, str],
    marked: set[str],
) -> list[str]:
    """Results say where they go, unless a marker does. A large graph has only the ends of names."""
    leaving = {graph.storage[name]: "out" for name in graph.outputs}
    leaving |= {graph.storage[value]: argument for argument, value in graph.writes}
    destinations = {graph.maker.get(value): to for value, to in leaving.items() if value not in marked}
    labels = []
    for name in names:
        is_fold = len(members.get(name, ())) > 1
        path, _, part = name.rpartition("/") if is_fold else (name, "", "")
        *scopes, last = path.split("/")[-2 if is_large(graph) else 0 :]
        parts = [(_function(scope), scope) for scope in scopes]
        label = "/".join([*(initials.get(head, head) + scope[len(head) :] for head, scope in parts), last])
        label = _shortened(label) + f", part {part}" * bool(part)
        if is_fold:
            label = f"{label}  ({len(members[name])})"
        labels.append(f"{label} \N{RIGHTWARDS ARROW} {destinations[name]}" if name in destinations else label)
    return labels


def _shortened(label: str) -> str:
    return "\N{HORIZONTAL ELLIPSIS}" + label[1 - _LONGEST_LABEL :] if len(label) > _LONGEST_LABEL else label


def marker_width(label: str) -> float:
    return SWITCH_WIDTH + (_width(label) - 2) * MARKER_FONT_SIZE / FONT_SIZE


def _width(label: str) -> float:
    """Room for a label in Helvetica, near enough."""
    ems = sum(
        0.3
        if c in "fijlrt./ \N{MIDDLE DOT}"
        else 0.9
        if c in "mw" or c.isupper() or not c.isascii()
        else 0.56
        for c in label
    )
    return max(36.0, 16 + FONT_SIZE * ems)


def _curve(
    xs: NDArray[np.float64],
    ys: NDArray[np.float64],
    widths: NDArray[np.float64],
    heights: NDArray[np.float64],
) -> NDArray[np.float64]:
    """An edge through its waypoints. Its ends slide along the boxes, towards where it is heading."""
    keep = np.ones(len(xs), bool)  # The inside of a vertical run adds nothing.
    keep[2:-2] = (xs[2:-2] != xs[1:-3]) | (xs[2:-2] != xs[3:-1]) if len(xs) > 4 else True
    xs, ys, halves = xs[keep], ys[keep], heights[keep] / 2
    for end, neighbour in ((0, 1), (-1, -2)):
        reach = widths[end] / 2 - 8
        xs[end] += np.clip((xs[neighbour] - xs[end]) * (0.5 if end == 0 else 0.8), -reach, reach)
    ys[0] -= halves[0]
    ys[-1] += halves[-1]
    corners = [(xs[0], ys[0])]
    for before, x, after, y, half in zip(xs, xs[1:], xs[2:], ys[1:], halves[1:], strict=False):
        # After or before a sharp turn, run straight down past the boxes of the layer.
        corners += [(x, y + half)] if abs(x - before) > 12 else []
        corners += [(x, y - half if abs(x - after) > 12 else y)]
    points = np.array([*corners, (xs[-1], ys[-1])])
    for radius in (16, 8) if len(points) > 2 else ():  # Chaikin's corner cutting, kept near the corners
        legs = np.diff(points, axis=0)
        legs *= np.minimum(0.25, radius / np.hypot(*legs.T))[:, None]
        cut = np.stack([points[:-1] + legs, points[1:] - legs], axis=1)
        points = np.vstack([points[:1], cut.reshape(-1, 2)[1:-1], points[-1:]])
    return points
