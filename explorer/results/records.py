"""Timings as plain data, which outlast the devices and the sizes that they were taken on."""

from __future__ import annotations

import statistics
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import fusion_kernels as fk

from ..units import array_type
from .breakdown import Step, steps
from .report import Comparison, Report, compare, is_drift

_KEPT_OF_A_SETTING = 4
_LEAST_WITNESSES, _LEAST_WITNESSED_S = 3, 50e-6
_steps: WeakKeyDictionary[Report, tuple[Step, ...]] = WeakKeyDictionary()
"""The headline asks for records at each change of activity, and a large plan has thousands of steps."""


@dataclass(frozen=True)
class Record:
    series: str
    """When the timings that it belongs with began, in ISO 8601. Only those of one series are compared."""
    devices: tuple[str, ...]
    inputs: tuple[str, ...]
    samples_s: tuple[float, ...]
    steps: tuple[Step, ...]
    is_right: bool | None
    """None if the plan was not checked."""

    @property
    def median_s(self) -> float:
        return statistics.median(self.samples_s)


def hardware(devices: Iterable[fk.DeviceSpec]) -> tuple[str, ...]:
    return tuple(
        str(device) if device.is_described else f"{device}, {device.platform}, driver {device.driver}"
        for device in devices
    )


def input_types(graph: fk.Graph) -> tuple[str, ...]:
    return tuple(f"{name} {array_type(graph[name])}" for name in graph.inputs)


def record_of(plan: fk.Plan, report: Report, series: str) -> Record | None:
    if report.timing is None:
        return None
    found = _steps_of(plan.graph, report)
    is_right = None if report.check is None else report.check.ok
    return Record(
        series, hardware(plan.devices), input_types(plan.graph), report.timing.samples_s, found, is_right
    )


def _steps_of(graph: fk.Graph, report: Report) -> tuple[Step, ...]:
    if report not in _steps:
        codes = {(one.name, one.nodes): _checksum(one.source) for one in report.launches or ()}
        _steps[report] = tuple(
            step if step.source else replace(step, code=codes.get((step.name, step.nodes)))
            for step in steps(graph, report.timing, None)
        )
    return _steps[report]


def _checksum(source: str) -> str:
    return f"{zlib.crc32(source.encode(errors='replace')):08x}"


def merged(*lists: Iterable[Record]) -> tuple[Record, ...]:
    """The newest first, and of each setting only the last few."""
    by_series = {record.series: record for records in lists for record in records}
    kept: list[Record] = []
    for record in sorted(by_series.values(), key=lambda record: record.series, reverse=True):
        if (
            sum((one.devices, one.inputs) == (record.devices, record.inputs) for one in kept)
            < _KEPT_OF_A_SETTING
        ):
            kept.append(record)
    return tuple(kept)


def comparable(before: Sequence[Record], after: Sequence[Record]) -> tuple[Record, Record] | None:
    """The first two that are of one series."""
    return next(((old, new) for new in after for old in before if old.series == new.series), None)


def drift(before: Record, after: Record) -> float:
    """How much longer the kernels that both plans have took the second time, which tells of the machine and
    not of the plans. It is 1 if they took about as long, or are too few or too short to tell."""
    known = {step.identity: step.time_s for step in before.steps if step.code}
    found = ((known.get(step.identity), step.time_s) for step in after.steps)
    pairs = [(old_s, new_s) for old_s, new_s in found if old_s and new_s]
    if len(pairs) < _LEAST_WITNESSES or sum(map(min, pairs)) < _LEAST_WITNESSED_S:
        return 1.0
    ratio = statistics.median(new_s / old_s for old_s, new_s in pairs)
    return ratio if is_drift(ratio) else 1.0


def change(before: Record, after: Record) -> Comparison:
    return compare(before.samples_s, after.samples_s, drift(before, after))
