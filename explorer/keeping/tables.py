"""A plan's timings for other programs: CSV, and a trace that Perfetto opens."""

from __future__ import annotations

import csv
import io
import json
from typing import Any

import fusion_kernels as fk

from ..results.bounds import bound, precision_of
from ..results.breakdown import steps
from ..results.records import hardware
from .snapshot import Snapshot

_HEADS = "name kind nodes device hardware driver basis count time_s spread_s moved_bytes flops bound"


def as_csv(taken: Snapshot) -> bytes:
    """A row for each launch and transfer."""
    graph, report, text = taken.plan.graph, taken.report, io.StringIO()
    devices, precision = {device.id: device for device in taken.plan.devices}, precision_of(graph)
    writer = csv.writer(text)
    writer.writerow(_HEADS.split())
    for step in steps(graph, report.timing, report.prediction):
        device, is_measured = devices.get(step.device, taken.plan.device), step.spread_s is not None
        kind, basis = "transfer" if step.source else "launch", "measured" if is_measured else "predicted"
        kind = "host" if step.name in graph.host_calls else kind
        words = step.name, kind, " ".join(step.nodes), step.device, device.name, device.driver, basis
        figures = (
            step.count,
            step.time_s,
            step.spread_s,
            step.moved_bytes,
            step.flops if is_measured else None,
        )
        writer.writerow([*map(_inert, words), *figures, bound(step, taken.roofs, precision)])
    return text.getvalue().encode(errors="replace")


def _inert(text: str) -> str:
    """A spreadsheet would take it for a formula."""
    return "'" * (text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))) + text


def as_trace(taken: Snapshot) -> bytes:
    """In the Trace Event Format: each device is a process, measured or predicted, and each queue a thread."""
    events: list[dict[str, Any]] = []
    processes: dict[tuple[str, fk.DeviceSpec], int] = {}
    threads: set[tuple[int, int]] = set()
    for basis, run in (("measured", taken.report.timing), ("predicted", taken.report.prediction)):
        for span in run.timeline if run else ():
            process = processes.setdefault((basis, span.device), len(processes) + 1)
            threads.add((process, span.queue + 1))
            # Perfetto rounds both numbers to nanoseconds, and drops a span that then overlaps the one before.
            start_ns, end_ns = round(span.start_s * 1e9), round(span.end_s * 1e9) - 1
            events.append(
                {
                    "name": span.name,
                    "cat": "transfer" if span.source else "launch",
                    "ph": "X",
                    "pid": process,
                    "tid": _thread(process, span.queue + 1),
                    "ts": start_ns / 1e3,
                    "dur": max(end_ns - start_ns, 0) / 1e3,
                    "args": {"nodes": span.nodes, "critical": span.is_critical},
                }
            )
    for (basis, device), process in processes.items():
        name = f"{basis}: {hardware([device])[0]}"
        events.append({"name": "process_name", "ph": "M", "pid": process, "args": {"name": name}})
    for process, queue in sorted(threads):
        where = {"pid": process, "tid": _thread(process, queue)}
        events.append({"name": "thread_name", "ph": "M", **where, "args": {"name": f"queue {queue}"}})
    about = {"graph": taken.title, "devices": taken.devices}
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ns", "otherData": about}).encode()


def _thread(process: int, queue: int) -> int:
    """Unlike any other thread's or process's number, as on a real system."""
    return 1000 * process + queue
