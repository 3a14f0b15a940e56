"""Which slots take turns in one buffer."""

from __future__ import annotations

from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from ..graph.device import DeviceSpec
from .steps import Slot

WORD_STRIDE = 512
"""Status words lie this far apart, where every device lets a sub-buffer start."""
_MAX_CANDIDATES = 256
"""How many buffers a slot tries, the most recently taken first. This keeps the time linear."""


@dataclass(eq=False)
class Allocation:
    """One buffer. That of an argument comes from the caller, and that of an output goes to the caller; the
    others last as long as the program."""

    device: DeviceSpec
    nbytes: int
    slots: list[Slot] = field(default_factory=list)
    """In the order in which they hold it. Status words lie side by side, and constants are all the same."""

    @property
    def kind(self) -> str:
        """That of its first slot. A donated argument's may go on to hold temporaries and an output."""
        return self.slots[0].kind


def allocations(
    uses: Mapping[Slot, Sequence[int]],
    precedes: Callable[[Slot, Slot], bool],
    outputs: Collection[Slot],
    exact: Collection[Slot],
    words: Sequence[Sequence[Slot]],
) -> list[Allocation]:
    """`uses` has the tasks of each slot, in order. A slot `precedes` another if all of its tasks are known
    to end before the other's begin, so sharing a buffer never adds a wait. The slots in `exact` need a buffer
    of just their size. `words` are the status words that are read together.

    The largest slots choose first, so a buffer never has to grow.
    """
    found = [Allocation(own[0].device, WORD_STRIDE * (len(own) - 1) + 4, list(own)) for own in words]
    shared: dict[tuple[Any, ...], dict[Allocation, None]] = defaultdict(dict)
    constants: dict[tuple[Any, ...], Allocation] = {}

    def start(slot: Slot) -> int:
        return -1 if slot.kind == "donated" else uses[slot][0]

    def takes(allocation: Allocation, slot: Slot) -> bool:
        """Whether it has room and time for the slot, which it then holds."""
        needs_all = slot in exact or slot in outputs or slot.image
        if slot.nbytes > allocation.nbytes or (needs_all and slot.nbytes < allocation.nbytes):
            return False
        held = allocation.slots
        at = bisect(held, start(slot), key=start)
        if at and (held[at - 1] in outputs or not precedes(held[at - 1], slot)):
            return False
        if at < len(held) and (slot in outputs or not precedes(slot, held[at])):
            return False
        held.insert(at, slot)
        return True

    def rank(slot: Slot) -> tuple[int, int]:
        return {"donated": 0, "output": 1}.get(slot.kind, 2), -slot.nbytes

    for slot in sorted((slot for slot in uses if slot.kind != "status"), key=rank):
        if slot.kind == "constant":  # Groups that pack a constant alike read the same buffer.
            key = slot.device, slot.node, slot.packing
            constants.setdefault(key, Allocation(slot.device, slot.nbytes)).slots.append(slot)
            continue
        others = shared[slot.device, slot.image]
        candidates = islice(reversed(others), _MAX_CANDIDATES) if slot.kind in ("temporary", "output") else ()
        if (home := next((other for other in candidates if takes(other, slot)), None)) is None:
            found.append(home := Allocation(slot.device, slot.nbytes, [slot]))
        if home.kind in ("temporary", "donated"):
            others.pop(home, None)
            others[home] = None
    found += constants.values()
    return found + [Allocation(slot.device, slot.nbytes, [slot]) for slot in outputs if slot not in uses]
