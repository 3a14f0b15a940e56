"""Arguments whose memory a call takes for its results and temporaries."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn

import pyopencl as cl
from pyopencl.array import Array
from pyopencl.tools import PooledBuffer

from ..errors import ArgumentError
from ..graph.node import Node
from ..graph.sharing import have_distinct_owners, overlaps
from ..planning.steps import Slot
from .copies import copy
from .memory import pool
from .ports import Afterwards, Argument, Use
from .queues import Queues

_RESTRICTED = cl.mem_flags.READ_ONLY | cl.mem_flags.WRITE_ONLY | cl.mem_flags.USE_HOST_PTR


class Spent(Array):
    """What a donated array turns into. All of PyOpenCL's operations ask for one of these attributes."""

    def _refuse(self, *_: object) -> NoReturn:
        raise ArgumentError(
            "This array was donated to a call, which has used its memory. Use that call's results, or pass "
            "it a copy."
        )

    queue: Any = property(_refuse)
    events: Any = property(_refuse)
    context: Any = property(_refuse)

    def __repr__(self) -> str:
        return f"<donated array {self.dtype}{list(self.shape)}>"

    __str__ = __repr__


class Donated(Argument):
    """A device array that fills a plain buffer gives that up. For anything else, the call uses a copy."""

    def __init__(self, node: Node, slot: Slot, queues: Queues, use: Use) -> None:
        super().__init__(node, slot, queues, use)
        self._take = pool(slot.device, slot.nbytes, self.queue)
        self.shares_memory, self.shortcut = False, (object(), ())

    def staging(self) -> Any:
        """A result may keep it."""
        return self._take()

    def enter(self, value: Any, afterwards: Afterwards) -> Any:
        memory = super().enter(value, afterwards)
        if memory is None or not isinstance(value, Array):
            return memory
        spare = self.slot.nbytes // 8 if isinstance(memory, PooledBuffer) else 0  # Pools round sizes up.
        is_part = memory.size > self.slot.nbytes + spare or (value.offset and memory.associated_memobject)
        if is_part or memory.flags & _RESTRICTED:
            own = self._take()
            copy(self.queue, own, memory, self.slot).wait()
            return own
        return memory


def require_unshared(
    names: Sequence[str], values: Sequence[Any], arrays: Sequence[int], given: Sequence[int]
) -> None:
    """`given` has the places of the donated values among those of the `arrays`."""
    given = [place for place in given if isinstance(values[place], Array)]
    if not given or have_distinct_owners(values, arrays):
        return
    filled = {place: values[place] for place in arrays if values[place].size}
    for first, second in overlaps(filled, given):
        raise ArgumentError(
            f"Arguments `{names[first]}` and `{names[second]}` share memory, and "
            f"`{names[first if first in given else second]}` is donated. Pass a copy of one."
        )


def spend(values: Sequence[Any], given: Sequence[int]) -> None:
    for place in given:
        if isinstance(value := values[place], Array):
            value.__class__ = Spent
