"""What a plan holds on each device, and whether there is room for it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from ...display import in_bytes
from ...errors import DeviceError
from ...graph.device import DeviceSpec
from ..allocations import Allocation
from ..names import listing
from ..tasks import Tasks

_KINDS = {
    "argument": "arguments",
    "donated": "arguments",
    "constant": "constants",
    "output": "results",
    "temporary": "temporaries",
    "state": "temporaries",
    "status": "temporaries",
}


def peak_bytes(tasks: Tasks) -> dict[str, int]:
    totals = Counter(dict.fromkeys((device.id for device in tasks.steps.plan.devices), 0))
    for allocation in tasks.allocations:
        totals[allocation.device.id] += allocation.nbytes
    return dict(totals)


def live_bytes(
    tasks: Tasks, starts_s: Sequence[float], ends_s: Sequence[float]
) -> dict[str, tuple[tuple[float, int], ...]]:
    """Arguments and constants are live throughout, a result from its first task on, and the rest from their
    first task to their last."""
    changes: dict[str, dict[float, int]] = {
        device: defaultdict(int, {0.0: 0}) for device in peak_bytes(tasks)
    }
    outputs = set(tasks.steps.outputs.values())
    for slot in (slot for allocation in tasks.allocations for slot in allocation.slots):
        own, places = changes[slot.device.id], tasks.uses.get(slot, ())
        is_given = slot.kind in ("argument", "donated", "constant")
        own[0.0 if is_given else min((starts_s[place] for place in places), default=0.0)] += slot.nbytes
        if slot.kind not in ("argument", "constant") and slot not in outputs:
            own[max(ends_s[place] for place in places)] -= slot.nbytes
    found = {}
    for device, own in changes.items():
        total, steps = 0, []
        for time_s in sorted(own):
            total += own[time_s]
            steps += [(time_s, total)] if own[time_s] or not time_s else []
        found[device] = tuple(steps)
    return found


def memory_of(device: DeviceSpec) -> str:
    """The id of the device whose memory this one uses."""
    return device.parent or device.id


def shortages(tasks: Tasks) -> tuple[str, ...]:
    """Why the plan does not fit; nothing if it does."""
    shared: dict[str, list[Allocation]] = defaultdict(list)
    for allocation in tasks.allocations:
        shared[memory_of(allocation.device)].append(allocation)
    return tuple(reason for own in shared.values() for reason in _shortages(tasks, own))


def require_fit(tasks: Tasks) -> None:
    if reasons := shortages(tasks):
        raise DeviceError("\n".join(reasons))


def _shortages(tasks: Tasks, allocations: list[Allocation]) -> Iterator[str]:
    name = tasks.steps.graph.name
    largest = sorted(allocations, key=lambda allocation: -allocation.nbytes)
    if oversized := [one for one in largest if one.nbytes > one.device.max_allocation_bytes]:
        first, others = oversized[0], [_holder(one) for one in oversized[1:]]
        is_inner = _KINDS[first.kind] == "temporaries"
        yield (
            f"{name} does not fit: {_holder(first)}, an array of {_exactly(first.nbytes)}, is too large for "
            f"{first.device}, which allows {_exactly(first.device.max_allocation_bytes)} in one buffer."
            + (f" So {'is' if len(others) == 1 else 'are'} {listing(others)}." if others else "")
            + (" Fuse it with what reads it, so that it is never stored; or work" if is_inner else " Work")
            + " on smaller batches, or place it on another device."
        )
        return
    total, room = sum(one.nbytes for one in allocations), min(one.device.memory_bytes for one in allocations)
    if total <= room:
        return
    parts: Counter[str] = Counter()
    for allocation in allocations:
        parts[_KINDS[allocation.kind]] += allocation.nbytes
    devices = list(dict.fromkeys(str(one.device) for one in allocations))
    ways = []
    if total - parts["temporaries"] <= room:
        ways.append("fuse more, so that fewer temporaries are stored (fk.auto_plan)")
        ways += ["use fewer queues"] if tasks.steps.plan.options.queues > 1 else []
    if (
        total - min(parts["arguments"], parts["results"] + parts["temporaries"]) <= room
        and not tasks.steps.donated
    ):
        ways.append("donate arguments that you no longer need")
    ways += ["place a part on another device", "or work on smaller batches"]
    kinds = [f"{in_bytes(size)} of {kind}" for kind, size in parts.most_common() if size]
    arrays = [f"{_holder(one)} ({in_bytes(one.nbytes)})" for one in largest[:3]]
    yield (
        f"{name} does not fit: it needs {_exactly(total)} on {listing(devices)}, which "
        f"{'has' if len(devices) == 1 else 'share'} {_exactly(room)}. "
        f"That is {listing(kinds)}; the largest arrays are {listing(arrays)}. "
        f"You can {', '.join(ways)}."
    )


def _holder(allocation: Allocation) -> str:
    return max(allocation.slots, key=lambda slot: slot.nbytes).node


def _exactly(nbytes: int) -> str:
    return f"{nbytes:,} bytes" + (f" ({in_bytes(nbytes)})" if nbytes >= 1_000_000 else "")
