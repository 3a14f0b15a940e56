"""Filling torch's cache on disk from several processes, before anything is timed."""

from __future__ import annotations

import multiprocessing
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

import fusion_kernels as fk
from fusion_kernels.workloads import GALLERY

from .case import Case
from .libraries import load
from .peers import split


def precompile(
    peers: Sequence[str], device: fk.DeviceSpec, cases: Sequence[str], sizes: Sequence[str], jobs: int
) -> None:
    """What fails here is compiled again when its turn comes, and reported as a failure only then."""
    slow = [peer for peer in peers if split(peer)[0] == "torch"]
    tasks = list(product(cases, sizes))
    jobs = min(jobs, len(tasks))
    if not slow or jobs < 2:
        return
    print(f"Compiling for {', '.join(slow)} in {jobs} processes.", file=sys.stderr, flush=True)
    start = time.perf_counter()
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool,
    ):
        futures = {task: pool.submit(_compile, slow, device, *task, Path(folder, "lock")) for task in tasks}
        for task, future in futures.items():
            if error := future.exception():
                print(f"{' '.join(task)} is left for later: {error!r:.300}", file=sys.stderr)
    print(f"Compiled in {time.perf_counter() - start:.0f} s.", file=sys.stderr, flush=True)


def _compile(peers: Sequence[str], device: fk.DeviceSpec, name: str, size: str, lock: Path) -> None:
    libraries = [load(peer, device) for peer in peers]
    from .libraries.torch_peer import tuning_in_turns

    case = Case.of(GALLERY[name], size)
    with tuning_in_turns(lock):
        for library in libraries:
            library.prepare(case)
