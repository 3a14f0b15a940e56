"""A graph's constants on the devices, shared by all of its plans and programs."""

from __future__ import annotations

import threading
import weakref
from collections import OrderedDict
from contextlib import suppress
from types import FunctionType
from typing import Any

import pyopencl as cl
from numpy.typing import NDArray

from ..graph.aligned import ALIGNMENT
from ..planning.plan import Plan
from ..planning.scheduling import Scheduler
from ..planning.steps import Slot
from .copies import upload_slot
from .devices import device_of
from .memory import over

_MAX_CONTEXTS = 16
"""A buffer keeps its context alive, and a caller may make contexts without end."""

_Held = OrderedDict[tuple[cl.Context, cl.Device], dict[tuple[str, object], Any]]
_held: weakref.WeakKeyDictionary[Scheduler, _Held] = weakref.WeakKeyDictionary()
"""A scheduler lives for just as long as some plan of its graph does."""
_leaving: list[tuple[cl.CommandQueue, NDArray[Any]]] = []
_lock = threading.RLock()


def constant(plan: Plan, slot: Slot, queue: cl.CommandQueue) -> Any:
    """The memory of a constant's slot."""
    with _lock:
        contexts = _held.setdefault(plan._scheduler, OrderedDict())
        key = queue.context, queue.device
        buffers = contexts.setdefault(key, {})
        contexts.move_to_end(key)
        if len(contexts) > _MAX_CONTEXTS:
            contexts.popitem(last=False)
        if (made := (slot.node, slot.packing)) not in buffers:
            buffers[made] = _placed(plan, slot, queue, slot.contents(plan.graph))
        return buffers[made]


def _placed(plan: Plan, slot: Slot, queue: cl.CommandQueue, contents: NDArray[Any]) -> Any:
    """A CPU reads the array itself. That must then outlive the queued kernels, and only a queue of ours can
    safely be waited for at whatever moment the last plan goes."""
    alignment = max(ALIGNMENT, queue.device.mem_base_addr_align // 8)
    is_ours = slot.device.kind == "cpu" and device_of(queue) is not None
    if not is_ours or slot.image or not contents.size or contents.ctypes.data % alignment:
        memory = upload_slot(slot, queue, contents)
        if contents.size:
            queue.finish()  # A blocking write need not have ended, and other queues share the memory.
        return memory
    weakref.finalize(plan._scheduler, _outlive, queue, contents)
    return over(queue.context, contents, writable=False)


def _outlive(queue: cl.CommandQueue, contents: NDArray[Any]) -> None:
    """The collector may call this in the midst of `capture` or `fusing`, which intercept the wait and must
    not be entered twice. The array is then left for the next time."""
    _leaving.append((queue, contents))
    with suppress(IndexError):
        while not isinstance(cl.CommandQueue.finish, FunctionType):
            last = _leaving.pop()
            last[0].finish()
