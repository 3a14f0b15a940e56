"""Finds the large groups of a graph with contractions or scans, from the top down.

Half a training step is often illegal, or slower than its parts, while the whole is fine. So merging
neighbours cannot find it. This tries everything at once, and cuts where a refusal points.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import groupby

from ..errors import Refusal
from ..graph.graph import Graph
from ..graph.kinds import REDUCTIONS, SCANS
from ..graph.node import Node
from .cuts import earlier_part
from .estimates import is_wide
from .groups import Group, GroupGraph, merged, within

Judge = Callable[[Group], Refusal | bool]
"""Why a group is illegal, or else whether it plainly pays."""

_FEW_COLUMNS = 3
_LONG, _MANY_WIDE = 200, 16
"""Cutting a deep network a layer at a time takes quadratic time. So a piece of more groups, with more wide
products, is first halved at one of those, where hardly any chain could pass."""
_MOST_PRODUCTS = 128
"""A piece with more is cut unasked: planning and building a chain take quadratic time."""
_MOST_PEELS = 6
"""Refusals may point at one end again and again. After so many, a piece that is refused is halved."""
_TOO_MANY = Refusal("size", (), "It has too many products.", "")


def join_chains(graph: Graph, groups: Sequence[Group], judge: Judge) -> list[Group]:
    """The groups are in an order to run in, and so are the results. What is not joined is left as it was."""
    if not any(graph[name].op in SCANS | {"matmul"} for name in graph.kernels):
        return list(groups)
    cutter = _Cutter(GroupGraph(graph, groups))
    joined: list[Group] = []
    stretches = groupby(range(len(groups)), lambda place: graph.loop_of.get(groups[place].nodes[0]))
    pending = [(set(places), 0) for _, places in stretches][::-1]
    while pending:
        piece, peels = pending.pop()
        if len(piece) > _LONG and len(wide := sorted(piece & cutter.wide)) > _MANY_WIDE:
            early = {place for place in piece if place < wide[len(wide) // 2]}
            pending += [(piece - early, peels), (early, peels)]
            continue
        parts = [groups[place] for place in sorted(piece)]
        early, is_mixed = cutter.apart(piece)
        if len(piece) > 1 and not is_mixed:
            whole = merged(graph, parts)
            verdict = judge(whole) if len(cutter.products(piece)) <= _MOST_PRODUCTS else _TOO_MANY
            if verdict is True:
                parts = [whole]
            elif not (early := cutter.apart(piece, SCANS)[0]):
                early = cutter.at(verdict, piece) if verdict else cutter.recomputed(piece)
                if early and 10 * min(len(early), len(piece - early)) < len(piece):
                    peels += 1
                    early = set(sorted(piece)[: len(piece) // 2]) if peels > _MOST_PEELS else early
        if early:
            pending += [(piece - early, peels), (early, peels)]
        else:
            joined += parts
    return joined


class _Cutter:
    def __init__(self, links: GroupGraph) -> None:
        self.links, self.graph = links, (graph := links.graph)
        self._by_op: dict[str, set[int]] = defaultdict(set)
        self.wide: set[int] = set()
        for name, place in links.home.items():
            self._by_op[graph[name].op].add(place)
            if graph[name].op == "matmul" and is_wide(graph, graph[name], links.groups[place].device):
                self.wide.add(place)

    def _with(self, piece: Collection[int], *ops: str) -> set[int]:
        return set().union(*(self._by_op[op].intersection(piece) for op in ops if op in self._by_op))

    def _holding(self, piece: Collection[int], test: Callable[[Node], bool]) -> set[int]:
        return {place for place in piece if any(test(self.graph[n]) for n in self.links.groups[place].nodes)}

    def _after(self, places: Collection[int], piece: set[int]) -> set[int]:
        return within(places, self.links.after, piece)

    def products(self, piece: Collection[int]) -> set[int]:
        return self._with(piece, "matmul")

    def _rows(self, places: Collection[int]) -> int:
        """Of the first product, or else of the first scan; 0 if there is neither."""
        nodes = [self.graph[name] for place in sorted(places) for name in self.links.groups[place].nodes]
        counts = [node.shape[-2] for node in nodes if node.op == "matmul"]
        counts += [
            node.size // node.shape[node.attrs["axis"]] for node in nodes if node.op in SCANS and node.size
        ]
        return next(filter(None, counts), 0)

    def apart(self, piece: set[int], unwanted: Collection[str] = ()) -> tuple[set[int], bool]:
        """An earlier part that separates narrow products from what can join no chain, or is an `unwanted`
        operation, if there are both; and whether the piece is surely no single group."""
        groups, products = self.links.groups, self.products(piece)
        alone = self._with(piece, "launch", "host_call") | (products & self.wide)
        device = groups[min(products - alone or piece)].device
        alone |= {place for place in piece if groups[place].device != device}
        if products - alone:
            alone |= self._with(piece, *unwanted)
        narrow = products - alone
        if not (narrow and alone):
            return set(), bool(alone)
        if first := narrow - self._after(alone, piece):
            return self._cut(piece, first, alone), True
        return self._cut(piece, alone - self._after(narrow, piece), narrow), True

    def at(self, refusal: Refusal, piece: set[int]) -> set[int]:
        """An earlier part, which is neither empty nor everything."""
        products = self.products(piece)
        named = sorted({self.links.home[name] for name in refusal.nodes if name in self.links.home} & piece)
        attempts: list[tuple[set[int], set[int]]] = []
        if refusal.rule in ("size", "arguments") or not named:
            totals, half = self._totals(piece), set(sorted(products)[: len(products) // 2])
            attempts += [(products | totals, self._after(totals, piece) - totals), (half, products - half)]
        else:
            first, last = named[0], named[-1]
            late = {last} if last != first else self.links.after[first] & piece
            if first == last and refusal.rule == "chain":  # It starts another chain.
                attempts.append((products - self._after(named, piece), {first}))
            if first in self._after(products, piece):
                attempts.append(self._around_gathers(first, last, piece))
                attempts.append(({first} | (products - self._after(late, piece)), late))
            attempts.append(({first}, late | products))
        for early, late in attempts:
            if early and late and (part := self._cut(piece, early, late)) != piece:
                return part
        order, third = sorted(piece), max(len(piece) // 3, 1)
        return earlier_part(self.links, piece, order[:third], order[-third:])

    def _around_gathers(self, first: int, last: int, piece: set[int]) -> tuple[set[int], set[int]]:
        """Where a gather between two groups takes other rows, as an element does its neighbours': all that is
        gathered after as many products, and what lies deeper. Both are empty if there is no such gather."""
        products, before, depths = self.products(piece), self.links.before, dict[int, int]()
        for place in sorted(piece):
            depths[place] = (place in products) + max((depths[p] for p in before[place] & piece), default=0)
        gathers = self._with(piece, "gather")
        between = gathers & self._after([first], piece) & within([last], before, piece)
        if not between:
            return set(), set()
        depth = max(depths[place] for place in between)
        gathers = {place for place in gathers if depths[place] == depth}
        bases = {p for place in gathers for p in before[place] & piece if depths[p] == depth}
        late = gathers | {place for place in products if depths[place] > depth}
        return (bases | products) - self._after(late, piece), late

    def recomputed(self, piece: set[int]) -> set[int]:
        """What a chain would compute again and again: whatever feeds it and is shared by many rows, such as a
        ray by its samples; or else what is shared within a row, such as a point by its encodings."""
        products, rows = self.products(piece), self._rows(piece)
        feeding = within(products, self.links.before, piece) - self._after(products, piece)
        for most in (rows - 1, _FEW_COLUMNS * rows) if len(products) > 1 else ():
            shared = self._holding(feeding, partial(self._is_shared, most=most))
            if shared:
                return within(shared, self.links.before, piece)
        return set()

    def _is_shared(self, node: Node, most: int) -> bool:
        readers = (self.graph[name] for name in self.graph.readers[node.name])
        return 1 < node.size <= most and any(r.size > node.size and r.op != "matmul" for r in readers)

    def _cut(self, piece: set[int], early: set[int], late: set[int]) -> set[int]:
        """Any reduction would save bytes, but only a chain can sum over its rows, and then no further."""
        reductions = self._with(piece, *REDUCTIONS)
        if self.products(early):
            readers = {reader for total in self._totals(piece) for reader in self.links.after[total] & piece}
            reductions &= self._after(readers, piece)
        else:
            if rows := self._rows(early):
                reductions = self._holding(
                    reductions, lambda node: node.op in REDUCTIONS and node.size % rows > 0
                )
            reductions |= self._with(piece, "scatter_add")
        return earlier_part(self.links, piece, early, late | reductions)

    def _totals(self, piece: set[int]) -> set[int]:
        """The groups that sum over the rows of the first product, as far as sizes tell."""
        graph, rows = self.graph, max(self._rows(piece), 1)

        def is_total(node: Node) -> bool:
            if node.op == "matmul":
                return graph[node.inputs[0]].shape[-1] == rows != node.shape[-2]
            if node.op in REDUCTIONS:
                return graph[node.inputs[0]].size % rows == 0 and node.size % rows != 0
            return node.op == "scatter_add"

        return self._holding(self._after(self.products(piece), piece), is_total)
