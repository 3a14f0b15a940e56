"""Running the benchmark: each case is prepared, checked and timed in every library."""

from __future__ import annotations

import gc
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

import fusion_kernels as fk
from fusion_kernels.workloads import GALLERY, Workload

from .case import Case
from .contender import Contender, Library, Unavailable
from .libraries import import_before_opencl, keep_freed_memory, load
from .precompile import precompile
from .report import Report
from .results import OURS, Roof, Row
from .timing import Timing, race


def run_suite(
    device_name: str | None,
    cases: Sequence[str] | None,
    sizes: Sequence[str],
    peers: Sequence[str],
    budget_s: float,
    json_path: Path | None,
    jobs: int,
) -> list[Row]:
    """Print, and save, each row as it finishes, so that a run cut short still tells something."""
    workloads = [_workload(name) for name in cases or GALLERY]
    if peers:
        keep_freed_memory()
        import_before_opencl(peers)
    device = fk.Plan(fk.trace(lambda x: -x, np.zeros(1, np.float32)), device=device_name).device

    def measure_roof() -> Roof:
        roofs = fk.roofs(device, refresh=True)
        return Roof(roofs.bandwidth_bytes_per_s, roofs.peak_flops_per_s["float32"])

    roof = measure_roof()
    libraries, skipped = _load_libraries(peers, device)
    precompile(list(libraries), device, [workload.name for workload in workloads], sizes, jobs)
    report = Report(device, roof, {name: library.description for name, library in libraries.items()}, skipped)

    rows: list[Row] = []
    print(report.heading(), flush=True)
    for workload in workloads:
        for size in sizes:
            # A shared machine's bandwidth drifts within seconds, and it is what bounds the large cases.
            roof_now = measure_roof if size == "large" else lambda: roof
            rows.append(run_case(Case.of(workload, size), libraries, roof_now, budget_s))
            print(report.line(rows[-1]), flush=True)
            if json_path:
                json_path.write_text(report.to_json(rows))
            gc.collect()
    print(report.summary(rows), flush=True)
    return rows


def run_case(
    case: Case, libraries: Mapping[str, Library], roof_now: Callable[[], Roof], budget_s: float
) -> Row:
    """Time the libraries whose first call matches NumPy, and record what went wrong with the others."""
    contenders: dict[str, Contender] = {}
    failures: dict[str, str] = {}
    for name, library in libraries.items():
        try:
            contender = library.prepare(case)
            result = contender.call()
            contender.wait(result)
            mismatch = case.mismatch(contender.fetch(result))
        except Exception as error:
            failures[name] = _describe(error)
            continue
        if mismatch:
            failures[name] = f"wrong result: {mismatch}"
        else:
            contenders[name] = contender

    timings: dict[str, Timing] = {}
    before, outcomes, after = roof_now(), race(contenders, budget_s), roof_now()
    roof = Roof(
        (before.bandwidth_bytes_per_s + after.bandwidth_bytes_per_s) / 2,
        (before.peak_flops_per_s + after.peak_flops_per_s) / 2,
    )
    for name, outcome in outcomes.items():
        if isinstance(outcome, Timing):
            timings[name] = outcome
        else:
            failures[name] = _describe(outcome)
    flops = contenders[OURS].flops if OURS in contenders else None
    return Row(case.workload.name, case.size, case.compulsory_bytes, flops, roof, timings, failures)


def _workload(name: str) -> Workload:
    if name not in GALLERY:
        raise fk.ArgumentError(f"There is no case {name!r}. Choose from {', '.join(GALLERY)}.")
    return GALLERY[name]


def _load_libraries(peers: Sequence[str], device: fk.DeviceSpec) -> tuple[dict[str, Library], dict[str, str]]:
    """The libraries that can run on the device, and why the others cannot."""
    libraries = {OURS: load(OURS, device)}
    skipped = {}
    for name in peers:
        try:
            libraries[name] = load(name, device)
        except Unavailable as reason:
            skipped[name] = str(reason)
        except Exception as error:
            skipped[name] = f"it failed to start: {_describe(error)}"
    return libraries, skipped


def _describe(error: Exception) -> str:
    """The start of the message, on one line."""
    return f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"
