"""A kernel's time from nominal rates, which are good enough to rank groupings."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ..graph.device import DeviceSpec
from ..graph.graph import Graph
from ..graph.node import Node
from ..schedules.chain import Chain
from ..schedules.chain.unstacking import is_tiny_batch
from ..schedules.cost import useful_flops
from ..schedules.group import Schedule
from ..schedules.machine import Machine
from ..schedules.source.schedule import SourceSchedule
from ..schedules.tile import prefers_tiles

_LAUNCH_S = 6e-6
_STEP_S = 60e-9
"""A turn of a loop that waits for a GPU's cache."""
_FREE_VALUES, _VALUES_A_NODE, _VALUE_S = 500, 4, 20e-9
"""Code far longer than its nodes, as from stencils of stencils, is slow to fetch, and slow to build.
On small arrays nothing else would weigh against the launches that it saves."""
_BARRIER_OPERATIONS = 4
_BLOCK_ROWS = 16
_CAREFUL_BARRIERS = 4
"""How much slower a fused kernel with barriers is under the method that PoCL compiles correctly."""
_PLAIN, _TENSOR, _WIDE_IN_CHAIN = 1.3, 0.15, 3.0
"""What a product's multiply-add costs, in operations. The last is a factor."""


def is_wide(graph: Graph, product: Node, device: DeviceSpec) -> bool:
    """Whether a product is better off in tiles: a chain reads all of a layer's weights for every few rows."""
    if is_tiny_batch(graph, product):
        return False
    if prefers_tiles(graph, product):
        return True
    least, middle, _ = sorted((*product.shape[-2:], graph[product.inputs[0]].shape[-1]))
    return len(product.shape) > 2 or least * middle > (256 * 256 if device.kind == "cpu" else 128 * 256)


def estimate_apart(graph: Graph, nodes: Iterable[str], machine: Machine) -> tuple[float, int]:
    """The time and the operations of nodes in a kernel each, from their shapes alone."""
    total_s, total = 0.0, 0
    for node in (graph[name] for name in nodes):
        operands = [graph[name] for name in graph.operands[node.name]]
        most = max((graph[name].size for name in node.inputs[node.op == "gather" :]), default=0)
        moved_bytes = node.nbytes + sum(
            min(one.size, max(most, node.size)) * one.dtype.itemsize for one in operands
        )
        operations = useful_flops(graph, [node.name]) // (2 if node.op == "matmul" else 1)
        operations += max(most, node.size) * len(operands)
        weighted = operations + _surplus(graph, node, machine, in_chain=False)
        total_s += _time_s(moved_bytes, weighted, *_rates(machine.device, moved_bytes))
        total += operations
    return total_s, total


def _surplus(graph: Graph, node: Node, machine: Machine, in_chain: bool) -> float:
    """What a product costs beyond one operation for each multiply-add."""
    if node.op != "matmul":
        return 0
    left = graph[node.inputs[0]]
    each = _TENSOR if machine.has_tensor_cores and left.dtype == np.float16 else _PLAIN
    each *= 2 if left.dtype == np.float64 else 1
    each *= _WIDE_IN_CHAIN if in_chain and is_wide(graph, node, machine.device) else 1
    if in_chain and prefers_tiles(graph, node):  # Few rows cost a chain as much as a whole block.
        each *= max(_BLOCK_ROWS / max(node.shape[-2], 1), 1)
    return (each - 1) * node.size * left.shape[-1]


def estimate_s(schedule: Schedule | SourceSchedule) -> float:
    if isinstance(schedule, Schedule):
        graph, machine = schedule.subgraph.graph, schedule.subgraph.machine
        in_chain = isinstance(schedule.core, Chain)
        if isinstance(schedule.core, Chain) and not schedule.core.uses_tensor_cores:
            machine = replace(machine, device=replace(machine.device, has_tensor_cores=False))
        surplus = sum(_surplus(graph, graph[name], machine, in_chain) for name in schedule.nodes)
        rates = _rates(machine.device, schedule.moved_bytes)
        # A core's further launches are known only once its code is generated.
        further = bool(schedule.core and schedule.sections and schedule.core.values)
        time_s = _time_s(schedule.moved_bytes, schedule.operations + surplus, *rates)
        if isinstance(schedule.core, Chain) and machine.device.kind != "cpu":
            time_s = max(time_s, _LAUNCH_S + schedule.core.serial_steps * _STEP_S)
        repeated = len(schedule.values) - _FREE_VALUES - _VALUES_A_NODE * len(schedule.nodes)
        return time_s + further * _LAUNCH_S / 2 + max(repeated, 0) * _VALUE_S
    device, items = schedule.machine.device, max(schedule.parallelism, 1)
    bytes_per_s, operations_per_s = _rates(device, schedule.moved_bytes)
    if device.kind == "cpu":  # The driver vectorises users' kernels only in part.
        operations_per_s = 12e9 * min(device.compute_units, items)
        if schedule.arrangement and schedule.arrangement.waits:
            operations_per_s /= _CAREFUL_BARRIERS
    else:  # Too few work-items cannot hide their latencies.
        bytes_per_s, operations_per_s = min(bytes_per_s, 0.2e9 * items), min(operations_per_s, 0.4e9 * items)
    operations = schedule.operations + _BARRIER_OPERATIONS * schedule.barriers * items
    return _time_s(schedule.moved_bytes, operations, bytes_per_s, operations_per_s)


def _rates(device: DeviceSpec, moved_bytes: int) -> tuple[float, float]:
    """Bytes and operations a second."""
    units = device.compute_units
    if device.kind == "cpu":
        bytes_per_s, operations_per_s = 15e9 * min(units, 8), 1.5e9 * device.vector_bytes * units
    else:
        bytes_per_s, operations_per_s = 20e9 * units, 200e9 * units
    return bytes_per_s * (3 if moved_bytes < device.cache_bytes // 2 else 1), operations_per_s


def _time_s(moved_bytes: int, operations: float, bytes_per_s: float, operations_per_s: float) -> float:
    memory_s, compute_s = moved_bytes / bytes_per_s, operations / operations_per_s
    return _LAUNCH_S + max(memory_s, compute_s) + 0.25 * min(memory_s, compute_s)
