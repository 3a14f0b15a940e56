"""Applying placement rules to a plan's groups."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ..errors import FusionError, PlanError, Refusal
from ..graph.device import DeviceSpec
from ..graph.graph import Graph
from .groups import Group, merged, operations
from .names import listing, resolve
from .rules import Lookup, Rule, Rules

_MAX_PROBLEMS = 10

Refusals = Callable[[Group], Sequence[Refusal]]


@dataclass(frozen=True)
class Verdict:
    rule: Rule
    device: DeviceSpec


def verdicts(graph: Graph, rules: Rules, lookup: Lookup, device: DeviceSpec) -> dict[str, Verdict]:
    """The first rule that matches each node. An operation that is several nodes goes whole."""
    if not rules.rules:
        raise PlanError(f"{rules.source} describes devices, but has no rules.")
    whole = {name: one.nodes for one in operations(graph, graph.kernels, device) for name in one.nodes}
    taken: dict[str, Rule] = {}
    devices: dict[int, DeviceSpec] = {}
    problems: dict[str, None] = {}

    def take(rule: Rule) -> None:
        try:
            names = resolve(graph, [rule.pattern.text("a pattern")])
        except PlanError as error:
            raise rule.pattern.error(str(error)) from None
        # A last rule for everything else is a default, which may have nothing left to do.
        is_default = rule.pattern.value == "*" and rule is rules.rules[-1]
        if not (free := [name for name in names if name not in taken]):
            earlier = list(dict.fromkeys(taken[name].pattern for name in names))
            if not is_default or any(pattern.value == "*" for pattern in earlier):
                raise rule.pattern.error(
                    f"{rule.pattern} has no effect, since the first rule that matches counts: all that it "
                    f"matches is taken by {listing([f'{one} ({one.where})' for one in earlier], 3)}. "
                    "Move it up, or remove it."
                )
        taken.update((member, rule) for name in free for member in whole[name])

    def find(rule: Rule) -> None:
        devices[id(rule)] = lookup.device(rule.device)

    for rule in rules.rules:
        for step in (take, find):
            try:
                step(rule)
            except PlanError as error:
                problems[str(error)] = None
        if len(problems) >= _MAX_PROBLEMS:
            break
    if problems:
        raise PlanError("\n".join(problems))
    lookup.check_aliases()
    return {name: Verdict(rule, devices[id(rule)]) for name, rule in taken.items()}


def placed(
    graph: Graph, groups: Sequence[Group], ruled: Mapping[str, Verdict], rules: Rules, refusals: Refusals
) -> list[Group]:
    """The groups where the rules put them. One that they spread over devices is cut."""
    found: list[Group] = []
    refused: list[Refusal] = []
    for group in groups:
        home = rules.devices.get(group.device.id, group.device)  # Its description may have been edited.
        devices = {name: ruled[name].device if name in ruled else home for name in group.nodes}
        if set(devices.values()) == {group.device}:
            found.append(group)
            continue
        pending = _cut(graph, group, devices)
        is_cut = len(pending) > 1
        while pending:
            part = pending.pop()
            if not (reasons := refusals(whole := merged(graph, part))):
                found.append(whole)
            elif is_cut and len(part) > 1:
                pending += [part[: len(part) // 2], part[len(part) // 2 :]]
            else:
                refused += (_located(reason, whole, ruled) for reason in reasons)
    if refused:
        raise FusionError(tuple(_joined(refused)))
    return found


def _cut(graph: Graph, group: Group, devices: Mapping[str, DeviceSpec]) -> list[list[Group]]:
    """The group's operations, in parts that have one device each and make no cycle: a part's level counts
    the changes of device on the way to it."""
    ones = operations(graph, group.nodes, group.device)
    ones = sorted(
        (Group(one.nodes, devices[one.nodes[0]]) for one in ones), key=lambda one: _last(graph, one)
    )
    levels = dict.fromkeys(group.nodes, 0)
    parts: dict[tuple[int, DeviceSpec], list[Group]] = {}
    for one in ones:
        level = max(levels[name] for name in one.nodes)
        parts.setdefault((level, one.device), []).append(one)
        for later in (later for name in one.nodes for later in graph.successors[name] if later in levels):
            levels[later] = max(levels[later], level + (devices[later] != one.device))
    return list(parts.values())


def _last(graph: Graph, group: Group) -> int:
    return graph.position[group.nodes[-1]]


def _located(refusal: Refusal, group: Group, ruled: Mapping[str, Verdict]) -> Refusal:
    rule = next((ruled[name].rule for name in (*refusal.nodes, *group.nodes) if name in ruled), None)
    return replace(refusal, reason=f"{rule.pattern.where}: {refusal.reason}") if rule else refusal


def _joined(refusals: Sequence[Refusal]) -> Iterator[Refusal]:
    """The first few of each kind say it all; the last of them lists the nodes of the rest."""
    kinds: dict[str, list[Refusal]] = {}
    for refusal in refusals:
        kinds.setdefault(refusal.rule, []).append(refusal)
    for alike in kinds.values():
        yield from alike[: _MAX_PROBLEMS - 1]
        if rest := alike[_MAX_PROBLEMS - 1 :]:
            nodes = tuple(name for refusal in rest for name in refusal.nodes)
            more = f" Likewise {listing(nodes[len(rest[0].nodes) :])}." if rest[1:] else ""
            yield replace(rest[0], nodes=nodes, reason=rest[0].reason + more)
