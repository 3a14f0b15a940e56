"""Runs trials in another process, which is replaced when a kernel crashes or hangs it."""

from __future__ import annotations

import contextlib
import os
import pickle
import queue
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import filelock

from ...graph.device import DeviceSpec
from ...planning.prediction.costs import hardware_of
from ...planning.remembered import cache_folder
from .trials import Result, Trial

POLL_S = 0.02


class Stopped(Exception):
    """The result is no longer wanted."""


@dataclass(frozen=True)
class Cargo:
    """A graph on its way to another process."""

    digest: str
    pickled: bytes = field(repr=False)


class Sandbox:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._loaded = ""

    def run(
        self, cargo: Cargo, trial: Trial, device: str | None, timeout_s: float, stops: Callable[[], bool]
    ) -> tuple[Result, ...]:
        """A crash or a timeout is the result of every plan in the trial."""
        process = self._process = self._process or _start()
        request = None if self._loaded == cargo.digest else cargo.pickled, trial, device
        self._loaded, deadline = cargo.digest, time.monotonic() + timeout_s
        # Even writing can block on a stuck process, so another thread does it while this one keeps time.
        replies: queue.SimpleQueue[tuple[Result, ...] | None] = queue.SimpleQueue()
        threading.Thread(target=lambda: replies.put(_round_trip(process, request)), daemon=True).start()
        while not stops() and time.monotonic() < deadline:
            with contextlib.suppress(queue.Empty):
                if results := replies.get(timeout=POLL_S):
                    return results
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(timeout=1)
                self.close()
                status = process.returncode
                cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
                return (Result("crashed", f"Its process ended: {cause}."),) * len(trial.plans)
        self.close()
        if stops():
            raise Stopped
        return (Result("timeout", f"There was no result after {timeout_s:g} s."),) * len(trial.plans)

    def close(self) -> None:
        process, self._process, self._loaded = self._process, None, ""
        if process is not None:
            process.kill()
            process.wait()
            for pipe in filter(None, (process.stdin, process.stdout)):
                with contextlib.suppress(OSError):
                    pipe.close()


def _start() -> subprocess.Popen[bytes]:
    """Not multiprocessing, which would run the user's main script again. A session of its own keeps an
    interrupt away from it."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", f"{__package__}.sandbox_process"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        start_new_session=True,
    )


def _round_trip(process: subprocess.Popen[bytes], request: object) -> tuple[Result, ...] | None:
    assert process.stdin and process.stdout
    try:
        pickle.dump(request, process.stdin)
        process.stdin.flush()
        results: tuple[Result, ...] = pickle.load(process.stdout)
    except (OSError, EOFError, ValueError, pickle.UnpicklingError):
        return None
    return results


@contextlib.contextmanager
def alone_on(devices: Iterable[DeviceSpec], stops: Callable[[], bool]) -> Iterator[None]:
    """Wait until no other trial on this machine uses these devices. A cache folder that cannot be written has
    no locks, and the trial goes ahead."""
    host = re.sub(r"\W", "_", os.uname().nodename) if hasattr(os, "uname") else ""
    with contextlib.ExitStack() as held:
        for hardware in sorted({hardware_of(device).replace(":", "") for device in devices}):
            lock = filelock.FileLock(cache_folder() / "locks" / f"{host}-{hardware}")
            while not lock.is_locked:
                if stops():
                    raise Stopped
                try:
                    held.enter_context(lock.acquire(timeout=5 * POLL_S))
                except filelock.Timeout:
                    continue
                except OSError:
                    break
        yield
