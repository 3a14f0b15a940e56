"""From the live values of a trace to named nodes."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from ...graph.kinds import ACCUMULATIONS, REDUCTIONS, SOURCES, VIEWS
from ...graph.node import Node
from .recorder import Value
from .scopes import Scope

_IN_NO_UNIT = SOURCES | VIEWS | {"host_call", "returned"}


def named_nodes(live: Sequence[Value], paths: Mapping[Value, str]) -> dict[Value, Node]:
    """`paths` holds the place of each input among the arguments."""
    names = _names(live, paths)
    units = _units(live, names)
    return {
        value: Node(
            names[value],
            value.op,
            tuple(names[each] for each in value.inputs),
            value.shape,
            value.dtype,
            value.attrs,
            None if value in paths else value.origin,
            units.get(value),
        )
        for value in live
    }


def _names(live: Sequence[Value], paths: Mapping[Value, str]) -> dict[Value, str]:
    prefixes = _prefixes([value.scope for value in live if value not in paths])
    counts: Counter[str] = Counter()
    names: dict[Value, str] = {}
    for value in live:
        if value.op in ("result", "returned"):
            names[value] = f"{names[value.inputs[0]]}.{value.stem}"
        elif value not in paths:
            stem = prefixes[value.scope] + value.stem
            counts[stem] += 1
            names[value] = f"{stem}_{counts[stem]}"
    taken = set(names.values())
    for value, name in paths.items():
        while name in taken:
            name += "_"
        taken.add(name)
        names[value] = name
    return names


def _prefixes(used: Sequence[Scope]) -> dict[Scope, str]:
    """`gelu/` for a function called once from its scope; `layer.0/`, `layer.1/` for one called repeatedly."""
    ordered: dict[Scope, None] = {}
    for scope in used:
        chain = []
        step: Scope | None = scope
        while step is not None and step not in ordered:
            chain.append(step)
            step = step.mirrored or step.parent
        ordered.update(dict.fromkeys(reversed(chain)))
    totals = Counter((scope.parent, scope.name) for scope in ordered)
    counts: Counter[tuple[Scope | None, str]] = Counter()
    prefixes: dict[Scope, str] = {}
    for scope in ordered:
        if scope.mirrored is not None:
            prefixes[scope] = f"{scope.name}/{prefixes[scope.mirrored]}"
            continue
        key = scope.parent, scope.name
        number = f".{counts[key]}" if totals[key] > 1 else ""
        counts[key] += 1
        prefixes[scope] = "" if scope.parent is None else f"{prefixes[scope.parent]}{scope.name}{number}/"
    return prefixes


def _units(live: Sequence[Value], names: Mapping[Value, str]) -> dict[Value, str]:
    """The kernel nodes of one NumPy call, named after the last, where they can be one kernel."""
    calls = defaultdict(list)
    for value in live:
        if value.call and value.op not in _IN_NO_UNIT:
            calls[value.call].append(value)
    return {
        value: names[members[-1]]
        for members in calls.values()
        if len(members) > 1 and fit_one_kernel(members)
        for value in members
    }


def fit_one_kernel(members: list[Value], *, passes: bool = False) -> bool:
    """Reductions must run over the same rows, and none may be moved about afterwards. Only with `passes` may
    one feed another, which then keeps the reduced axes."""
    reductions = [value for value in members if value.op in REDUCTIONS]
    if accumulations := [value for value in members if value.op in ACCUMULATIONS]:
        return not reductions and len(accumulations) == 1 and _fit_around(accumulations[0], members)
    if len({(value.inputs[0].shape, value.attrs["axes"]) for value in reductions}) > 1:
        return False
    reduced = set(reductions)
    for value in members:
        if any(each.behind_views() in reduced for each in value.inputs):
            is_pass = passes and value.op in REDUCTIONS and all(r.ndim == value.ndim for r in reductions)
            viewed = (each for each in value.inputs if not passes or each.behind_views() in reduced)
            if not ("loop" in value.attrs or is_pass) or any(each.op in VIEWS for each in viewed):
                return False
            reduced.add(value)
    return True


def _fit_around(centre: Value, members: list[Value]) -> bool:
    """Only elementwise work may follow a matmul or a scan, and nothing a scatter."""
    after = {centre}
    for value in members:
        read = [each for each in value.inputs if each.behind_views() in after]
        if read and (centre.op == "scatter_add" or "loop" not in value.attrs or not after.issuperset(read)):
            return False
        if read:
            after.add(value)
    return True
