"""Drawing a large graph by its scopes: one that is not open is a single box."""

from __future__ import annotations

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Set
from weakref import WeakKeyDictionary

import igraph

import fusion_kernels as fk

_MOST_UNFOLDED = 80
"""A graph of more kernels than this is large."""
_FIRST_BOXES = 24
"""A large graph opens with about so many boxes, which can be read on a laptop."""
_MOST_LOOSE = 200
"""If a scope has more nodes of its own, they are drawn in runs, which fold like scopes."""
_MOST_REVEALED = 250
_PATHS: WeakKeyDictionary[fk.Graph, Mapping[str, str]] = WeakKeyDictionary()


def is_large(graph: fk.Graph) -> bool:
    """Users' kernels are never folded, since the switches on their edges must stay in reach."""
    return len(graph.kernels) > _MOST_UNFOLDED and not graph.overwritten


def scopes_of(name: str) -> list[str]:
    """`a` and `a/b`, for `a/b/add_1`."""
    return [name[:at] for at, character in enumerate(name) if character == "/"]


def paths(graph: fk.Graph) -> Mapping[str, str]:
    """Each kernel's name, with its run if it is in one: `a/nodes 1-50/add_1`."""
    if graph not in _PATHS:
        found, loose = {name: name for name in graph.kernels}, defaultdict(list)
        for name in graph.kernels if is_large(graph) else ():
            loose[name[: name.rfind("/") + 1]].append(name)
        for scope, names in loose.items():
            length = 50 * math.ceil(len(names) / (50 * _FIRST_BOXES))
            for at, name in enumerate(names if len(names) > _MOST_LOOSE else ()):
                first = at - at % length
                found[name] = (
                    f"{scope}nodes {first + 1}-{min(first + length, len(names))}/{name[len(scope) :]}"
                )
        _PATHS[graph] = found
    return _PATHS[graph]


def scope_of_box(graph: fk.Graph, box: str) -> str:
    """The scope that it is, or for a single node the one that it is in."""
    return paths(graph).get(box, box).rpartition("/")[0]


def all_scopes(graph: fk.Graph) -> frozenset[str]:
    return frozenset(scope for path in paths(graph).values() for scope in scopes_of(path))


def first_open(graph: fk.Graph) -> frozenset[str]:
    """The largest scopes are opened while there is room. Repeated blocks are opened together."""
    if not is_large(graph):
        return all_scopes(graph)
    # The nodes of one scope are alike, so each scope is asked about once.
    opened, names = frozenset[str](), Counter(path[: path.rfind("/") + 1] for path in paths(graph).values())

    def count_boxes(scopes: Set[str]) -> int:
        homes = {name: _closed(name, scopes) for name in names}
        return len(set(filter(None, homes.values()))) + sum(names[name] for name in names if not homes[name])

    while True:
        sizes = Counter[str]()
        for name, number in names.items():
            sizes[_closed(name, opened)] += number
        del sizes[""]
        largest = max(sizes.values(), default=0)
        wider = opened.union(scope for scope, size in sizes.items() if size >= 0.7 * largest)
        boxes, more = count_boxes(opened), count_boxes(wider)
        if not sizes or (more > _FIRST_BOXES and boxes > 1 and more > 1.25 * boxes):
            return opened
        opened = wider


def opening(opened: Set[str], scopes: Iterable[str]) -> frozenset[str]:
    """These are opened too, with the scopes around them."""
    return frozenset(opened).union(*(scopes_of(f"{scope}/") for scope in scopes))


def revealing(graph: fk.Graph, opened: Set[str], names: Collection[str]) -> frozenset[str]:
    """The scopes around these nodes are opened too, unless that adds more boxes than can be looked at."""
    if len(names) > _MOST_REVEALED:
        return frozenset(opened)
    wider = opening(opened, filter(None, (scope_of_box(graph, name) for name in names)))
    is_legible = wider == opened or len(fold(graph, wider)) - len(fold(graph, opened)) <= _MOST_REVEALED
    return wider if is_legible else frozenset(opened)


def fold(graph: fk.Graph, opened: Set[str]) -> dict[str, tuple[str, ...]]:
    """The kernels in each box, in an order that the edges follow. A folded scope's box is named
    `scope/`. One that a path leaves and comes back to is drawn in parts, `scope/1`, `scope/2`..."""
    homes = {name: _closed(path, opened) for name, path in paths(graph).items()}
    if not any(homes.values()):
        return {name: (name,) for name in graph.kernels}
    parted: set[str] = set()
    while True:
        boxes = _boxes(homes, parted)
        names, place = list(boxes), {name: at for at, own in enumerate(boxes.values()) for name in own}
        pairs = {(place[name], place[later]) for name in homes for later in graph.successors[name]}
        links = igraph.Graph(len(boxes), sorted(pair for pair in pairs if pair[0] != pair[1]), directed=True)
        if links.is_dag():
            return {names[at]: boxes[names[at]] for at in links.topological_sorting()}
        rings = [ring for ring in links.connected_components() if len(ring) > 1]
        parted.update(homes[boxes[names[at]][0]] for ring in rings for at in ring)


def _closed(name: str, opened: Set[str]) -> str:
    """The outermost scope around a node that is not open; empty if there is none."""
    return next((scope for scope in scopes_of(name) if scope not in opened), "")


def _boxes(homes: dict[str, str], parted: Set[str]) -> dict[str, tuple[str, ...]]:
    """The parts of a scope are its runs in the graph's order, which can form no cycle among themselves."""
    runs: dict[str, list[list[str]]] = defaultdict(list)
    for home, run in itertools.groupby(homes, key=lambda name: homes[name] or name):
        if home in parted or not runs[home]:
            runs[home].append([])
        runs[home][-1] += run
    return {
        run[0] if len(run) == 1 else f"{home}/{number if len(own) > 1 else ''}": tuple(run)
        for home, own in runs.items()
        for number, run in enumerate(own, 1)
    }
