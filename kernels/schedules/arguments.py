"""A launch takes only so many arguments. What a core leaves, such as an optimiser's updates of every layer,
is shared out among as many launches as that needs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from ..graph.kinds import REDUCTIONS
from .ir import Value
from .passes import BLOCK
from .roots import Root
from .sections import Subgraph

ARGUMENT_BYTES = 8


def read_by(values: Iterable[Value]) -> set[str]:
    """The buffers and scalars that a kernel takes for some values."""
    return {
        value.detail if value.op == "scalar" else value.detail.name
        for value in values
        if value.op == "scalar" or (value.op == "load" and not value.detail.is_on_chip)
    }


def batches(
    rest: Subgraph, roots: Sequence[Root], in_place: Mapping[str, str]
) -> list[tuple[list[Root], int]]:
    """The roots of each launch, and the most arguments that it takes. Roots that read the same array stay
    together, so that they can overwrite it."""
    graph, limit = rest.graph, rest.machine.device.max_argument_bytes // ARGUMENT_BYTES
    needs: dict[str, frozenset[str]] = {}

    def needed(name: str) -> frozenset[str]:
        return needs.get(name, frozenset([name] if graph[name].op != "literal" else []))

    for node in (graph[name] for name in sorted(rest.members, key=graph.position.__getitem__)):
        may_split = node.op in REDUCTIONS and graph[node.inputs[0]].size > BLOCK * node.size
        partials = frozenset(f"{node.name}/part{n}" for n in range(2 * may_split))
        needs[node.name] = partials.union(*map(needed, graph.operands[node.name]))

    clusters: list[tuple[list[Root], set[str]]] = []
    for root in roots:
        name = graph.storage[root.node.name]
        together, taken = [root], {*needed(name), "/status" if root.check else in_place.get(name, name)}
        arrays = {one for one in taken if one in graph.position and graph[one].shape}
        for other in [cluster for cluster in clusters if not arrays.isdisjoint(cluster[1])]:
            clusters = [cluster for cluster in clusters if cluster is not other]
            together, taken = other[0] + together, taken | other[1]
        clusters.append((together, taken))

    packed: list[tuple[list[Root], set[str]]] = []
    for together, taken in clusters:
        parts = [(together, taken)]
        if len(taken) > limit:
            names = (graph.storage[root.node.name] for root in together)
            parts = [([root], {*needed(n), n, "/status"}) for root, n in zip(together, names, strict=True)]
        for own, arguments in parts:
            if packed and len(packed[-1][1] | arguments) <= limit:
                packed[-1] = packed[-1][0] + own, packed[-1][1] | arguments
            else:
                packed.append((own, arguments))
    order = {id(root): place for place, root in enumerate(roots)}
    return [(sorted(own, key=lambda root: order[id(root)]), len(arguments)) for own, arguments in packed]
