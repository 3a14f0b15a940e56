"""Why a selection cannot be a group. Each rule gives refusals as data, and all rules are asked."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..errors import FusionError, Refusal
from ..graph.graph import Graph
from ..schedules.group import Schedule
from ..schedules.sections import UnschedulableError
from ..schedules.source.choices import Choices
from ..schedules.source.limits import SPLIT
from .described import unsupported
from .groups import Group, GroupGraph, merged, stored_by
from .names import listing
from .options import Options
from .scheduling import border_refusals, holds_host_call, holds_launch, scheduler_of

_NO_CHOICES = Choices()


def selection_refusals(
    groups: GroupGraph, places: Collection[int], options: Options, choices: Choices
) -> tuple[Refusal, ...]:
    """The refusals of merging some of a plan's groups, each with the nearest selection that is legal."""
    refusals = _refusals(groups, places, options, choices)
    if not refusals:
        return ()
    nearest = _nearest(groups, places, options, choices, any(each.rule == "size" for each in refusals))
    return tuple(replace(refusal, nearest=nearest) for refusal in refusals)


def _refusals(
    groups: GroupGraph, places: Collection[int], options: Options, choices: Choices
) -> list[Refusal]:
    graph, chosen = groups.graph, [groups.groups[place] for place in sorted(places)]
    refusals = []
    if between := groups.between(places):
        nodes = merged(graph, [groups.groups[place] for place in between]).nodes
        reason = f"A path leaves the selection through {listing(nodes)} and comes back, "
        reason += "so neither could run first."
        refusals.append(Refusal("cycle", nodes, reason, "Add what lies on that path to the selection."))
    if strays := [group for group in chosen if group.device != chosen[0].device]:
        devices = list(dict.fromkeys(group.device.id for group in chosen))
        reason = f"The selection is spread over {listing(devices)}, and a kernel runs on one device."
        refusals.append(
            Refusal("device", merged(graph, strays).nodes, reason, "Place it on one device first.")
        )
    whole = merged(graph, chosen)
    if between and holds_launch(graph, whole.nodes):
        return refusals  # The proofs about users' kernels take it that nothing runs between the members.
    return [*refusals, *group_refusals(graph, whole, options, choices)]


def _nearest(
    groups: GroupGraph, places: Collection[int], options: Options, choices: Choices, is_too_large: bool
) -> tuple[str, ...]:
    """The selection with its gaps filled, or else the longest legal run from its start or its end. Near the
    limit on size each attempt takes long, so the first run that comes close will do."""
    loops = {place: groups.graph.loop_of.get(groups.groups[place].nodes[0]) for place in places}
    commonest = Counter(loops.values()).most_common(1)[0][0]
    places = [place for place in places if loops[place] is commonest]
    if len(places) == 1 < len(loops):
        return ()
    filled = sorted({*places, *groups.between(places)})
    best: Sequence[int] = filled
    if set(filled) == loops.keys() or _refusals(groups, filled, options, choices):
        best = ()
    for order in () if best else (filled, filled[::-1]):
        legal, illegal = 1, len(order)
        while illegal - legal > max(is_too_large * legal // 2, 1):
            middle = (legal + illegal) // 2
            legal, illegal = (
                (legal, middle) if _refusals(groups, order[:middle], options, choices) else (middle, illegal)
            )
        if legal > max(len(best), 1):
            best = order[:legal]
            if is_too_large:
                break
    return merged(groups.graph, [groups.groups[place] for place in best]).nodes if best else ()


def group_refusals(
    graph: Graph, group: Group, options: Options, choices: Choices = _NO_CHOICES
) -> list[Refusal]:
    """Whether a group has a schedule, and fits its device."""
    if holds_host_call(graph, group.nodes):
        return list(border_refusals(graph, group.nodes))
    if lacking := list(unsupported(graph, group)):
        return lacking
    try:
        machine, stored = options.machine(group.device), stored_by(graph, group)
        schedule = scheduler_of(graph).schedule(group.nodes, machine, choices, stored)
    except FusionError as error:
        return list(error.refusals)
    except UnschedulableError as error:
        fix = (
            SPLIT
            if error.rule == "size"
            else f"End one group at {error.nodes[0]}, and start another after it."
        )
        return [Refusal(error.rule, error.nodes, error.reason, fix)]
    return list(device_refusals(schedule)) if isinstance(schedule, Schedule) else []


def device_refusals(schedule: Schedule) -> Iterator[Refusal]:
    device, values = schedule.subgraph.machine.device, schedule.values
    doubles = tuple(dict.fromkeys(value.node for value in values if value.dtype == np.float64))
    if doubles and not device.has_float64:
        reason = f"{device} has no float64, which {listing(doubles)} need."
        yield Refusal("float64", doubles, reason, "Place them on another device, or compute in float32.")

    if (size := schedule.argument_bytes) > (limit := device.max_argument_bytes):
        reason = f"The kernel needs {size:,} bytes of arguments; {device} allows {limit:,}."
        fix = SPLIT if len(schedule.nodes) > 1 else "Give this operation fewer operands at a time."
        yield Refusal("arguments", schedule.nodes, reason, fix)
