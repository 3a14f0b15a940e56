"""Finds attention and its projections. Merging neighbours cannot, since half of attention is illegal."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence

from ..graph.graph import Graph
from ..schedules.attention import attention_products
from ..schedules.tile import are_siblings
from .chains import Judge
from .groups import Group, GroupGraph, in_order, merged
from .merging import Merging

_MOST_NODES = 96
"""That may follow from the scores before the next product."""
_MOST_SIBLINGS = 4


def join_attention(graph: Graph, groups: Sequence[Group], judge: Judge) -> list[Group]:
    """Two products and all that lies between them. The groups are in an order to run in, before and after."""
    return _joined(graph, groups, _attentions(graph), lambda parts: judge(merged(graph, parts)) is True)


def join_siblings(graph: Graph, groups: Sequence[Group], estimate_s: Callable[[Group], float]) -> list[Group]:
    """Products of one operand, with what each has gathered around it."""
    readers: dict[object, list[str]] = defaultdict(list)
    for name in (name for name in graph.kernels if graph[name].op == "matmul"):
        left = graph[graph[name].inputs[0]]
        readers[graph.storage[left.name], left.shape].append(name)

    def pays(parts: Sequence[Group]) -> bool:
        whole = merged(graph, parts)
        return are_siblings(graph, whole.nodes) and estimate_s(whole) < sum(map(estimate_s, parts))

    return _joined(graph, groups, (own for own in readers.values() if 1 < len(own) <= _MOST_SIBLINGS), pays)


def _attentions(graph: Graph) -> Iterator[Collection[str]]:
    for first in (name for name in graph.kernels if graph[name].op == "matmul"):
        reached, pending, products = {first}, [first], list[str]()
        while pending and len(reached) <= _MOST_NODES:
            for reader in graph.readers[pending.pop()]:
                if reader not in reached:
                    reached.add(reader)
                    (products if graph[reader].op == "matmul" else pending).append(reader)
        for second in sorted(products, key=graph.position.__getitem__):
            between, pending = {first, second}, [second]
            while pending:
                new = reached.intersection(graph.operands[pending.pop()]) - between
                between |= new
                pending += new
            if attention_products(graph, between):
                yield between
                break


def _joined(
    graph: Graph,
    groups: Sequence[Group],
    candidates: Iterator[Collection[str]],
    pays: Callable[[Sequence[Group]], bool],
) -> list[Group]:
    links = GroupGraph(graph, groups)
    work, home = Merging(links), links.home
    for nodes in candidates:
        places = {home[name] for name in nodes}
        parts = [work.groups[place] for place in sorted(places)]
        settings = {(part.device, id(graph.loop_of.get(part.nodes[0]))) for part in parts}
        if len(parts) > 1 and len(settings) == 1 and work.closed(places) == places and pays(parts):
            work.merge(places, max(places), whole := merged(graph, parts))
            home.update(dict.fromkeys(whole.nodes, max(places)))
    if len(work.rank) == len(groups):
        return list(groups)
    return list(in_order(graph, [work.groups[place] for place in work.order]))
