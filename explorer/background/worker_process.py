"""The worker's own side: a process that builds, times, checks and predicts plans.

It reads pickled `(operation, arguments)` requests from its standard input, and writes a pickled
`(succeeded, value)` reply for each to its standard output.
"""

from __future__ import annotations

import contextlib
import gc
import os
import pickle
import queue
import random
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from typing import IO, Any

import numpy as np

import fusion_kernels as fk


class Operations:
    """The operations that the app can ask for. Graphs are sent once, and named by key afterwards."""

    def __init__(self) -> None:
        self._graphs: dict[int, fk.Graph] = {}
        self._latest: tuple[int, str, fk.Program] | None = None
        self._read: tuple[int, str, fk.Plan] | None = None

    def load(self, key: int, packed: bytes) -> None:
        self._graphs[key] = pickle.loads(packed)

    def forget(self, key: int) -> None:
        self._graphs.pop(key, None)
        if self._latest and self._latest[0] == key:
            self._latest = None
        if self._read and self._read[0] == key:
            self._read = None
        gc.collect()  # An idle worker would not, and cycles can hold arrays.

    def build(self, key: int, plan: str) -> tuple[fk.Launch, ...]:
        return tuple(self._program(key, plan).launches)

    def measure(self, key: int, plan: str, budget_s: float) -> fk.Measurement:
        return self._program(key, plan).measure(budget_s=budget_s)

    def verify(self, key: int, plan: str) -> fk.Verification:
        return self._program(key, plan).verify()

    def roofs(self, device: fk.DeviceSpec, refresh: bool) -> fk.Roofs:
        return fk.roofs(device, refresh=refresh)

    def calibrate(self, device: fk.DeviceSpec) -> None:
        """The first prediction for a device measures it."""
        fk.Plan(fk.trace(np.negative, np.ones(1, np.float32)), device).predict()

    def predict(self, key: int, plan: str) -> fk.Prediction:
        return self._plan(key, plan).predict()

    def suggest(self, key: int, plan: str) -> tuple[fk.Suggestion, ...]:
        return self._plan(key, plan).suggest()

    def judge(self, key: int, plan: str, stage: Callable[[fk.Plan, Any], Any], verdict: Any) -> Any:
        return stage(self._plan(key, plan), verdict)

    def appraise(self, key: int, plan: str, nodes: Sequence[str]) -> fk.Suggestion:
        return self._plan(key, plan).appraise(nodes)

    def auto(self, key: int, plan: str, devices: Sequence[fk.DeviceSpec] | None) -> str:
        return fk.auto_plan(self._plan(key, plan), devices=devices).to_json()

    def _plan(self, key: int, plan: str) -> fk.Plan:
        if self._read is None or self._read[:2] != (key, plan):
            self._read = (key, plan, fk.Plan.from_json(plan, self._graphs[key]))
        return self._read[2]

    def _program(self, key: int, plan: str) -> fk.Program:
        """Only the latest program is kept, since each holds device memory. Its builds stay cached."""
        if self._latest is None or self._latest[:2] != (key, plan):
            self._latest = None
            self._latest = (key, plan, self._plan(key, plan).compile())
        return self._latest[2]


def warm_up() -> None:
    """Pay for the compiler's start now, and not at the first fusion.

    The random constant keeps the driver from answering out of its disk cache, which would start nothing.
    """
    scale, x = random.random(), np.ones(1024, np.float32)
    with contextlib.suppress(fk.Error):  # A real job will meet the same error, and report it.
        fk.Plan(fk.trace(lambda x: x * scale, x)).compile()(x)


def _pin_threads() -> None:
    """After a pause, Linux can leave PoCL's threads on one core for seconds, which doubles a timing. PoCL
    pins them to the first cores, so this is only for a process that may use all."""
    if sys.platform == "linux" and len(os.sched_getaffinity(0)) == os.cpu_count():
        os.environ.setdefault("POCL_AFFINITY", "1")


def _read_requests(stream: IO[bytes], requests: queue.SimpleQueue[tuple[str, tuple[Any, ...]]]) -> None:
    """Runs on its own thread, so the end of the pipe ends the process even during an endless kernel."""
    try:
        while True:
            requests.put(pickle.load(stream))
    finally:
        os._exit(0)


def _follow_parent(parent: int) -> None:
    """A fork of the parent can hold the pipe open after the parent has gone."""
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(0)


def main() -> None:
    # Drivers print. Take the pipe for ourselves, and send whatever else is written to standard error.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    requests: queue.SimpleQueue[tuple[str, tuple[Any, ...]]] = queue.SimpleQueue()
    threading.Thread(target=_read_requests, args=(sys.stdin.buffer, requests), daemon=True).start()
    threading.Thread(target=_follow_parent, args=(os.getppid(),), daemon=True).start()

    _pin_threads()
    if "--cold" not in sys.argv:
        warm_up()
    operations = Operations()
    while True:
        operation, arguments = requests.get()
        try:
            reply = pickle.dumps((True, getattr(operations, operation)(*arguments)))
        except fk.Error as error:
            reply = pickle.dumps((False, str(error)))
        except Exception as error:
            traceback.print_exc()
            reply = pickle.dumps((False, f"{type(error).__name__}: {error}"))
        replies.write(reply)
        replies.flush()


if __name__ == "__main__":
    main()
