"""What a launch computes and moves: a generated kernel, users' kernels, or either on a described device."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field

import numpy as np

from ...frontends.opencl import syntax
from ...frontends.opencl.types import Vector
from ...graph.device import Description, DeviceSpec
from ...graph.graph import Graph
from ...schedules.cost import useful_flops
from ...schedules.group import Schedule
from ...schedules.ir import Buffer
from ...schedules.machine import GROUP_SIZE, ceil_div
from ...schedules.source.schedule import SourceSchedule
from .instructions import work_of
from .rates import Rates, read_off


@dataclass
class Launch:
    """All that does not depend on what runs before it."""

    device: DeviceSpec
    least_bytes: int
    """Each element that it reads or writes, once."""
    compute_s: float
    """If all of the hardware shared it."""
    beside_s: float = 0.0
    """The part of that during which memory can be on its way."""
    busy: float = 1.0
    """The part of the hardware's compute units that it keeps busy."""
    groups: int = 1
    items: int = 1
    code: Hashable = None
    """The same for launches of one kernel."""
    moved: Counter[Hashable] = field(default_factory=Counter)
    """The bytes that go through the caches, for each piece of memory."""
    touched: Counter[Hashable] = field(default_factory=Counter)
    """How much of each piece those are."""
    streamed_bytes: int = 0
    """Those that go past the caches."""
    accessed_bytes: int = 0
    """With repeats."""


def generated(schedule: Schedule, part: int, rates: Rates, piece: Callable[[Buffer], Hashable]) -> Launch:
    """One of a schedule's kernels. `piece` says which memory a buffer lies in."""
    device = schedule.subgraph.machine.device
    work = work_of(schedule.kernels[part], device, rates)
    least_bytes = sum(schedule.traffic.get(name, 0) for name in {b.name for b in (*work.read, *work.written)})
    busy = _busy(device, rates, work.groups, work.items)
    busy = min(busy, work.compute_s / work.serial_s) if work.serial_s else busy
    launch = Launch(
        device, least_bytes, work.compute_s, work.beside_s, busy, work.groups, work.items, work.code
    )
    launch.accessed_bytes = work.read.total() + work.written.total()

    loaded = set(map(piece, work.read))
    for accessed, is_write in ((work.read, False), (work.written, True)):
        for buffer, nbytes in accessed.items():
            least = schedule.traffic.get(buffer.name) if buffer.role == "node" else None
            nbytes, own = min(nbytes, _nbytes(buffer), least or nbytes), piece(buffer)
            if is_write and work.streams and buffer.dtype.itemsize >= 4:
                launch.streamed_bytes += nbytes
            else:  # A CPU reads a line before it writes to it.
                launch.moved[own] += nbytes * (1 + (is_write and device.kind == "cpu" and own not in loaded))
                launch.touched[own] = max(launch.touched[own], nbytes)
    for buffer, count in work.gathered.items():
        misses_s = count * max(read_off(rates.gather_s, _nbytes(buffer)) - rates.gather_s[0][1], 0)
        launch.compute_s += misses_s
        launch.beside_s += misses_s
    return launch


def from_source(schedule: SourceSchedule, rates: Rates, piece: Callable[[str], Hashable]) -> Launch:
    """Users' kernels, from the counts of their analysis. `piece` says which memory a value lies in."""
    device, graph, each = schedule.machine.device, schedule.graph, rates.instruction_s
    call = graph[schedule.nodes[0]].attrs.get("call")
    launched = schedule.kernel.range if schedule.arrangement or not call else call.range
    items = max(schedule.parallelism, 1)
    groups = ceil_div(items, math.prod(launched.local or (GROUP_SIZE,)))
    if device.kind != "cpu":  # At most every other operation is on floats.
        each_s = max(each["scalar"], each.get(_dtype(graph, schedule.nodes), 0) / 2)
    elif _is_plain(schedule):  # The driver makes vectors of neighbouring work-items.
        each_s = each["float32"] / max(device.vector_bytes // 4, 1)
    else:
        each_s = each["scalar"]
    compute_s = schedule.operations * each_s + schedule.barriers * items * each["barrier"]
    busy = _busy(device, rates, groups, items)
    code = schedule.nodes if schedule.arrangement or not call else (call.code, call.kernel, launched.local)
    launch = Launch(device, schedule.moved_bytes, compute_s, compute_s, busy, groups, items, code)
    launch.accessed_bytes = schedule.moved_bytes
    for cell in schedule.cells:
        if nbytes := schedule._traffic(cell):
            fetches = device.kind == "cpu" and all(touch.writes for touch in cell.touches)
            launch.moved[piece(cell.name)] += nbytes * (1 + fetches)
            launch.touched[piece(cell.name)] = min(nbytes, cell.node.nbytes)
    if not schedule.cells:
        launch.moved[schedule.nodes] = launch.touched[schedule.nodes] = schedule.moved_bytes
    return launch


def described(schedule: Schedule | SourceSchedule, device: DeviceSpec, given: Description) -> Launch:
    """Nothing is known of its code, so it has the flops that the nodes ask for, in equal parts if the group
    takes several launches. A dtype that has no peak goes at that of float32, or else at the lowest."""
    peaks = given.peak_flops_per_s
    usual = peaks.get("float32", min(peaks.values()))
    if isinstance(schedule, SourceSchedule):
        flops = schedule.operations if schedule.flops is None else schedule.flops
        rate = peaks.get(_dtype(schedule.graph, schedule.nodes), usual)
        return Launch(device, schedule.moved_bytes, flops / rate)
    graph, parts, compute_s = schedule.subgraph.graph, len(schedule.kernels), 0.0
    for node in (graph[name] for name in schedule.nodes):
        dtype = graph[node.inputs[0]].dtype if node.op == "matmul" else node.dtype
        compute_s += useful_flops(graph, [node.name]) / peaks.get(dtype.name, usual)
    return Launch(device, schedule.moved_bytes // parts, compute_s / parts)


def _nbytes(buffer: Buffer) -> int:
    return math.prod(buffer.shape) * buffer.dtype.itemsize


def _busy(device: DeviceSpec, rates: Rates, groups: int, items: int) -> float:
    """Compute units take work-groups in waves. One of a GPU also needs enough work-items."""
    units = groups / ceil_div(groups, device.compute_units)
    return (units if device.kind == "cpu" else min(units, items / GROUP_SIZE)) / rates.units


def _is_plain(schedule: SourceSchedule) -> bool:
    """Whether the kernels have no loops, barriers or vectors."""
    routines = [stage.analysis.routine for stage in schedule.stages]
    for function in (function for routine in routines for function in (routine.kernel, *routine.helpers)):
        for node in syntax.walk(function):
            if isinstance(node, syntax.Loop) or isinstance(getattr(node, "type", None), Vector):
                return False
    return not schedule.barriers and not any(stage.analysis.cooperates for stage in schedule.stages)


def _dtype(graph: Graph, nodes: Iterable[str]) -> str:
    dtypes = (graph[value].dtype for name in nodes for value in (*graph.made[name], *graph.operands[name]))
    return "float64" if np.dtype(np.float64) in dtypes else "float32"
