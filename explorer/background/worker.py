"""The app's side of the worker process: starting it, asking it, and replacing it when it fails.

One worker serves every explorer of a process, one request at a time. So tabs never time against each other,
and they share builds.
"""

from __future__ import annotations

import atexit
import contextlib
import itertools
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import fusion_kernels as fk

from ..errors import WorkerCrashError, WorkerError, WorkerTimeoutError

DEFAULT_TIMEOUT_S = 120.0
ABANDON_AFTER_S = 5.0
"""How long a request that nobody waits for may go on. Ending it costs the worker's builds."""
_RUNNING = ("measure", "verify")
"""The operations that run a plan's kernels."""


class Abandoned(Exception):
    """The request was dropped, because its result is no longer wanted."""


class Worker:
    def __init__(self, *options: str) -> None:
        self._options = options
        self.abandon_after_s = ABANDON_AFTER_S
        self.timeout_s = _timeout_s()
        self._turn = threading.Lock()  # Held for a whole request.
        self._state = threading.RLock()  # Held briefly, to start or stop the process.
        self._process: subprocess.Popen[bytes] | None = None
        self._keys = itertools.count()
        self._graphs: dict[int, fk.Graph] = {}
        self._loaded: set[int] = set()
        self._kept_warm = False
        self._inherited: list[subprocess.Popen[bytes]] = []

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    def keep_warm(self) -> None:
        """Start now, and keep running when no explorer is open: a server expects more tabs."""
        self._kept_warm = True
        self._running()

    def open(self, graph: fk.Graph) -> int:
        """Register a graph, and return the key that requests name it by."""
        with self._state:
            key = next(self._keys)
            self._graphs[key] = graph
            self._running()
        return key

    def close(self, key: int) -> None:
        """Release a graph, and the device memory of its program. The process ends with the last one."""
        with self._state:
            self._graphs.pop(key, None)
            if not self._graphs and not self._kept_warm:
                self.stop()
            elif key in self._loaded:
                with contextlib.suppress(RuntimeError):  # No thread starts while the interpreter exits.
                    threading.Thread(target=self._tidy, daemon=True).start()

    def stop(self) -> None:
        with self._state:
            process, self._process = self._process, None
            if process is not None:
                process.kill()
                process.wait()
                for pipe in filter(None, (process.stdin, process.stdout)):
                    with contextlib.suppress(OSError):
                        pipe.close()

    def disown(self) -> None:
        """For the child of a fork, whose requests would mix with its parent's. It starts its own process."""
        if self._process is not None:
            self._inherited.append(self._process)  # Collecting it would flush a request that is half sent.
        self._turn, self._state = threading.Lock(), threading.RLock()
        self._process, self._loaded = None, set()

    def ask(self, key: int, operation: str, *arguments: Any, wanted: Callable[[], bool]) -> Any:
        """Run an operation of `worker_process.Operations`, once graph `key` is loaded. Blocks."""
        with self._turn:
            with self._state:
                if not wanted() or key not in self._graphs:
                    raise Abandoned
                process, graph, loaded = self._running(), self._graphs[key], self._loaded
            if key not in loaded:
                loaded.add(key)  # First, so that a `close` meanwhile releases it.
                try:
                    self._exchange(process, ("load", (key, graph.pickled())), wanted)
                except BaseException:
                    loaded.discard(key)
                    raise
            return self._exchange(process, (operation, arguments), wanted)

    @contextlib.contextmanager
    def standing_still(self) -> Iterator[None]:
        """No request runs meanwhile, so that the caller has the devices to itself."""
        with self._turn:
            yield

    def _tidy(self) -> None:
        """Have the process forget the graphs that were closed, without waiting for another request."""
        with self._turn, contextlib.suppress(WorkerError):
            with self._state:
                process, loaded = self._process, self._loaded
                closed = loaded - self._graphs.keys()
            for key in closed:
                if process is not None:
                    self._exchange(process, ("forget", (key,)), lambda: True)
                loaded.discard(key)

    def _running(self) -> subprocess.Popen[bytes]:
        with self._state:
            if self._process is None:
                # Not multiprocessing: it would run the user's main script again. A session of its own keeps
                # a notebook's interrupt away from it.
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", f"{__package__}.worker_process", *self._options],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                    start_new_session=True,
                )
                self._loaded = set()
            return self._process

    def _replace(self, process: subprocess.Popen[bytes]) -> None:
        with self._state:
            if self._process is process:
                self.stop()
                self._running()

    def _exchange(
        self, process: subprocess.Popen[bytes], request: tuple[str, Any], wanted: Callable[[], bool]
    ) -> Any:
        # Even writing can block on a stuck process, so another thread does it while this one keeps time.
        replies: queue.SimpleQueue[tuple[bool, Any] | None] = queue.SimpleQueue()
        threading.Thread(target=lambda: replies.put(_round_trip(process, request)), daemon=True).start()
        started = last_wanted = time.monotonic()
        while True:
            with contextlib.suppress(queue.Empty):
                reply = replies.get(timeout=0.1)
                break
            now = time.monotonic()
            if wanted():
                last_wanted = now
            elif now - last_wanted > self.abandon_after_s:
                self._replace(process)
                raise Abandoned
            if now - started > self.timeout_s:
                self._replace(process)
                cause = "One of this plan's kernels may never end. " * (request[0] in _RUNNING)
                raise WorkerTimeoutError(
                    f"The worker gave no answer in {self.timeout_s:g} s and was restarted. {cause}"
                    "If this work is just slow, raise FUSION_EXPLORER_TIMEOUT_S."
                )
        if reply is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(timeout=1)
            self._replace(process)
            status = process.wait()
            hint = _crash_hint(request[0], status)
            raise WorkerCrashError(f"The worker crashed ({_cause(status)}) and was restarted.{hint}")
        succeeded, value = reply
        if not succeeded:
            raise WorkerError(value)
        return value


def _timeout_s() -> float:
    text = os.environ.get("FUSION_EXPLORER_TIMEOUT_S") or str(DEFAULT_TIMEOUT_S)
    with contextlib.suppress(ValueError):
        if (timeout_s := float(text)) > 0:
            return timeout_s
    raise WorkerError(f"FUSION_EXPLORER_TIMEOUT_S is {text!r}. Give it a number of seconds above 0.")


def _round_trip(process: subprocess.Popen[bytes], request: object) -> tuple[bool, Any] | None:
    """The reply, or None if the process has gone."""
    assert process.stdin and process.stdout
    try:
        pickle.dump(request, process.stdin)
        process.stdin.flush()
        reply: tuple[bool, Any] = pickle.load(process.stdout)
    except (OSError, EOFError, ValueError, pickle.UnpicklingError):
        return None
    return reply


def _cause(status: int) -> str:
    return f"exit status {status}" if status >= 0 else signal.strsignal(-status) or f"signal {-status}"


def _crash_hint(operation: str, status: int) -> str:
    if status == -signal.SIGKILL:
        return " Unless you ended it, the system may have run out of memory."
    if operation == "build":
        return " If that recurs, delete the driver's build cache, which for PoCL is ~/.cache/pocl."
    return " It was running this plan's kernels. One may reach outside its buffers." * (operation in _RUNNING)


def _for_this_process(worker: Worker) -> Worker:
    atexit.register(worker.stop)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=worker.disown)
    return worker


@cache
def shared_worker() -> Worker:
    return _for_this_process(Worker())


@cache
def shared_judge() -> Worker:
    """A second process, which builds nothing. It judges large selections, since that can take long, cannot be
    interrupted, and would slow all drawing if a thread did it."""
    judge = Worker("--cold")
    judge.abandon_after_s = 1.0
    return _for_this_process(judge)
