"""`host_call`: a Python function as a node between kernels."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from ..errors import ArgumentError
from ..frontends.tracing import is_tracing
from ..frontends.tracing.host_calls import record_host_call
from ..graph.kinds import HOST
from ..graph.node import Node
from ..planning.steps import Slot
from ..runtime.calls import CallStep
from ..runtime.copies import read, upload_slot
from ..runtime.devices import find_device, queue_of
from ..runtime.reports import Launch

Result = TypeVar("Result")


def host_call(function: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Result:
    """`function(*args, **kwargs)`, for what cannot be traced. In a traced function it becomes a node that
    runs on the host, on read-only NumPy arrays, and never fuses.

    Tracing runs it on the example values. Its results must have the same shapes and dtypes in every call.
    """
    if not callable(function):
        raise ArgumentError(f"host_call takes a function and then its arguments, not {function!r} first.")
    if not is_tracing():
        return function(*args, **kwargs)
    result: Result = record_host_call(function, args, kwargs, _launch_on_examples)
    return result


def _launch_on_examples(launch: Node, nodes: Sequence[Node], values: Sequence[Any]) -> Mapping[int, Any]:
    """A user's kernel that leads to a host call has to run while tracing. It does on the default device."""
    device, call = find_device(), launch.attrs["call"]
    queue = queue_of(device)
    operands = [one if one.op in HOST else Slot(device, one.nbytes, "argument", one.name) for one in nodes]
    step = CallStep(Launch(call.kernel, (), device, call.code.source, None, 0), call, operands, queue)
    step.prepare({})
    slots = {place: slot for place, slot in enumerate(operands) if isinstance(slot, Slot)}
    left = {place: np.array(values[place], nodes[place].dtype, order="C") for place in slots}
    buffers = {slot: upload_slot(slot, queue, left[place]) for place, slot in slots.items()}
    step(buffers, {node.name: value for node, value in zip(nodes, values, strict=True)}, queue)
    for place, slot in slots.items():
        read(queue, buffers[slot], left[place], None)
    return left
