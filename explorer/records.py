"""Timings as plain data, which outlast the devices and the sizes that they were taken on."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import fusion_kernels as fk

from .breakdown import Step, steps
from .results import Report
from .units import array_type

_KEPT_OF_A_SETTING = 4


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
    found = tuple(steps(plan.graph, report.timing, None))
    is_right = None if report.check is None else report.check.ok
    return Record(
        series, hardware(plan.devices), input_types(plan.graph), report.timing.samples_s, found, is_right
    )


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
