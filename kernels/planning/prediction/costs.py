"""The time of one launch or transfer that has the machine to itself."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np

from ...frontends.opencl import syntax
from ...frontends.opencl.types import Vector
from ...graph.device import Description, DeviceSpec
from ...graph.graph import Graph
from ...schedules.cost import useful_flops
from ...schedules.group import Schedule
from ...schedules.machine import GROUP_SIZE, ceil_div
from ...schedules.source.schedule import SourceSchedule
from .instructions import work_of
from .rates import Rates, read_off
from .simulation import Cost

_LINE_BYTES = 64


@dataclass(frozen=True)
class Launch:
    """A launch, as far as that does not depend on what runs before it."""

    device: DeviceSpec
    compute_s: float
    """With all of the hardware."""
    busy: float
    """The part of the hardware's compute units that it keeps busy."""
    groups: int
    items: int
    moved: Mapping[Hashable, int]
    """The bytes that have to move, for each piece of memory."""
    touched: Mapping[Hashable, int]
    """How much of each it uses."""
    streamed_bytes: int = 0
    """Further ones, which go past the caches."""


class Costs:
    def __init__(self, rates_of: Callable[[DeviceSpec], Rates]) -> None:
        self.rates_of = cache(rates_of)

    def generated(self, schedule: Schedule, part: int, memory: Callable[..., Hashable]) -> Launch:
        """One of a schedule's kernels. `memory` says which piece a buffer of its IR lies in."""
        device = schedule.subgraph.machine.device
        if device.description:
            return _described(schedule, device, device.description, 1 / len(schedule.kernels))
        rates, kernel = self.rates_of(device), schedule.kernels[part]
        work, moved, streamed = work_of(kernel, device, rates), Counter[Hashable](), 0
        compute_s, touched = work.compute_s, Counter[Hashable]()
        loaded = {memory(buffer) for buffer in work.read}
        for accessed, is_write in ((work.read, False), (work.written, True)):
            for buffer, nbytes in accessed.items():
                size = math.prod(buffer.shape) * buffer.dtype.itemsize
                least = schedule.traffic.get(buffer.name) if buffer.role == "node" else None
                nbytes = min(nbytes, size, least or size)
                if is_write and work.streams and buffer.dtype.itemsize >= 4:
                    streamed += nbytes
                else:  # A CPU reads a line before it writes to it.
                    fetches = is_write and device.kind == "cpu" and memory(buffer) not in loaded
                    moved[memory(buffer)] += nbytes * (1 + fetches)
                    touched[memory(buffer)] = max(touched[memory(buffer)], nbytes)
        for buffer, count in work.gathered.items():
            size = math.prod(buffer.shape) * buffer.dtype.itemsize
            compute_s += count * max(read_off(rates.gather_s, size) - rates.gather_s[0][1], 0)
        busy = _busy(device, rates, work.groups, work.items)
        busy = min(busy, work.compute_s / work.serial_s) if work.serial_s else busy
        return Launch(device, compute_s, busy, work.groups, work.items, moved, touched, streamed)

    def source(self, schedule: SourceSchedule, memory: Callable[[str], Hashable]) -> Launch:
        """Users' kernels. `memory` says which piece a value lies in."""
        device, graph = schedule.machine.device, schedule.graph
        if device.description:
            return _described(schedule, device, device.description, 1)
        rates, items = self.rates_of(device), max(schedule.parallelism, 1)
        launched = (
            schedule.kernel.range if schedule.arrangement else graph[schedule.nodes[0]].attrs["call"].range
        )
        groups = ceil_div(items, math.prod(launched.local or (GROUP_SIZE,)))
        each = rates.instruction_s
        if device.kind != "cpu":
            each_s = max(each["scalar"], each[_dtype(graph, schedule.nodes)] / 2)
        elif _is_plain(schedule):  # The driver makes vectors of neighbouring work-items.
            each_s = each["float32"] / max(device.vector_bytes // 4, 1)
        else:
            each_s = each["scalar"]
        compute_s = schedule.operations * each_s + schedule.barriers * items * each["barrier"]
        moved, touched = Counter[Hashable](), Counter[Hashable]()
        for cell in schedule.cells:
            fetches = device.kind == "cpu" and all(touch.writes for touch in cell.touches)
            if nbytes := schedule._traffic(cell):
                moved[memory(cell.name)] += nbytes * (1 + fetches)
                touched[memory(cell.name)] = min(nbytes, cell.node.nbytes)
        if not schedule.cells:
            moved[schedule.nodes] = touched[schedule.nodes] = schedule.moved_bytes
        return Launch(device, compute_s, _busy(device, rates, groups, items), groups, items, moved, touched)

    def launch(self, launch: Launch, distances: Mapping[Hashable, float]) -> Cost:
        """`distances` has, for each piece of memory, how many bytes were used since it last was."""
        device = launch.device
        if given := device.description:
            memory_s = sum(launch.moved.values()) / given.bandwidth_bytes_per_s
            return Cost(0.0, given.launch_s, max(launch.compute_s, memory_s), {(device.id, "units"): 1.0})
        rates = self.rates_of(device)
        whole_s = launch.streamed_bytes * rates.streamed_byte_s
        slowest_s = rates.streamed_byte_s if launch.streamed_bytes else math.inf
        for piece, nbytes in launch.moved.items():
            each_s = read_off(rates.byte_s, distances[piece])
            whole_s += nbytes * (slowest_s if launch.streamed_bytes else each_s)
        streams = min(launch.groups, device.compute_units) if device.kind == "cpu" else launch.items
        drawn = min(streams * rates.streamed_byte_s / rates.item_byte_s, 1.0)
        drawn = 1.0 if device.kind == "cpu" and streams >= rates.units else drawn
        compute_s, memory_s = launch.compute_s / launch.busy, whole_s / drawn
        work_s = compute_s + memory_s - rates.overlap * min(compute_s, memory_s)
        latency_s = rates.lone_launch_s if launch.groups == 1 else rates.launch_s
        return Cost(rates.enqueue_s, latency_s, work_s, self._shares(launch, compute_s, whole_s, work_s))

    def _shares(
        self, launch: Launch, compute_s: float, memory_s: float, work_s: float
    ) -> dict[Hashable, float]:
        """A core that waits for memory is taken all the same. A GPU's unit has room for other work-groups."""
        device, hardware = launch.device, hardware_of(launch.device)
        if not work_s:
            return {}
        busy = launch.busy * (1 if device.kind == "cpu" else compute_s / work_s)
        own = min(busy * self.rates_of(device).units / device.compute_units, 1.0)
        return {
            (device.id, "units"): own,
            (hardware, "all units"): busy,
            (hardware, "memory"): memory_s / work_s,
        }

    def copy(self, device: DeviceSpec, nbytes: int) -> Cost:
        """Within a device."""
        if given := device.description:
            return Cost(
                0.0, given.launch_s, 2 * nbytes / given.bandwidth_bytes_per_s, {(device.id, "units"): 1.0}
            )
        rates = self.rates_of(device)
        work_s = nbytes * rates.link_byte_s if device.kind == "cpu" else 2 * nbytes * rates.streamed_byte_s
        return Cost(rates.enqueue_s, rates.lone_launch_s, work_s, {(hardware_of(device), "memory"): 1.0})

    def link(self, device: DeviceSpec, nbytes: int) -> Cost:
        """To or from the host. A CPU's memory is the host's."""
        if given := device.description:
            return Cost(0.0, given.link_latency_s, nbytes / given.link_bytes_per_s)
        if device.kind == "cpu":
            return Cost(0.0, 0.0, 0.0)
        rates = self.rates_of(device)
        return Cost(rates.enqueue_s, rates.link_latency_s, nbytes * rates.link_byte_s)

    def transfer(self, source: DeviceSpec, destination: DeviceSpec, nbytes: int) -> Cost:
        """Through the host's memory. Between two CPU devices, a core copies it."""
        if source.kind == destination.kind == "cpu":
            rates = self.rates_of(source)
            core: dict[Hashable, float] = {("cpu", "all units"): 1 / rates.units}
            return Cost(2 * rates.enqueue_s, rates.link_latency_s, nbytes * rates.link_byte_s, core)
        out, back = self.link(source, nbytes), self.link(destination, nbytes)
        legs = ((source, "out", out), (destination, "in", back))
        work_s = out.work_s + back.work_s
        shares: dict[Hashable, float] = {
            (end.id, way): leg.work_s / work_s for end, way, leg in legs if nbytes
        }
        return Cost(out.host_s + back.host_s, out.latency_s + back.latency_s, work_s, shares)

    def check(self, device: DeviceSpec) -> Cost:
        if given := device.description:
            return Cost(0.0, given.link_latency_s, 0.0)
        return Cost(self.rates_of(device).enqueue_s, self.rates_of(device).wait_s, 0.0)

    def signal_s(self, device: DeviceSpec) -> float:
        return 0.0 if device.is_described else self.rates_of(device).signal_s


def hardware_of(device: DeviceSpec) -> str:
    """All of a machine's CPU devices run on the same cores."""
    return "cpu" if device.kind == "cpu" else device.parent or device.id


def _busy(device: DeviceSpec, rates: Rates, groups: int, items: int) -> float:
    """A CPU's cores take work-groups in waves. A GPU's unit also needs enough work-items."""
    units = device.compute_units
    if device.kind == "cpu":
        return groups / ceil_div(groups, units) / rates.units
    return min(groups / ceil_div(groups, units), items / GROUP_SIZE) / rates.units


def _is_plain(schedule: SourceSchedule) -> bool:
    """Whether the kernels have no loops, barriers or vectors."""
    for stage in schedule.stages:
        routine = stage.analysis.routine
        for node in (
            node for function in (routine.kernel, *routine.helpers) for node in syntax.walk(function)
        ):
            if isinstance(node, syntax.Loop) or isinstance(getattr(node, "type", None), Vector):
                return False
    return not schedule.barriers and not any(stage.analysis.cooperates for stage in schedule.stages)


def _dtype(graph: Graph, nodes: tuple[str, ...]) -> str:
    dtypes = (graph[value].dtype for name in nodes for value in (*graph.made[name], *graph.operands[name]))
    return "float64" if np.dtype(np.float64) in dtypes else "float32"


def _described(
    schedule: Schedule | SourceSchedule, device: DeviceSpec, given: Description, part: float
) -> Launch:
    """A roofline: nothing is known of its code. What is no float goes at the rate of the widest float."""
    graph = schedule.subgraph.graph if isinstance(schedule, Schedule) else schedule.graph
    peaks, compute_s = given.peak_flops_per_s, 0.0
    usual = peaks.get("float32", min(peaks.values()))
    for node in (graph[name] for name in schedule.nodes):
        dtype = graph[node.inputs[0]].dtype if node.op == "matmul" else node.dtype
        compute_s += useful_flops(graph, [node.name]) / peaks.get(dtype.name, usual)
    if isinstance(schedule, SourceSchedule):
        flops = schedule.operations if schedule.flops is None else schedule.flops
        compute_s = flops / peaks.get(_dtype(graph, schedule.nodes), usual)
    moved: dict[Hashable, int] = {schedule.nodes: round(part * schedule.moved_bytes)}
    return Launch(device, part * compute_s, 1.0, 1, 1, moved, moved)
