"""The step that calls a Python function. The calling thread reads the operands, and writes the results."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyopencl as cl

from ..errors import DeviceError
from ..graph import host_calls
from ..graph.evaluate import evaluate_node
from ..graph.graph import Graph
from ..graph.kinds import HOST, VIEWS
from ..planning.steps import HostRun
from .copies import read, write
from .dispatch import Command, Events


class HostStep:
    """It waits where it is issued. All that it follows has been queued by then, so that wait ends."""

    def __init__(self, graph: Graph, run: HostRun, first: Mapping[str, str]) -> None:
        """`first` is as in `Scalars`."""
        self._graph, self._first = graph, first
        self.node, self.device = graph[run.group.nodes[0]], run.group.device
        self.node.attrs["call"].target.load(host_calls.label_of(self.node))
        self.slots = list(run.slots.values())
        self._places = {name: place for place, name in enumerate(run.slots)}
        self.memories: list[Any] = [None] * len(self.slots)
        self.known: Mapping[str, Any] = {}
        """The scalars of the call."""
        self.moved_bytes = sum(slot.nbytes for slot in self.slots)
        self.times_s = 0.0, 0.0
        """When the last run had its operands ready on the device, and when its results were there."""

    def command_for(self, side: int, queue: cl.CommandQueue, wait_for: Events) -> Command:
        return self._run, (queue, wait_for)

    def failure(self, error: cl.Error) -> DeviceError:
        return DeviceError(f"Cannot run the host call {self.node.name} with {self.device}: {error}")

    def _run(self, queue: cl.CommandQueue, wait_for: Events) -> cl.Event:
        graph, node = self._graph, self.node
        if wait_for:
            cl.enqueue_barrier(queue, wait_for)
        queue.finish()
        started_s = time.perf_counter()
        stored = {name: self._fetched(name, queue) for name in graph.operands[node.name]}
        results = host_calls.run(node, [self._viewed(name, stored) for name in node.inputs])
        for name in graph.made[node.name]:
            result = np.ascontiguousarray(host_calls.picked(graph[name], results))
            write(queue, self.memories[self._places[name]], result, None)
        self.times_s = started_s, time.perf_counter()
        return cl.enqueue_marker(queue)

    def _fetched(self, name: str, queue: cl.CommandQueue) -> Any:
        node = self._graph[name]
        if node.op in HOST:
            return self.known[self._first[name]]
        if node.op == "constant":
            return self._graph.constants[name]
        array = np.empty(node.shape, node.dtype)
        read(queue, self.memories[self._places[name]], array, None)
        return array

    def _viewed(self, name: str, stored: Mapping[str, Any]) -> Any:
        views = []
        while (node := self._graph[name]).op in VIEWS:
            views.append(node)
            name = node.inputs[0]
        value = stored[name]
        for view in reversed(views):
            value = evaluate_node(view, [value])
        return value
