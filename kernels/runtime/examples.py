"""The inputs of `verify`, `measure` and `evaluate`, on the host."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl.array import Array

from ..errors import ArgumentError
from ..graph.graph import Graph
from ..graph.node import Node
from ..graph.recorded import RecordedSignature
from ..planning.names import listing
from .copies import read
from .memory import download
from .queues import Queues


def host_inputs(graph: Graph, queues: Queues, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    """A captured input that no keyword replaces is its example, not what its buffer holds by now."""
    signature = graph.signature
    if not args and not kwargs:
        return list(graph.examples)
    if not isinstance(signature, RecordedSignature):
        return [
            download(value) if isinstance(value, Array) else value for value in signature.bind(args, kwargs)
        ]
    values = replace(signature, defaults=graph.examples, written=frozenset(), obstacle="").bind(args, kwargs)
    return [_on_host(node, value, queues) for node, value in zip(signature.inputs, values, strict=True)]


def replaced_examples(graph: Graph, arrays: Mapping[str, Any]) -> list[Any]:
    """Those that the graph writes are copies."""
    known = [name for name in graph.inputs if graph[name].op == "input"]
    if arrays and not isinstance(graph.signature, RecordedSignature) and graph.signature.memory.shared:
        raise ArgumentError(f"{graph.name} was traced on arrays that share memory. Call its program instead.")
    for name, array in arrays.items():
        if name not in known:
            raise ArgumentError(f"{graph.name} has no input array {name!r}. It has {listing(known, 12)}.")
        node = graph[name]
        if not isinstance(array, np.ndarray) or (array.dtype, array.shape) != (node.dtype, node.shape):
            given = (
                f"{array.dtype}{list(array.shape)}" if isinstance(array, np.ndarray) else type(array).__name__
            )
            raise ArgumentError(f"`{name}` must be {node.dtype}{list(node.shape)}, not {given}.")
    values, written = (
        (arrays.get(*pair) for pair in zip(graph.inputs, graph.examples, strict=True)),
        dict(graph.writes),
    )
    return [
        np.array(value) if name in written else value
        for name, value in zip(graph.inputs, values, strict=True)
    ]


def _on_host(node: Node, value: Any, queues: Queues) -> Any:
    offset = 0
    if isinstance(value, Array):
        if value.queue is not None:
            value.queue.finish()
        value.finish()
        value, offset = value.base_data, value.offset
    if not isinstance(value, cl.MemoryObjectHolder):
        return value
    host = np.empty(node.shape, node.dtype)
    read(queues.settled(value.context), value, host, node.attrs.get("image"), offset)
    return host
