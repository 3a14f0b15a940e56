"""A kernel's time from nominal rates, which are good enough to rank groupings."""

from __future__ import annotations

from ..graph.device import DeviceSpec
from ..schedules.group import Schedule
from ..schedules.source.schedule import SourceSchedule

_LAUNCH_S = 6e-6
_BARRIER_OPERATIONS = 4


def estimate_s(schedule: Schedule | SourceSchedule) -> float:
    if isinstance(schedule, Schedule):
        rates = _rates(schedule.subgraph.machine.device, schedule.moved_bytes)
        return _time_s(schedule.moved_bytes, schedule.operations, *rates)
    device, items = schedule.machine.device, max(schedule.parallelism, 1)
    bytes_per_s, operations_per_s = _rates(device, schedule.moved_bytes)
    if device.kind == "cpu":  # The driver vectorises users' kernels only in part.
        operations_per_s = 12e9 * min(device.compute_units, items)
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


def _time_s(moved_bytes: int, operations: int, bytes_per_s: float, operations_per_s: float) -> float:
    memory_s, compute_s = moved_bytes / bytes_per_s, operations / operations_per_s
    return _LAUNCH_S + max(memory_s, compute_s) + 0.25 * min(memory_s, compute_s)
